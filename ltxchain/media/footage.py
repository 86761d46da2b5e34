"""Footage at the track's rate and size: what is on screen when, and the end of a clip with its sound."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter

from ltxchain.base.errors import InputError, warn
from ltxchain.base.quoting import quote
from ltxchain.media.colour import hdr_warnings
from ltxchain.media.images import Pixels, Size, fill
from ltxchain.media.sound import Samples, read_sound_at
from ltxchain.media.sound_stream import sound_frames
from ltxchain.media.stills import open_still
from ltxchain.media.video import TimedFrame, colours_of, first_frame, frames_from, read_header, shown


@dataclass(frozen=True)
class Footage:
    frames: Pixels  # [frames, H, W, 3]
    sound: Samples | None  # the same stretch of time; None if the clip has no usable sound


def check_footage(path: Path) -> None:
    try:
        first_frame(path)
    except InputError:
        if _is_one_picture(path):
            raise InputError(
                f"{quote(path)} is a picture; use a video file, or give it as an image or a still"
            ) from None
        raise


def last_frame(path: Path) -> TimedFrame:
    [last] = deque(frames_from(path, read_header(path).end - 1), maxlen=1)
    return last


def read_footage(path: Path, frames: int, fps: Fraction, size: Size, sample_rate: int) -> Footage:
    """The last `frames` frames. A shorter clip is padded at the front, so that it ends in motion."""
    last = last_frame(path)
    end = last.start + last.seconds
    # Sampling mid-frame keeps rounded timestamps from picking a neighbour, and ends on the clip's last frame.
    final = end - min(last.seconds, 1 / fps) / 2
    times = [final - back / fps for back in reversed(range(frames))]
    del last
    picked = np.empty((frames, size[1], size[0], 3), np.uint8)
    missing = 0
    for number, (start, pixels) in enumerate(on_screen(path, times, size)):
        picked[number] = pixels
        missing += times[number] < start
    if missing:
        warn(
            f"{quote(path)} gives {frames - missing} of the {frames} frames that are carried over, "
            "so its first frame is repeated before it; use a longer clip or a smaller overlap"
        )
    return Footage(picked, _sound(path, end - frames / fps, round(frames / fps * sample_rate), sample_rate))


def on_screen(path: Path, times: Iterable[Fraction], size: Size) -> Iterator[tuple[Fraction, Pixels]]:
    """For each of these rising times, when the frame then on screen began, and its pixels at `size`.

    The first frame stands for the time before the clip, and the last for the time after it.
    """
    times = iter(times)
    time = next(times, None)
    if time is None:
        return
    header = read_header(path)
    converter = VideoReformatter()
    with closing(frames_from(path, time)) as source:
        current = next(source)
        for sentence in hdr_warnings(path, colours_of(current.frame)):
            warn(sentence)
        for following in chain(source, [None]):
            if following is None or time < following.start:
                pixels = fill(shown(current.frame, converter, header.pixel_aspect), size)
                while following is None or time < following.start:
                    yield current.start, pixels.copy()
                    if (time := next(times, None)) is None:
                        return
            current = following


def sound_at_first_frame(path: Path) -> Fraction | None:
    """How many seconds into its sound the picture starts: negative if it starts first. None with no usable sound."""
    if not read_header(path).has_sound:
        return None
    try:
        with closing(sound_frames(path)) as frames:
            stamp = next(frames).stamp
    except InputError:
        warn(f"{quote(path)} has sound that cannot be read, so it is shown in silence; export it again with AAC")
        return None
    return Fraction(0) if stamp is None else first_frame(path).start - stamp


def _is_one_picture(path: Path) -> bool:
    with suppress(InputError), open_still(path) as image:
        return not getattr(image, "is_animated", False)
    return False


def _sound(path: Path, start: Fraction, count: int, rate: int) -> Samples | None:
    if not read_header(path).has_sound:
        return None
    try:
        return read_sound_at(path, start, count, rate)
    except InputError:
        cause = f"{quote(path)} has sound that cannot be read"
        warn(f"{cause}, so only its picture is continued; to carry its sound on too, export it again with AAC")
        return None
