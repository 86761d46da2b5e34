"""What R can ask about a finished file. None of it needs a model."""

import io
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from PIL.Image import Image

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.json_forms import from_dict
from ltxchain.base.quoting import quote
from ltxchain.media import frames as media_frames
from ltxchain.media.sound import delivery_rate, read_sound, sound_seconds
from ltxchain.output.result import Video
from ltxchain.output.tags import info
from ltxchain.rcalls import to_r
from ltxchain.rcalls.from_r import several
from ltxchain.rcalls.scripts import track_record
from ltxchain.rcalls.site import Site
from ltxchain.rcalls.to_r import RValue
from ltxchain.script.sheets import Frame

_BYTES_A_LEVEL = 16  # at the peak, while R turns raw bytes into integers and then doubles
_SAMPLE_BYTES = 8  # of stereo floats
_BYTES_A_SAMPLE = 80  # at the peak, while R makes a time series of them
_PICTURE_FORMATS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".webp": "webp"}


def read_frames(site: Site, video: object = None, frames: object = None) -> RValue:
    path = site.opened(video, "video")
    numbers = several(frames)
    if wrong := [number for number in numbers if type(number) is not int or number < 1]:
        raise InputError(f"frames must be whole numbers from 1, not {quote(wrong[0])}", "frames")
    size = len(numbers) * media_frames.read_frames(path, [0]).size
    site.check_room(f"{len(numbers):,} frames need", size, size * _BYTES_A_LEVEL, "Read fewer at a time.")
    try:
        return to_r.pixel_array(media_frames.read_frames(path, [number - 1 for number in numbers]))
    except media_frames.NoSuchFrameError as error:
        raise InputError(f"frames go up to {max(numbers)}, and the video has {error.nearest + 1}", "frames") from None


def read_audio(site: Site, video: object = None, seconds: float | None = None) -> RValue:
    """`seconds` is the picture's length, past which a codec's padding is dropped. The left channel comes first."""
    path = site.opened(video, "video")
    try:
        rate = delivery_rate(path)
    except InputError as error:
        raise InputError(f"video {error}", "video") from None
    length = seconds or float(sound_seconds(path))
    count = round(length * rate)
    subject = f"{length:,.0f} s of sound need"
    site.check_room(subject, count * _SAMPLE_BYTES, count * _BYTES_A_SAMPLE, "Read a shorter file.")
    batches = media_frames.SoundCursor(path, rate).read(0, count) if seconds else read_sound(path, rate)
    return to_r.record({"floats": np.concatenate(list(batches), axis=1).astype("<f4").tobytes(), "rate": rate})


def contact_sheet(site: Site, video: dict[str, Any], file: str | None = None) -> RValue:
    path = site.opened(video["path"], "video")
    try:
        fields = {name: _rows(value) for name, value in video.items() if value is not None}
        sheet = from_dict(Video, fields | {"path": path, "warnings": [], "phases": []}).sheet()
    except LtxchainError as error:
        if getattr(error, "argument", None) != "indices":
            raise
        raise InputError("video no longer matches its file, which has been replaced", "video") from None
    except (ValueError, TypeError, LookupError, ArithmeticError):
        raise InputError("video has lost some of its fields; use the result as it was given", "video") from None
    return picture(site, sheet, file)


def picture(site: Site, image: Image, file: str | None) -> RValue:
    """As an array, and as a file too if one is named."""
    if file is not None:
        if (kind := _PICTURE_FORMATS.get(PurePosixPath(file).suffix.lower())) is None:
            raise InputError(f"file {quote(PurePosixPath(file))} must end in .png, .jpg or .webp", "file")
        content = io.BytesIO()
        image.save(content, kind)
        site.write(file, content.getvalue())
    return to_r.pixel_array(np.asarray(image))


def video_info(site: Site, video: object = None) -> RValue:
    try:
        made = info(site.opened(video, "video"))
    except InputError as error:
        raise InputError(str(error), "video") from None
    fields = {
        "loras": to_r.data_frame(made.loras, ("file", "strength")),
        "track": made.track and track_record(made.track),
        "summary": str(made),
        "script": made.track and made.script,
    }
    return to_r.record(made.to_dict() | fields, "ltxchain_info")


def _rows(value: Any) -> Any:
    if not isinstance(value, Frame):
        return value
    return [{column.name: column.cells[row] for column in value.columns} for row in range(value.count)]
