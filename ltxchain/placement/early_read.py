"""Units that are read by a thread of their own, while the caller's thread does other work."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context

from ltxchain.memory.device import Device
from ltxchain.memory.staging import HostMemory, Staged, Tier
from ltxchain.placement.weights import Unit, UnitTensors, Weights


class EarlyRead:
    """The thread only fills host tensors. Modules are given them by `stop`, in the caller's thread."""

    def __init__(self, weights: Weights, memory: HostMemory, device: Device) -> None:
        self.weights = weights
        self._memory = memory
        self._device = device
        self._thread = ThreadPoolExecutor(1, "ltxchain-early-read")
        self._reads: dict[int, tuple[Unit, Tier, Future[UnitTensors]]] = {}

    def add(self, number: int, unit: Unit, tier: Tier) -> None:
        # The caller's context collects a warning that pinning was refused.
        self._reads[number] = unit, tier, self._thread.submit(copy_context().run, self._read, unit, tier)

    def stop(self) -> dict[int, tuple[Unit, Tier, Staged]]:
        """Wait for the one unit that is under way, and give those that are whole.

        One that failed or is damaged is left out. Loading it in the usual way then raises the error, or mends it.
        """
        self._thread.shutdown(cancel_futures=True)
        return {
            number: (unit, tier, self.weights.bind(read.result(), tier))
            for number, (unit, tier, read) in self._reads.items()
            if not read.cancelled() and read.exception() is None and not read.result().damaged
        }

    def _read(self, unit: Unit, tier: Tier) -> UnitTensors:
        with self._device.current():
            return self.weights.read(unit, tier, self._memory)
