"""What the chain does with a trained model: colours, joins and sound."""

import numpy as np
import pytest

import ltxchain
from ltxchain.demo import scenes
from tests.support.media_files import write_image, write_sound
from tests.support.outputs import RED, colours, frames_of, sound_of


def join_ratio(video):
    """The mean change from frame to frame at joins, over that at the other latent boundaries."""
    change = np.abs(np.diff(frames_of(video).astype(np.int16), axis=0)).mean(axis=(1, 2, 3))
    joins = [chunk["start"] for chunk in video.chunks[1:]]
    others = sorted(set(range(1, video.frames, 8)) - set(joins))
    return change[np.array(joins) - 1].mean() / change[np.array(others) - 1].mean()


@pytest.mark.slow
def test_ten_chunks_keep_their_colour_and_hide_their_joins(demo, tmp_path):
    video = demo.txt2vid(RED, tmp_path / "a.mkv", frames=121 + 9 * 96)
    assert len(video.chunks) == 10 and video.warnings == []
    assert (colours(frames_of(video)) == "red").mean() >= 0.95
    assert join_ratio(video) <= 1.15


@pytest.mark.slow
@pytest.mark.parametrize("stages", [1, 2])
@pytest.mark.parametrize(("colour", "background"), list(zip(scenes.COLOURS, ["white", "black"] * 2, strict=True)))
def test_each_prompt_has_its_ball_and_its_tone(demo, tmp_path, colour, background, stages):
    video = demo.txt2vid(scenes.prompt(colour, background), tmp_path / "a.mkv", seconds=2, stages=stages)
    balls = [scenes.find_ball(frame) for frame in frames_of(video)]
    assert {(ball.colour, ball.background) for ball in balls} == {(colour, background)}
    assert np.ptp([ball.x for ball in balls]) + np.ptp([ball.y for ball in balls]) > 0.3
    assert scenes.find_pitch(sound_of(video)) == pytest.approx(scenes.PITCHES[colour], abs=2)


@pytest.mark.slow
def test_a_steady_tone_has_no_step_at_any_of_thirty_joins(demo, tmp_path):
    # At this rate the video's and the audio's latents never line up.
    video = demo.txt2vid(RED, tmp_path / "a.mkv", frames=25 + 30 * 16, fps=29.97, size="64x64", window=25, overlap=9)
    assert len(video.chunks) == 31
    sound = sound_of(video)[0, 4800:]
    steepest_of_the_tone = scenes.AMPLITUDE * 2 * np.pi * scenes.PITCHES["red"] / 48_000
    assert np.abs(np.diff(sound)).max() < 2 * steepest_of_the_tone
    loudness = sound[: len(sound) // 480 * 480].reshape(-1, 480).std(axis=1)
    assert loudness.min() > 0.7 * scenes.AMPLITUDE / 2**0.5


@pytest.mark.slow
def test_a_cast_keeps_its_colours_and_its_voices_through_five_cuts(demo, tmp_path):
    members = {"ann": ("blue", "green"), "bo": ("yellow", "blue"), "cy": ("green", "yellow")}  # an image and a voice
    cast = {
        name: {
            "look": "a ball",
            "images": [write_image(tmp_path / f"{name}.png", scenes.draw_frame(colour, "black", (0.4, 0.6)))],
            "voice": write_sound(tmp_path / f"{name}.wav", scenes.tone(voice, 2)),
        }
        for name, (colour, voice) in members.items()
    }
    order = "ann", "bo", "ann", "cy", "bo"
    shots = [{"prompt": f"@{name} bounces", "frames": 24, "join": "cut"} for name in order]
    video = demo.render(ltxchain.Track(shots=shots, cast=cast), tmp_path / "a.mkv")

    wanted = np.repeat([members[name][0] for name in order], 24)
    assert (colours(frames_of(video)) == wanted).mean() >= 0.95
    pitches = [scenes.find_pitch(second) for second in np.array_split(sound_of(video), len(order), axis=1)]
    assert pitches == pytest.approx([scenes.PITCHES[members[name][1]] for name in order], abs=3)
