"""Takes and the edit list: what an edit shows, and that it leaves what is generated alone."""

import json
import random
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import pytest

from ltxchain import InputError, Track
from ltxchain.base.errors import Place
from ltxchain.output.excerpts import script_for
from ltxchain.script import files
from ltxchain.script.parts import Transition
from ltxchain.track.advice import advice
from ltxchain.track.edit_list import Heard, edits, segments
from ltxchain.track.pinning import film_record, moved_shots, outgrown_takes, pins_for, unpinned_takes, write_pins
from ltxchain.track.track import with_changed_shots
from ltxchain.track.windows import latent_of, plan_runs

pytestmark = pytest.mark.usefixtures("props")


def shot(prompt, frames=48, **keys):
    return {"prompt": prompt, "frames": frames, "join": "cut"} | keys


def film(*shots, **keys):
    return Track(shots=[shot(each) if isinstance(each, str) else each for each in shots], **keys)


def pinned(track, record=None):
    return with_changed_shots(track, pins_for(track, record))


def lengths(track, *frames):
    return with_changed_shots(track, {index: {"frames": count} for index, count in enumerate(frames)})


def given(window):
    """All that a chunk is made from."""
    sound = [(s.file, at, s.offset + at - s.latents.start) for s in window.sounds for at in s.latents]
    return replace(window, shot=0, frames=None, retake_number=None, sounds=tuple(sound))


def chunks(track):
    return [[given(window) for window in run.windows] for run in plan_runs(track)]


def seen(track, index):
    """The frames of its source that a shot shows."""
    edit = edits(track)[index]
    return edit.source_frames(edit.shown)


def warnings(track):
    return advice(track, plan_runs(track), (64, 48))


def test_handles_lie_beyond_each_cut_but_not_before_a_start_image_or_the_soundtrack():
    shots = ["a", shot("b", join="continue"), shot("c", image="a.png")]
    assert [str(take.extent) for take in film(*shots, handles=0.5).takes] == ["12+48+0", "0+48+12", "0+48+12"]
    track = film("a", "b", handles=0.5, audio="song.wav")
    assert [str(take.extent) for take in track.takes] == ["0+48+12 at 0", "12+48+12 at 48"]
    assert (track.frames, seen(track, 1), edits(track)[1].usable) == (96, range(12, 60), range(72))
    assert plan_runs(track)[1].sounds[0].offset == round(1.5 * 25)


def test_after_pinning_a_trim_or_a_moved_cut_shows_other_frames_of_the_same_takes():
    marks = {
        "keyframes": [{"shot": 1, "at": "end", "image": "a.png"}, {"shot": 2, "at": 0.1, "image": "a.png"}],
        "retakes": [{"shot": 2, "start": 0.25, "end": 1.9, "seed": 1}, {"shot": 1}],
    }
    track = pinned(film("a", "b", handles=0.5, **marks))
    for changes, first, second in [
        ({0: {"frames": 30}}, range(12, 42), range(12, 60)),
        ({1: {"skip": 1, "frames": 10}}, range(12, 60), range(36, 46)),
        ({0: {"frames": 60}, 1: {"skip": 0.5, "frames": 36}}, range(12, 72), range(24, 60)),
        ({0: {"frames": 36}, 1: {"skip": "-12/24", "frames": 60}}, range(12, 48), range(60)),
    ]:
        edited = with_changed_shots(track, changes)
        assert (chunks(edited), seen(edited, 0), seen(edited, 1)) == (chunks(track), first, second)
        assert edited.replace(keyframes=edited.keyframes, retakes=edited.retakes) == edited


def test_under_a_soundtrack_a_take_stays_in_step():
    track = pinned(film("a", "b", handles=0.5, audio="song.wav"))
    for move in (-12, -1, 12):
        moved = lengths(track, 48 + move, 48 - move)
        assert chunks(moved) == chunks(track)
        assert [take.offset for take in moved.takes] == [take.offset for take in track.takes]
    assert outgrown_takes(lengths(track, 35, 61)) == [1]
    skipped = with_changed_shots(track, {1: {"skip": 0.25}})
    assert skipped.takes == track.takes and "skip of shot 2 has no effect" in warnings(skipped)[-1]


def test_a_shot_that_outgrows_its_take_keeps_its_first_chunks():
    track = pinned(film(shot("a", 200), handles=0.5))
    longer = lengths(track, 260)
    assert (str(longer.takes[0].extent), outgrown_takes(longer)) == ("12+260+12", [0])
    assert chunks(longer)[0][:2] == chunks(track)[0][:2]
    assert pins_for(longer, film_record(longer)) == {0: {"extent": "12+260+12"}}


def test_a_seamless_join_moves_within_the_handles_and_a_trim_before_it_is_a_jump():
    track = pinned(film("a", shot("b", join="continue"), handles=0.25))
    for move in (-6, 6):
        moved = lengths(track, 48 + move, 48 - move)
        assert (chunks(moved), seen(moved, 0).stop, warnings(moved)) == (chunks(track), seen(moved, 1).start, [])
    trimmed = lengths(track, 30)
    assert (chunks(trimmed), seen(trimmed, 1)) == (chunks(track), seen(track, 1))
    assert "18 frames between them are trimmed away" in warnings(trimmed)[0]
    mended = with_changed_shots(trimmed, {1: {"extent": None}})
    assert chunks(mended) == chunks(film(shot("a", 30), shot("b", join="continue"), handles=0.25))


def test_a_line_that_is_recorded_again_makes_no_jump():
    track = pinned(film({"prompt": "a", "audio": "song.wav"}, shot("b", join="continue")))
    shorter = with_changed_shots(track, {0: {"audio": "line.wav"}})
    assert (seen(shorter, 0), seen(shorter, 1), warnings(shorter)) == (range(24), range(24, 72), [])


def test_a_scene_goes_on_where_it_left_off():
    back = {"prompt": "c", "frames": 48, "continues": "MARA"}
    track = film(shot("a", name="mara"), "b", back, {"title": "Later", "frames": 9}, back | {"prompt": "d"})
    unbroken = film("a", shot("c", join="continue", seed=2), shot("d", join="continue", seed=3))
    assert [run.shots for run in plan_runs(track)] == [(0, 2, 4), (1,)]
    assert chunks(track)[0] == chunks(unbroken)[0]
    assert [seen(track, index) for index in (0, 2, 4)] == [range(48), range(48, 96), range(96, 144)]
    assert [window.frames for window in plan_runs(track)[0].windows] == [range(48), range(97, 144), range(154, 201)]


@pytest.mark.parametrize("audio", [None, "song.wav"])
@pytest.mark.parametrize("frames", range(41, 49))
def test_carrying_on_from_a_take_with_handles_leaves_it_as_it_is(audio, frames):
    track = pinned(film(shot("a", frames), handles=0.5, audio=audio))
    for more in (["b", shot("c", continues=1)], [shot("b", join="continue")]):
        longer = film(*track.shots, *more, handles=0.5, audio=audio)
        assert chunks(longer)[0][:1] == chunks(track)[0]
        if not audio:
            assert seen(longer, -1).start == seen(longer, 0).stop


def test_transitions_lie_across_their_cuts_and_move_nothing():
    shots = [{"title": "1984", "frames": 24}, shot("a", join="dissolve"), shot("b", join="fade", transition=1)]
    track = film(*shots, handles=0.25, fade_in=0.25, fade_out=0.5)
    assert chunks(track) == chunks(film("a", "b", handles=0.25))
    half = Fraction(1, 2)
    assert [(s.frames, [(x.shot, x.frames.start, *x.gains) for x in s.layers]) for s in segments(track)] == [
        (range(6), [(0, 0, 0, 1)]),
        (range(6, 18), [(0, 6, 1, 1)]),
        (range(18, 24), [(0, 18, 1, half), (1, 0, 0, half)]),
        (range(24, 30), [(0, 24, half, 0), (1, 6, half, 1)]),
        (range(30, 60), [(1, 12, 1, 1)]),
        (range(60, 72), [(1, 42, 1, 0)]),
        (range(72, 84), [(2, 6, 0, 1)]),
        (range(84, 108), [(2, 18, 1, 1)]),
        (range(108, 120), [(2, 42, 1, 0)]),
    ]


def test_a_dissolve_leans_away_from_a_start_image_and_from_the_end_of_footage():
    track = film(
        {"footage": "drone.mp4"}, shot("a", join="dissolve"), shot("b", join="dissolve", image="a.png"), handles=0.5
    )
    assert track.transitions[1:3] == (Transition("dissolve", 12, 0), Transition("dissolve", 0, 12))


def test_lengths_follow_from_footage_and_from_a_line_with_its_pause():
    line = {"prompt": "a", "audio": "line.wav", "pause": 0.5}
    track = film({"footage": "drone.mp4", "skip": 0.5}, line, line | {"join": "cut", "skip": 0.25})
    assert [(each.frames, each.join) for each in track.shots] == [(36, "cut"), (36, "cut"), (30, "cut")]
    assert [seen(track, index) for index in range(3)] == [range(12, 48), range(36), range(6, 36)]
    assert [edit.sound for edit in edits(track)] == [None, *[Heard(Path("line.wav").resolve(), 0)] * 2]


TITLE = {"title": "The Keeper", "frames": 24}


@pytest.mark.parametrize(
    ("shots", "keys", "place", "words"),
    [
        (["a", shot("b", join="dissolve")], {}, ("shot", 2, "join"), "handles of 6 frames .* set handles = 0.25"),
        (["a", shot("b", join="dissolve", transition=1)], {"handles": 0.25}, ("shot", 2, "join"), "handles = 0.5"),
        (["a", shot("b", 5, join="fade")], {}, ("shot", 2, "transition"), "0.25 s of shot 2, which lasts 0.208 s"),
        (["a"], {"fade_in": 1.5, "fade_out": 1}, (None, None, "fade_out"), "take 2.5 s of shot 1"),
        (["a"], {"fade_in": 3}, (None, None, "fade_in"), "too long"),
        (["a", shot("b", transition=1)], {}, ("shot", 2, "transition"), "has no effect"),
        (["a", shot("b", transition="Dissolve")], {}, ("shot", 2, "transition"), "write join = 'dissolve'"),
        ([shot("a", title="b")], {}, ("shot", 1, "title"), "write name in place of title"),
        ([TITLE | {"title": "灯台"}], {}, ("shot", 1, "title"), r"U\+706F"),
        ([TITLE], {"font": "a.png"}, (None, None, "font"), "cannot be read as a font"),
        (["a"], {"subtitles": "tower.safetensors"}, (None, None, "subtitles"), "no timed words"),
        ([TITLE | {"image": "a.png"}], {}, ("shot", 1, "image"), "no effect on a shot that shows a title"),
        ([TITLE, shot("a", join="continue")], {}, ("shot", 2, "join"), "cannot carry on from a title"),
        ([TITLE, shot("a", continues=1)], {}, ("shot", 2, "continues"), "a title"),
        ([shot("a", continues=2), "b"], {}, ("shot", 1, "continues"), "not before it"),
        ([shot("a", name="mara"), shot("b", continues="maar")], {}, ("shot", 2, "continues"), "mean 'mara'"),
        (["a", shot("b", continues=1, image="a.png")], {}, ("shot", 2, "image"), "remove continues"),
        ([{"footage": "drone.mp4", "skip": 1, "seconds": 2}], {}, ("shot", 1, "footage"), "lasts 2 s.* until 3 s"),
        ([{"footage": "drone.mp4", "skip": 2}], {}, ("shot", 1, "skip"), "leaves nothing"),
        (
            [{"footage": "drone.mp4"}, {"footage": "drone.mp4", "join": "dissolve"}],
            {},
            ("shot", 2, "join"),
            "12 frames",
        ),
        ([{"footage": "drone.mp4", "from": 1}], {}, ("shot", 1, "from"), "mean 'skip'"),
        ([shot("a", pause=1)], {}, ("shot", 1, "pause"), "own audio"),
        ([shot("a", skip=-0.5)], {}, ("shot", 1, "skip"), "set handles = 0.5"),
        ([shot("a", extent="long")], {}, ("shot", 1, "extent"), "pin again"),
        ([shot("a", extent="0+9999999+0")], {}, ("shot", 1, "extent"), "limit of 8 hours"),
        ([TITLE, "a"], {"keyframes": [{"at": 0.5, "image": "a.png"}]}, ("keyframe", 1, "at"), "not generated"),
        ([TITLE, "a"], {"retakes": [{"shot": 1}]}, ("retake", 1, "shot"), "not generated"),
    ],
)
def test_one_slip_in_an_edit_is_one_mistake_with_its_place(shots, keys, place, words):
    with pytest.raises(InputError, match=words) as caught:
        film(*shots, **keys)
    assert (caught.value.place, caught.value.mistakes) == (Place(*place), ())


@pytest.mark.parametrize("audio", [None, "song.wav"])
def test_pinning_after_an_edit_gives_the_takes_back_from_a_record_of_any_release(audio):
    before = film("a", "b", "c", audio=audio)
    record = json.loads(json.dumps(film_record(before)))
    older = {"shots": [{key: row[key] for key in row if key != "extent"} for row in record["shots"]]}
    after = film(shot("a", 24), TITLE, "b", shot("c", 60), audio=audio)
    for known in (record, older):
        assert (unpinned_takes(known, after), moved_shots(known, after)) == ([0], [])
        assert chunks(pinned(after, known))[:2] == chunks(before)[:2]
        assert pins_for(pinned(after, known), known) == {}


def test_pinning_gives_no_old_extent_to_a_shot_that_is_another_take_anyway():
    record = film_record(film("a", "b"))
    after = film(shot("new", 24), shot("b", 24, seed=9))
    assert unpinned_takes(record, after) == []
    assert [pin["extent"] for pin in pins_for(after, record).values()] == ["0+24+0"] * 2


def test_takes_that_would_make_the_script_wrong_are_not_pinned():
    record = film_record(film("a"))
    after = film(shot("a", 24))
    assert unpinned_takes(record, after) == [0]
    record["shots"][0]["extent"] = "0+9999999+0"
    assert unpinned_takes(record, after) == []
    with pytest.raises(InputError, match="pin with no work folder"):
        pins_for(after, record)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", "[[shot]]\nprompt = '''a\nextent = 1'''\nExtent = '<0+9+0>' # kept\nframes = 20\nseed = 0"),
        ("a.toml", 'shot = [{prompt = "a", frames = 20, seed = 0, Extent = "<0+9+0>"}] # kept\n'),
        ("a.json", '{"shots": [{"prompt": "a", "Extent": "<0+9+0>", "frames": 20, "seed": 0}]}'),
        ("a.csv", "prompt;Extent;frames;seed\na;<0+9+0>;20;0\n"),
    ],
)
def test_pinning_replaces_an_extent_that_was_outgrown_and_nothing_else(name, text):
    Path(name).write_text(text.replace("<", "").replace(">", ""))
    track = Track.read(name)
    write_pins(track, pins_for(track, None))
    assert Path(name).read_text() == text.replace("'<0+9+0>'", '"0+20+0"').replace("<0+9+0>", "0+20+0")


def test_a_read_only_script_is_not_pinned():
    Path("a.toml").write_text(text := '[[shot]]\nprompt = "a"\nframes = 20\n')
    Path("a.toml").chmod(0o444)
    track = Track.read("a.toml")
    with pytest.raises(InputError, match="is read-only"):
        write_pins(track, pins_for(track, None))
    assert Path("a.toml").read_text() == text


def random_shot(chance, number):
    frames = chance.randint(20, 150)
    joined = {"frames": frames, "join": chance.choice(["cut", "cut", "dissolve", "fade"])}
    if chance.random() < 0.2:
        return joined | chance.choice([{"title": "t"}, {"still": "a.png"}])
    ways = [{}, {"image": "a.png"}, {"video": "drone.mp4"}, {"skip": 0.3}, {"join": None}, {"join": None}]
    ways += [{"continues": chance.randint(1, number)}] * 2 if number else []
    return joined | {"prompt": f"s{number}", "audio": chance.choice([None] * 4 + ["line.wav"])} | chance.choice(ways)


@pytest.fixture
def random_films(monkeypatch):
    """Valid films with every kind of edit, before and after some of their shots are trimmed."""
    monkeypatch.setattr(files, "_problem", lambda *_: None)  # Opening the files would take most of the time.
    chance = random.Random(0)
    films = []
    while len(films) < 80:
        shots = [random_shot(chance, number) for number in range(chance.randint(1, 6))]
        numbers = range(1, len(shots) + 1)
        keys = {
            "fps": chance.choice([24, 29.97]),
            "window": 65,
            "handles": chance.choice([0, 0.25, 0.5, 0.5]),
            "audio": chance.choice([None, "song.wav"]),
            "keyframes": [{"shot": chance.choice(numbers), "at": chance.choice([0.2, "end"]), "image": "a.png"}],
            "retakes": [{"shot": chance.choice(numbers), "start": chance.choice([None, 0.4]), "seed": 1}],
        }
        with suppress(InputError):
            track = Track(shots=shots, **keys)
            moves = [chance.choice([0, 0, -1, 3, -9, 20]) for _ in shots]
            films.append(
                (track, lengths(pinned(track), *(s.frames + n for s, n in zip(track.shots, moves, strict=True))))
            )
    return films


@pytest.mark.slow
def test_random_films_are_whole_and_pinning_or_saving_changes_none(random_films):
    for track in (track for pair in random_films for track in pair):
        runs, listed = plan_runs(track), edits(track)
        parts = {"shots": track.shots, "keyframes": track.keyframes, "retakes": track.retakes}
        assert Track(**json.loads(json.dumps(track.to_dict()))) == track.replace(**parts) == track
        assert pinned(track).takes == track.takes and not outgrown_takes(pinned(track))
        assert [frame for segment in segments(track) for frame in segment.frames] == list(range(track.frames))
        for layer in (layer for segment in segments(track) for layer in segment.layers):
            usable = listed[layer.shot].usable
            assert usable.start <= layer.frames.start and layer.frames.stop <= usable.stop
            assert layer.run is None or runs[layer.run].lead <= usable.start < usable.stop <= runs[layer.run].length
        for run in runs:
            chain = [window for window in run.windows if not window.retake]
            assert (chain[-1].video.generated.stop, chain[-1].audio.generated.stop) == (run.latents, run.audio_latents)
            for before, after in pairwise(chain):
                assert after.video.generated.start == before.video.generated.stop
                assert after.audio.generated.start == before.audio.generated.stop > before.audio.generated.start
        for edit in listed:
            if edit.run is not None and edit.sound and not track.shots[edit.shot].audio:
                assert_in_step(track, runs[edit.run], edit)


def assert_in_step(track, run, edit):
    """The music that drove a frame in the middle of the shot is the music that is heard with it."""
    frame = edit.shown[len(edit.shown) // 2]
    latent = round((frame + edit.offset) / track.fps * 25)
    (sound,) = (sound for sound in run.sounds if latent in sound.latents)
    assert sound.file == track.audio
    assert abs(sound.offset + latent - sound.latents.start - frame / track.fps * 25) <= 1


@pytest.mark.slow
def test_in_random_films_only_an_outgrown_take_changes_a_chunk(random_films):
    kept = [(before, after) for before, after in random_films if not outgrown_takes(after)]
    assert len(kept) > 20
    for before, after in kept:
        assert chunks(after) == chunks(before)
    for before, _ in random_films:
        if not before.audio:
            shorter = lengths(pinned(before), *(max(each.frames - 7, 20) for each in before.shots))
            assert chunks(shorter) == chunks(before)


@pytest.mark.slow
def test_an_excerpt_of_a_random_film_has_the_same_chunks_and_edit_and_no_other_prompt(random_films):
    def layers(track, index):
        own = (segment for segment in segments(track) if segment.shot == index)
        return [[(track.shots[x.shot].caption, x.frames, x.gains) for x in segment.layers] for segment in own]

    for _, track in random_films:
        runs = plan_runs(track)
        for index, edit in enumerate(edits(track)):
            reach = latent_of(edit.usable.stop) + 2
            windows = () if edit.run is None else runs[edit.run].windows
            windows = [window for window in windows if window.video.generated.start < reach]
            fields, (number,) = script_for(track, runs, {index}, windows)
            part = Track(**fields)
            assert layers(part, number - 1) == layers(track, index)
            if windows:
                made = chunks(part)[part.takes[number - 1].run]
                assert all(given(window) in made for window in windows)
            near = {take.run for take in track.takes[max(index - 1, 0) : index + 2] if take}
            far = {
                each.prompt
                for each, take in zip(track.shots, track.takes, strict=True)
                if take and take.run not in near
            }
            assert far.isdisjoint(each.prompt for each in part.shots)


@pytest.mark.slow
def test_an_excerpt_with_no_transitions_has_the_same_take_and_nothing_of_its_neighbours(random_films):
    for _, track in random_films[::3]:
        runs = plan_runs(track)
        for index, edit in enumerate(edits(track)):
            windows = () if edit.run is None else runs[edit.run].windows
            windows = [window for window in windows if window.video.generated.start < latent_of(edit.usable.stop) + 2]
            fields, (number,) = script_for(track, runs, {index}, windows, transitions=False)
            part = Track(**fields)
            assert seen(part, number - 1) == seen(track, index) and not any(part.transitions)
            if windows:
                made = chunks(part)[part.takes[number - 1].run]
                assert all(given(window) in made for window in windows)
            scene = [index] if edit.run is None else runs[edit.run].shots
            assert {each.caption for each in part.shots} <= {"(left out)", *(track.shots[n].caption for n in scene)}


def test_an_edit_that_leaves_a_pinned_take_is_warned_of_until_it_is_pinned_again():
    track = pinned(film("a", "b", handles=0.25))
    under_song = pinned(film(shot("a", 108), shot("b", 108), handles=0.25, audio="song.wav"))
    assert warnings(lengths(track, 54, 20)) == warnings(lengths(under_song, 114, 102)) == []
    edited = {
        "shot 1 no longer ends as": lengths(track, 55),
        "shot 2 no longer starts as": with_changed_shots(track.replace(handles=1), {1: {"skip": -1}}),
        "shot 2 has moved along the soundtrack": lengths(under_song, 60, 156),
    }
    for words, changed in edited.items():
        [warning] = warnings(changed)
        assert warning.startswith(words) and warnings(pinned(changed)) == []


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ("01:00:00,5 --> 01:00:01,0", "start at 1:00:00, as an editor's timeline does, so none is shown"),
        ("00:00:02,0 --> 00:00:03,0", "1 of their 1 lines after the film ends, at 2 s"),
        ("00:00:01,5 --> 00:00:01,0", "do not end after they start, first at 1.5 s"),
    ],
)
def test_subtitles_that_are_never_shown_are_warned_of(times, words):
    assert warnings(film("a", subtitles="words.lrc")) == []
    Path("words.srt").write_text(f"1\n{times}\nHello\n")
    [warning] = warnings(film("a", subtitles="words.srt"))
    assert words in warning


def test_a_retake_of_a_voiced_shot_is_one_chunk_wherever_the_shot_is():
    keys = {"cast": {"mara": {"voice": "line.wav", "look": "a woman."}}, "retakes": [{"shot": 1, "only": "sound"}]}
    for voiced in (shot("@mara waves", 481), shot("@mara waves", 49, window=49)):
        [run] = plan_runs(film(voiced, **keys))
        assert [window.prompt for window in run.windows] == ["a woman waves"] * 2
    assert any("retake 1 has a voice and" in one for one in warnings(film(shot("@mara", 97, window=49), **keys)))
