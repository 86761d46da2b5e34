"""Carries out a memory plan: loads each part when it is first needed, boards it, and takes it off again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import torch

from ltxchain.errors import NotEnoughMemoryError, warn
from ltxchain.memory.budget import format_bytes
from ltxchain.memory.device import Device
from ltxchain.memory.staging import HostMemory, Staged, Tier
from ltxchain.memory.streaming import SLOTS, Block, BlockStream
from ltxchain.model.modules import Network
from ltxchain.model.parts import PARTS
from ltxchain.pipeline.catalogue import Catalogue
from ltxchain.pipeline.planner import DECODE_BYTES, TEXT_VISITS, MemoryPlan
from ltxchain.render.phases import Phases
from ltxchain.render.progress import Progress

T = TypeVar("T")


class Placement:
    def __init__(self, catalogue: Catalogue, device: Device, ram: int) -> None:
        self._catalogue, self._device, self._ram = catalogue, device, ram
        self.memory = HostMemory()
        self.staged: dict[tuple[str, int], tuple[Tier, Staged]] = {}  # by part and unit
        self._plan: MemoryPlan | None = None
        self._boarded: tuple[str, BlockStream] | None = None

    @property
    def plan(self) -> MemoryPlan:
        assert self._plan is not None
        return self._plan

    @property
    def precision(self) -> str | None:
        return self._plan.choices.precision if self._plan else None

    def network(self, component: str) -> Network:
        return self._catalogue.weights(component, self.plan.precisions).network

    @contextmanager
    def following(self, plan: MemoryPlan, phases: Phases, progress: Progress) -> Iterator[None]:
        """Whatever happens inside, only resident parts are on the device afterwards."""
        self._drop_against(plan)
        self._plan, self._phases, self._progress = plan, phases, progress
        try:
            with torch.inference_mode(False), torch.no_grad(), self._device.current():
                yield
        finally:
            self.leave()

    def run(self, visit: str, work: Callable[[BlockStream], T]) -> T:
        """Do `work` with the visit's parts on the device, where they stay until another visit or `leave`.

        If memory runs out, more is left on the host and `work` starts again.
        """
        while True:
            try:
                return work(self._board(visit))
            except torch.OutOfMemoryError:
                pass  # the traceback holds the work's tensors, so it must go before the next try
            self._offload(keeping=set())
            self._give_way(visit)

    def leave(self) -> None:
        self._offload(keeping=self._staying())

    def close(self) -> None:
        self._drop_against(None)

    def _board(self, name: str) -> BlockStream:
        if self._boarded is None or self._boarded[0] != name:
            visit = self.plan.visits[name]
            self._load(visit.parts)
            passing = {(visit.parts[0], visit.blocks - n) for n in range(visit.streamed)}
            boarding = [key for key in self.staged if key[0] in visit.parts and key not in passing]
            # Gemma's hidden states are too large to share the device with anything else.
            self._offload(keeping={*boarding, *(() if name in TEXT_VISITS else self._staying())})
            Staged(pair for key in boarding for pair in self.staged[key][1].pairs).onload(self._device)
            self._boarded = name, BlockStream(self._blocks(visit.parts[0]), visit.streamed, self._device)
        return self._boarded[1]

    def _blocks(self, part: str) -> list[Block]:
        network, units = (self.network(PARTS[part].component), self._catalogue.units(part, self.plan.precisions))
        return [Block(network.get_submodule(unit.path), self.staged[part, n][1]) for n, unit in enumerate(units) if n]

    def _staying(self) -> set[tuple[str, int]]:
        parts = {part for name, visit in self.plan.visits.items() if name not in TEXT_VISITS for part in visit.parts}
        return {key for key in self.staged if key[0] in parts} if self.plan.resident else set()

    def _offload(self, keeping: set[tuple[str, int]]) -> None:
        if self._boarded is not None:
            stream, self._boarded = self._boarded[1], None
            stream.close()
        for key, (_, staged) in self.staged.items():
            if key not in keeping:
                staged.offload()

    def _load(self, parts: tuple[str, ...]) -> None:
        precisions = self.plan.precisions
        missing = [
            (part, number, unit)
            for part in parts
            for number, unit in enumerate(self._catalogue.units(part, precisions))
            if (part, number) not in self.staged
        ]
        if not missing:
            return
        name = parts[0].replace("_", " ")
        with self._phases("load"):
            for part in parts:
                weights = self._catalogue.weights(PARTS[part].component, precisions)
                if weights.needs_preparing(mapped="mapped" in self.plan.tiers[part]):
                    with self._progress.task(f"Preparing {name}", 1) as task:
                        weights.prepare(task.advance)
            with self._progress.task(f"Loading {name}", sum(unit.nbytes for *_, unit in missing)) as task:
                # The last blocks first: they are the ones streamed, should the system refuse to pin all.
                for part, number, unit in sorted(missing, key=lambda item: (parts.index(item[0]), -item[1])):
                    weights, tier = (
                        self._catalogue.weights(PARTS[part].component, precisions),
                        self.plan.tiers[part][number],
                    )
                    self.staged[part, number] = tier, weights.stage(unit, tier, self.memory)
                    task.advance(unit.nbytes)

    def _drop_against(self, plan: MemoryPlan | None) -> None:
        """Unload what an earlier plan loaded, and this one holds differently or has no room for."""
        if self._plan is None:
            return
        units = {key: self._catalogue.units(key[0], self.plan.precisions)[key[1]] for key in self.staged}
        dropped = set(units)
        if plan is not None and plan.precisions == self.plan.precisions:
            idle = {key for key in units if key[0] not in plan.tiers}
            dropped = {key for key in units.keys() - idle if self.staged[key][0] != plan.tiers[key[0]][key[1]]}
            sizes = (
                units[key].pinned_bytes if self.staged[key][0] == "pinned" else units[key].nbytes
                for key in idle
                if self.staged[key][0] != "mapped"
            )
            if sum(sizes) > self._ram - plan.ram_bytes:
                dropped |= idle
        self._device.fence()  # a copy may still be reading them
        for key in dropped:
            self._catalogue.weights(PARTS[key[0]].component, self.plan.precisions).unstage(units[key])
            del self.staged[key]
        if dropped:
            self._device.release()

    def _give_way(self, name: str) -> None:
        plan, visit = self.plan, self.plan.visits[name]
        smaller = [size for size in DECODE_BYTES if size < plan.choices.piece_bytes]
        if plan.resident and name not in TEXT_VISITS:
            self._plan, remedy = replace(plan, resident=False), "each model now boards only for its own phase"
        elif visit.streamed < visit.blocks:
            streamed = min(visit.blocks, max(SLOTS + 1, visit.streamed + max(2, (visit.blocks - visit.streamed) // 2)))
            self._plan = replace(plan, visits=plan.visits | {name: replace(visit, streamed=streamed)})
            remedy = f"{streamed} of {visit.blocks} blocks are now streamed"
        elif name == "decode" and smaller:
            self._plan = replace(plan, choices=replace(plan.choices, piece_bytes=smaller[0]))
            remedy = "it starts again in smaller pieces"
        else:
            raise NotEnoughMemoryError(
                f"The device ran out of memory in the {name} step with nothing left to move off it, though the plan "
                f"needed only {format_bytes(plan.vram_bytes)}. Finished chunks are kept. Close other programs that "
                "use it, set vram to what is really free, or choose a smaller size."
            )
        warn(f"The device ran out of memory in the {name} step; {remedy}.")
