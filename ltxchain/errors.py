"""What ltxchain raises and warns of. Every message names the cause, the numbers and the remedy."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class LtxchainError(Exception):
    """A render failed. Finished chunks stay in its work folder."""


class InputError(LtxchainError, ValueError):
    """A request, a script or a file is wrong. `argument` names the argument at fault, if there is one."""

    def __init__(self, message: str, argument: str | None = None) -> None:
        super().__init__(message)
        self.argument = argument


class NotEnoughMemoryError(LtxchainError, MemoryError):
    """The job does not fit the device or the RAM."""


class LtxchainWarning(UserWarning):
    """The render goes on, but there is something that its maker should know."""


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    collected = _collected.get()
    if collected is not None:
        if message in collected:
            return
        collected.append(message)
    warnings.warn(message, LtxchainWarning, stacklevel=2)


@contextmanager
def collect_warnings(into: list[str]) -> Iterator[None]:
    """Also add each distinct warning to `into`, for a result to carry."""
    token = _collected.set(into)
    try:
        yield
    finally:
        _collected.reset(token)
