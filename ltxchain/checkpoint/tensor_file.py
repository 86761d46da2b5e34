"""Large safetensors files, a tensor at a time.

The safetensors library maps a whole file writably, which the kernel may refuse when the file is larger
than RAM, and it cannot read into pinned memory or write a tensor at a time.
"""

import hashlib
import json
import math
import mmap
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from ltxchain.checkpoint.hub import HubFile
from ltxchain.errors import InputError

DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "I64": torch.int64,
    "I32": torch.int32,
    "I8": torch.int8,
    "U8": torch.uint8,
}
_LARGEST_HEADER = 100_000_000
_SAMPLE_BYTES = 1024


class TensorFile:
    """Opening reads the header alone. A file on the hub must be fetched before its tensors are read."""

    def __init__(self, location: Path | HubFile, argument: str) -> None:
        self.name = location.name
        self.location = (location.cached() or location) if isinstance(location, HubFile) else location
        self._argument = argument
        self._open()

    def fetch(self, advance: Callable[[float], None]) -> None:
        if isinstance(self.location, HubFile):
            self.location = self.location.download(advance)
            self._open()

    @property
    def path(self) -> Path:
        assert isinstance(self.location, Path), "not fetched"
        return self.location

    def refusal(self, problem: str) -> InputError:
        return InputError(f"{str(self.location)!r} {problem}", self._argument)

    @cached_property
    def fingerprint(self) -> str:
        """Of the header, and a sample from the middle of every tensor: fine-tunes share their header."""
        digest = hashlib.sha256(json.dumps(self.metadata, sort_keys=True).encode())
        with self.path.open("rb", buffering=0) as file:
            for name, tensor in sorted(self.tensors.items()):
                count = min(tensor.nbytes, _SAMPLE_BYTES)
                file.seek(self.data_start + tensor.offset + (tensor.nbytes - count) // 2)
                digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode() + file.read(count))
        return digest.hexdigest()[:32]

    @cached_property
    def mapping(self) -> mmap.mmap:
        with self.path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _open(self) -> None:
        try:
            header = self.location.header() if isinstance(self.location, HubFile) else self._read_header()
            self.metadata: dict[str, str] = dict(header.pop("__metadata__", None) or {})
            self.tensors = {
                name: Stored(self, name, DTYPES[entry["dtype"]], tuple(entry["shape"]), entry["data_offsets"][0])
                for name, entry in header.items()
            }
            self.nbytes = max((tensor.offset + tensor.nbytes for tensor in self.tensors.values()), default=0)
        except InputError:  # the hub's, which is a ValueError too
            raise
        except OSError as error:
            raise self.refusal(f"cannot be read: {error.strerror}. Check the path.") from error
        except (ValueError, KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
            raise self.refusal("is not a safetensors file that ltxchain can read, or is cut short.") from error
        if isinstance(self.location, Path) and (size := self.path.stat().st_size) < self.data_start + self.nbytes:
            whole = self.data_start + self.nbytes
            raise self.refusal(f"is truncated: it has {size:,} of {whole:,} bytes. Download it again.")

    def _read_header(self) -> dict[str, Any]:
        with self.path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            self.data_start = 8 + length
            return dict(json.loads(file.read(length if length < _LARGEST_HEADER else 0)))


@dataclass(frozen=True)
class Stored:
    """One tensor of a file."""

    file: TensorFile
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    offset: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> Tensor:
        return self.read_into(torch.empty(self.shape, dtype=self.dtype))

    def read_into(self, host: Tensor) -> Tensor:
        """With no second copy in RAM, unless the dtype or the layout differs."""
        if host.dtype != self.dtype or not host.is_contiguous():
            return host.copy_(self.read().view(host.shape))
        with self.file.path.open("rb") as file:
            file.seek(self.file.data_start + self.offset)
            if file.readinto(as_bytes(host)) != self.nbytes:
                raise self.file.refusal("became shorter while it was being read. Download it again.")
        return host

    def map(self) -> Tensor:
        """A view of the file, whose pages the kernel may drop and read again."""
        with warnings.catch_warnings(action="ignore"):  # that it is read-only
            start, count = self.file.data_start + self.offset, math.prod(self.shape)
            return torch.frombuffer(self.file.mapping, dtype=self.dtype, count=count, offset=start).view(self.shape)


def as_bytes(host: Tensor) -> memoryview:
    return host.reshape(-1).view(torch.uint8).numpy().data


def encode_header(layout: dict[str, Tensor], metadata: dict[str, str] | None = None) -> tuple[bytes, dict[str, int]]:
    """The start of a file of tensors like those in `layout`, and where in the file each belongs."""
    codes = {dtype: code for code, dtype in DTYPES.items()}
    entries: dict[str, Any] = {}
    offset = 0
    for name, like in sorted(layout.items(), key=lambda item: -item[1].itemsize):  # which keeps each aligned
        span = [offset, offset := offset + like.nbytes]
        entries[name] = {"dtype": codes[like.dtype], "shape": list(like.shape), "data_offsets": span}
    text = json.dumps({"__metadata__": metadata or {}} | entries).encode()
    text += b" " * (-(8 + len(text)) % 64)
    header = len(text).to_bytes(8, "little") + text
    return header, {name: len(header) + entry["data_offsets"][0] for name, entry in entries.items()}


def write_tensors(
    path: Path, layout: dict[str, Tensor], tensors: Iterable[tuple[str, Tensor]], metadata: dict[str, str] | None = None
) -> None:
    """Write `tensors` as they come."""
    header, positions = encode_header(layout, metadata)
    with replacing(path) as file:
        file.write(header)
        for name, tensor in tensors:
            file.seek(positions[name])
            file.write(as_bytes(tensor.to(layout[name].dtype).contiguous()))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which appears under that name only when it is whole and on the disk."""
    partial = path.with_name(f"{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def content_hash(*parts: object) -> str:
    """Of host tensors by their content, and of anything else by its repr."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(f"{part.dtype}{tuple(part.shape)}".encode())
            digest.update(as_bytes(part.contiguous()))
        else:
            digest.update(ascii(part).encode() + b"\0")
    return digest.hexdigest()[:32]
