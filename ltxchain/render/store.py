"""The work folder: finished work under the hash of its inputs, so that none is done twice."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import Tensor

from ltxchain.checkpoint.records import LATENTS, read_record, write_record
from ltxchain.checkpoint.tensor_file import replacing
from ltxchain.errors import InputError, LtxchainError, warn
from ltxchain.media.quoting import quote
from ltxchain.model.embeds import ConnectorEmbeds, write_embeds
from ltxchain.render.film_record import FILM_RECORDS

Record = dict[str, Tensor]

FORMAT_VERSION = 2
_MANIFEST = "ltxchain.json"
_LOCK = "ltxchain.lock"
_FINISHED = re.compile(r"[0-9a-f]{32}\.(safetensors|piece\.\w+)")
_UNFINISHED = re.compile(r"([0-9a-f]{32}|ltxchain)\..+\.partial")
_RECENT = 8  # records kept in memory: enough to carry from one window to the next


@dataclass(frozen=True)
class Manifest:
    choices: dict[str, Any] = field(default_factory=dict)  # by the model and the picture size that they were made for
    kept: bool = False  # whether any render has asked to keep its work here
    seed: int | None = None  # of the latest render, until it is finished


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.earlier: set[str] = set()  # the keys that were there as the render began
        self._recent: dict[str, Record] = {}
        self._whole: set[str] = set()  # keys whose checksums have been checked
        self._used: set[str] = set()
        self.embeds = lru_cache(2)(self._read_embeds)  # a prompt and its negative

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held for the whole render. The system lets go of it when a process dies."""
        lock = FileLock(self.folder / _LOCK, timeout=0)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"The film in {quote(self.folder)} is being rendered by another process. Wait for it, or name another "
                "output or work folder.",
                "output",
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot use {quote(self.folder)} as the work folder: {error.strerror}. Name another.", "output"
            ) from error
        try:
            for path in self._files(_UNFINISHED):
                path.unlink()
            yield
        finally:
            # The folder may have gone. Windows refuses to remove a lock that is held, and does so on its release.
            with suppress(OSError):
                if not self._files(_FINISHED):
                    (self.folder / _MANIFEST).unlink(missing_ok=True)
                    (self.folder / FILM_RECORDS).unlink(missing_ok=True)
                (self.folder / _LOCK).unlink()  # before letting go, so that this cannot be another render's
            lock.release()
            with suppress(OSError):  # it is not empty
                self.folder.rmdir()

    def clear(self) -> None:
        """Remove this render's work. If the folder held another film's, all that was there before stays."""
        staying = set() if self.earlier <= self._used else self.earlier
        self._remove([path for path in self._files(_FINISHED) if _key_of(path) not in staying])

    def prune(self) -> int:
        """Remove all that this render had no use for, and give its size in bytes."""
        unused = [path for path in self._files(_FINISHED) if _key_of(path) not in self._used]
        size = sum(path.stat().st_size for path in unused)
        self._remove(unused)
        return size

    def keys(self) -> set[str]:
        return set(map(_key_of, self._files(_FINISHED)))

    def nbytes(self) -> int:
        return sum(path.stat().st_size for path in self._files(_FINISHED))

    def forget(self) -> None:
        """Let go of what is held in memory."""
        self._recent.clear()
        self.embeds.cache_clear()

    def manifest(self) -> Manifest:
        try:
            manifest = json.loads((self.folder / _MANIFEST).read_bytes())
            if (version := manifest["format_version"]) in range(1, FORMAT_VERSION + 1):
                return Manifest(dict(manifest["choices"]), bool(manifest["kept"]), manifest.get("seed"))
        except (FileNotFoundError, NotADirectoryError):
            return Manifest()
        except (OSError, ValueError, KeyError, TypeError):
            warn(f"{quote(self.folder / _MANIFEST)} is damaged, so the precision and kernels are chosen again.")
            return Manifest(kept=True)
        raise InputError(
            f"{quote(self.folder)} has format {version!r:.20}, and this ltxchain reads up to {FORMAT_VERSION}. "
            "Upgrade ltxchain, or name another output.",
            "output",
        )

    def update_manifest(self, **changes: Any) -> None:
        self.write_json(_MANIFEST, {"format_version": FORMAT_VERSION, **asdict(replace(self.manifest(), **changes))})

    def write_json(self, name: str, value: object) -> None:
        with self.writing(), replacing(self.folder / name) as file:
            file.write(json.dumps(value, indent=2).encode())

    def has(self, key: str, kind: str = LATENTS) -> bool:
        """Whether it is there and whole."""
        if key not in self._whole and self._path(key).exists():
            try:
                self._read(key, kind)
            except InputError:
                warn(f"A damaged file in {quote(self.folder)} is being made again.")
        return key in self._whole

    def get(self, key: str) -> Record:
        if key not in self._recent:
            with self._reading(key):
                self._read(key, LATENTS)
        return self._recent[key]

    def put(self, key: str, record: Record) -> None:
        with self.writing():
            write_record(self._path(key), LATENTS, record, {"key": key})
        self._remember(key, record)

    def put_embeds(self, key: str, embeds: ConnectorEmbeds) -> None:
        with self.writing():
            write_embeds(self._path(key), embeds, key=key)
        self._whole.add(key)
        self._used.add(key)

    def file(self, key: str, suffix: str) -> Path:
        """Where a piece of the output is kept."""
        self._used.add(key)
        return self.folder / f"{key}.piece{suffix}"

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self.folder.is_dir():
                raise self._removed() from error
            raise LtxchainError(
                f"Could not write to {quote(self.folder)}: {error.strerror}. Finished chunks are kept: make room, "
                "and run the same command again."
            ) from error

    @contextmanager
    def _reading(self, key: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self.folder.is_dir():
                raise self._removed() from error
            raise LtxchainError(
                f"{quote(self._path(key))} was lost or damaged during the render. Run it again."
            ) from error

    def _removed(self) -> LtxchainError:
        return LtxchainError(f"The work folder {quote(self.folder)} was removed during the render. Run it again.")

    def _read(self, key: str, kind: str) -> None:
        record, notes = read_record(self._path(key), kind, "output")
        if notes.get("key", key) != key:  # format 1 noted none
            raise InputError("It holds other work than its name says.")
        self._remember(key, record)

    def _read_embeds(self, key: str) -> ConnectorEmbeds:
        with self._reading(key):
            return ConnectorEmbeds.load(self._path(key))

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.safetensors"

    def _remember(self, key: str, record: Record) -> None:
        self._whole.add(key)
        self._used.add(key)
        self._recent[key] = record
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]

    def _files(self, names: re.Pattern[str]) -> list[Path]:
        return [path for path in self.folder.glob("*") if names.fullmatch(path.name)]

    def _remove(self, paths: list[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)


def _key_of(path: Path) -> str:
    return path.name.partition(".")[0]
