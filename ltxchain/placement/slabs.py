"""Large tensors as slabs of rows, worked on by a few threads.

Reading, decoding and writing then overlap, and the memory that is held does not depend on a tensor's size.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

import torch

_Result = TypeVar("_Result")

SLAB_VALUES = 2**20
_LARGER_ON_A_DEVICE = 2  # there, starting the operators takes longer than running them
_ROW_MULTIPLE = 16  # so that a slab of any layer holds whole groups of nf4's 64 values
_SLABS_UNDER_WAY = 8
_THREADS = min(8, os.cpu_count() or 1)


class Work(NamedTuple, Generic[_Result]):
    run: Callable[[], _Result]
    slabs: int = 0  # the memory of its own that it holds, in slabs


def slabs(shape: tuple[int, ...], device: torch.device) -> list[tuple[int, int]]:
    """The first row of each slab, and the row after its last. A scalar is one row."""
    rows = shape[0] if shape else 1
    values = SLAB_VALUES * (1 if device.type == "cpu" else _LARGER_ON_A_DEVICE)
    step = max(1, values // max(1, math.prod(shape[1:])) // _ROW_MULTIPLE) * _ROW_MULTIPLE
    return [(start, min(start + step, rows)) for start in range(0, rows, step)]


def in_threads(works: Iterable[Work[_Result]]) -> Generator[_Result, None, None]:
    """The results in order. `works` is drawn on in the calling thread, as room allows. Close this to stop early."""
    pool = ThreadPoolExecutor(_THREADS, "ltxchain-weights")
    under_way = deque[tuple[Future[_Result], int]]()
    held = 0
    try:
        for work in works:
            while under_way and held + work.slabs > _SLABS_UNDER_WAY:
                held -= under_way[0][1]
                yield under_way.popleft()[0].result()
            under_way.append((pool.submit(_without_gradients, work.run), work.slabs))
            held += work.slabs
        while under_way:
            yield under_way.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)


def _without_gradients(run: Callable[[], _Result]) -> _Result:
    """A thread does not inherit the mode, and needs it to fill a tensor that was made under it."""
    with torch.inference_mode():
        return run()
