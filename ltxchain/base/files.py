"""The one way that a file is written: it has its name only once it is whole and on the disk."""

import filecmp
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path

from ltxchain.base.errors import LtxchainError
from ltxchain.base.quoting import quote

Stamp = tuple[int, ...]  # differs whenever the file has been written or replaced

_WRITABLE = 0o222


class FileHeldError(LtxchainError):
    """Windows will not replace a file that a player has open. `kept` is the new file, if it was worth keeping."""

    def __init__(self, message: str, kept: Path | None = None) -> None:
        super().__init__(message)
        self.kept = kept


@contextmanager
def replacing(path: Path, owner: Path | None = None, keep_if_held: bool = False) -> Iterator[Path]:
    """Gives an empty file to write, which takes the place of `path` if the block ends without an error.

    A link stays a link, the old file's mode is kept, and a file that would not change is left alone. What a killed
    process leaves is found again by its `owner`, which is by default the file's folder.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f"{_partial_prefix(owner or path.parent)}{os.urandom(4).hex()}.partial")
    try:
        partial.touch(0o600 if target.exists() else 0o666)  # The old file may be private.
        yield partial
        is_there = target.exists()
        if is_there and filecmp.cmp(partial, target, shallow=False):
            return
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        if is_there:
            partial.chmod(stat.S_IMODE(target.stat().st_mode))
        try:
            partial.replace(target)
        except PermissionError as error:
            if not is_there:
                raise
            kept = partial.rename(unused_name(target)) if keep_if_held else None
            problem = f"{quote(path)} cannot be replaced ({error.strerror}), and may be open in another program"
            remedy = f"The new file is {quote(kept)}." if kept else "Close it, and run the same command again."
            raise FileHeldError(f"{problem}. {remedy}", kept) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_leftovers(folder: Path, owner: Path) -> None:
    """Those of `replacing`. The caller must know that nobody is writing for this owner."""
    for path in folder.glob(f"{_partial_prefix(owner)}*.partial"):
        with suppress(OSError):
            path.unlink()


def unused_name(path: Path) -> Path:
    """`path` if nothing has that name, and otherwise NAME-2, NAME-3 and so on."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return path if not os.path.lexists(path) else next(other for other in numbered if not os.path.lexists(other))


def is_read_only(path: Path) -> bool:
    """Replacing a file asks only its folder's leave, and root is given leave for any, so its mode is read too."""
    return path.exists() and not (path.stat().st_mode & _WRITABLE and os.access(path, os.W_OK))


def stamp_of(path: Path) -> Stamp:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_sha256_of(path: Path) -> str:
    """The file is read again only once it has been written or replaced."""
    return _sha256_at(path, stamp_of(path))


@lru_cache(4096)
def _sha256_at(path: Path, _: Stamp) -> str:
    return sha256_of(path)


def _partial_prefix(owner: Path) -> str:
    return f".ltxchain-{hashlib.sha256(os.fsencode(os.path.realpath(owner))).hexdigest()[:8]}"
