from ltxchain import Track
from ltxchain.chain.slots import Slots, slots_of
from ltxchain.track.windows import plan_runs


def slots(**keys):
    (run,) = plan_runs(Track(shots=[{"prompt": "a", "frames": 217}], **keys))
    return [own for _, own in slots_of(run)]


def test_a_window_carries_the_slots_in_its_overlap_and_makes_the_rest():
    assert slots() == [Slots((24, 48, 72, 96, 120)), Slots((48, 72, 96, 120), (0, 24))]


def test_a_retake_is_held_by_the_slots_on_both_sides_and_a_new_sound_has_none():
    retake = {"start": 3.375, "end": 5}  # latents 11 to 15, which it sees from frame 56 to frame 152
    *_, picture, sound = slots(retakes=[retake, retake | {"only": "sound"}])
    assert picture == Slots((32, 64), (72 - 56, 144 - 56)) and sound == Slots()
