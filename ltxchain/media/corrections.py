"""Which files the first release misread. Their stored latents are made again, and all others are reused.

A name from here goes into a stored key, so a new one is needed whenever a file comes to read differently.
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path

from PIL import ExifTags

from ltxchain.base.errors import InputError
from ltxchain.media.files import open_media
from ltxchain.media.footage import last_frame
from ltxchain.media.sound import sound_gain
from ltxchain.media.sound_stream import has_timestamps, sound_frames, sound_stream
from ltxchain.media.stills import open_still, still_format, tagged_colours
from ltxchain.media.video import colours_of, read_header, video_stream

_MAPPED_MODES = ("L", "P", "RGBX", "RGBA", "CMYK", "I;16", "I;16L", "I;16B")
_RUN_UP = Fraction(1, 5)  # Seconds of sound beyond either end that resampling and encoding can reach.


def corrections(path: Path, kind: str, seconds: Fraction | float | None = None) -> tuple[str, ...]:
    """The names of the corrections that change how this "image", "footage" or "sound" is read.

    `seconds` is how much is used: of a sound's start, or of footage's end. None means all of it.
    """
    used = None if seconds is None else Fraction(seconds) + _RUN_UP
    if kind == "image":
        return tuple(_of_image(path))
    return tuple({"footage": _of_footage, "sound": _of_sound}[kind](path, used))


def _of_image(path: Path) -> Iterator[str]:
    if not tagged_colours(path).standard:
        yield "colour"
    with open_still(path) as image:
        # Pillow scrambled an uncompressed TIFF that was stored on its side.
        is_mapped = image.format == "TIFF" and image.info.get("compression") == "raw" and image.mode in _MAPPED_MODES
        if is_mapped and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            yield "turned tiff"


def _of_footage(path: Path, used: Fraction | None) -> Iterator[str]:
    if still_format(path):
        yield "whole picture"
        return
    header = read_header(path)
    last = last_frame(path)
    if not colours_of(last.frame).standard:
        yield "colour"
    if header.has_alpha_picture:
        yield "alpha"
    with open_media(path) as container:
        # After a seek in a program stream, other codecs gave pictures that were broken or had no time.
        if container.format.name == "mpeg" and video_stream(path, container).name not in ("mpeg1video", "mpeg2video"):
            yield "seek"
    if header.has_sound:
        end = last.start + last.seconds
        with suppress(InputError):  # The release refused such footage, and so stored nothing.
            yield from _of_track(path)
            if _has_step(path, None if used is None else end - used, end + _RUN_UP):
                yield "timestamps"


def _of_sound(path: Path, used: Fraction | None) -> Iterator[str]:
    yield from _of_track(path)
    with closing(sound_frames(path)) as frames:
        start = next(frames).stamp or Fraction(0)
    if _has_step(path, None, None if used is None else start + used):
        yield "timestamps"


def _of_track(path: Path) -> Iterator[str]:
    with open_media(path) as container:
        if sound_stream(path, container) is not container.streams.best("audio"):
            yield "default track"
    if sound_gain(path) != 1:
        yield "level"


def _has_step(path: Path, start: Fraction | None, end: Fraction | None) -> bool:
    """Whether the sound has a gap or an overlap between these times on the file's clock."""
    with open_media(path) as container:
        if not has_timestamps(container):
            return False
    with closing(sound_frames(path, None if start is None else start - 5)) as frames:
        for frame in frames:
            stamp = frame.stamp
            if frame.step and (start is None or stamp is None or stamp - frame.step > start):
                return True
            if end is not None and stamp is not None and stamp > end:
                break
    return False
