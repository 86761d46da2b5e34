"""Stored pieces of picture.

A piece is a file in the work folder, and a record under the same key with the file's checksum and the figures of
its frames. The record is written last, so a piece that has one is complete.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import torch

from ltxchain.base.errors import LtxchainError, warn
from ltxchain.base.files import sha256_of
from ltxchain.base.quoting import quote
from ltxchain.media.files import explaining_failure
from ltxchain.media.images import Pixels, Size
from ltxchain.media.writer import VideoWriter
from ltxchain.output.figures import Figures, extended, measure
from ltxchain.work.store import Store


class PieceName(NamedTuple):
    key: str
    suffix: str


class PieceFiles:
    def __init__(self, store: Store, size: Size, fps: Fraction) -> None:
        self._store = store
        self._size = size
        self._fps = fps
        self._whole: dict[PieceName, bool] = {}

    def has(self, name: PieceName) -> bool:
        """Whether it is there and whole."""
        if name not in self._whole:
            self._whole[name] = self._store.has(name.key) and self._file(name).exists() and self._is_intact(name)
        return self._whole[name]

    def seems_to_have(self, name: PieceName) -> bool:
        """As `has`, without reading the file."""
        return self._file(name).exists() and self._store.has(name.key)

    def path(self, name: PieceName) -> Path:
        """Of one that has been found or written."""
        file = self._file(name)
        if not file.exists():
            raise LtxchainError(f"{quote(file)} was lost during the render. Run it again.")
        return file

    def figures(self, name: PieceName) -> Figures:
        record = self._store.get(name.key)
        return Figures(*(record[field].numpy() for field in Figures._fields))

    @contextmanager
    def writing(self, name: PieceName) -> Iterator[Callable[[Pixels], None]]:
        """Gives the function that takes its frames, a batch at a time."""
        file = self._file(name)
        figures: Figures | None = None

        def write(frames: Pixels) -> None:
            nonlocal figures
            writer.write(frames)
            figures = extended(figures, measure(frames)) if figures else measure(frames)

        with VideoWriter(file, self._size, self._fps, explain=self._storing) as writer:
            yield write
        assert figures is not None
        record = {field: torch.from_numpy(figure) for field, figure in figures._asdict().items()}
        with self._storing(file):
            record["checksum"] = torch.tensor(list(_checksum(file)), dtype=torch.uint8)
        self._store.claim(file)
        self._store.put(name.key, record)
        self._whole[name] = True

    @contextmanager
    def _storing(self, file: Path) -> Iterator[None]:
        with explaining_failure(file), self._store.writing():
            yield

    def _is_intact(self, name: PieceName) -> bool:
        with suppress(OSError):
            if _checksum(self._file(name)) == bytes(self._store.get(name.key)["checksum"].tolist()):
                return True
        warn(f"A damaged piece of the output in {quote(self._store.folder)} is being decoded again.")
        return False

    def _file(self, name: PieceName) -> Path:
        return self._store.file(*name)


def _checksum(file: Path) -> bytes:
    return bytes.fromhex(sha256_of(file))
