"""A checksum that is about as quick as reading memory, so that tens of gigabytes can be checked at every start.

It adds up the 64-bit words of each page, and takes the CRC of those sums. That finds flipped bits and pages that are
lost, overwritten or out of place. It is no defence against someone who means to deceive it.
"""

import zlib

import numpy as np
from torch import Tensor

from ltxchain.base.hashing import as_bytes

_PAGE_BYTES = 4096


class Checksum:
    """Of the bytes of the tensors that are added, however they are divided among them."""

    def __init__(self) -> None:
        self._crc = 0
        self._rest = b""  # less than a page

    @property
    def value(self) -> int:
        return zlib.crc32(self._rest, self._crc)

    def add(self, host: Tensor) -> "Checksum":
        data = as_bytes(host.contiguous())
        if self._rest:
            data = memoryview(self._rest + data)
        whole = len(data) - len(data) % _PAGE_BYTES
        pages = np.frombuffer(data[:whole], np.uint64).reshape(-1, _PAGE_BYTES // 8)
        self._crc = zlib.crc32(pages.sum(axis=1).data, self._crc)
        self._rest = bytes(data[whole:])
        return self
