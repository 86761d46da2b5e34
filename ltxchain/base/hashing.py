"""The hash that names stored work."""

import hashlib

import torch
from torch import Tensor


def as_bytes(host: Tensor) -> memoryview:
    return host.reshape(-1).view(torch.uint8).numpy().data


def content_hash(*parts: object) -> str:
    """Of host tensors by their content, and of anything else by its repr.

    So a tuple differs from a list, 1 from 1.0, and one order from another. Stored keys depend on all of that.
    """
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(f"{part.dtype}{tuple(part.shape)}".encode())
            digest.update(as_bytes(part.contiguous()))
        else:
            digest.update(ascii(part).encode() + b"\0")
    return digest.hexdigest()[:32]
