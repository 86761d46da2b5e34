"""A checkpoint's weights on the host. A plan needs only their layout; each unit is loaded when it is first used."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ltxchain.base.progress import Progress
from ltxchain.checkpoint.branches import Branches
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.kernels.precision import Precision
from ltxchain.memory.device import Device
from ltxchain.memory.staging import HostMemory, Staged, Tier
from ltxchain.placement.branch_weights import BranchWeights
from ltxchain.placement.early_read import EarlyRead
from ltxchain.placement.memory_plan import MemoryPlan, Precisions
from ltxchain.placement.parts import PARTS
from ltxchain.placement.weights import Unit, Weights

UnitKey = tuple[str, int]  # a part, and the number of a unit: 0 is what lies outside its blocks
LoraRoles = tuple[str, ...]  # the roles of those that a stage adds to the transformer, such as "distilled"


@dataclass(frozen=True)
class Loaded:
    weights: Weights
    unit: Unit
    tier: Tier
    staged: Staged


class Host:
    def __init__(self, checkpoint: Checkpoint, device: Device) -> None:
        self.checkpoint = checkpoint
        self.loaded: dict[UnitKey, Loaded] = {}
        self._device = device
        self._memory = HostMemory()
        self._weights: dict[tuple[str, Precision, LoraRoles], Weights] = {}
        self._units: dict[tuple[str, Precision], list[Unit]] = {}
        self._early: EarlyRead | None = None  # while `reading_transformer`
        self._branches: BranchWeights | None = None  # the last that were used

    @property
    def precision(self) -> Precision | None:
        """The transformer's, once it is loaded."""
        held = self.loaded.get(("transformer", 0))
        return held.weights.precision if held else None

    def weights(self, component: str, precisions: Precisions, loras: LoraRoles = ()) -> Weights:
        loras = loras if component == "transformer" else ()
        key = component, precisions.of(component), loras
        if key not in self._weights:
            source = self.checkpoint.transformer_with(loras) if loras else self.checkpoint[component]
            self._weights.setdefault(key, Weights(source, precisions.of(component)))  # another thread may be planning
        return self._weights[key]

    def units(self, part: str, precisions: Precisions) -> list[Unit]:
        """What is outside the part's blocks, then each block. LoRAs change no size."""
        component = PARTS[part].component
        key = part, precisions.of(component)
        if key not in self._units:
            self._units[key] = self.weights(component, precisions).units(PARTS[part])
        return self._units[key]

    def load_branches(
        self, branches: Branches, precisions: Precisions, loras: LoraRoles, progress: Progress
    ) -> BranchWeights:
        """One combination is held at a time, so the RAM that a film needs does not grow with its cast."""
        network = self.weights("transformer", precisions, loras).network
        if self._branches is None or self._branches.branches != branches or self._branches.network is not network:
            self.unload_branches()
            self._branches = BranchWeights(branches, network, precisions.transformer.dtype, progress)
        return self._branches

    def unload_branches(self) -> None:
        if self._branches:
            self._device.fence()  # a copy may still be reading them
            self._branches = None

    def cache_bytes(self, plan: MemoryPlan, stage_loras: list[LoraRoles]) -> int:
        """The disk that converted weights will still take, for stages with these LoRAs."""
        mapped: dict[Weights, bool] = {}
        for part, tiers in plan.tiers.items():
            for loras in stage_loras:
                weights = self.weights(PARTS[part].component, plan.precisions, loras)
                mapped[weights] = mapped.get(weights, False) or "mapped" in tiers
        return sum(weights.cache_bytes(is_mapped) for weights, is_mapped in mapped.items())

    def missing(self, part: str, plan: MemoryPlan) -> list[UnitKey]:
        """The last blocks first: they are the ones streamed, should the system refuse to pin all."""
        return [(part, n) for n in reversed(range(len(plan.tiers[part]))) if (part, n) not in self.loaded]

    def load(self, keys: list[UnitKey], plan: MemoryPlan, loras: LoraRoles, progress: Progress) -> None:
        name = keys[0][0].replace("_", " ")
        weights = {part: self.weights(PARTS[part].component, plan.precisions, loras) for part, _ in keys}
        converter = self._device.torch if self._device.is_cuda else None
        for part, found in weights.items():
            if found.needs_preparing(mapped="mapped" in plan.tiers[part]):
                with progress.task(f"Preparing {name}", 1) as task:
                    found.prepare(task.advance, converter)
        units = {(part, n): self.units(part, plan.precisions)[n] for part, n in keys}
        with progress.task(f"Loading {name}", sum(unit.nbytes for unit in units.values())) as task:
            for (part, n), unit in units.items():
                tier = plan.tiers[part][n]
                staged = weights[part].stage(unit, tier, self._memory, converter)
                self.loaded[part, n] = Loaded(weights[part], unit, tier, staged)
                task.advance(unit.nbytes)

    @contextmanager
    def reading_transformer(self, plan: MemoryPlan, loras: LoraRoles, ram: int) -> Iterator[None]:
        """Read its units in the background, into the tiers that the plan gives them, until the block ends.

        `load` does the rest: whatever needs the device, or was not reached.
        """
        units = self.units("transformer", plan.precisions)
        self._early = early = EarlyRead(self.weights("transformer", plan.precisions, loras), self._memory, self._device)
        try:
            for number in self._readable_early(plan, loras, ram):
                early.add(number, units[number], plan.tiers["transformer"][number])
            yield
        finally:
            self._stop_reading()

    def make_way(self, plan: MemoryPlan, ram: int) -> None:
        """Unload what this plan holds differently, and what it does not use and has no room for in `ram` bytes."""
        if not plan.branches:
            self.unload_branches()
        stale, idle = [], []
        for (part, n), held in self.loaded.items():
            if held.weights.precision != plan.precisions.of(PARTS[part].component):
                stale.append((part, n))
            elif part not in plan.tiers:
                idle.append((part, n))
            elif held.tier != plan.tiers[part][n]:
                stale.append((part, n))
        in_ram = [self.loaded[key] for key in idle if self.loaded[key].tier != "mapped"]
        crowded = plan.ram_bytes + sum(held.unit.host_bytes(held.tier) for held in in_ram) > ram
        self.unload(stale + idle if crowded and in_ram else stale)

    def with_other_loras(self, precisions: Precisions, loras: LoraRoles) -> list[UnitKey]:
        """The transformer's units, if those that are loaded are another stage's."""
        wanted = self.weights("transformer", precisions, loras)
        return [key for key, held in self.loaded.items() if key[0] == "transformer" and held.weights is not wanted]

    def stop_pinning(self) -> bool:
        """Move the weights to pageable RAM. False if none was pinned."""
        self._stop_reading()
        return self._memory.stop_pinning([held.staged for held in self.loaded.values()], self._device)

    def unload(self, keys: list[UnitKey]) -> None:
        if not keys:
            return
        self._device.fence()  # a copy may still be reading them
        for key in keys:
            self.loaded[key].weights.unstage(self.loaded[key].unit)
            del self.loaded[key]
        self._device.release()

    def _readable_early(self, plan: MemoryPlan, loras: LoraRoles, ram: int) -> list[int]:
        """The numbers of the transformer's missing units that need only be read, and that `ram` bytes have room for."""
        weights = self.weights("transformer", plan.precisions, loras)
        tiers = plan.tiers["transformer"]
        missing = [number for _, number in self.missing("transformer", plan)]
        mapped = "mapped" in tiers
        if not missing or self.with_other_loras(plan.precisions, loras):
            return []
        if weights.needs_preparing(mapped):
            # Hashing and converting take long, so they are left to `load`, which shows its progress.
            if any(file.digest.unread_bytes for file in weights.component.sources) or weights.cache_bytes(mapped):
                return []
            weights.prepare(lambda _: None)  # which only opens the cached file
        units = self.units("transformer", plan.precisions)
        # Checking a mapped unit reads it into the system's cache, where it must stay until it is used.
        spare = ram - plan.ram_bytes
        numbers = []
        for number in missing:
            needed = units[number].nbytes if tiers[number] == "mapped" else 0
            if weights.can_read(units[number]) and needed <= max(spare, 0):
                numbers.append(number)
                spare -= needed
        return numbers

    def _stop_reading(self) -> None:
        early, self._early = self._early, None
        if early:
            self.loaded |= {("transformer", n): Loaded(early.weights, *read) for n, read in early.stop().items()}
