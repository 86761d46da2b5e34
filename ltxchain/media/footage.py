"""Footage to continue: the end of a clip, with its sound, at the track's rate and size."""

from collections import deque
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter

from ltxchain.errors import warn
from ltxchain.media.files import open_media
from ltxchain.media.images import Pixels, Size, fill, warn_if_small
from ltxchain.media.quoting import quote
from ltxchain.media.sound import Samples, read_sound_at
from ltxchain.media.video import frames_from, is_hdr, shown, video_stream


@dataclass(frozen=True)
class Footage:
    frames: Pixels  # [frames, H, W, 3]
    sound: Samples | None  # the same stretch of time; None if the clip has no audio stream


def check_footage(path: Path) -> None:
    with closing(frames_from(path)) as frames:
        next(frames)


def read_footage(path: Path, frames: int, fps: Fraction, size: Size, sample_rate: int) -> Footage:
    """The last `frames` frames. A shorter clip is padded at the front, so that it ends in motion."""
    with open_media(path) as container:
        pixel_aspect = video_stream(path, container).sample_aspect_ratio or Fraction(1)
        has_sound = bool(container.streams.audio)
        stated_end = Fraction((container.start_time or 0) + (container.duration or 0), 1_000_000)
    # The header's length is only a place to start looking: it may be the sound's, or wrong.
    [last] = deque(frames_from(path, stated_end - 1), maxlen=1)
    if is_hdr(last.frame):
        warn(f"{quote(path)} is HDR and is converted to SDR, which can clip highlights; export it as SDR")
    end = last.start + last.seconds
    # Sampling mid-frame keeps rounded timestamps from picking a neighbour, and ends on the clip's last frame.
    final = end - min(last.seconds, 1 / fps) / 2
    times = [final - back / fps for back in reversed(range(frames))]
    count = round(frames / fps * sample_rate)
    return Footage(
        _frames_at(path, times, size, pixel_aspect),
        read_sound_at(path, end - frames / fps, count, sample_rate) if has_sound else None,
    )


def _frames_at(path: Path, times: list[Fraction], size: Size, pixel_aspect: Fraction) -> Pixels:
    """What is on screen at each time. Before the clip starts, that is its first frame."""
    picked = np.empty((len(times), size[1], size[0], 3), np.uint8)
    converter, filled = VideoReformatter(), 0
    source = frames_from(path, times[0])
    current = next(source)
    if missing := sum(time < current.start for time in times):
        warn(
            f"{quote(path)} gives {len(times) - missing} of the {len(times)} frames that are carried over, "
            "so its first frame is repeated before it; use a longer clip or a smaller overlap"
        )
    for following in chain(source, [None]):
        due = sum(following is None or time < following.start for time in times[filled:])
        if due:
            pixels = shown(current.frame, converter, pixel_aspect)
            if filled == 0:
                warn_if_small(path, (pixels.shape[1], pixels.shape[0]), size)
            picked[filled : filled + due] = fill(pixels, size)
            filled += due
        current = following or current
    return picked
