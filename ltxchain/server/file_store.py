"""Uploads and results, each kept once under its SHA-256."""

import hashlib
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ltxchain.server.root import plain_name, remove
from ltxchain.work.films import digest

SHA256 = r"^[0-9a-f]{64}$"
_ARRIVING = ".arriving"
_CONTENT = "content"


class Arrival:
    """A file on its way into the store."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._hash = hashlib.sha256()
        self.size = 0

    def write(self, data: bytes) -> None:
        self._hash.update(data)
        self._file.write(data)
        self.size += len(data)

    def finish(self) -> Path:
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()
        return Path(self._file.name)

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()


class FileStore:
    """Each file has a folder, whose time says when it was last asked for. One that `is_held` is never dropped."""

    def __init__(self, folder: Path, is_held: Callable[[str], bool]) -> None:
        self._is_held = is_held
        self._folder = folder
        self._lock = threading.Lock()
        for path in folder.glob(f"*{_ARRIVING}"):
            path.unlink()
        contents = (path for path in folder.glob(f"*/{_CONTENT}") if re.match(SHA256, path.parent.name))
        self._sizes = {path.parent.name: path.stat().st_size for path in contents}

    @property
    def total_bytes(self) -> int:
        with self._lock:
            return sum(self._sizes.values())

    def find(self, sha256: str) -> Path | None:
        """This counts as a use."""
        path = self._folder / sha256 / _CONTENT
        with self._lock:
            if sha256 in self._sizes and path.exists():
                os.utime(path.parent)
                return path
            self._sizes.pop(sha256, None)
            return None

    def named(self, sha256: str, name: str) -> Path | None:
        """The file, at a path of its own for each name that clients give it. Tags and suffixes need its base name."""
        if (content := self.find(sha256)) is None:
            return None
        path = content.parent / digest(name) / plain_name(name)
        path.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            # A hard link changes the file's times, which a render takes for an edit. Windows allows no other kind.
            path.hardlink_to(content) if os.name == "nt" else path.symlink_to(Path("..", _CONTENT))
        return path

    def add(self, source: Path | IO[bytes], hold: Callable[[str], None] | None = None) -> tuple[str, int]:
        """Keep a copy, and give its hash and its size. `hold` is told of the hash before anything could drop it."""
        with self.arrival() as arrival, source.open("rb") if isinstance(source, Path) else source as file:
            shutil.copyfileobj(file, arrival, 2**20)
            if hold:
                hold(arrival.sha256)
            self.keep(arrival)
        return arrival.sha256, arrival.size

    @contextmanager
    def arrival(self) -> Iterator[Arrival]:
        """It is dropped, unless `keep` is called."""
        with tempfile.NamedTemporaryFile(dir=self._folder, suffix=_ARRIVING, delete=False) as file:
            try:
                yield Arrival(file)
            finally:
                with suppress(OSError):  # The disk may be full.
                    file.close()
                Path(file.name).unlink(missing_ok=True)

    def keep(self, arrival: Arrival) -> None:
        whole = arrival.finish()
        path = self._folder / arrival.sha256 / _CONTENT
        with self._lock:
            path.parent.mkdir(exist_ok=True)
            if not path.exists():  # A render may be reading it.
                whole.replace(path)
            os.utime(path.parent)
            self._sizes[arrival.sha256] = arrival.size

    def last_uses(self) -> list[tuple[float, str]]:
        """The time and the hash of each file, with the earliest first."""
        with self._lock:
            folders = (self._folder / sha256 for sha256 in self._sizes)
            return sorted((folder.stat().st_mtime, folder.name) for folder in folders if folder.exists())

    def drop(self, sha256: str) -> None:
        with self._lock:
            if not self._is_held(sha256) and self._sizes.pop(sha256, None) is not None:
                remove(self._folder / sha256)
