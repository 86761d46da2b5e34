"""Opening input files. Only the named local file is ever read: no URL, protocol, playlist or pattern."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Stream

from ltxchain.base.errors import InputError, LtxchainError, warn
from ltxchain.base.quoting import one_line, quote

# Formats that hold their own data. FFmpeg's others include playlists, which name further files and URLs.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf,dv,nut,ivf,yuv4mpegpipe,gif,apng,"
    "wav,w64,aiff,caf,au,flac,mp3,aac,ac3,eac3,dts,ogg,wv,ape,tta,amr"
)
_ID3V1_BYTES = 128


def check_file(path: Path) -> None:
    """Refuse anything but a regular file with something in it. Reading a pipe could wait for ever."""
    try:
        status = path.stat()
    except FileNotFoundError:
        raise InputError(f"{quote(path)} does not exist; check its name and folder") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{quote(path)} cannot be opened ({reason(error)}); check the path") from None
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
        raise InputError(f"{quote(path)} is {kind}; name a file")
    if status.st_size == 0:
        raise InputError(f"{quote(path)} is empty; copy or export it again")


def reason(error: BaseException) -> str:
    """The cause of a library's error, without the file name and code that come with it."""
    return one_line(str(getattr(error, "strerror", None) or error))


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, av.FFmpegError) as error:
        raise LtxchainError(
            f"writing {quote(path)} failed ({reason(error)}); "
            "check that its disk has room and its folder is writable, and run the same command again"
        ) from error


@contextmanager
def open_media(path: Path, **demuxer_options: str) -> Iterator[InputContainer]:
    """Open sound or video. Whatever FFmpeg rejects while it is open becomes an `InputError`."""
    check_file(path)
    options = {**demuxer_options, "format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", container_options=options, metadata_errors="replace") as container:
            yield container
    except av.FFmpegError as error:
        raise InputError(
            f"{quote(path)} cannot be read as sound or video ({reason(error)}); "
            "use a complete file in a format such as MP4, MKV, WAV, FLAC or MP3"
        ) from error


def decode(
    path: Path, container: InputContainer, stream: Stream, decoder: Any = None, packets: Iterator[Any] | None = None
) -> Iterator[Any]:
    """A stream's frames. Damaged packets are passed over, as a player would, with one warning."""
    warned = False
    for packet in packets or container.demux(stream):
        try:
            yield from decoder.decode(packet) if decoder else packet.decode()
        except (av.InvalidDataError, av.error.UndefinedError):  # AC-3 and AAC have error codes of their own.
            if not warned and not _is_filler(container, packet):
                warn(f"{quote(path)} is damaged, and part of its {stream.type} is left out; export it again")
                warned = True


def _is_filler(container: InputContainer, packet: Any) -> bool:
    """Whether the packet is a tag or stray bytes after a song's last frame. A frame starts with 0xFF."""
    at_end = packet.pos is not None and packet.pos + packet.size + _ID3V1_BYTES >= container.size
    return container.format.name in ("mp3", "aac") and at_end and not bytes(packet).startswith(b"\xff")
