"""Pictures in: an image file becomes the 8-bit sRGB pixels that a viewer shows, at the track's size."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps

from ltxchain.base.errors import InputError, warn
from ltxchain.base.quoting import quote
from ltxchain.media.colour import Colours, hdr_warnings, in_standard_colours
from ltxchain.media.files import reason
from ltxchain.media.stills import check_still, load_in_standard_colours, load_still, tagged_colours, upright_size

Pixels = NDArray[np.uint8]  # [H, W, 3], or [n, H, W, 3] for frames
Size = tuple[int, int]  # width, height

_H264_LONGEST_SIDE = 16_384
_STRIP_ROWS = 64


def check_image(path: Path) -> None:
    check_still(path)


def read_image(path: Path, size: Size, crf: int = 33) -> Pixels:
    """The image as the model expects a given frame: lightly compressed, then filling `size`.

    The model learnt from compressed video, and tends to hold a pristine picture still.
    """
    # Each step lets go of the one before, since a camera's picture takes hundreds of megabytes.
    with _preparing(path, size):
        image = _load_as_shown(path)
        image.thumbnail((_H264_LONGEST_SIDE, _H264_LONGEST_SIDE))
        width, height = image.size
        pixels = _with_even_sides(image)
        del image
        frame = av.VideoFrame.from_numpy_buffer(pixels, "rgb24").reformat(format="yuv420p")
        del pixels
        frame = _through_h264(frame, crf).reformat(format="rgb24")
        [plane] = frame.planes
        rows = memoryview(plane)
        image = Image.frombytes("RGB", (width, height), rows, "raw", "RGB", plane.line_size)
        del frame, plane, rows
    return fill(image, size)


def read_still(path: Path, size: Size) -> Pixels:
    """The image as it is shown in a film: by the same rules, but not compressed."""
    with _preparing(path, size):
        return fill(_load_as_shown(path), size)


def _load_as_shown(path: Path) -> Image.Image:
    colours = tagged_colours(path)
    for sentence in hdr_warnings(path, colours):
        warn(sentence)
    image = None if colours.standard else load_in_standard_colours(path, colours)
    if image is None:
        image = load_still(path)
    else:
        colours = Colours()
    for sentence in transparency_warnings(path, image):
        warn(sentence)
    return as_shown(image, colours, path)


@contextmanager
def _preparing(path: Path, size: Size) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, MemoryError) as error:
        width, height = upright_size(path)
        raise InputError(
            f"{quote(path)} is {width}x{height} and cannot be prepared ({reason(error) or 'out of memory'}); "
            f"scale it down, since only {size[0]}x{size[1]} is used"
        ) from error


def fill(picture: Pixels | Image.Image, size: Size) -> Pixels:
    """Scale to cover `size`, keeping proportions, and crop to the centre."""
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    return np.array(ImageOps.fit(image, size, Image.Resampling.LANCZOS))


def over_black(image: Image.Image) -> Image.Image:
    """Flatten transparency. Merely dropping alpha would reveal the colours stored under it."""
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")


def as_shown(image: Image.Image, colours: Colours, path: Path) -> Image.Image:
    """The image in opaque sRGB, converted a strip at a time to save memory."""
    profile = image.info.get("icc_profile") if colours.standard else None
    if image.mode == "RGB" and colours.standard and not profile and not image.has_transparency_data:
        return image
    to_srgb = _transform(profile, image.mode, path) if profile else None
    shown = Image.new("RGB", image.size)
    for top in range(0, image.height, _STRIP_ROWS):
        strip = _strip(image, top)
        if strip.mode.startswith(("I", "F")):
            strip = _grey_in_8_bits(strip)
        alpha = strip.convert("RGBA").getchannel("A") if strip.has_transparency_data else None
        strip.info.pop("transparency", None)
        strip = to_srgb.apply(strip.convert(to_srgb.input_mode)) if to_srgb else strip.convert("RGB")
        if not colours.standard:
            strip = Image.fromarray(in_standard_colours(np.asarray(strip), colours))
        if alpha is not None:
            strip.putalpha(alpha)
            strip = over_black(strip)
        shown.paste(strip, (0, top))
    return shown


def _strip(image: Image.Image, top: int) -> Image.Image:
    return image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height)))


def transparency_warnings(path: Path, image: Image.Image) -> Iterator[str]:
    if not image.has_transparency_data:
        return
    sample = image.resize((min(image.width, 512), min(image.height, 512)), Image.Resampling.NEAREST)
    if sample.mode.startswith(("I", "F")):
        sample = _grey_in_8_bits(sample)
    clear = np.mean(np.asarray(sample.convert("RGBA").getchannel("A")) < 128)
    if clear > 0.5:
        yield f"{quote(path)} is {clear:.0%} transparent, and those parts become black; save it with a background"


def _grey_in_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit mid-grey white."""
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65_535
    grey = Image.fromarray(np.rint(np.nan_to_num(values / white).clip(0, 1) * 255).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _transform(profile: bytes, image_mode: str, path: Path) -> ImageCms.ImageCmsTransform | None:
    is_grey = image_mode in ("1", "L", "LA") or image_mode.startswith(("I", "F"))
    mode = "L" if is_grey else image_mode if image_mode in ("CMYK", "LAB") else "RGB"
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        warn(f"{quote(path)} has an unusable colour profile, so it is read as sRGB; check its colours")
        return None


def _with_even_sides(image: Image.Image) -> Pixels:
    """4:2:0 needs even sides, so an odd one has its last row or column repeated."""
    width, height = image.size
    pixels = np.empty((height + height % 2, width + width % 2, 3), np.uint8)
    for top in range(0, height, _STRIP_ROWS):
        pixels[top : min(top + _STRIP_ROWS, height), :width] = np.asarray(_strip(image, top))
    pixels[height:] = pixels[height - 1 : height]
    pixels[:, width:] = pixels[:, width - 1 : width]
    return pixels


def _through_h264(frame: av.VideoFrame, crf: int) -> av.VideoFrame:
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height = frame.width, frame.height
    encoder.pix_fmt = "yuv420p"
    encoder.time_base = encoder.framerate = Fraction(1)
    encoder.options = {"crf": str(crf), "preset": "veryfast", "threads": "1"}
    [packet] = encoder.encode(frame) + encoder.encode(None)
    del encoder
    decoder = av.CodecContext.create("h264", "r")
    [decoded] = decoder.decode(packet) + decoder.decode(None)
    return decoded
