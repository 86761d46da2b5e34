"""Files to and from a server, which knows each by its SHA-256."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.files import remembered_sha256_of, sha256_of
from ltxchain.base.progress import Progress, Task
from ltxchain.base.quoting import quote
from ltxchain.client.connection import Connection, FilesMissingError
from ltxchain.media.files import reason

_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class ServerFile:
    role: str
    name: str  # It is compared with the names that are expected, and never trusted as a path.
    sha256: str
    size: int

    @classmethod
    def parse(cls, data: object) -> "ServerFile":
        match data:
            case {"role": str(role), "name": str(name), "sha256": str(sha256), "bytes": int(size)} if re.fullmatch(
                "[0-9a-f]{64}", sha256
            ):
                return cls(role, name, sha256, size)
        raise ValueError(f"{quote(data)} is not a file")


def hash_of(path: Path) -> str:
    with _reading(path):
        return remembered_sha256_of(path)


def ask_with_files(
    connection: Connection,
    route: str,
    body: object,
    files: Iterable[Path],
    progress: Progress,
    read: Callable[[bytes], Any] = json.loads,
) -> Any:
    """Post a request that reads these files, sending those that the server lacks. It can get no others."""
    try:
        return connection.ask("POST", route, body, read)
    except FilesMissingError as missing:
        for name in (name for name, sha256 in missing.hashes.items() if sha256 is None):
            problem = f"{quote(name)} is not a file on this machine, and a server fetches nothing for a script"
            raise InputError(f"{problem}; download it, and name the file") from None
        wanted = set(map(str, missing.hashes.values()))
        lacking = {sha256: path for path in files if (sha256 := hash_of(path)) in wanted}
    _upload(connection, lacking, progress)
    return connection.ask("POST", route, body, read)


def download(connection: Connection, file: ServerFile, into: Path, progress: Progress, old: Path | None = None) -> None:
    """`old` is the file that it will replace. If that is the same already, nothing is fetched."""
    if old and old.is_file() and old.stat().st_size == file.size and sha256_of(old) == file.sha256:
        shutil.copyfile(old, into)
        return
    digest = hashlib.sha256()
    with into.open("wb") as out, progress.task("Fetching", file.size) as bar:
        blocks = connection.stream(
            f"/files/{file.sha256}/as/file",
            lambda: {"Range": f"bytes={out.tell()}-"} if out.tell() else {},
            lambda: progress.say(f"The connection to {connection.url} was lost. Trying again."),
        )
        for block in blocks:
            out.write(block)
            digest.update(block)
            bar.advance(len(block))
            if out.tell() >= file.size:
                break
    if digest.hexdigest() != file.sha256:
        raise LtxchainError(
            f"{quote(file.name)} was damaged on its way from {connection.url}. Run the same command again."
        )


def _upload(connection: Connection, files: Mapping[str, Path], progress: Progress) -> None:
    sizes = {}
    for path in files.values():
        with _reading(path):
            sizes[path] = path.stat().st_size
    with progress.task("Sending", sum(sizes.values())) as bar:
        for sha256, path in files.items():
            bar.describe(path.name)
            try:
                connection.put(f"/files/{sha256}", sizes[path], _blocks(path, sizes[path], bar))
            except InputError as error:
                raise InputError(f"{quote(path)} could not be sent. " + str(error), error.argument) from None


def _blocks(path: Path, size: int, bar: Task) -> Iterator[bytes]:
    with _reading(path), path.open("rb") as file:
        while size:
            block = file.read(min(size, _BLOCK_BYTES))
            if not block:
                raise InputError("It changed meanwhile; run the same command again.")
            size -= len(block)
            bar.advance(len(block))
            yield block


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{quote(path)} cannot be read ({reason(error)}); check the file") from error
