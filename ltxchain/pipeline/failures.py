"""Failures of the device and the system, as errors that a batch survives and a terminal shows in a line."""

from collections.abc import Iterator
from contextlib import contextmanager

from ltxchain.errors import LtxchainError, NotEnoughMemoryError


@contextmanager
def explained(phase: str) -> Iterator[None]:
    try:
        yield
    except LtxchainError:
        raise
    except (RuntimeError, OSError, MemoryError) as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        kept = "Finished chunks are kept: run the same command again"
        if isinstance(error, MemoryError) or "can't allocate memory" in cause:
            raise NotEnoughMemoryError(
                f"RAM ran out in the {phase} phase ({cause}). {kept}, with other programs closed or a lower ram."
            ) from error
        raise LtxchainError(
            f"The {phase} phase failed: {cause}. {kept}. If it recurs, `ltxchain doctor` checks the device."
        ) from error
