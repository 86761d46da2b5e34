"""Where a file keeps the text that says how it was made: in a tag, or in a GIF's first comment."""

import io
from pathlib import Path
from typing import Any

import av
from PIL.GifImagePlugin import GifImageFile

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.files import open_media

TAG = "ltxchain"
MOST_TAG_BYTES = 2**21

_GIF_HEADER = 13  # bytes, before the shared palette
_GIF_BLOCK = 255  # the most bytes in one block of a comment


def read_tag(path: Path) -> str | None:
    with open_media(path) as container:
        is_gif = container.format.name == "gif"
        # Matroska gives names back in capitals.
        text = next((text for name, text in container.metadata.items() if name.lower() == TAG), None)
    if is_gif:
        text = _gif_comment(path)
    if text is not None and len(text) > MOST_TAG_BYTES:
        raise _too_large(path)
    return text


def with_gif_comment(first: "av.Packet[Any]", text: str) -> "av.Packet[Any]":
    """A GIF's first packet, with a comment after its header. FFmpeg writes no comments itself."""
    data = bytes(first)
    has_palette = data[10] & 0x80
    split = _GIF_HEADER + (3 * 2 ** ((data[10] & 7) + 1) if has_palette else 0)
    comment = f"{TAG}={text}".encode()
    blocks = (comment[start : start + _GIF_BLOCK] for start in range(0, len(comment), _GIF_BLOCK))
    extension = b"\x21\xfe" + b"".join(bytes([len(block)]) + block for block in blocks) + b"\0"
    packet: av.Packet[Any] = av.Packet(data[:split] + extension + data[split:])
    for name in ("stream", "time_base", "pts", "dts", "duration", "is_keyframe"):
        setattr(packet, name, getattr(first, name))
    return packet


def _gif_comment(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(MOST_TAG_BYTES + 2**16)  # with room for the blocks' lengths and two palettes
    try:
        comment = GifImageFile(io.BytesIO(head)).info.get("comment", b"").decode(errors="replace")
    except (SyntaxError, OSError, ValueError):  # No picture starts in that much of the file.
        raise _too_large(path) from None
    name, _, text = comment.partition("=")
    return text if name == TAG else None


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{quote(path)} has damaged tags, or tags over the limit of {MOST_TAG_BYTES // 2**20} MB; "
        "use the file as ltxchain wrote it"
    )
