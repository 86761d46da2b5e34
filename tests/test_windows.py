"""The arithmetic from a track to its windows."""

import time
from fractions import Fraction
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ltxchain import Track
from ltxchain.track.windows import Geometry, latent_of, plan_runs, sample_of
from tests.media_files import flat, write_clip, write_image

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
    retakes = [{"start": a / track.fps, "end": b / track.fps} for a, b in zip(marks[::2], marks[1::2], strict=False)]
    free = set(marks) - {track.frames} - {shot.start for shot in track.shots if shot.image}
    keyframes = [{"at": frame / track.fps, **openings[1]} for frame in free]
    return Track(shots=shots, retakes=retakes, keyframes=keyframes, **fields)


def chain_of(run):
    return [window for window in run.windows if not window.retake]


@settings(max_examples=300)
@given(st.data())
def test_every_frame_sample_and_keyframe_is_delivered_once(openings, data):
    track = draw_track(data, openings)
    runs = plan_runs(track)
    windows = [window for run in runs for window in chain_of(run)]
    assert [frame for window in windows for frame in window.frames] == list(range(track.frames))
    assert all(window.frames for window in windows)
    assert [run.frames.start for run in runs] == [shot.start for shot in track.shots if shot.join == "cut"]

    guided = []
    for run in runs:
        chain = chain_of(run)
        assert 0 <= 8 * run.latents - 7 - (run.lead + len(run.frames)) < 8
        samples = [sample_of(frame, track.fps, 48_000) for frame in (run.lead, run.frames.start, run.frames.stop)]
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
        origin = run.frames.start - run.lead
        for window in chain:
            frames = [origin + 8 * window.video.seen.start + keyframe.frame for keyframe in window.keyframes]
            guided += [frame for frame in frames if frame in window.frames]
    assert guided == [keyframe.frame for keyframe in track.keyframes]


@settings(max_examples=300)
@given(st.data())
def test_retakes_generate_their_own_latents_and_hold_both_ends(openings, data):
    track = draw_track(data, openings)
    for run in plan_runs(track):
        given = chain_of(run)[0].video.generated.start
        expected = []
        for retake in track.retakes:
            frames = range(max(retake.start, run.frames.start), min(retake.end, run.frames.stop))
            latents = sorted({latent_of(frame - run.frames.start + run.lead) for frame in frames} - set(range(given)))
            expected += latents
            if latents and latents[-1] + 1 < run.latents:
                ending = [w for w in run.windows if w.retake and w.video.generated.stop == latents[-1] + 1]
                assert any(w.video.seen.stop > w.video.generated.stop for w in ending)
        retakes = [window for window in run.windows if window.retake]
        assert [latent for window in retakes for latent in window.video.generated] == expected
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
    ("stages", "canvas", "grids"), [(2, (1920, 1088), [(17, 30), (34, 60)]), (1, (1920, 1088), [(34, 60)])]
)
def test_1080p_is_generated_larger_and_cropped(stages, canvas, grids):
    geometry = Geometry((1920, 1080), stages)
    assert (geometry.canvas, geometry.grids, geometry.crop) == (canvas, grids, (slice(4, 1084), slice(0, 1920)))


@pytest.mark.parametrize("join", ["cut", "continue"])
def test_the_largest_script_plans_in_seconds(join):
    shots = [{"prompt": "a", "seconds": 1, "join": join}] * 10_000
    track = Track(shots=shots, retakes=[{"start": n, "end": n + 0.5} for n in range(10_000)])
    start = time.process_time()
    assert sum(len(run.windows) for run in plan_runs(track)) >= 20_000
    assert time.process_time() - start < 10
