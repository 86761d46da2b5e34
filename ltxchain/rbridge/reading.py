"""What R can ask about files. None of it needs a model, so a second worker can answer during a render."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import ltxchain
from ltxchain.base.errors import InputError, NotEnoughMemoryError
from ltxchain.base.quoting import quote
from ltxchain.media import frames as media_frames
from ltxchain.media.files import check_file
from ltxchain.media.sound import delivery_rate, read_sound, sound_seconds
from ltxchain.memory.budget import format_bytes
from ltxchain.rbridge import to_r
from ltxchain.rbridge.embedded import RObject
from ltxchain.rbridge.pictures import pixel_array
from ltxchain.rbridge.results import rebuilt
from ltxchain.rbridge.sounds import time_series
from ltxchain.script import values
from ltxchain.track.track import Track

_BYTES_A_LEVEL = 16  # at the peak, while R turns raw bytes into integers and then doubles
_BYTES_A_SAMPLE = 80  # of stereo, at the peak, while doubles are copied from process to process


def read_frames(video: object = None, frames: object = None) -> RObject:
    path = _file(video, "video")
    numbers = several(frames)
    if wrong := [number for number in numbers if type(number) is not int or number < 1]:
        raise InputError(f"frames must be whole numbers from 1, not {quote(wrong[0])}", "frames")
    needed = len(numbers) * media_frames.read_frames(path, [0]).size * _BYTES_A_LEVEL
    _check_ram(f"{len(numbers):,} frames need", needed, "Read fewer at a time.")
    try:
        return pixel_array(media_frames.read_frames(path, [number - 1 for number in numbers]))
    except media_frames.NoSuchFrameError as error:
        raise InputError(f"frames go up to {max(numbers)}, and the video has {error.nearest + 1}", "frames") from None


def read_audio(video: object = None, seconds: float | None = None) -> RObject:
    """`seconds` is the picture's length, past which a codec's padding is dropped."""
    path = _file(video, "video")
    try:
        rate = delivery_rate(path)
    except InputError as error:
        raise InputError(f"video {error}", "video") from None
    length = seconds or float(sound_seconds(path))
    _check_ram(f"{length:,.0f} s of sound need", round(length * rate) * _BYTES_A_SAMPLE, "Read a shorter file.")
    if seconds is None:
        return time_series(np.concatenate(list(read_sound(path, rate)), axis=1), rate)
    batches = media_frames.SoundCursor(path, rate).read(0, round(seconds * rate))
    return time_series(np.concatenate(list(batches), axis=1), rate)


def contact_sheet(video: dict[str, Any], file: object = None) -> RObject:
    try:
        sheet = rebuilt(video, _file(video["path"], "video")).sheet(None if file is None else path_of(file, "file"))
    except InputError as error:
        if error.argument == "indices":
            raise InputError("video no longer matches its file, which has been replaced", "video") from None
        error.argument = "file" if error.argument == "sheet" else error.argument
        raise
    return pixel_array(np.asarray(sheet))


def video_info(video: object = None) -> RObject:
    try:
        made = ltxchain.info(_file(video, "video"))
    except InputError as error:
        raise InputError(str(error), "video") from None
    fields = {"loras": to_r.data_frame(made.loras, ("file", "strength")), "summary": str(made)}
    fields["script"] = made.track and made.script
    return to_r.record(made.to_dict() | fields, "ltxchain_info")


def storyboard(audio: object = None, output: Any = None, **others: Any) -> Path:
    if not isinstance(audio, str | None):
        raise InputError("audio must be the path of a file, since the script names it", "audio")
    return ltxchain.storyboard(audio, output, **others)


def read_track(script: Any = None) -> RObject:
    return to_r.record(Track.read(script).to_dict())


FILE_VERBS: dict[str, Callable[..., object]] = {
    "read_frames": read_frames,
    "read_audio": read_audio,
    "contact_sheet": contact_sheet,
    "video_info": video_info,
    "storyboard": storyboard,
    "read_track": read_track,
}


def several(given: Any) -> list[Any]:
    """R has no scalars, so a vector of one arrives as its element."""
    return list(given.values()) if isinstance(given, dict) else given if isinstance(given, list) else [given]


def path_of(given: object, argument: str) -> Path:
    try:
        return values.path(given, Path.cwd())
    except InputError as error:
        raise InputError(f"{argument} {error}", argument) from None


def _file(given: object, argument: str) -> Path:
    path = path_of(given, argument)
    try:
        check_file(path)
    except InputError as error:
        raise InputError(f"{argument} {error}", argument) from None
    return path


def _check_ram(subject: str, needed: int, remedy: str) -> None:
    if needed > (free := psutil.virtual_memory().available):
        raise NotEnoughMemoryError(
            f"{subject} {format_bytes(needed)} of RAM, and {format_bytes(free)} is free. {remedy}"
        )
