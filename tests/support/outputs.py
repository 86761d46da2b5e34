"""Reading back what was rendered."""

import numpy as np

from ltxchain.demo import scenes
from ltxchain.media.frames import read_frames
from ltxchain.media.sound import delivery_rate, read_sound

RED, GREEN = scenes.prompt("red", "black"), scenes.prompt("green", "black")
BLUE = scenes.prompt("blue", "white")
# For tests in which the picture's quality plays no part: chunks end at frames 25, 41, 57 and so on.
SMALL = {"size": "64x64", "window": 25, "overlap": 9}


def frames_of(video):
    return read_frames(video.path)


def sound_of(video):
    return np.concatenate(list(read_sound(video.path, delivery_rate(video.path))), axis=1)


def same(first, second):
    return np.array_equal(frames_of(first), frames_of(second)) and np.array_equal(sound_of(first), sound_of(second))


def reused(video):
    return [chunk["reused"] for chunk in video.chunks]


def phase_names(video):
    return [phase["name"] for phase in video.phases]


def loaded_units(pipe):
    """The weights on the host, by part and number."""
    return {key: held.staged for key, held in pipe._model.placement.host.loaded.items()}


def colours(frames):
    return np.array([ball.colour if (ball := scenes.find_ball(frame)) else "none" for frame in frames])
