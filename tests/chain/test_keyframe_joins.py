"""Keyframes just after a join, rendered with the demo model."""

import random

import numpy as np
import pytest

from ltxchain import Track
from ltxchain.demo import scenes
from tests.support.media_files import write_image
from tests.support.outputs import frames_of

RED = scenes.prompt("red", "black")
TARGET = (0.7, 0.8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fps", "lengths", "frame"),
    [(25, [125], 124), (24, [145], random.Random(0).randrange(121, 133)), (24, [72, 24], 73)],
    ids=["last-frame", "within-a-shot", "between-shots"],
)
def test_the_ball_reaches_a_keyframe_just_after_a_join_without_a_lurch(demo, tmp_path, fps, lengths, frame):
    shots = [{"prompt": RED, "frames": frames} for frames in lengths]
    shots[0]["image"] = write_image(tmp_path / "first.png", scenes.draw_frame("red", "black", (0.25, 0.25)))
    keyframe = {"at": frame / fps, "image": scenes.draw_frame("red", "black", TARGET)}
    video = demo.render(Track(fps=fps, shots=shots, keyframes=[keyframe]), tmp_path / "a.mkv", progress=False)
    path = np.array([(ball.x, ball.y) for ball in map(scenes.find_ball, frames_of(video))]) * 128
    assert np.linalg.norm(path[frame] - np.array(TARGET) * 128) < 4
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() < 8
