"""Quantised, fused or cast weights, kept on disk between runs. Any file here may be deleted: it is made again."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from filelock import FileLock
from torch import Tensor

from ltxchain.base.errors import LtxchainError, warn
from ltxchain.base.files import remove_leftovers, replacing
from ltxchain.base.hashing import as_bytes
from ltxchain.checkpoint.cache_folder import cache_folder
from ltxchain.checkpoint.formats.checksum import Checksum
from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.checkpoint.formats.tensor_file import TensorFile, encode_header, write_tensors

Pieces = Iterable[tuple[str, Tensor]]  # a tensor may come in several, in the order of its rows

_REMEDY = "Make room, or set LTXCHAIN_CACHE to another folder."
_CHECKSUMS = "checksums"  # one for each of the file's other tensors, in the order of their names


def tensors(name: str, layout: dict[str, Tensor], make: Pieces) -> dict[str, Stored]:
    """The cached tensors of that name. `make` is run only if no process has done so yet."""
    return CacheFile(name, layout).open(make)


class CacheFile:
    """Tensors like those in `layout`, each with a checksum. Whoever reads one asks `is_sound` of it.

    `origin` gives a digest of all that the tensors are made from, which is kept in a small file beside them.
    """

    def __init__(self, name: str, layout: dict[str, Tensor], origin: Callable[[], str] = str) -> None:
        self.path = cache_folder() / f"{name}.safetensors"
        self._origin = origin
        self._origin_path = self.path.with_suffix(".origin")
        self._names = sorted(layout)
        self._layout = {name: layout[name] for name in self._names}
        self._layout[_CHECKSUMS] = torch.empty(len(layout), dtype=torch.int64, device="meta")
        self._header, self._positions = encode_header(self._layout)
        self.nbytes = len(self._header) + sum(like.nbytes for like in self._layout.values())
        self._checksums: dict[str, int] = {}

    def exists(self) -> bool:
        """Whether the file is there, with the right size and the right header."""
        try:
            with self.path.open("rb") as file:
                return file.read(len(self._header)) == self._header and file.seek(0, os.SEEK_END) == self.nbytes
        except OSError:
            return False

    def has_other_origin(self) -> bool:
        """Whether its name has been taken for tensors that were made from other bytes."""
        try:
            return self._origin_path.read_bytes() != self._origin().encode()
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError:
            return True

    def open(self, make: Pieces) -> dict[str, Stored]:
        """`make` is run only if no process has done so yet."""
        made = False
        if not self.exists():  # asked first with no lock, so that a read-only cache serves
            with self._locked():
                if made := not self.exists():
                    self._write(make)
        if not self._origin_path.exists() and os.access(self.path.parent, os.W_OK):
            with self._locked():
                if not self._origin_path.exists():  # ltxchain 0.1 kept none
                    self._write_origin()
        stored = TensorFile(self.path, "precision").stored
        checksums = stored.pop(_CHECKSUMS)
        if not made:
            self._checksums = dict(zip(self._names, checksums.read().tolist(), strict=True))
        return stored

    def is_sound(self, name: str, host: Tensor) -> bool:
        """Whether `host` holds what was written under that name. Other tensors pass."""
        return name not in self._checksums or Checksum().add(host).value == self._checksums[name]

    def mend(self, pieces: Pieces) -> None:
        """Write some tensors again where they lie, since the rest of the file may be mapped and is large."""
        self._warn_of_damage()
        positions = dict(self._positions)
        with self._locked(), self.path.open("r+b") as file:
            for name, piece in self._with_checksums(pieces):
                file.seek(positions[name])
                positions[name] += file.write(as_bytes(piece))

    def _write(self, make: Pieces) -> None:
        if self.path.exists():
            self._warn_of_damage()
        for left_over in self.path.parent.glob(f"{self.path.name}*"):
            left_over.unlink()
        remove_leftovers(self.path.parent, self.path)
        free = shutil.disk_usage(self.path.parent).free
        if self.nbytes > free:
            raise LtxchainError(
                f"The converted weights need {self.nbytes / 1e9:.1f} GB, and {self.path.parent} has "
                f"{free / 1e9:.1f} GB free. {_REMEDY}"
            )

        def then_origin() -> Iterator[tuple[str, Tensor]]:
            yield from self._with_checksums(make)
            self._write_origin()  # when the sources have been read and hashed, and before the file gets its name

        write_tensors(self.path, self._layout, then_origin(), owner=self.path)

    def _write_origin(self) -> None:
        origin = self._origin()
        with replacing(self._origin_path, self.path) as partial:
            partial.write_text(origin)

    def _with_checksums(self, pieces: Pieces) -> Iterator[tuple[str, Tensor]]:
        running = defaultdict[str, Checksum](Checksum)
        for name, piece in pieces:
            written = piece.to(self._layout[name].dtype).contiguous()
            running[name].add(written)
            yield name, written
        self._checksums |= {name: checksum.value for name, checksum in running.items()}
        yield _CHECKSUMS, torch.tensor([self._checksums[name] for name in self._names], dtype=torch.int64)

    def _warn_of_damage(self) -> None:
        warn(f"The cached weights in {self.path} were damaged, and are being made again.")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")):
                yield
        except OSError as error:
            raise LtxchainError(
                f"Could not keep converted weights in {self.path.parent}: {error.strerror}. {_REMEDY}"
            ) from error
