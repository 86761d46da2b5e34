"""The pictures and sounds that the page may send, name and see."""

import filecmp
import io
import os
import shutil
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from ltxchain.base.errors import InputError
from ltxchain.base.files import Stamp, stamp_of, unused_name
from ltxchain.base.quoting import quote
from ltxchain.media.files import explaining_failure
from ltxchain.media.footage import check_footage, on_screen
from ltxchain.media.images import check_image, read_still
from ltxchain.media.sound import SampleQueue, check_sound, read_sound, sound_seconds
from ltxchain.media.stills import upright_size
from ltxchain.media.video import shown_size
from ltxchain.script import values
from ltxchain.server.answers import Refusal

MediaKind = Literal["image", "sound", "video"]

PEAKS_A_SECOND = 50
_PEAK_RATE = 8000  # samples a second
_PICTURE_SIDE = 480  # the most pixels
_SOUND_SUFFIXES = ".mp3", ".m4a", ".flac", ".ogg", ".opus", ".wav", ".aac", ".aiff"  # Their cover art is no video.


def path_within(name: str, script: Path) -> Path:
    """Naming a file shows it on the page and sends it to the server, so the page names none outside this folder."""
    path = values.path(name, script.parent)
    if not _is_beside(path, script):
        problem = f"{quote(name)} is outside the script's folder. Drop the file on the page, or write it in the script."
        raise Refusal(403, InputError(problem, "value"))
    return path


def _is_beside(path: Path, script: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(script.parent))


def kind_of(path: Path, name: str) -> MediaKind:
    """`name` is what its sender calls it."""
    with suppress(InputError):
        check_image(path)
        return "image"
    if Path(name).suffix.lower() not in _SOUND_SUFFIXES:
        with suppress(InputError):
            check_footage(path)
            return "video"
    with suppress(InputError):
        check_sound(path)
        return "sound"
    raise InputError(f"{quote(name)} is not a picture, a sound or a video that can be read. Choose another file.")


def keep_upload(arrived: Path, name: str, script: Path) -> str:
    """Move it to `media/` beside the script, under a name that replaces nothing. Gives its name for the script."""
    path = script.parent / "media" / name
    if not _is_beside(path.parent, script):
        problem = "'media' is a link out of the script's folder, so nothing is copied there."
        raise Refusal(403, f"{problem} Name the file in the script, with a text editor.")
    with explaining_failure(path):
        path.parent.mkdir(exist_ok=True)
        if path.is_symlink() or not (path.is_file() and filecmp.cmp(arrived, path, shallow=False)):
            path = unused_name(path)
            shutil.move(arrived, path)
    return path.relative_to(script.parent).as_posix()


def picture(path: Path, seconds: float | None) -> bytes:
    """A small JPEG of an image, or of a video at that time."""
    width, height = upright_size(path) if seconds is None else shown_size(path)
    scale = min(1, _PICTURE_SIDE / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    pixels = read_still(path, size) if seconds is None else next(on_screen(path, [Fraction(seconds)], size))[1]
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, "jpeg", quality=88)
    return data.getvalue()


def peaks(path: Path) -> bytes:
    """Its loudest sample in each 50th of a second, from 0 to 255."""
    return _peaks(path, stamp_of(path))


@lru_cache(1024)
def _peaks(path: Path, _: Stamp) -> bytes:
    samples = SampleQueue(read_sound(path, _PEAK_RATE))
    seconds = int(sound_seconds(path, values.MOST_SECONDS)) + 1
    rows = (np.abs(samples.take(_PEAK_RATE)).max(0).reshape(PEAKS_A_SECOND, -1).max(1) for _ in range(seconds))
    return b"".join((row.clip(0, 1) * 255).astype(np.uint8).tobytes() for row in rows)
