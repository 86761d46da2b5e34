"""How much RAM reading a picture or footage takes at its peak, told from the file's header."""

from pathlib import Path

from ltxchain.media.files import open_media
from ltxchain.media.stills import open_still, still_format
from ltxchain.media.video import video_stream

# Bytes for each pixel, with some room above the measured rise in RSS. For images of 12 megapixels that was 14 for PNG,
# TIFF and HEIC, 16 for JPEG, 19 for WebP, 20 for JPEG 2000 and 21 for AVIF. For footage of 3840x2160 it was 28 for
# H.264, and 47 for 10 bits or ProRes 4444.
_IMAGE = 15  # The H.264 encoder's.
_HUNGRIER_DECODERS = {"JPEG": 18, "MPO": 18, "AVIF": 32, "HEIF": 20, "WEBP": 22, "JPEG2000": 26}
# A video decoder may hold up to 16 earlier frames.
_FOOTAGE = 48
_DEEP_FOOTAGE = 80  # Over 8 bits, or with more than 4:2:0's colour.
_CODECS_BYTES = 32 * 2**20


def reading_bytes(path: Path, kind: str) -> int:
    """The peak for an "image" or "footage", apart from the frames that are returned at the track's size."""
    if kind == "image" or still_format(path):
        with open_still(path) as image:
            per_pixel = _HUNGRIER_DECODERS.get(image.format or "", _IMAGE) if kind == "image" else _FOOTAGE
            return _CODECS_BYTES + image.width * image.height * per_pixel + path.stat().st_size
    with open_media(path) as container:
        codec = video_stream(path, container).codec_context
        is_plain = codec.format is not None and codec.format.bits_per_pixel <= 12
        return _CODECS_BYTES + codec.width * codec.height * (_FOOTAGE if is_plain else _DEEP_FOOTAGE)
