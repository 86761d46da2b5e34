"""Which kernels this thread's work runs on. Whoever sets one has checked it on the device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _InUse(threading.local):
    def __init__(self) -> None:
        self.layers = "plain"  # the 8-bit Linear layers: "library", "triton", or PyTorch's own operators
        self.norms = "plain"  # the norms and gates between them, by the same names
        self.int8_attention = False
        self.sparse_attention = False  # whether the denoiser sets the next field
        self.sparse_threshold: float | None = None  # for the block at work; None where it attends to everything


kernels = _InUse()


@contextmanager
def using(**names: str | bool | float | None) -> Iterator[None]:
    """Set some of `kernels`' fields for a while."""
    before = {field: getattr(kernels, field) for field in names}
    vars(kernels).update(names)
    try:
        yield
    finally:
        vars(kernels).update(before)
