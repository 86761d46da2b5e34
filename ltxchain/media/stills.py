"""Opening image files as people really save them: whatever a viewer shows is read.

Pillow's own switches for flawed files hold for the whole process, so the bytes are mended instead.
"""

import io
import struct
import threading
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.colour import Colours, in_standard_colours
from ltxchain.media.files import check_file, decode, open_media, reason

# Pillow knows more, but hands some of them, such as EPS, to other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "JPEG2000", "PPM", "PSD", "QOI", "TGA")
_MOST_PIXELS = 178_956_970  # Pillow's own limit
_HEIC_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx"}
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_JPEGS = ("JPEG", "MPO")
_JPEG_END = b"\xff\xd9"
# Data that any scan or restart interval still waiting for some would turn into pixels.
_JPEG_NOISE = b"".join(bytes(range(37, 250, 3)) + bytes((0xFF, 0xD0 + number)) for number in range(8))
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_filtering = threading.RLock()


def still_format(path: Path) -> str | None:
    """Which of HEIC and WEBP the file is, if either. FFmpeg cannot read these whole as footage."""
    check_file(path)
    with _explained(path), path.open("rb") as file:
        head = file.read(64)
    if head[4:8] == b"ftyp":
        box = head[8 : int.from_bytes(head[:4])]
        return "HEIC" if _HEIC_BRANDS & {box[start : start + 4] for start in range(0, len(box), 4)} else None
    return "WEBP" if head[:4] == b"RIFF" and head[8:12] == b"WEBP" else None


@contextmanager
def open_still(path: Path) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever Pillow rejects while it is open becomes an `InputError`."""
    is_heic = still_format(path) == "HEIC"
    # Given a name, Pillow maps the file into memory, which scrambles a turned TIFF.
    with _explained(path), path.open("rb") as file:
        with _quietly():
            image = _open_heic(path, file) if is_heic else Image.open(_without_big_text(file), formats=_FORMATS)
        if image.width * image.height > _MOST_PIXELS:
            raise Image.DecompressionBombError
        yield image


def load_still(path: Path) -> Image.Image:
    """Decode the whole image, so that a truncated one is found, and turn it upright."""
    with open_still(path) as image, _quietly():
        try:
            image.load()
        except OSError:
            if image.format not in _JPEGS or (whole := _with_end_marker(path)) is None:
                raise
            image = whole
        turn = _UPRIGHT.get(orientation(image))
        return image if turn is None else image.transpose(turn)


def check_still(path: Path) -> None:
    """Refuse what `load_still` would. This comes before the memory plan, so it takes as little RAM as it can."""
    with open_still(path) as image, _quietly():
        if image.format in _JPEGS:
            image.draft(None, (1, 1))  # All of the data is still read, into an eighth of the width and height.
        try:
            image.load()
        except OSError:
            if image.format not in _JPEGS or _with_end_marker(path) is None:
                raise


def upright_size(path: Path) -> tuple[int, int]:
    """The width and height of what `load_still` gives."""
    with open_still(path) as image, _quietly():
        # Pillow itself turns a TIFF as it loads, and its size already allows for that.
        is_on_its_side = image.format != "TIFF" and orientation(image) >= 5
        return (image.height, image.width) if is_on_its_side else image.size


def load_in_standard_colours(path: Path, colours: Colours) -> Image.Image | None:
    """An AVIF converted from its full depth. None for other formats, and for an AVIF made of tiles.

    Pillow's 8-bit RGB is up to 8 levels off, and the conversion more than doubles that.
    """
    with open_still(path) as image, _quietly():
        if image.format != "AVIF":
            return None
        with open_media(path) as container:
            frame = next(decode(path, container, container.streams.video[0]), None)
        if frame is None or (frame.width, frame.height) != image.size:
            return None
        converted = Image.fromarray(in_standard_colours(frame.to_ndarray(format="gbrp16le"), colours))
        if image.mode == "RGBA":
            converted.putalpha(image.getchannel("A"))
        turn = _UPRIGHT.get(orientation(image))
        return converted if turn is None else converted.transpose(turn)


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8. It is 1 where the tags cannot be read, as in a viewer."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Pillow raises errors of many types on malformed tags.
        return 1
    return int(value) if value is not None and value in _UPRIGHT else 1


def tagged_colours(path: Path) -> Colours:
    """The video-style colour tags of an AVIF, HEIC or PNG. A colour profile overrules all but HDR ones."""
    colours = Colours()
    with open_still(path) as image:
        if image.format == "AVIF":
            with open_media(path) as container:
                codec = container.streams.video[0].codec_context
                colours = Colours(codec.color_primaries, codec.color_trc)
        elif tags := image.info.get("nclx_profile"):
            colours = Colours(tags["color_primaries"], tags["transfer_characteristics"])
        elif image.format == "PNG":
            with path.open("rb") as file:
                for kind, start, length in _png_chunks(file):
                    if kind == b"cICP" and length == 4:
                        file.seek(start + 8)
                        colours = Colours(*file.read(2))
        return colours if colours.hdr or not image.info.get("icc_profile") else Colours()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError(f"{quote(path)} is not an image in a known format; save it as PNG or JPEG") from None
    except Image.DecompressionBombError:
        raise InputError(f"{quote(path)} has over 178 million pixels; scale it down") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError, IndexError, struct.error) as error:
        raise InputError(f"{quote(path)} cannot be read ({reason(error)}); save it again") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Pillow warns of bad tags, which do no harm, and from 89 megapixels, which cameras exceed."""
    # Two threads that set filters at once would each put back the other's.
    with _filtering, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def _open_heic(path: Path, file: BinaryIO) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise InputError(f"{quote(path)} is HEIC; run `pip install pillow-heif`, or export it as JPEG") from None
    return HeifImageFile(file)  # type: ignore[no-any-return]


def _with_end_marker(path: Path) -> Image.Image | None:
    """The JPEG, if it lacks only its end marker. More data would then change none of its pixels."""
    data = path.read_bytes().rstrip(b"\xff")
    ended, continued = (
        Image.open(io.BytesIO(data + more + _JPEG_END), formats=["JPEG"]) for more in (b"", _JPEG_NOISE)
    )
    try:
        for top in range(0, ended.height, 256):
            strip = (0, top, ended.width, min(top + 256, ended.height))
            if ended.crop(strip).tobytes() != continued.crop(strip).tobytes():
                return None
    except OSError:
        return None
    return ended


def _png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's type, offset and data length. Other formats have none."""
    file.seek(0)
    if file.read(8) != _PNG_SIGNATURE:
        return
    start = 8
    while len(head := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", head)
        if kind == b"IEND" or not kind.isalpha():
            return
        yield kind, start, length
        start += length + 12
        file.seek(start)


def _without_big_text(file: BinaryIO) -> BinaryIO:
    """The file, less any compressed PNG text that Pillow would refuse to unpack, such as a ComfyUI workflow."""
    dropped = []
    for kind, start, length in _png_chunks(file):
        if kind in (b"zTXt", b"iTXt") and _unpacks_too_far(kind, file.read(length)):
            dropped.append((start, length + 12))
    file.seek(0)
    if not dropped:
        return file
    kept = []
    for start, length in dropped:
        kept.append(file.read(start - file.tell()))
        file.seek(start + length)
    return io.BytesIO(b"".join([*kept, file.read()]))


def _unpacks_too_far(kind: bytes, data: bytes) -> bool:
    after_keyword = data.partition(b"\0")[2]
    # International text has two flags, a language and a translated keyword before it.
    packed = after_keyword[1:] if kind == b"zTXt" else after_keyword[2:].split(b"\0", 2)[-1]
    try:
        return (
            len(zlib.decompressobj().decompress(packed, PngImagePlugin.MAX_TEXT_CHUNK + 1))
            > PngImagePlugin.MAX_TEXT_CHUNK
        )
    except zlib.error:  # The text is not compressed.
        return False
