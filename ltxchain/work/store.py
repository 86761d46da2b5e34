"""The work folder: finished work under the hash of its inputs, so that none is done twice."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import Tensor

from ltxchain.base.errors import InputError, LtxchainError, warn
from ltxchain.base.files import Stamp, remove_leftovers, replacing, stamp_of
from ltxchain.base.quoting import quote
from ltxchain.checkpoint.formats.records import EMBEDDINGS, LATENTS, read_record, write_record
from ltxchain.model.embeds import ConnectorEmbeds, digest, from_record, write_embeds
from ltxchain.work.film_record import FORMAT_2_FILMS, work_ledger
from ltxchain.work.films import Film
from ltxchain.work.ledger import LEDGER, Ledger
from ltxchain.work.sources import SOURCES

Record = dict[str, Tensor]

FORMAT_VERSION = 3
_MANIFEST = "ltxchain.json"
_LOCK = "ltxchain.lock"
_FINISHED = re.compile(r"[0-9a-f]{32}\.(safetensors|piece\.\w+)")
_FORMAT_2_UNFINISHED = re.compile(r"([0-9a-f]{32}|ltxchain)\.[\w.]+\.[0-9a-f]{8}\.partial")
_RECENT = 8  # records kept in memory: enough to carry from one window to the next
_KNOWN_PROMPTS = 10_000


@dataclass(frozen=True)
class Manifest:
    choices: dict[str, Any] = field(default_factory=dict)  # by what they were made for
    kept: bool = False  # whether any render has asked to keep its work here
    seed: int | None = None  # of the latest render, until it is finished
    may_hold_format_1: bool = False  # false only for a folder that is known to have begun in a later format


class Store:
    """One film's use of a work folder. `is_outputs_own` says that the folder is OUT.work, and was not named."""

    def __init__(self, folder: Path, film: Film, is_outputs_own: bool) -> None:
        self.folder = folder
        self._film = film
        self._is_outputs_own = is_outputs_own
        self._recent: dict[str, Record] = {}
        self._used: set[str] = set()  # keys that were written, or found whole
        self.embeds = lru_cache(2)(self._read_embeds)  # a prompt and its negative

    @cached_property
    def ledger(self) -> Ledger:
        return work_ledger(self.folder, self._film)

    def refuse_if_in_use(self) -> None:
        if (self.folder / _LOCK).exists():
            self._acquired().release()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held for the whole render. The system lets go of it when a process dies."""
        lock = self._acquired()
        try:
            remove_leftovers(self.folder, self.folder)
            for path in self._files(_FORMAT_2_UNFINISHED):
                path.unlink()
            yield
        finally:
            # The folder may have gone. Windows refuses to remove a lock that is held, and does so on its release.
            with suppress(OSError):
                if not self._files(_FINISHED):
                    self._remove_notes()
                (self.folder / _LOCK).unlink()  # before letting go, so that this cannot be another render's
            lock.release()
            with suppress(OSError):  # it is not empty
                if self._is_outputs_own:
                    self.folder.rmdir()

    def enter(self, **notes: object) -> None:
        """Enter the film in the ledger, with all that it has used so far, which no other film will then remove."""
        own = self.ledger.files("work")
        for path in self._files(_FINISHED):
            if _key_of(path) in self._used and path not in own:
                self.ledger.adopt(path, "work")
        with self.writing():
            self.ledger.remember(**notes)
            (self.folder / FORMAT_2_FILMS).unlink(missing_ok=True)  # The ledger now has its films.

    def clear(self, earlier: set[str]) -> None:
        """Remove this render's work. If the keys that were there `earlier` are not all its own, those stay."""
        staying = set() if earlier <= self._used else earlier
        self.ledger.release(path for path in self.ledger.files("work") if _key_of(path) not in staying)

    def prune(self) -> int:
        """Remove the film's work that this render had no use for, and give its size in bytes."""
        ledger = self.ledger
        if not ledger.other_films and (self._is_outputs_own or ledger.notes.get("has_unlisted_work")):
            for path in self._files(_FINISHED):
                if not ledger.is_listed(path) and self._is_record(_key_of(path)):
                    ledger.adopt(path, "work")
        self.enter()
        return ledger.release(path for path in ledger.files("work") if _key_of(path) not in self._used)

    def keys(self) -> set[str]:
        return set(map(_key_of, self._files(_FINISHED)))

    def nbytes(self) -> int:
        return sum(path.stat().st_size for path in self._files(_FINISHED))

    def forget(self) -> None:
        """Let go of what is held in memory. The ledger is read again when it is next needed."""
        self._recent.clear()
        self.embeds.cache_clear()
        vars(self).pop("ledger", None)

    def manifest(self) -> Manifest:
        path = self.folder / _MANIFEST
        try:
            manifest = json.loads(path.read_bytes())
            if (version := manifest["format_version"]) in range(1, FORMAT_VERSION + 1):
                is_older = version < 3 or bool(manifest.get("may_hold_format_1"))
                return Manifest(dict(manifest["choices"]), bool(manifest["kept"]), manifest.get("seed"), is_older)
        except (FileNotFoundError, NotADirectoryError):
            return Manifest(may_hold_format_1=bool(self.keys()))
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            if not self._is_outputs_own and not self.keys() and not (self.folder / LEDGER).exists():
                raise InputError(
                    f"work: {quote(path)} is not known to be ltxchain's. Move it, or name another folder.", "work"
                ) from None
            warn(f"{quote(path)} is damaged, so the precision and kernels are chosen again.")
            return Manifest(kept=True, may_hold_format_1=True)
        raise InputError(
            f"{quote(self.folder)} has format {version!r:.20}, and this ltxchain reads up to {FORMAT_VERSION}. "
            "Upgrade ltxchain, or name another output.",
            "output",
        )

    def update_manifest(self, **changes: Any) -> None:
        manifest = {"format_version": FORMAT_VERSION, **asdict(replace(self.manifest(), **changes))}
        with self.writing(), replacing(self.folder / _MANIFEST) as partial:
            partial.write_text(json.dumps(manifest, indent=2))

    def has(self, key: str) -> bool:
        """Whether the record is there and whole."""
        return self._is_whole(key, self._read)

    def has_embeds(self, key: str) -> bool:
        return self._is_whole(key, self._embeds_digest)

    def get(self, key: str) -> Record:
        if key not in self._recent:
            with self._reading(key):
                self._read(key)
        return self._recent[key]

    def embeds_digest(self, key: str) -> str:
        with self._reading(key):
            return self._embeds_digest(key)

    def put(self, key: str, record: Record) -> None:
        with self.writing():
            write_record(self._path(key), LATENTS, record, {"key": key})
        self.claim(self._path(key))
        self._remember(key, record)

    def put_embeds(self, key: str, embeds: ConnectorEmbeds) -> None:
        with self.writing():
            write_embeds(self._path(key), embeds, key=key)
        self.claim(self._path(key))
        self._used.add(key)

    def claim(self, path: Path) -> None:
        with self.writing():
            self.ledger.claim(path, "work", path)

    def file(self, key: str, suffix: str) -> Path:
        """Where a piece of the output is kept."""
        return self.folder / f"{key}.piece{suffix}"

    def lost(self) -> LtxchainError:
        return LtxchainError(f"Chunks in {quote(self.folder)} were lost during the render. Run it again.")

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
        except (InputError, OSError) as error:
            _digest_of_embeds.cache_clear()  # A failing disk leaves a file's stamp as it was.
            if not self.folder.is_dir():
                raise self._removed() from error
            raise LtxchainError(
                f"{quote(self._path(key))} was lost or damaged during the render. Run it again."
            ) from error

    def _removed(self) -> LtxchainError:
        return LtxchainError(f"The work folder {quote(self.folder)} was removed during the render. Run it again.")

    def _is_whole(self, key: str, read: Callable[[str], object]) -> bool:
        if key not in self._used and self._path(key).exists():
            try:
                read(key)
            except (InputError, OSError):
                warn(f"A damaged file in {quote(self.folder)} is being made again.")
        return key in self._used

    def _read(self, key: str) -> None:
        record, _ = _checked_record(self._path(key), LATENTS)
        self._remember(key, record)

    def _embeds_digest(self, key: str) -> str:
        path = self._path(key)
        found = _digest_of_embeds(path, stamp_of(path))
        self._used.add(key)
        return found

    def _read_embeds(self, key: str) -> ConnectorEmbeds:
        with self._reading(key):
            return ConnectorEmbeds.load(self._path(key))

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.safetensors"

    def _remember(self, key: str, record: Record) -> None:
        self._used.add(key)
        self._recent[key] = record
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]

    def _files(self, names: re.Pattern[str]) -> list[Path]:
        return [path for path in self.folder.glob("*") if names.fullmatch(path.name)]

    def _is_record(self, key: str) -> bool:
        """Whether ltxchain wrote it and it is unchanged, by its own checksum."""
        for kind in (LATENTS, EMBEDDINGS):
            with suppress(InputError):
                return bool(read_record(self._path(key), kind, "work"))
        return False

    def _acquired(self) -> FileLock:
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
        return lock

    def _remove_notes(self) -> None:
        """The ledger stays while it lists anything, since this may be a folder of clips too."""
        self.forget()
        for name in (_MANIFEST, SOURCES, *([] if self.ledger.lists_any_file else [LEDGER])):
            (self.folder / name).unlink(missing_ok=True)


@lru_cache(_KNOWN_PROMPTS)
def _digest_of_embeds(path: Path, _: Stamp) -> str:
    """Every price needs that of every prompt, and with the real model each has 13 MB."""
    return digest(from_record(*_checked_record(path, EMBEDDINGS)))


def _checked_record(path: Path, kind: str) -> tuple[Record, dict[str, str]]:
    record, notes = read_record(path, kind, "output")
    if notes.get("key", _key_of(path)) != _key_of(path):  # Format 1 noted none.
        raise InputError("It holds other work than its name says.")
    return record, notes


def _key_of(path: Path) -> str:
    return path.name.partition(".")[0]
