"""The processes that `accelerate launch` or `torchrun` started for one job. Without a launcher, it is one.

They exchange only keys and results, over gloo; latents go through the work folder.
"""

import atexit
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import psutil
import torch
from torch import distributed

from ltxchain.base.errors import LtxchainError
from ltxchain.base.progress import Progress, Task

T = TypeVar("T")

PATIENCE = timedelta(days=30)  # a slower process may be hours behind, and a dead one is noticed at once
JOINING = timedelta(minutes=10)  # one that stopped before it joined cannot be told from one that is late
_MOST_TOGETHER = 64  # each holds a lock, and so an open file
_POLL_SECONDS = 0.02
_TALLY_UNITS = 10**9


@dataclass(frozen=True)
class Processes:
    """By default, a process that works alone."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1

    @classmethod
    def launched(cls) -> "Processes":
        """This process's place, if a launcher started it. It then takes its share of the cores."""
        if "MASTER_ADDR" not in os.environ or "RANK" not in os.environ:
            return cls()
        defaults = {"RANK": 0, "WORLD_SIZE": 1, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
        launched = cls(*(int(os.environ.get(name, default)) for name, default in defaults.items()))
        if launched.local_size > 1 and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(1, (psutil.cpu_count(logical=False) or 1) // launched.local_size))
        return launched

    def batches(self, jobs: Sequence[T]) -> list[Sequence[T]]:
        """Jobs to work on together. Alone, there is nothing to balance."""
        size = _MOST_TOGETHER if self.size > 1 else 1
        return [jobs[start : start + size] for start in range(0, len(jobs), size)]

    def share(self, costs: dict[T, int]) -> list[T]:
        """This process's jobs, in their order. The costliest left goes to whoever has least so far."""
        loads, ranks = [0] * self.size, {}
        for job in sorted(costs, key=costs.__getitem__, reverse=True):
            ranks[job] = loads.index(min(loads))
            loads[ranks[job]] += costs[job]
        return [job for job in costs if ranks[job] == self.rank]

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        with _noticing_deaths():
            _wait(lambda: None)
            distributed.all_gather_object(values, value, _group())
        return values

    def each(self, work: Callable[[], T]) -> T:
        """Each does `work`. An error in one is raised in all."""
        outcome = _attempt(work)
        for error in self.gather(outcome if isinstance(outcome, LtxchainError) else None):
            if error:
                raise error
        return outcome  # type: ignore[return-value]

    def first_alone(self, work: Callable[[], T]) -> T | None:
        """The first process does `work`, and keeps its result. Its error is raised in all."""
        return self.each(lambda: work() if self.rank == 0 else None)

    def from_first(self, work: Callable[..., T], *arguments: object) -> T:
        """The first process does `work`, and all get its result or its error."""
        outcome = self.gather(_attempt(lambda: work(*arguments)) if self.rank == 0 else None)[0]
        if isinstance(outcome, LtxchainError):
            raise outcome
        return outcome  # type: ignore[return-value]

    def first_then_each(self, work: Callable[[], None]) -> None:
        self.from_first(work)
        if self.size > 1:
            self.each(work)

    @contextmanager
    def task(self, progress: Progress, label: str, total: float) -> Iterator[Task]:
        """One task that all advance. It ends when all have left it."""
        with progress.task(label, total) as shown:
            if self.size == 1:
                yield shown
                return
            tally = _Tally(shown, self.from_first(lambda: os.urandom(8).hex()))
            yield tally
            shown.failed = tally.failed
            with _noticing_deaths():
                _wait(lambda: tally.advance(0))


def _attempt(work: Callable[[], T]) -> T | LtxchainError:
    try:
        return work()
    except LtxchainError as error:
        return error


class _Tally(Task):
    """Counts in the launcher's store."""

    def __init__(self, shown: Task, key: str) -> None:
        self._shown = shown
        self._key = key
        self.failed = False

    def describe(self, detail: str, shot: int | None = None) -> None:
        self._shown.describe(detail, shot)

    def advance(self, amount: float) -> None:
        with _noticing_deaths():
            units = _group().get_group_store().add(self._key, int(amount / self._shown.total * _TALLY_UNITS))
        self._shown.advance(units / _TALLY_UNITS * self._shown.total - self._shown.done)


@cache
def _group() -> Any:
    """A group of our own, so that one which the caller has set up keeps its backend and its timeout."""
    if not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=JOINING)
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
            "Another process of this job has stopped, or did not join it. Its own output says why. "
            "Finished chunks are kept: run the same command again."
        ) from error
