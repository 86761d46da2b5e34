"""The arithmetic from a track to its windows."""

import random
from fractions import Fraction
from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ltxchain import Track
from ltxchain.track.edit_list import Heard, edits
from ltxchain.track.windows import Geometry, latent_of, plan_runs, run_up_frames, sample_of
from tests.support.media_files import flat, tone, write_clip, write_image, write_sound
from tests.support.pace import taking_under

RATES = [1, 12, 23.976, 24, 25, 29.97, 30, 48, 59.94, 120]


@pytest.fixture(scope="module")
def openings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openings")
    image = write_image(folder / "a.png", flat((9, 9, 9)))
    return [{}, {"image": image}, {"video": write_clip(folder / "a.mp4", flat((9, 9, 9))[None].repeat(3, 0))}]


def draw_track(data, openings):
    capacity = data.draw(st.integers(3, 20))
    fps, shots = data.draw(st.sampled_from(RATES)), []
    for number in range(data.draw(st.integers(1, 4))):
        cut = number == 0 or data.draw(st.booleans())
        shot = {"prompt": f"shot {number}", "frames": data.draw(st.integers(1 if cut else 8, 400))}
        shots.append(shot | ({"join": "cut", **data.draw(st.sampled_from(openings))} if cut else {}))
    fields = {"fps": fps, "window": 8 * capacity - 7, "overlap": 8 * data.draw(st.integers(1, capacity - 1)) - 7}
    track = Track(shots=shots, **fields)
    marks = sorted(data.draw(st.sets(st.integers(0, track.frames), max_size=4)))
    ranges = data.draw(st.permutations(list(combinations(marks, 2))))[:3]
    retakes = [{"start": a / track.fps, "end": b / track.fps} for a, b in ranges]
    free = set(marks) - {track.frames} - {shot.start for shot in track.shots if shot.image}
    keyframes = [{"at": frame / track.fps, **openings[1]} for frame in free]
    return Track(shots=shots, retakes=retakes, keyframes=keyframes, **fields)


def end_of(run):
    return run.opening.start + run.length - run.lead


def chain_of(run):
    return [window for window in run.windows if not window.retake]


@settings(max_examples=150)
@given(st.data())
def test_every_frame_sample_and_keyframe_is_delivered_once(openings, data):
    track = draw_track(data, openings)
    runs = plan_runs(track)
    windows = [window for run in runs for window in chain_of(run)]
    assert [frame for window in windows for frame in window.frames] == list(range(track.frames))
    assert all(window.frames for window in windows)
    assert [run.opening.start for run in runs] == [shot.start for shot in track.shots if shot.join == "cut"]

    guided = []
    for run in runs:
        chain = chain_of(run)
        assert 0 <= 8 * run.latents - 7 - (run.length) < 8
        samples = [sample_of(frame, track.fps, 48_000) for frame in (run.lead, run.opening.start, end_of(run))]
        assert (4 * run.audio_latents - 3) * 480 >= samples[0] + samples[2] - samples[1]
        assert (chain[0].video.seen.start, chain[0].audio.seen.start) == (0, 0)
        assert (chain[-1].video.generated.stop, chain[-1].audio.generated.stop) == (run.latents, run.audio_latents)
        for before, after in pairwise(chain):
            assert after.video.generated.start == before.video.generated.stop
            assert after.audio.generated.start == before.audio.generated.stop
            carry = after.video.generated.start - after.video.seen.start
            assert carry == min(latent_of(track.overlap), before.video.generated.stop)
        for window in run.windows:
            assert len(window.video.seen) <= latent_of(track.window)
            assert window.audio.seen and window.audio.seen.start <= window.audio.generated.start
            # The sound starts within half a latent of the picture, however late the window.
            assert abs(Fraction(window.audio.seen.start, 25) - 8 * window.video.seen.start / track.fps) <= Fraction(
                1, 50
            )
        origin = run.opening.start - run.lead
        for window in chain:
            frames = [origin + 8 * window.video.seen.start + keyframe.frame for keyframe in window.keyframes]
            guided += [frame for frame in frames if frame in window.frames]
    assert guided == [keyframe.frame for keyframe in track.keyframes]


@settings(max_examples=150)
@given(st.data())
def test_retakes_generate_their_own_latents_and_hold_both_ends(openings, data):
    track = draw_track(data, openings)
    for run in plan_runs(track):
        given = chain_of(run)[0].video.generated.start
        expected = []
        for number, retake in enumerate(track.retakes):
            frames = range(max(retake.start, run.opening.start), min(retake.end, end_of(run)))
            latents = sorted({latent_of(frame - run.opening.start + run.lead) for frame in frames} - set(range(given)))
            expected += [(number, latent) for latent in latents]
            if latents and latents[-1] + 1 < run.latents:
                ending = [w for w in run.windows if w.retake and w.video.generated.stop == latents[-1] + 1]
                assert any(w.video.seen.stop > w.video.generated.stop for w in ending)
        retakes = [window for window in run.windows if window.retake]
        assert [(w.retake_number, latent) for w in retakes for latent in w.video.generated] == expected
        assert all(w.video.seen.start < w.video.generated.start or w.video.seen.start == 0 for w in retakes)


def test_the_default_stride_is_96_frames_and_100_audio_latents():
    (run,) = plan_runs(Track(shots=[{"prompt": "a", "seconds": 180}]))
    assert len(run.windows) == 45
    assert [window.frames for window in run.windows[:2]] == [range(121), range(121, 217)]
    assert [window.audio.seen for window in run.windows[:3]] == [range(126), range(100, 226), range(200, 326)]


@pytest.mark.parametrize(("boundary", "change"), [(92, 89), (93, 97), (97, 97), (100, 97), (101, 105)])
def test_a_prompt_changes_at_the_nearest_latent(boundary, change):
    (run,) = plan_runs(Track(shots=[{"prompt": "a", "frames": boundary}, {"prompt": "b", "frames": 50}]))
    assert [(window.prompt, window.frames.start) for window in run.windows] == [("a", 0), ("b", change)]


@pytest.mark.parametrize(
    ("stages", "canvas", "grids"), [((2, 1), (1920, 1088), [(17, 30), (34, 60)]), ((1,), (1920, 1088), [(34, 60)])]
)
def test_1080p_is_generated_larger_and_cropped(stages, canvas, grids):
    geometry = Geometry((1920, 1080), stages)
    assert (geometry.canvas, geometry.grids, geometry.crop) == (canvas, grids, (slice(4, 1084), slice(0, 1920)))


@pytest.mark.slow
@pytest.mark.parametrize("join", ["cut", "continue"])
def test_the_largest_script_plans_in_seconds(join):
    shots = [{"prompt": "a", "seconds": 1, "join": join}] * 10_000
    track = Track(shots=shots, retakes=[{"start": n, "end": n + 0.5} for n in range(10_000)])
    with taking_under(10):
        assert sum(len(run.windows) for run in plan_runs(track)) >= 20_000


def spans(track):
    return [(window.video, window.audio) for run in plan_runs(track) for window in run.windows]


def guides(run, window):
    """The output's frames that guide the window."""
    return [run.opening.start - run.lead + 8 * window.video.seen.start + k.frame for k in window.keyframes]


@pytest.mark.parametrize("fps", [12, 24, 25, 30, 60])
def test_a_keyframe_anywhere_is_first_seen_with_a_run_up_and_moves_only_joins_that_are_near(openings, fps):
    chance = random.Random(fps)
    for _ in range(80):
        shots = [{"prompt": "a", "frames": chance.randint(8, 260)} for _ in range(chance.randint(1, 3))]
        shots[0] |= chance.choice(openings[:2])
        plain = Track(fps=fps, shots=shots)
        frame = chance.randrange(1, plain.frames)
        track = plain.replace(keyframes=[{"at": Fraction(frame, fps), **openings[1]}])
        (run,) = plan_runs(track)
        first = next(window for window in run.windows if frame in guides(run, window))
        assert first is run.windows[0] or frame - (first.frames.start - 1) >= run_up_frames(track.fps)
        joins = [window.frames.start for window in plan_runs(plain)[0].windows[1:]]
        if not any(0 <= frame - join < run_up_frames(track.fps) - 1 for join in joins):
            assert spans(track) == spans(plain)
        assert len(run.windows) <= len(spans(plain)) + 1
        # Each prompt still starts where it did.
        assert {w.shot: w.frames.start for w in reversed(run.windows)} == {
            w.shot: w.frames.start for w in reversed(plan_runs(plain)[0].windows)
        }


def test_five_seconds_at_25_fps_with_a_last_frame(openings):
    (run,) = plan_runs(Track(fps=25, shots=[{"prompt": "a"}], keyframes=[{"at": "end", **openings[1]}]))
    assert [window.frames for window in run.windows] == [range(97), range(97, 125)]


@pytest.mark.parametrize("every", [1, 5, 8, 13, 24, 40])
def test_among_many_keyframes_every_join_is_ready_for_the_next_and_few_windows_are_added(openings, every):
    plain = Track(shots=[{"prompt": "a", "frames": 1000}])
    track = plain.replace(keyframes=[{"at": frame / 24, **openings[1]} for frame in range(123, 1000, every)])
    (run,) = plan_runs(track)
    assert len(run.windows) <= len(spans(plain)) * 1.3
    for before, after in pairwise(run.windows):
        frame = next(frame for frame in [*guides(run, after), 10**6] if frame >= after.frames.start)
        assert frame in guides(run, before) or frame - (after.frames.start - 1) >= 24


def test_a_retake_keeps_its_way_to_a_keyframe_just_after_one_of_its_joins(openings):
    plain = Track(shots=[{"prompt": "a", "frames": 300}], retakes=[{"start": 1, "end": 11}])
    first = next(window for window in plan_runs(plain)[0].windows if window.retake)
    track = plain.replace(keyframes=[{"at": first.frames.stop / 24, **openings[1]}])
    held = next(window for window in plan_runs(track)[0].windows if window.retake)
    assert held.video.generated == first.video.generated
    assert first.video.seen.stop == first.video.generated.stop < held.video.seen.stop


def test_a_window_has_its_shot_s_seed_and_negative_prompt_and_not_its_name():
    shots = [{"prompt": "a", "seconds": 1}, {"prompt": "b", "seconds": 1, "seed": 12, "negative_prompt": ""}]
    track = Track(shots=shots, negative_prompt="blur", retakes=[{"shot": 2, "start": 0.5, "seed": 3}])
    windows = plan_runs(track)[0].windows
    assert [(w.seed, w.take, w.negative_prompt) for w in windows] == [(0, 0, "blur"), (0, 12, ""), (3, 12, "")]
    assert plan_runs(track.replace(shots=[shots[0], shots[1] | {"name": "b"}]))[0].windows == windows


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    return [write_sound(folder / f"{n}.wav", tone(440, n, 8_000, 1), 8_000) for n in (1.3, 2.01, 6.5, 3)]


def heard(window):
    """For each given latent of the run that the window sees: the file, and which latent of it."""
    return {at: (s.file, s.offset + at - s.latents.start) for s in window.sounds for at in s.latents}


def test_each_shot_hears_its_own_sound_or_the_track_s_or_none(openings, sounds):
    chance = random.Random(0)
    for _ in range(40):
        shots = [
            {"prompt": "a", "frames": chance.randint(8, 150), "audio": chance.choice([None, *sounds[:2]])}
            | chance.choice([{}, {"join": "cut"} | chance.choice(openings)])
            for _ in range(4)
        ]
        track = Track(fps=chance.choice(RATES), audio=chance.choice([None, sounds[2]]), shots=shots)
        track = track.replace(keyframes=[{"shot": 3, "at": 1 / track.fps, **openings[1]}], retakes=[{"shot": 2}])
        runs = plan_runs(track)
        for shot, edit in zip(track.shots, edits(track), strict=True):
            file = shot.audio or track.audio
            assert edit.sound == (file and Heard(file, edit.offset + (shot.start if shot.audio else 0)))
        for run in runs:
            for window in run.windows:
                shot = track.shots[window.shot]
                given = heard(window)
                assert set(given) <= set(window.audio.seen)
                assert window.driven == bool(shot.audio or track.audio)
                for latent in window.audio.generated:
                    if not window.driven:
                        assert latent not in given
                        continue
                    origin = (run.opening.start - run.lead - shot.start * bool(shot.audio)) / track.fps
                    assert given[latent][0] == (shot.audio or track.audio)
                    assert abs(given[latent][1] - latent - origin * 25) <= Fraction(1, 2)
                if track.audio:
                    assert set(given) == set(window.audio.seen)


def test_a_soundtrack_alone_is_one_stretch_of_each_run(sounds):
    shots = [{"prompt": "a", "seconds": 1.1, "join": join} for join in ("cut", "continue") * 2]
    for run in plan_runs(Track(audio=sounds[2], shots=shots)):
        (sound,) = run.sounds
        start = sample_of(run.opening.start, Fraction(24), 25)
        assert (sound.latents, sound.offset) == (range(run.audio_latents), start)


def test_recording_a_line_again_changes_only_its_own_and_later_windows_of_its_run(openings, sounds):
    def inputs(line):
        shots = [
            {"prompt": "a", "seconds": 1.1},
            {"prompt": "b", "audio": sounds[2], "join": "cut"},
            {"prompt": "c", "audio": line},
            {"prompt": "d", "seconds": 2.3, "join": "cut"},
            {"prompt": "e", "audio": sounds[3]},
        ]
        track = Track(fps=29.97, shots=shots, keyframes=[{"shot": 3, "at": 0.2, **openings[1]}])
        return [(w.shot, w.video, w.audio, heard(w)) for run in plan_runs(track) for w in run.windows]

    assert [old[0] for old, new in zip(inputs(sounds[0]), inputs(sounds[1]), strict=True) if old != new] == [2]


def test_a_smaller_reference_puts_the_canvas_on_a_coarser_grid():
    assert Geometry((960, 544), (2, 1), reference_factor=2).canvas == (1024, 640)
