"""A reference video as a stream of frames at the track's rate and size, read by the rules of footage."""

import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from ltxchain.media.footage import last_frame, on_screen
from ltxchain.media.images import Pixels, Size
from ltxchain.media.video import first_frame


def reference_seconds(path: Path) -> Fraction:
    """From the start of its first frame to the end of its last. Only the two ends are decoded."""
    last = last_frame(path)
    return last.start + last.seconds - first_frame(path).start


def reference_frames(path: Path, fps: Fraction) -> int:
    """Its length in frames at `fps`, to the nearest, since containers round their timestamps."""
    return max(1, math.floor(reference_seconds(path) * fps + Fraction(1, 2)))


def read_reference(path: Path, fps: Fraction, size: Size, start: int, count: int) -> Iterator[Pixels]:
    """Frames `start` to `start + count - 1` at `fps`, one at a time. Past its end, the last frame is held."""
    first = first_frame(path)
    # Sampling mid-frame keeps rounded timestamps from picking a neighbour.
    origin = first.start + min(first.seconds, 1 / fps) / 2
    del first
    times = (origin + number / fps for number in range(start, start + count))
    for _, pixels in on_screen(path, times, size):
        yield pixels
