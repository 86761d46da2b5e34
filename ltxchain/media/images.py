"""Pictures in: an image file becomes the 8-bit sRGB pixels that a viewer shows, at the track's size."""

import io
import warnings
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ltxchain.errors import InputError, warn
from ltxchain.media.files import check_file, reason
from ltxchain.media.quoting import quote

Pixels = NDArray[np.uint8]  # [H, W, 3], or [n, H, W, 3] for frames
Size = tuple[int, int]  # width, height

# Pillow knows more, but hands some of them, such as EPS, to other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "JPEG2000", "PPM", "PSD", "QOI", "TGA")
_H264_LONGEST_SIDE = 16_384
_BLURRED_ABOVE = 4  # times enlarged


def check_image(path: Path) -> None:
    _load(path)


def read_image(path: Path, size: Size, crf: int = 33) -> Pixels:
    """The image as the model expects a given frame: lightly compressed, then filling `size`."""
    image = _as_shown(_load(path), path)
    warn_if_small(path, image.size, size)
    image.thumbnail((_H264_LONGEST_SIDE, _H264_LONGEST_SIDE))
    return fill(_through_h264(np.asarray(image), crf), size)


def fill(pixels: Pixels, size: Size) -> Pixels:
    """Scale to cover `size`, keeping proportions, and crop to the centre."""
    return np.array(ImageOps.fit(Image.fromarray(pixels), size, Image.Resampling.LANCZOS))


def warn_if_small(path: Path, own: Size, size: Size) -> None:
    scale = max(size[0] / own[0], size[1] / own[1])
    if scale > _BLURRED_ABOVE:
        warn(
            f"{quote(path)} is {own[0]}x{own[1]} and is enlarged {scale:.0f} times to fill "
            f"{size[0]}x{size[1]}, so it will be blurred; use a larger picture"
        )


def over_black(image: Image.Image) -> Image.Image:
    """Flatten transparency. Merely dropping alpha would reveal the colours stored under it."""
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")


def _load(path: Path) -> Image.Image:
    """Decode the whole image, so that a truncated one is found, and turn it upright."""
    check_file(path)
    try:
        # Pillow warns from 89 megapixels, which cameras exceed. It still refuses twice that.
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=_FORMATS) as image,
        ):
            return ImageOps.exif_transpose(image)
    except UnidentifiedImageError:
        raise InputError(f"{quote(path)} is not an image in a known format; save it as PNG or JPEG") from None
    except Image.DecompressionBombError:
        raise InputError(f"{quote(path)} has over 178 million pixels; scale it down") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{quote(path)} cannot be read ({reason(error)}); save it again") from error


def _as_shown(image: Image.Image, path: Path) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _grey_in_8_bits(image)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    image.info.pop("transparency", None)
    if profile:
        image = _in_srgb(image, profile, path)
    image = image.convert("RGB")
    if alpha is None:
        return image
    image.putalpha(alpha)
    return over_black(image)


def _grey_in_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit mid-grey white."""
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65_535
    grey = Image.fromarray(np.rint(np.nan_to_num(values / white).clip(0, 1) * 255).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _in_srgb(image: Image.Image, profile: bytes, path: Path) -> Image.Image:
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK", "LAB": "LAB"}.get(image.mode, "RGB")
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        warn(f"{quote(path)} has an unusable colour profile, so it is read as sRGB; check its colours")
        return image
    return transform.apply(image.convert(mode))


def _through_h264(pixels: Pixels, crf: int) -> Pixels:
    """The model learnt from compressed video, and tends to hold a pristine picture still."""
    height, width, _ = pixels.shape
    even = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")  # 4:2:0 needs even sides.
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width, _ = even.shape
    encoder.pix_fmt, encoder.time_base, encoder.framerate = "yuv420p", Fraction(1), Fraction(1)
    encoder.options = {"crf": str(crf), "preset": "veryfast", "threads": "1"}
    [packet] = encoder.encode(av.VideoFrame.from_ndarray(even, "rgb24")) + encoder.encode(None)
    decoder = av.CodecContext.create("h264", "r")
    [frame] = decoder.decode(packet) + decoder.decode(None)
    return np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)[:height, :width]
