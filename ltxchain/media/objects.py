"""Pictures and sounds held in Python, saved as files so that they are read, hashed and stored as any other.

A file is named by its content, so the same object gives the same stored results in every process.
The messages read on from the name of the argument, as in "image must be ...".
"""

import atexit
import hashlib
import io
import numbers
import os
import shutil
import tempfile
import threading
from functools import cache
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from ltxchain.base.errors import InputError
from ltxchain.base.files import replacing
from ltxchain.base.quoting import quote
from ltxchain.media.files import reason
from ltxchain.media.stills import orientation

_PREFIX = "ltxchain-objects-"
_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_TIFF_MODES = ("CMYK", "LAB", "F", "I", "I;16B", "I;16L")
_RATES = range(1_000, 768_001)
_ROUNDING = 1e-3  # Filters and resizing leave floats a little outside 0 to 1.
_writing = threading.Lock()


def is_image_object(value: object) -> bool:
    return isinstance(value, Image.Image) or hasattr(value, "__array__")


def is_sound_object(value: object) -> bool:
    """A bare array counts, so that `sound_file` can say that its rate is missing."""
    parts = value if isinstance(value, tuple | list) else [value]
    return any(hasattr(part, "__array__") for part in parts)


def is_object_file(path: Path) -> bool:
    """Whether the file stands for an object, and so ends with the process that made it."""
    return path.parent.name.startswith(_PREFIX)


def image_file(value: object) -> Path:
    """A lossless file of a Pillow image, or of an array [H, W], [H, W, 3] or [H, W, 4]."""
    image = value if isinstance(value, Image.Image) else Image.fromarray(_pixels(value))
    if 0 in image.size:
        raise InputError(f"must have pixels, and this image is {image.width}x{image.height}")
    data = io.BytesIO()
    try:
        image.load()
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation(image)
        tags = {"exif": exif, "icc_profile": image.info.get("icc_profile")}
        if image.mode in _TIFF_MODES:
            # A copy leaves behind the tags of the file that the image came from.
            image.copy().save(data, "TIFF", compression="raw", **tags)
        else:
            plain = image if image.mode in _PNG_MODES else image.convert("RGBA")
            plain.save(data, "PNG", compress_level=1, **tags)
    except (OSError, ValueError) as error:
        raise InputError(f"is an image that cannot be read ({reason(error)}); open it again, in RGB") from error
    return _stored("image", data, ".tif" if image.mode in _TIFF_MODES else ".png")


def sound_file(value: object) -> Path:
    return _stored("sound", io.BytesIO(wav_bytes(value)), ".wav")


def wav_bytes(value: object) -> bytes:
    """A float WAV of `(samples, rate)`. Samples are [n], [channels, n] or [n, channels]."""
    if not isinstance(value, tuple | list) or len(value) != 2 or isinstance(value[0], numbers.Number):
        raise InputError("must be a file or a pair of samples and their rate, such as (samples, 48000)")
    samples = _samples(value[0])
    rate = value[1]
    if not isinstance(rate, numbers.Real) or not float(rate).is_integer() or int(float(rate)) not in _RATES:
        raise InputError(f"must have a whole sample rate from 1,000 to 768,000, such as 48000, not {quote(rate)}")
    layout = _LAYOUTS[samples.shape[1]]
    data = io.BytesIO()
    with av.open(data, "w", "wav", container_options={"fflags": "bitexact", "rf64": "auto"}) as container:
        stream = container.add_stream("pcm_f32le", int(float(rate)), layout=layout)
        assert isinstance(stream, av.AudioStream)
        for start in range(0, len(samples), 65_536):
            frame = av.AudioFrame.from_ndarray(samples[start : start + 65_536].reshape(1, -1), "flt", layout)
            frame.sample_rate = stream.rate
            container.mux(stream.encode(frame))
    return data.getvalue()


def _array(value: object) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot be read as an array ({error}); give a NumPy array") from error


def _pixels(value: object) -> NDArray[np.uint8]:
    array = _array(value)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InputError(f"must be an array of height x width, or with 3 or 4 channels last, not {array.shape}")
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "fb":
        raise InputError(f"must hold uint8 or floats from 0 to 1, not {array.dtype}; use .astype('uint8')")
    low, high = float(array.min()), float(array.max())
    if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
        raise InputError(f"must hold floats from 0 to 1, and these run from {low:g} to {high:g}; scale them")
    return np.asarray(np.rint(array.astype(np.float32).clip(0, 1) * 255), np.uint8)


def _samples(value: object) -> NDArray[np.float32]:
    """As [n, channels], with full scale at 1. The shorter axis is taken for the channels."""
    array = _array(value)
    if array.ndim not in (1, 2) or array.size == 0 or (array.ndim == 2 and min(array.shape) > len(_LAYOUTS)):
        raise InputError(f"must have samples shaped [n] or [channels, n], with 1 to 8 channels, not {array.shape}")
    if array.dtype.kind != "f" and array.dtype not in (np.int16, np.int32):
        raise InputError(f"must have samples that are floats, int16 or int32, not {array.dtype}; convert them")
    if not np.isfinite(array).all():
        raise InputError("has samples that are not numbers; replace them, as np.nan_to_num does")
    array = array.reshape(len(array), -1)
    full_scale = 1 if array.dtype.kind == "f" else 2 ** (8 * array.itemsize - 1)
    return np.ascontiguousarray((array.T if len(array) < array.shape[1] else array) / full_scale, np.float32)


def _stored(kind: str, data: io.BytesIO, suffix: str) -> Path:
    name = f"{kind}-{hashlib.sha256(data.getbuffer()).hexdigest()[:24]}{suffix}"
    with _writing:
        try:
            path = _folder(os.getpid()) / name
            if not path.exists():
                path.parent.mkdir(mode=0o700, exist_ok=True)  # Systems clear out old temporary folders.
                with replacing(path) as partial:
                    partial.write_bytes(data.getbuffer())
        except OSError as error:
            raise InputError(
                f"cannot be saved in the temporary folder ({reason(error)}); free some space, or set TMPDIR"
            ) from error
    return path


@cache
def _folder(owner: int) -> Path:
    """One for each process. A forked child that exits must not remove its parent's."""
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))

    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    atexit.register(remove)
    return folder
