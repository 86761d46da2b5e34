"""The weights that are on the host: each unit is loaded when first needed, in the tier that the plan gives it."""

from dataclasses import dataclass

from ltxchain.memory.device import Device
from ltxchain.memory.staging import HostMemory, Staged, Tier
from ltxchain.placement.catalogue import Catalogue
from ltxchain.placement.machine import Machine
from ltxchain.placement.parts import PARTS
from ltxchain.placement.planner import MemoryPlan
from ltxchain.placement.weights import Unit, Weights
from ltxchain.progress import Progress

Key = tuple[str, int]  # a part, and the number of a unit: 0 is what lies outside its blocks


@dataclass(frozen=True)
class Loaded:
    weights: Weights
    unit: Unit
    tier: Tier
    staged: Staged


class Loader:
    def __init__(self, catalogue: Catalogue, device: Device, machine: Machine) -> None:
        self._catalogue, self._device, self._machine = catalogue, device, machine
        self.memory = HostMemory()
        self.loaded: dict[Key, Loaded] = {}

    def missing(self, part: str, plan: MemoryPlan) -> list[Key]:
        """The last blocks first: they are the ones streamed, should the system refuse to pin all."""
        return [(part, n) for n in reversed(range(len(plan.tiers[part]))) if (part, n) not in self.loaded]

    def load(self, keys: list[Key], plan: MemoryPlan, progress: Progress) -> None:
        name = keys[0][0].replace("_", " ")
        for part in dict.fromkeys(part for part, _ in keys):
            weights = self._weights(part, plan)
            if weights.needs_preparing(mapped="mapped" in plan.tiers[part]):
                with progress.task(f"Preparing {name}", 1) as task:
                    weights.prepare(task.advance)
        units = {(part, n): self._catalogue.units(part, plan.precisions)[n] for part, n in keys}
        with progress.task(f"Loading {name}", sum(unit.nbytes for unit in units.values())) as task:
            for (part, n), unit in units.items():
                weights, tier = self._weights(part, plan), plan.tiers[part][n]
                self.loaded[part, n] = Loaded(weights, unit, tier, weights.stage(unit, tier, self.memory))
                task.advance(unit.nbytes)

    def make_way(self, plan: MemoryPlan) -> None:
        """Unload what this plan holds differently, and what it does not use and has no room for."""
        stale, idle = [], []
        for (part, n), held in self.loaded.items():
            if held.weights is not self._weights(part, plan):
                stale.append((part, n))
            elif part not in plan.tiers:
                idle.append((part, n))
            elif held.tier != plan.tiers[part][n]:
                stale.append((part, n))
        in_ram = [self.loaded[key] for key in idle if self.loaded[key].tier != "mapped"]
        crowded = plan.ram_bytes + sum(held.unit.host_bytes(held.tier) for held in in_ram) > self._machine.fillable_ram
        self.unload(stale + idle if crowded and in_ram else stale)

    def unload(self, keys: list[Key]) -> None:
        if not keys:
            return
        self._device.fence()  # a copy may still be reading them
        for key in keys:
            self.loaded[key].weights.unstage(self.loaded[key].unit)
            del self.loaded[key]
        self._device.release()

    def _weights(self, part: str, plan: MemoryPlan) -> Weights:
        return self._catalogue.weights(PARTS[part].component, plan.precisions)
