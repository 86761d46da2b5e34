"""The work folder: finished work under the hash of its inputs, so that none is done twice."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from torch import Tensor

from ltxchain.checkpoint.records import FORMAT_VERSION, read_record, write_record
from ltxchain.checkpoint.tensor_file import replacing
from ltxchain.errors import InputError, LtxchainError, warn
from ltxchain.model.embeds import ConnectorEmbeds, write_embeds

Record = dict[str, Tensor]

_MANIFEST, _LOCK = "ltxchain.json", "ltxchain.lock"
_FINISHED = re.compile(r"[0-9a-f]{32}\.safetensors")
_UNFINISHED = re.compile(r"(([0-9a-f]{32}\.safetensors|ltxchain\.json)\.[0-9a-f]{8}|ltxchain\.output)\.partial")
_RECENT = 4  # records kept in memory: enough to carry from one window to the next


class Manifest(NamedTuple):
    choices: dict[str, Any]  # by what they were made for
    kept: bool  # whether any render has asked to keep its work here
    seed: int | None = None  # of the latest render


class Store:
    def __init__(self, output: Path) -> None:
        self.output, self.folder = output, output.with_name(f"{output.name}.work")
        self.partial_output = self.folder / "ltxchain.output.partial"
        self._recent: dict[str, Record] = {}
        self._used: set[str] = set()
        self.embeds = lru_cache(1)(lambda key: ConnectorEmbeds.load(self._path(key)))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held for the whole render. The system lets go of it when a process dies."""
        lock = FileLock(self.folder / _LOCK, timeout=0)
        try:
            self.folder.mkdir(exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{str(self.output)!r} is being rendered by another process. Wait for it, or name another output.",
                "output",
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot use {str(self.folder)!r} as the work folder: {error.strerror}. Name another output.", "output"
            ) from error
        try:
            self._remove(_UNFINISHED)
            try:
                yield
            finally:
                if not any(_FINISHED.fullmatch(path.name) for path in self.folder.iterdir()):
                    (self.folder / _MANIFEST).unlink(missing_ok=True)
        finally:
            # Before letting go, so that this cannot be another render's lock. Windows refuses, and removes it later.
            with suppress(OSError):
                (self.folder / _LOCK).unlink()
            lock.release()
            with suppress(OSError):  # it is not empty
                self.folder.rmdir()

    def clear(self) -> None:
        """Remove the finished work, unless an earlier render kept some that this one had no use for."""
        finished = {path.stem for path in self.folder.iterdir() if _FINISHED.fullmatch(path.name)}
        if not self.manifest().kept or finished <= self._used:
            self._remove(_FINISHED)

    def forget(self) -> None:
        """Let go of what is held in memory."""
        self._recent.clear()
        self.embeds.cache_clear()

    def manifest(self) -> Manifest:
        try:
            manifest = json.loads((self.folder / _MANIFEST).read_bytes())
            if (version := manifest["format_version"]) == FORMAT_VERSION:
                return Manifest(dict(manifest["choices"]), bool(manifest["kept"]), manifest.get("seed"))
        except (FileNotFoundError, NotADirectoryError):
            return Manifest({}, kept=False)
        except (OSError, ValueError, KeyError, TypeError):
            warn(f"{self.folder / _MANIFEST} is damaged, so the precision and kernels are chosen again.")
            return Manifest({}, kept=True)
        raise InputError(
            f"{str(self.folder)!r} has format {version!r:.20}, and this ltxchain reads {FORMAT_VERSION}. "
            "Upgrade ltxchain, or name another output.",
            "output",
        )

    def write_manifest(self, manifest: Manifest) -> None:
        with self._writing(), replacing(self.folder / _MANIFEST) as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, **manifest._asdict()}, indent=2).encode())

    def has(self, key: str, kind: str = "latents") -> bool:
        """Whether it is there and whole."""
        self._used.add(key)
        if not self._path(key).exists():
            return False
        try:
            self._remember(key, read_record(self._path(key), kind, "output")[0])
        except InputError:
            warn(f"A damaged file in {self.folder} is being made again.")
            return False
        return True

    def get(self, key: str) -> Record:
        if key not in self._recent:
            try:
                self._remember(key, read_record(self._path(key), "latents", "output")[0])
            except InputError as error:
                raise LtxchainError(
                    f"{self._path(key)} was lost or damaged during the render. Run it again."
                ) from error
        return self._recent[key]

    def put(self, key: str, record: Record) -> None:
        with self._writing():
            write_record(self._path(key), "latents", record, {})
        self._remember(key, record)

    def put_embeds(self, key: str, embeds: ConnectorEmbeds) -> None:
        with self._writing():
            write_embeds(self._path(key), embeds)

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.safetensors"

    def _remember(self, key: str, record: Record) -> None:
        self._recent[key] = record
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]

    def _remove(self, names: re.Pattern[str]) -> None:
        for path in self.folder.iterdir():
            if names.fullmatch(path.name):
                path.unlink()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LtxchainError(
                f"Could not write to {self.folder}: {error.strerror}. Finished chunks are kept: make room, "
                "and run the same command again."
            ) from error
