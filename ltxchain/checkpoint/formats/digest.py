"""A hash of every byte of a weight file, worked out once and known again by the file's size and times.

It is the SHA-256 of the SHA-256s of the file's blocks. So blocks can be hashed on several threads and in any order,
each when it is about to be loaded, and the disk is read once for both. Digests are stored, so this must not change.
"""

import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from ltxchain.base.errors import InputError, warn
from ltxchain.checkpoint.cache_folder import cache_folder

_BLOCK_BYTES = 2**20
_SPAN_BYTES = 16 * _BLOCK_BYTES  # that one thread reads in a row
_THREADS = 8
NOTICEABLE_BYTES = 2**28  # hashing fewer takes no time worth mentioning


class Digest:
    """Of the file as it was when this was made. `refusal` makes an error from a problem of the file's."""

    def __init__(self, path: Path, refusal: Callable[[str], InputError]) -> None:
        self._path = path
        self._refusal = refusal
        self._stamp = self._first_stamp = _stamp(path)
        self._size = self._stamp[0]
        self._value: str | None = None
        self._blocks: dict[int, bytes] = {}  # the hashes so far, by the block's number
        self._follows_reads = False
        self._finishing = threading.Lock()  # a plan may ask for the value while a render does

    @property
    def mark(self) -> str:
        """Tells this version of this file from any other without reading it. A copy has another."""
        return hashlib.sha256(ascii((str(self._path.resolve()), self._first_stamp)).encode()).hexdigest()[:32]

    @property
    def has_changed(self) -> bool:
        """By the file's size and times alone. One that has gone has changed."""
        return not self._path.exists() or _stamp(self._path) != self._stamp

    @property
    def unread_bytes(self) -> int:
        """What `value` would still have to read."""
        return 0 if self._known() else max(0, self._size - len(self._blocks) * _BLOCK_BYTES)

    def follow_reads(self) -> None:
        """Say that the value will be needed, so that whatever is read from now on is hashed too."""
        self._follows_reads = self._known() is None

    def before_reading(self, start: int, stop: int) -> None:
        """The read that follows finds these bytes in the system's cache."""
        if self._follows_reads:
            self._hash(start, stop)

    def value(self, advance: Callable[[float], None] = lambda _: None) -> str:
        """`advance` is told of each further amount of bytes that has been read."""
        with self._finishing:
            return self._known() or self._finish(advance)

    def refuse_change(self) -> None:
        """Raises unless the file is as it was. One that has gone passes, since nothing wrong can be read from it."""
        with self._reading(), suppress(FileNotFoundError):
            if _stamp(self._path) == self._stamp:
                return
            known, now = self._known(), Digest(self._path, self._refusal)
            if known is None or known != now.value():
                raise self._refusal(
                    "has changed since the model was loaded. Finished chunks are kept: load the model again, or run "
                    "the same command again, to use the new file."
                )
            self._stamp = now._stamp

    def _finish(self, advance: Callable[[float], None]) -> str:
        starts = range(0, self._size, _SPAN_BYTES)
        pool = ThreadPoolExecutor(_THREADS, "ltxchain-digest")
        try:
            with self._reading():
                for nbytes in pool.map(lambda start: self._hash(start, start + _SPAN_BYTES), starts):
                    advance(nbytes)
        finally:
            pool.shutdown(cancel_futures=True)
        self.refuse_change()
        self._value = hashlib.sha256(b"".join(self._blocks[n] for n in sorted(self._blocks))).hexdigest()
        self._follows_reads = False
        self._blocks = {}
        self._remember()
        return self._value

    def _hash(self, start: int, stop: int) -> int:
        """Hash those blocks of a range that have not been, and give how many bytes that took."""
        blocks = self._blocks
        numbers = range(start // _BLOCK_BYTES, -(-min(stop, self._size) // _BLOCK_BYTES))
        nbytes = 0
        with self._path.open("rb") as file:
            for number in numbers:
                if number not in blocks:
                    file.seek(number * _BLOCK_BYTES)
                    block = file.read(_BLOCK_BYTES)
                    blocks[number] = hashlib.sha256(block).digest()
                    nbytes += len(block)
        return nbytes

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._refusal(f"can no longer be read: {error.strerror}. Put it back, and run again.") from error

    def _known(self) -> str | None:
        if self._value is None:
            with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):  # the file is then hashed again
                note = json.loads(self._note.read_bytes())
                if note["stamp"] == self._stamp and len(bytes.fromhex(note["digest"])) == hashlib.sha256().digest_size:
                    self._value = note["digest"]
        return self._value

    def _remember(self) -> None:
        try:
            self._note.parent.mkdir(parents=True, exist_ok=True)
            self._note.write_text(json.dumps({"stamp": self._stamp, "digest": self._value}))
        except OSError as error:
            if self._size >= NOTICEABLE_BYTES:
                warn(
                    f"The hash of {self._path.name} could not be kept in {self._note.parent}: {error.strerror}. So its "
                    f"{self._size / 1e9:.1f} GB are read whole at every start. Set LTXCHAIN_CACHE to another folder."
                )

    @property
    def _note(self) -> Path:
        name = hashlib.sha256(os.fsencode(self._path.resolve())).hexdigest()[:32]
        return cache_folder() / "digests" / f"{name}.json"


def _stamp(path: Path) -> list[int]:
    """A copy can be given the old time of writing, but not the old time of change."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
