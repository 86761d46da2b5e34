"""Limits on CPU time that hold on a machine of any speed."""

import time
from contextlib import contextmanager

_YARDSTICK_SECONDS = 0.07  # on a 2.8 GHz Xeon


@contextmanager
def taking_under(seconds):
    """Of that Xeon's. A machine that takes twice as long over the yardstick gets twice as many."""
    before, start = _yardstick(), time.process_time()
    yield
    spent = time.process_time() - start
    assert spent < seconds * (before + _yardstick()) / 2 / _YARDSTICK_SECONDS


def _yardstick():
    start = time.process_time()
    for _ in range(10):
        sorted({str(number): number for number in range(15_000)})
    return time.process_time() - start
