"""Ranges of a file on the hub, and going on with a large file from the bytes that are already here.

huggingface_hub throws away a file that it could not finish, and ours are up to 46 GB.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from ltxchain.checkpoint.sources.hub_errors import CutShortError


def read(address: str, span: range) -> bytes:
    """Fewer bytes, if the file ends before the span does."""
    return b"".join(_stream(address, span))


def finish(address: str, unfinished: Path, size: int, advance: Callable[[float], None]) -> str:
    """Appends the rest of the file to `unfinished`, and returns the SHA-256 of the whole."""
    with unfinished.open("ab") as file:
        for piece in _stream(address, range(file.tell(), size), size):
            file.write(piece)
            advance(len(piece))
        file.flush()
        os.fsync(file.fileno())
    with unfinished.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stream(address: str, span: range, size: int | None = None) -> Iterator[bytes]:
    """`address` is the hub's own, which redirects each request to a freshly signed one on the storage host."""
    if not span:
        return
    headers = build_hf_headers() | {"Accept-Encoding": "identity"}
    if span != range(size or 0):
        headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with huggingface_hub.get_session().stream("GET", address, headers=headers, timeout=timeout) as response:
        huggingface_hub.hf_raise_for_status(response)
        position = span.start if response.status_code == 206 else 0  # a mirror may send the whole file
        for piece in response.iter_bytes():
            yield piece[max(span.start - position, 0) : span.stop - position]
            position += len(piece)
            if position >= span.stop:
                return
    if size is not None:
        raise CutShortError(f"it stopped at byte {position:,} of {size:,}")
