"""The processes that `accelerate launch` or `torchrun` started for one job. Without a launcher, it is one.

They exchange only keys and results, over gloo; latents go through the work folder.
"""

import atexit
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import psutil
import torch
from torch import distributed

from ltxchain.errors import LtxchainError
from ltxchain.render.progress import Progress, Task

T = TypeVar("T")

PATIENCE = timedelta(days=30)  # a slower process may be hours behind, and a dead one is noticed at once
_POLL_SECONDS = 0.02
_TALLY_UNITS = 10**9


class Team:
    def __init__(self) -> None:
        launched = "MASTER_ADDR" in os.environ and "RANK" in os.environ
        place = os.environ if launched else {}
        self.rank, self.size = int(place.get("RANK", 0)), int(place.get("WORLD_SIZE", 1))
        self.local_rank, self.local_size = (int(place.get("LOCAL_RANK", 0)), int(place.get("LOCAL_WORLD_SIZE", 1)))
        if self.local_size > 1 and "OMP_NUM_THREADS" not in os.environ:
            cores = min(psutil.cpu_count(logical=False) or 1, torch.get_num_threads())
            torch.set_num_threads(max(1, cores // self.local_size))

    def share(self, costs: Sequence[int]) -> list[int]:
        """The indices of this process's jobs. The costliest left goes to whoever has least so far."""
        loads, mine = [0] * self.size, []
        for index in sorted(range(len(costs)), key=lambda index: -costs[index]):
            rank = loads.index(min(loads))
            loads[rank] += costs[index]
            if rank == self.rank:
                mine.append(index)
        return sorted(mine)

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        with _noticing_deaths():
            _wait(lambda: None)
            distributed.all_gather_object(values, value, _group())
        return values

    def together(self, work: Callable[[], T]) -> T:
        """Each does `work`. An error in one is raised in all."""
        outcome = attempt(work)
        for error in self.gather(outcome if isinstance(outcome, LtxchainError) else None):
            if error:
                raise error
        return outcome  # type: ignore[return-value]

    def from_first(self, work: Callable[[], T]) -> T:
        """The first process does `work`, and all get its result or its error."""
        outcome = self.gather(attempt(work) if self.rank == 0 else None)[0]
        if isinstance(outcome, LtxchainError):
            raise outcome
        return outcome  # type: ignore[return-value]

    @contextmanager
    def task(self, progress: Progress, label: str, total: float) -> Iterator[Task]:
        """One task that all advance. It ends when all have left it."""
        with progress.task(label, total) as shown:
            if self.size == 1:
                yield shown
                return
            tally = _Tally(shown, self.from_first(lambda: os.urandom(8).hex()))
            yield tally
            with _noticing_deaths():
                _wait(lambda: tally.advance(0))


def attempt(work: Callable[[], T]) -> T | LtxchainError:
    try:
        return work()
    except LtxchainError as error:
        return error


class _Tally(Task):
    """Counts in the launcher's store."""

    def __init__(self, shown: Task, key: str) -> None:
        self._shown, self._key = shown, key

    def advance(self, amount: float) -> None:
        with _noticing_deaths():
            units = _group().get_group_store().add(self._key, int(amount / self._shown.total * _TALLY_UNITS))
        self._shown.advance(units / _TALLY_UNITS * self._shown.total - self._shown.done)

    def skip(self, amount: float) -> None:
        self.advance(amount)


@cache
def _group() -> Any:
    """A group of our own, so that one which the caller has set up keeps its backend and its timeout."""
    if not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=PATIENCE)
        atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
    return distributed.new_group(backend="gloo", timeout=PATIENCE)


def _wait(meanwhile: Callable[[], None]) -> None:
    """For all the others. A blocking wait would be deaf to Ctrl-C."""
    barrier: Any = distributed.barrier(_group(), async_op=True)
    while not barrier.is_completed():
        meanwhile()
        time.sleep(_POLL_SECONDS)
    barrier.wait()


@contextmanager
def _noticing_deaths() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise LtxchainError(
            "Another process of this job has stopped. Finished chunks are kept: run the same command again."
        ) from error
