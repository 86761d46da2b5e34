"""Large safetensors and GGUF files, a tensor at a time.

The safetensors library maps a whole file writably, which the kernel may refuse when the file is larger
than RAM, and it cannot read into pinned memory or write a tensor at a time.
"""

import hashlib
import json
import mmap
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ltxchain.base.errors import InputError
from ltxchain.base.files import replacing
from ltxchain.base.hashing import as_bytes
from ltxchain.checkpoint.formats import comfy, gguf_file, unsupported
from ltxchain.checkpoint.formats.digest import Digest
from ltxchain.checkpoint.formats.stored import SAMPLE_BYTES, Encoded, Form, Stored
from ltxchain.checkpoint.sources.hub import LARGEST_HEADER, HubFile

DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "F8_E8M0": torch.float8_e8m0fnu,
    "I64": torch.int64,
    "I32": torch.int32,
    "I16": torch.int16,
    "I8": torch.int8,
    "U32": torch.uint32,
    "U8": torch.uint8,
    "BOOL": torch.bool,
}


class TensorFile:
    """Opening reads the header alone. A file on the hub must be fetched before its tensors are read.

    `stored` is what the file holds. `tensors` is what that stands for: true weights, without scales or markers.
    A file that is here has a `fingerprint`, which names it, and a `digest`, which covers every byte.
    """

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
    def is_local(self) -> bool:
        return isinstance(self.location, Path)

    @property
    def path(self) -> Path:
        assert isinstance(self.location, Path), "not fetched"
        return self.location

    def refusal(self, problem: str, kind: type[InputError] = InputError) -> InputError:
        return kind(f"{str(self.location)!r} " + problem, self._argument)

    @cached_property
    def tensors(self) -> dict[str, Stored]:
        forms, companions = self._quantisation
        return {
            name: Encoded(self, name, torch.float32, forms[name].shape, stored.offset) if name in forms else stored
            for name, stored in self.stored.items()
            if name not in companions
        }

    @property
    def forms(self) -> dict[str, Form]:
        """Of the weights that are not stored as they are."""
        return self._quantisation[0]

    @cached_property
    def fingerprint(self) -> str:
        """Of the header, and a sample from the middle of every tensor: fine-tunes share their header."""
        digest = hashlib.sha256(json.dumps(self.metadata, sort_keys=True).encode())
        with self.path.open("rb", buffering=0) as file:
            for name, tensor in sorted(self.stored.items()):
                count = min(tensor.nbytes, SAMPLE_BYTES)
                file.seek(self.data_start + tensor.offset + (tensor.nbytes - count) // 2)
                digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode() + file.read(count))
        return digest.hexdigest()[:32]

    @cached_property
    def mapping(self) -> mmap.mmap:
        with self.path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    @cached_property
    def _quantisation(self) -> tuple[dict[str, Form], set[str]]:
        if problem := unsupported.tensors_problem(self.stored):
            raise self.refusal(problem)
        forms, companions = comfy.find_forms(self)
        return self._gguf_forms | forms, companions

    def _open(self) -> None:
        # A download brings the quantisation markers, which are not in the header.
        for known in ("tensors", "_quantisation"):
            vars(self).pop(known, None)
        self._gguf_forms: dict[str, Form] = {}
        try:
            if isinstance(self.location, HubFile):
                self._take_safetensors_header(self.location.header())
            else:
                self.digest = Digest(self.location, self.refusal)
                self._read_header()
            self.nbytes = max((tensor.offset + tensor.nbytes for tensor in self.stored.values()), default=0)
        except InputError:  # which is a ValueError too
            raise
        except OSError as error:
            raise self.refusal(f"cannot be read: {error.strerror}. Check the path.") from error
        except gguf_file.UnsupportedError as error:
            raise self.refusal(str(error)) from error
        except EOFError as error:
            raise self.refusal("is cut short: it ends within its header. Download it again.") from error
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            raise self.refusal("has a damaged header. Download it again.") from error
        if self.is_local and (size := self.path.stat().st_size) < self.data_start + self.nbytes:
            whole = self.data_start + self.nbytes
            raise self.refusal(f"is truncated: it has {size:,} of {whole:,} bytes. Download it again.")

    def _read_header(self) -> None:
        with self.path.open("rb") as file:
            start = file.read(64)
            length = int.from_bytes(start[:8], "little")
            if start.startswith(gguf_file.MAGIC):
                file.seek(0)
                self._take_gguf_header(gguf_file.read_header(file))
            elif 0 < length < LARGEST_HEADER and start[8:].lstrip().startswith(b"{"):
                self.data_start = file.seek(8) + length
                if len(text := file.read(length)) < length:
                    raise EOFError
                self._take_safetensors_header(json.loads(text))
            else:
                raise self.refusal(unsupported.container_problem(start))

    def _take_safetensors_header(self, header: dict[str, Any]) -> None:
        self.metadata: dict[str, str] = dict(header.pop("__metadata__", None) or {})
        self.stored: dict[str, Stored] = {}
        for name, entry in header.items():
            if entry["dtype"] not in DTYPES:
                raise self.refusal(
                    f"has {name!r:.200} in the dtype {entry['dtype']!r:.20}, which is not supported. "
                    f"{unsupported.OTHER_FORMS}"
                )
            start = entry["data_offsets"][0]
            shape = tuple(entry["shape"])
            if not all(isinstance(number, int) and number >= 0 for number in (start, *shape)):
                raise ValueError(name)
            self.stored[name] = Stored(self, name, DTYPES[entry["dtype"]], shape, start)

    def _take_gguf_header(self, header: gguf_file.Header) -> None:
        self.metadata = header.metadata
        self.data_start = header.data_start
        self.stored = {}
        for entry in header.entries:
            self.stored[entry.name] = Stored(self, entry.name, *entry.stored_as, entry.offset)
            if form := entry.form(self.stored[entry.name]):
                self._gguf_forms[entry.name] = form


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
    path: Path,
    layout: dict[str, Tensor],
    tensors: Iterable[tuple[str, Tensor]],
    metadata: dict[str, str] | None = None,
    owner: Path | None = None,
) -> None:
    """Write `tensors` as they come. A tensor may come in several pieces, in the order of its rows.

    `owner` is as for `replacing`.
    """
    header, positions = encode_header(layout, metadata)
    with replacing(path, owner) as partial, partial.open("wb") as file:
        file.write(header)
        for name, tensor in tensors:
            file.seek(positions[name])
            positions[name] += file.write(as_bytes(tensor.to(layout[name].dtype).contiguous()))
