"""Writing a file so that it has its name only once it is complete."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av

from ltxchain.errors import LtxchainError
from ltxchain.media.files import reason
from ltxchain.media.quoting import quote


def partial_beside(path: Path, owner: object) -> Path:
    """A temporary name on the same disk, of which a rename is atomic.

    It is the same each time for one `owner`, so a second try replaces what a killed one left.
    """
    digest = hashlib.sha256(ascii((path.name, owner)).encode()).hexdigest()[:16]
    return path.with_name(f".ltxchain-{digest}.partial")


@contextmanager
def publishing(path: Path, partial: Path) -> Iterator[None]:
    """The block writes `partial`, which becomes `path` if the block ends without an error."""
    try:
        yield
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, av.FFmpegError) as error:
        raise LtxchainError(
            f"writing {quote(path)} failed ({reason(error)}); "
            "check that its disk has room and its folder is writable, and run the same command again"
        ) from error
