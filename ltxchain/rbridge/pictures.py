"""R's pictures, which are arrays of [height, width, channel] from 0 to 1, to and from 8-bit pixels."""

from pathlib import Path

import numpy as np
from PIL import Image

from ltxchain.base.errors import InputError
from ltxchain.media.images import Pixels
from ltxchain.rbridge.embedded import RObject, r, rinterface


def write_picture(x: RObject, path: Path) -> Path:
    """A numeric or raw array, a raster, or a matrix of colours, as a PNG file."""
    shape = tuple(r("dim", x))
    if len(shape) == 4 and shape[3] == 1:  # one frame from read_frames()
        shape = shape[:3]
    if len(shape) > 3 or 0 in shape or shape[2:] > (4,):
        raise InputError(f"has dimensions {' x '.join(map(str, shape))}; give height x width, with 1 to 4 channels")
    if r("inherits", x, "nativeRaster")[0]:  # rows of RGBA, packed into integers
        pixels = _numbers(r("unclass", x)).view(np.uint8).reshape(*shape, 4)
    elif r("is.character", x)[0]:
        pixels = _colours(x).reshape(*shape[:2], 4)
    else:
        pixels = _levels(x).reshape(shape, order="F")
    Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).save(path, compress_level=1)
    return path


def pixel_array(pixels: Pixels) -> RObject:
    """[H, W, 3] or [n, H, W, 3] as a raw array of [H, W, 3] or [H, W, 3, n]: an eighth of what doubles take."""
    ordered = np.moveaxis(pixels, 0, -1) if pixels.ndim == 4 else pixels
    raw = rinterface.ByteSexpVector.from_memoryview(memoryview(ordered.tobytes(order="F")))
    return r("dim<-", raw, rinterface.IntSexpVector(ordered.shape))


def _levels(x: RObject) -> Pixels:
    kind = r("typeof", x)[0]
    if kind == "raw":
        return _numbers(r("as.integer", x)).astype(np.uint8)
    if kind not in ("double", "integer", "logical") or r("anyNA", x)[0]:
        raise InputError("must hold numbers from 0 to 1, and no NA")
    values = _numbers(r("as.double", x))
    if values.min() < 0 or values.max() > 1:
        raise InputError(f"has values from {values.min():g} to {values.max():g}; scale them to between 0 and 1")
    return np.asarray(np.rint(values * 255), np.uint8)


def _colours(x: RObject) -> Pixels:
    """RGBA, row by row, as a raster keeps them."""
    try:
        return _numbers(r("grDevices::col2rgb", r("grDevices::as.raster", x), alpha=True)).astype(np.uint8)
    except rinterface.embedded.RRuntimeError:
        raise InputError("holds text that is not a colour; use names from colors(), or ones like '#ff0000'") from None


def _numbers(x: RObject) -> np.ndarray:
    flat = r("as.vector", x)  # named, since the view does not keep it alive
    return np.array(flat.memoryview())
