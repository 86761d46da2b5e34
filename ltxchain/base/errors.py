"""What ltxchain raises and warns of. Every message names the cause, the numbers and the remedy."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ltxchain.base.remedies import Message, Remedy


class LtxchainError(Exception):
    """A render failed. Finished chunks stay in its work folder."""

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        """The flags, commands and installs that its message advises."""
        return Message(str(self)).remedies


class Place(NamedTuple):
    """Where in a track a mistake is. At the top level, `table` and `row` are None."""

    table: str | None  # "shot", "keyframe" or "retake"
    row: int | None  # from 1
    key: str | None


class InputError(LtxchainError, ValueError):
    """A request, a script or a file is wrong. `argument` names the argument at fault, if there is one.

    A mistake in a track also has its `place`, the `problem` without that place, and perhaps the `suggestion` of a key
    that was meant. An error for several has those of the first, and lists them all in `mistakes`.
    """

    def __init__(
        self,
        message: str,
        argument: str | None = None,
        *,
        place: Place | None = None,
        problem: str | None = None,
        suggestion: str | None = None,
        mistakes: Sequence["InputError"] = (),
    ) -> None:
        super().__init__(message)
        self.argument = argument
        self.place = place
        self.problem = problem or message
        self.suggestion = suggestion
        self.mistakes = tuple(mistakes)


class NotEnoughMemoryError(LtxchainError, MemoryError):
    """The job does not fit the device or the RAM."""


class LtxchainWarning(UserWarning):
    """The render goes on, but there is something that its maker should know."""

    def __init__(self, message: str) -> None:
        super().__init__(str.__str__(message))  # A plain string, which any tool can send between processes.
        self.message = Message(message)


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    collected = _collected.get()
    if collected is not None:
        if message in collected:
            return
        collected.append(message)
    warnings.warn(LtxchainWarning(message), stacklevel=2)


@contextmanager
def collect_warnings(into: list[str]) -> Iterator[None]:
    """Also add each distinct warning to `into`, for a result to carry."""
    token = _collected.set(into)
    try:
        yield
    finally:
        _collected.reset(token)
