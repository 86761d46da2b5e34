"""Directing: shots, pictures in, soundtracks and retakes, with the demo model."""

from pathlib import Path

import numpy as np
import pytest
import torch

from ltxchain import LtxchainWarning, Track
from ltxchain.demo import scenes
from ltxchain.model import audio_codec, video_codec
from ltxchain.model.denoiser import Denoiser
from ltxchain.output.decoding import to_uint8
from ltxchain.pipeline import driver
from ltxchain.placement.needs import Demand
from ltxchain.track.windows import Geometry
from tests.support.media_files import pitch, tone, write_clip, write_image, write_sound
from tests.support.outputs import BLUE, GREEN, RED, SMALL, colours, frames_of, phase_names, reused, sound_of

STORY = Path(__file__).parents[2] / "docs" / "examples" / "story.toml"
NEAR = 0.08  # of the picture's side: half the ball's radius

plumbing = pytest.mark.usefixtures("two_steps_here")


def distance(frame, position):
    ball = scenes.find_ball(frame)
    return np.hypot(ball.x - position[0], ball.y - position[1])


@pytest.fixture
def given_stages(monkeypatch):
    """What each stage of each window is given, in the order that they are rendered: all of stage 1 first."""
    seen, denoise = [], Denoiser.denoise
    monkeypatch.setattr(
        Denoiser, "denoise", lambda d, stage, given, *rest: seen.append(given) or denoise(d, stage, given, *rest)
    )
    return seen


@pytest.fixture
def jobs(monkeypatch):
    """Of each render."""
    seen, write_video = [], driver.write_video
    monkeypatch.setattr(driver, "write_video", lambda film, *rest: seen.append(film.job) or write_video(film, *rest))
    return seen


@pytest.mark.slow
def test_the_worked_example(demo, tmp_path):
    video = demo.render(STORY, tmp_path / "story.mkv")
    seen, sound = colours(frames_of(video)), sound_of(video)
    assert len(seen) == 288 and phase_names(video).count("text") == 1
    assert set(seen[:93]) == {"red"} and set(seen[101:192]) == {"green"} and set(seen[192:]) == {"blue"}
    for second, colour in ((1, "red"), (5, "green"), (9, "blue")):
        assert scenes.find_pitch(sound[:, second * 48_000 :][:, :96_000]) == pytest.approx(
            scenes.PITCHES[colour], abs=2
        )
    assert np.abs(sound[:, 8 * 48_000 - 2 : 8 * 48_000 + 2]).max() < 0.01  # faded across the cut
    assert [(chunk["start"], chunk["end"], chunk["retake"]) for chunk in video.chunks] == [
        (0, 97, False),
        (97, 192, False),
        (17, 73, True),
        (192, 288, False),
    ]
    assert video.sheet(tmp_path / "sheet.png").width > 500 and (tmp_path / "sheet.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize("position", [(0.25, 0.7), (0.75, 0.3)])
@pytest.mark.parametrize("stages", [1, 2])
def test_a_start_image_puts_the_ball_where_it_has_it(demo, tmp_path, position, stages):
    image = write_image(tmp_path / "a.png", scenes.draw_frame("red", "black", position, size=(300, 300)))
    frames = frames_of(demo.txt2vid(RED, tmp_path / "a.mkv", frames=25, image=image, stages=stages))
    assert len(frames) == 25 and distance(frames[0], position) < NEAR / 2 and distance(frames[2], position) < NEAR


def test_a_lone_frame_from_an_image(demo, tmp_path):
    image = write_image(tmp_path / "a.png", scenes.draw_frame("red", "black", (0.3, 0.3)))
    video = demo.txt2vid(RED, tmp_path / "a.mkv", frames=1, image=image)
    assert distance(frames_of(video)[0], (0.3, 0.3)) < NEAR and sound_of(video).shape == (2, 2000)


@pytest.mark.slow
def test_a_keyframe_in_a_later_window_puts_the_ball_where_it_has_it(demo, tmp_path):
    for position in (0.25, 0.7), (0.75, 0.3):  # They share their first window.
        image = write_image(tmp_path / "a.png", scenes.draw_frame("red", "black", position))
        video = demo.txt2vid(RED, tmp_path / "a.mkv", frames=217, keyframes=[{"at": 8, "image": image}], keep_work=True)
        frames = frames_of(video)
        assert len(frames) == 217 and distance(frames[192], position) < NEAR


@plumbing
def test_a_keyframes_strength_and_time_reach_both_stages(demo, tmp_path, given_stages):
    image = write_image(tmp_path / "a.png", scenes.draw_frame("red", "black", (0.5, 0.5)))
    keyframes = [{"at": 3, "image": image, "strength": 0.75}]  # frame 72, and the second window starts at frame 32
    demo.txt2vid(RED, tmp_path / "a.mkv", frames=73, size="64x64", window=41, overlap=9, keyframes=keyframes)
    guides = [[(guide.spans, guide.strength) for guide in given.guides] for given in given_stages]
    assert guides == [[], [(((40, 41),), 0.75)]] * 2
    assert [given.video_mask.tolist() for given in given_stages[1::2]] == [[0, 0, 1, 1, 1, 1]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("start", [(0.2, 0.3), (0.6, 0.7)])
@pytest.mark.parametrize("sound", [True, False])
def test_footage_is_continued_and_left_out(demo, tmp_path, given_stages, start, sound):
    path = scenes.path(60, start)
    clip = scenes.draw_clip("green", "black", path[:50])
    footage = write_clip(tmp_path / "in.mp4", clip, sound=scenes.tone("green", 50 / 24) if sound else None)
    video = demo.txt2vid(GREEN, tmp_path / "a.mkv", frames=30, video=footage)
    frames = frames_of(video)
    assert len(frames) == 30 and sound_of(video).shape == (2, 60_000)
    assert distance(frames[0], path[50]) < NEAR / 2 and distance(frames[8], path[58]) < NEAR
    assert [int((stage.audio_mask == 0).sum()) for stage in given_stages] == [26 * sound] * 2


@plumbing
def test_the_output_starts_with_the_frame_and_the_sample_after_the_footage(demo, tmp_path, jobs):
    footage = write_clip(tmp_path / "in.mp4", scenes.draw_clip("red", "black", scenes.path(30)))
    video = demo.txt2vid(RED, tmp_path / "a.mkv", frames=20, size="64x64", video=footage, keep_work=True)
    timeline, placement = jobs[0].chain.timeline(0, 1, jobs[0].survey().stored), demo._model.placement
    picture, sound = timeline.video.read(0, 1000), timeline.audio.read(0, 1000)
    with placement.on_device("decode", Demand(Geometry((64, 64), (2, 1)), 1, 1, prompts=0)):
        vae, audio_vae, vocoder = map(placement.network, ("vae", "audio_vae", "vocoder"))
        pixels = video_codec.decode_stream(
            vae, picture.split(video_codec.GROUP_LATENTS), placement.plan.portions.codec_bytes
        )
        frames = to_uint8(torch.cat(list(pixels))).numpy()
        samples = audio_codec.decode_block(audio_vae, vocoder, timeline.audio.read, len(sound), 0).numpy()
    assert np.array_equal(frames[25:45], frames_of(video))
    assert np.abs(samples[:, 50_000:90_000] - sound_of(video)).max() < 1e-6


@plumbing
def test_short_footage_is_padded_with_a_warning(demo, tmp_path):
    footage = write_clip(tmp_path / "in.mp4", scenes.draw_clip("red", "black", scenes.path(3)))
    with pytest.warns(LtxchainWarning, match="in.mp4"):
        video = demo.txt2vid(RED, tmp_path / "a.mkv", frames=9, size="64x64", video=footage)
    assert len(frames_of(video)) == 9 and "in.mp4" in video.warnings[0]


@pytest.mark.parametrize(("rate", "channels"), [(44_100, 2), (48_000, 1)])
@plumbing
def test_a_soundtrack_sets_the_length_and_keeps_its_bandwidth(demo, tmp_path, given_stages, rate, channels):
    song = tone(12_000, 1.51, rate, channels)
    video = demo.txt2vid(RED, tmp_path / "a.mkv", **SMALL, audio=write_sound(tmp_path / "song.wav", song, rate))
    delivered = sound_of(video)
    assert video.frames == 37 and pitch(delivered, rate) == pytest.approx(12_000, abs=1)
    assert np.abs(delivered[:, : song.shape[1]] - song).max() < 1e-4
    assert all(stage.frozen_audio and not stage.audio_mask.any() for stage in given_stages)


@pytest.mark.slow
@plumbing
def test_each_window_hears_its_own_part_of_the_soundtrack(demo, tmp_path, given_stages):
    """Also across a cut, and when footage comes before the song's start."""
    song = np.concatenate([scenes.tone("red", 3), scenes.tone("yellow", 2)], axis=1)
    footage = write_clip(tmp_path / "in.mp4", scenes.draw_clip("red", "black", scenes.path(30)))
    shots = [{"prompt": RED, "seconds": 2, "video": footage}, {"prompt": RED, "join": "cut"}]
    demo.render(Track(audio=write_sound(tmp_path / "song.wav", song), size="64x64", shots=shots), tmp_path / "a.mkv")
    first, second = (given.audio for given in given_stages[:2])
    red, yellow = second[10], second[60]

    def nearest(latents):
        return torch.cdist(latents, torch.stack([first[10], red, yellow])).argmin(dim=1).tolist()

    assert abs(nearest(first).index(1) - 26) <= 1  # silence, for as long as the footage
    assert abs(nearest(second).index(2) - 25) <= 1  # a second after the cut


@plumbing
def test_a_track_longer_than_its_soundtrack_says_so(demo, tmp_path):
    with pytest.warns(LtxchainWarning, match=r"lasts 0.5 s of the track's 1 s, and silence follows"):
        video = demo.txt2vid(
            RED, tmp_path / "a.mkv", seconds=1, **SMALL, audio=write_sound(tmp_path / "s.wav", tone(440, 0.5))
        )
    assert not sound_of(video)[:, 24_000:].any()


@pytest.mark.slow
def test_a_retake_changes_its_range_and_nothing_else(demo, tmp_path, jobs):
    shots = [{"prompt": RED, "seconds": 18}]
    video = demo.render(Track(shots=shots), tmp_path / "a.mkv")
    before, heard_before = frames_of(video), sound_of(video)
    video = demo.render(Track(shots=shots, retakes=[{"start": 6, "end": 12, "prompt": GREEN}]), video.path)
    after, heard_after = frames_of(video), sound_of(video)

    assert reused(video) == [True] * 5 + [False] * 3
    assert set(colours(after[148:280])) == {"green"} and set(colours(after[:130])) == {"red"}
    assert scenes.find_pitch(heard_after[:, 7 * 48_000 : 11 * 48_000]) == pytest.approx(scenes.PITCHES["green"], abs=2)
    assert np.array_equal(before[:24], after[:24]) and np.array_equal(before[17 * 24 :], after[17 * 24 :])
    assert np.array_equal(heard_before[:, : 4 * 48_000], heard_after[:, : 4 * 48_000])
    assert np.array_equal(heard_before[:, 15 * 48_000 :], heard_after[:, 15 * 48_000 :])
    for lane, retaken in (("video", range(18, 37)), ("audio", range(143, 301))):
        for stage in (0, 1):
            old, new = (getattr(job.chain.timeline(0, stage, job.survey().stored), lane).read(0, 1000) for job in jobs)
            assert (old != new).flatten(1).any(dim=1).nonzero().flatten().tolist() == list(retaken)


@plumbing
def test_a_retake_stops_at_a_cut_and_leaves_a_soundtrack_alone(demo, tmp_path, given_stages):
    song = write_sound(tmp_path / "song.wav", tone(440, 2))
    shots = [{"prompt": RED, "seconds": 1}, {"prompt": BLUE, "join": "cut"}]
    video = demo.render(
        Track(audio=song, size="64x64", shots=shots, retakes=[{"start": 0.5, "end": 1.3}]), tmp_path / "a.mkv"
    )
    assert [(chunk["start"], chunk["end"]) for chunk in video.chunks if chunk["retake"]] == [(9, 24), (24, 33)]
    assert all(stage.frozen_audio for stage in given_stages)
