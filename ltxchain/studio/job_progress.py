"""How far a job has come, in all and in the shot that it is at, from the steps that the server tells of."""

import time
from collections import Counter
from collections.abc import Sequence

from ltxchain.server.answers import Data

_DENOISING = "Denoising"  # the task whose steps count arithmetic, and take nearly all of the time
_LEAST_TIMED_SECONDS = 1  # Steps that are heard together tell nothing of the pace.
_TERA = 1e12


class JobProgress:
    """`shots` are rows with an `id` and the `teraflops` that each was priced at."""

    def __init__(self, shots: Sequence[Data]) -> None:
        self.pace: float | None = None  # seconds for a teraflop
        self.shot: int | None = None  # that is being denoised, from 1
        self._shots = shots
        self._step: Data | None = None
        self._denoising: Data | None = None  # its latest step, until it ends
        self._done = Counter[int]()  # operations, by shot
        self._first: tuple[float, float] | None = None  # when a step was first heard, and how much was done by then

    def hear(self, step: Data) -> None:
        self._step = step
        if step["label"] != _DENOISING:
            return
        if not step["done"]:
            self._done.clear()
            self._first = None
        self.shot = step["shot"]
        self._denoising = step if step["done"] < step["total"] else None
        if self.shot:
            self._done[self.shot] += step["done"] - self._done.total()
            self._first = self._first or (time.monotonic(), step["done"])
            seconds, operations = time.monotonic() - self._first[0], step["done"] - self._first[1]
            if seconds >= _LEAST_TIMED_SECONDS and operations > 0:
                self.pace = seconds / operations * _TERA

    def view(self) -> Data:
        """A preview that is decoded on the way does not take the bar back to its start."""
        step, whole = self._step, self._denoising or self._step
        shot = self._shots[self.shot - 1] if self.shot else None
        left = (
            self._denoising and self.pace and (self._denoising["total"] - self._denoising["done"]) / _TERA * self.pace
        )
        return {
            "step": step and f"{step['label']} {step['detail']}".strip(),
            "share": whole["done"] / whole["total"] if whole else 0,
            "seconds_left": round(left) if left else None,
            "shot": shot and shot["id"],
            "shot_share": self._done[self.shot or 0] / _TERA / shot["teraflops"] if shot and shot["teraflops"] else 0,
        }
