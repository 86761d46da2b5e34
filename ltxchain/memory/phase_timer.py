"""Where a render's time went, measured between device fences."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypedDict

from ltxchain.memory.device import Device


class PhaseRow(TypedDict):
    name: str
    seconds: float
    uploaded_bytes: int
    peak_device_bytes: int


class Phases:
    """One row a name. A phase inside another takes its share out of the outer one, so the rows sum to the whole."""

    def __init__(self, device: Device) -> None:
        self.rows: list[PhaseRow] = []
        self._device, self._open = device, list[PhaseRow]()
        self._since, self._uploaded = 0.0, 0

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        self._settle()
        if not any(row["name"] == name for row in self.rows):
            self.rows.append(PhaseRow(name=name, seconds=0.0, uploaded_bytes=0, peak_device_bytes=0))
        self._open += [row for row in self.rows if row["name"] == name]
        try:
            yield
        finally:
            self._settle()
            self._open.pop()

    def _settle(self) -> None:
        self._device.fence()
        now, peak = time.perf_counter(), self._device.take_peak_bytes()
        for row in self._open[-1:]:
            row["seconds"] += now - self._since
            row["uploaded_bytes"] += self._device.uploaded_bytes - self._uploaded
            row["peak_device_bytes"] = max(row["peak_device_bytes"], peak)
        self._since, self._uploaded = now, self._device.uploaded_bytes
