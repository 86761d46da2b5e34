"""The server's folder. A client's text reaches a path in it only as a digest, or as a plain name."""

import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.work.films import digest

_NOT_IN_NAMES = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]')
_MOST_NAME_BYTES = 160
_MOST_WORK_NAME_BYTES = 200  # enough for the name of an output's own work folder


class WorkFolder(NamedTuple):
    name: str
    bytes: int
    modified_at: float


@dataclass(frozen=True)
class Root:
    folder: Path
    lent_work: Mapping[str, Path] = field(default_factory=dict)

    @property
    def database(self) -> Path:
        return self.folder / "queue.sqlite"

    @property
    def worker_lock(self) -> Path:
        """A killed server's worker takes a while to end, and until then it holds the card and its work folder."""
        return self.folder / "worker.lock"

    @property
    def files(self) -> Path:
        """Uploads and results, by their hashes."""
        return self.folder / "files"

    @property
    def work(self) -> Path:
        """Work folders. A film is written here too, beside its own, until it has joined `files`."""
        return self.folder / "work"

    @property
    def notes(self) -> Path:
        """For each script and output of a client's, what is remembered between jobs."""
        return self.folder / "notes"

    @property
    def scratch(self) -> Path:
        """A folder for each job that has begun and not ended."""
        return self.folder / "scratch"

    def claim(self) -> FileLock:
        """Make the folders, and keep other servers out until the lock is released."""
        folders = self.files, self.work, self.notes, self.scratch
        lock = FileLock(self.folder / "server.lock", timeout=0, thread_local=False)
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            for folder in folders:
                if folder.exists() and not self.database.exists():
                    raise InputError(f"root already holds {quote(folder)}, which no server made; name another", "root")
            lock.acquire()
            self.database.touch(0o600)
            for folder in folders:
                folder.mkdir(0o700, exist_ok=True)
        except Timeout:
            raise InputError(f"root {quote(self.folder)} is in use by another server; name another", "root") from None
        except OSError as error:
            raise InputError(
                f"root {quote(self.folder)} cannot be used ({error.strerror}); name another", "root"
            ) from None
        return lock

    def work_folder(self, name: str) -> Path:
        if (
            _NOT_IN_NAMES.search(name)
            or name != name.strip(". ")
            or name.startswith("~")
            or not 0 < len(name.encode()) <= _MOST_WORK_NAME_BYTES
        ):
            raise InputError(
                f"work must be the name of a folder on the server, such as 'film', and not a path like {quote(name)}",
                "work",
            )
        return self.lent_work.get(name, self.work / name)

    def work_folders(self) -> list[WorkFolder]:
        found = []
        for folder in sorted(self.work.iterdir()):
            with suppress(FileNotFoundError, NotADirectoryError):  # a film being written, or a folder being removed
                found.append(WorkFolder(folder.name, _bytes_in(folder), folder.stat().st_mtime))
        return found

    def output(self, key: str, name: str) -> Path:
        return self.work / f"{digest(key)}-{plain_name(name)}"

    def noted(self, key: str, name: str) -> Path:
        return self.notes / digest(key) / plain_name(name)


def last_part(path: str) -> str:
    """Of a path on any system."""
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


def plain_name(path: str) -> str:
    """The path's last part, as a name that any disk can hold. It keeps its suffix."""
    name = _NOT_IN_NAMES.sub("_", last_part(path)).encode()[-_MOST_NAME_BYTES:].decode(errors="ignore")
    return name if name.strip(". ") else "file"


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _bytes_in(folder: Path) -> int:
    size = 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size
