"""One tensor of a file, and the form in which it is stored."""

import math
import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from types import SimpleNamespace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ltxchain.base.errors import InputError
from ltxchain.base.hashing import as_bytes
from ltxchain.checkpoint.formats.digest import Digest

CPU = torch.device("cpu")
SAMPLE_BYTES = 1024


class TensorSource(Protocol):
    """What a tensor needs of its file."""

    data_start: int
    digest: Digest
    metadata: dict[str, str]
    stored: "dict[str, Stored]"

    @property
    def is_local(self) -> bool: ...
    @property
    def path(self) -> Path: ...
    @property
    def mapping(self) -> mmap.mmap: ...
    @property
    def forms(self) -> "dict[str, Form]": ...
    def refusal(self, problem: str, kind: type[InputError] = InputError) -> InputError: ...


@dataclass(frozen=True)
class Form:
    values: "Stored"

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the true weight."""
        return self.values.shape

    @property
    def precision(self) -> str | None:
        """The name of ltxchain's precision that has this kind of values, if one has."""
        return None

    def decode(self, start: int, stop: int, device: torch.device) -> Tensor:
        """Those rows of the true weight. The stored bytes go to the device, since they are the fewest."""
        raise NotImplementedError


@dataclass(frozen=True)
class Stored:
    """One tensor of a file."""

    file: TensorSource
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    offset: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def form(self) -> Form | None:
        """None if the stored values are the true ones."""
        return None

    def span(self, start: int, stop: int) -> "Stored":
        """Those of its elements, as a vector."""
        return Stored(self.file, self.name, self.dtype, (stop - start,), self.offset + start * self.dtype.itemsize)

    def rows(self, start: int, stop: int) -> "Stored":
        """A scalar counts as one row."""
        offset = self.offset + start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return Stored(self.file, self.name, self.dtype, (stop - start, *self.shape[1:]), offset)

    def float_rows(self, start: int, stop: int, device: torch.device = CPU) -> Tensor:
        """Those rows' true values, as a new float32 tensor."""
        return self.rows(start, stop).read().to(device).float()

    def rows_at(self, indices: Sequence[int]) -> Tensor:
        """Rows of a table, in float32, without reading the rest of it."""
        if beyond := [index for index in indices if index >= self.shape[0]]:
            raise self.file.refusal(
                f"has {self.shape[0]:,} rows in {self.name}, and row {beyond[0]:,} is needed. "
                "Give the text encoder that goes with the tokenizer."
            )
        return torch.cat([self.float_rows(index, index + 1) for index in indices])

    def read(self) -> Tensor:
        return self.read_into(torch.empty(self.shape, dtype=self.dtype))

    def read_bytes(self, most: int) -> bytes:
        with self._opened() as file:
            return file.read(min(self.nbytes, most))

    def sample(self) -> bytes:
        """A few bytes from its middle. Unlike a read, it does not make the file's digest catch up."""
        count = min(self.nbytes, SAMPLE_BYTES)
        start = self.file.data_start + self.offset + (self.nbytes - count) // 2
        with self.file.path.open("rb", buffering=0) as file:
            file.seek(start)
            return file.read(count)

    def read_into(self, host: Tensor) -> Tensor:
        """With no second copy in RAM, unless the dtype or the layout differs."""
        if host.dtype != self.dtype or not host.is_contiguous():
            return host.copy_(self.read().view(host.shape))
        left = as_bytes(host)
        with self._opened() as file:
            while left:  # one read gives at most 2 GB
                if not (count := file.readinto(left)):
                    raise self.file.refusal("became shorter while it was being read. Download it again.")
                left = left[count:]
        return host

    def map(self) -> Tensor:
        """A view of the file, whose pages the kernel may drop and read again."""
        view = np.frombuffer(self.file.mapping, np.uint8, self.nbytes, self.file.data_start + self.offset)
        # torch warns of a read-only array, and silencing a warning is not safe among threads. So hide that flag.
        unflagged = view.__array_interface__ | {"data": (view.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=unflagged, keeps_alive=view))
        return torch.from_numpy(array).view(self.dtype).view(self.shape)

    def page_in(self) -> None:
        """Read what `map` shows, so that its user need not wait for the disk."""
        start = self.file.data_start + self.offset
        self.file.digest.before_reading(start, start + self.nbytes)
        np.frombuffer(self.file.mapping, np.uint8, self.nbytes, start)[:: mmap.PAGESIZE].sum()

    @contextmanager
    def _opened(self) -> Iterator[FileIO]:
        start = self.file.data_start + self.offset
        try:
            self.file.digest.before_reading(start, start + self.nbytes)
            with self.file.path.open("rb", buffering=0) as file:  # a buffer would read past a small tensor's end
                file.seek(start)
                yield file
        except OSError as error:
            raise self.file.refusal(f"can no longer be read: {error.strerror}. Put it back, and run again.") from error


@dataclass(frozen=True)
class Encoded(Stored):
    """A weight that is stored in a quantised form. It has its true shape, and reads as float32."""

    @property
    def form(self) -> Form:
        return self.file.forms[self.name]

    def float_rows(self, start: int, stop: int, device: torch.device = CPU) -> Tensor:
        return self.form.decode(start, stop, device)

    def read_into(self, host: Tensor) -> Tensor:
        return host.copy_(self.float_rows(0, self.shape[0]))

    def map(self) -> Tensor:
        raise TypeError(f"{self.name} is quantised, so its true values are in no file.")
