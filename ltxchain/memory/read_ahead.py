"""Weights that are mapped from disk, read on several threads shortly before they are used.

Left alone, they would be read by the page faults of one thread, while the device waits.
"""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import psutil

Read = Callable[[], None]  # brings up to READ_BYTES into the system's cache

READ_BYTES = 2**24
_MOST_AHEAD_BYTES = 2**31  # a few blocks, since the next one that is streamed is uploaded early
_THREADS = 8


def reading_ahead(steps: Sequence[Sequence[Read]]) -> Generator[None, None, None]:
    """Yields before each step, when its reads and the next few have been started. Close it to stop early.

    Nothing waits for a read or asks how it ended: whoever uses the weights meets the same error.
    """
    reads = chain.from_iterable(steps)
    # Reading further than the free RAM would push out what has not been used yet.
    ahead = min(_MOST_AHEAD_BYTES, psutil.virtual_memory().available // 2) // READ_BYTES if any(steps) else 0
    pool = ThreadPoolExecutor(_THREADS, "ltxchain-read-ahead")
    try:
        for step in steps:
            for read in islice(reads, ahead + len(step)):
                pool.submit(read)
            ahead = 0
            yield
    finally:
        pool.shutdown(cancel_futures=True)
