"""Carries out a memory plan: puts each phase's parts on the device, and takes them off again."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from ltxchain.base.errors import NotEnoughMemoryError, warn
from ltxchain.base.progress import SILENT, Progress
from ltxchain.checkpoint.branches import Branches
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.precision import Precision
from ltxchain.memory.budget import on_windows
from ltxchain.memory.device import Device, is_drivers_refusal, is_out_of_memory
from ltxchain.memory.phase_timer import Phases
from ltxchain.memory.staging import Staged, StagingPair
from ltxchain.memory.streaming import Block, BlockStream, streaming_order
from ltxchain.placement.branch_weights import BranchWeights
from ltxchain.placement.host import LoraRoles, UnitKey
from ltxchain.placement.machine import CONTEXT_BYTES
from ltxchain.placement.memory_plan import DENOISE_PHASES, TEXT_PHASES, MemoryPlan, PortionSizes
from ltxchain.placement.needs import Demand
from ltxchain.placement.planner import Planner
from ltxchain.placement.shortfall import give_way, refusal

T = TypeVar("T")


class Placement:
    def __init__(self, planner: Planner, device: Device) -> None:
        self.planner = planner
        self.host = planner.host
        self._device = device
        self._given: MemoryPlan | None = None
        self._plan: MemoryPlan | None = None
        self._loras: LoraRoles = ()
        # The phase that is on the device, with its LoRAs and its blocks.
        self._onloaded: tuple[tuple[str, Branches], BlockStream] | None = None
        self._attached: BranchWeights | None = None

    @property
    def plan(self) -> MemoryPlan:
        """The one being followed, with whatever running out of memory has changed."""
        assert self._plan is not None
        return self._plan

    def plan_for(
        self,
        demand: Demand,
        precision: Precision | None = None,
        portions: PortionSizes | None = None,
        layers: str | None = None,
    ) -> MemoryPlan:
        """Keeps to a precision that is already loaded, and refuses a demand that does not fit.

        `layers` names the kernels that were chosen for the quantised layers.
        """
        planner = self.planner.with_layers(layers)
        plan = planner.plan(demand, precision or self.host.precision, portions)
        if plan.shortfall:
            raise NotEnoughMemoryError(refusal(planner, demand, plan))
        return plan

    def network(self, component: str) -> Network:
        return self.host.weights(component, self.plan.precisions, self._loras).network

    @contextmanager
    def following(self, plan: MemoryPlan, phases: Phases | None = None, progress: Progress = SILENT) -> Iterator[None]:
        """Whatever happens inside, only resident parts are on the device afterwards."""
        if plan is not self._given:
            self.host.make_way(plan, self.planner.machine.fillable_ram)
            self._given = self._plan = plan
        self._phases = phases or Phases(self._device)
        self._progress = progress
        vram = self.planner.options.vram
        with self._device.capped(vram and vram - CONTEXT_BYTES), self._device.arithmetic(plan.precision):
            try:
                with torch.inference_mode(False), torch.no_grad(), self._device.current():
                    yield
            finally:
                self.leave()

    @contextmanager
    def on_device(
        self, phase: str, demand: Demand, loras: LoraRoles = (), layers: str = "plain", branches: Branches = ()
    ) -> Iterator[BlockStream]:
        """One phase's parts, placed as they would be for that demand on those kernels. Yields its blocks."""
        with self.following(self.plan_for(demand, layers=layers)):
            yield self._onload(phase, loras, branches)

    def run(self, phase: str, work: Callable[[BlockStream], T], loras: LoraRoles = (), branches: Branches = ()) -> T:
        """Do `work` with the phase's parts on the device, where they stay until another phase or `leave`.

        `loras` are in the transformer's weights, and `branches` run beside them. If memory runs out, more is
        left on the host and `work` starts again.
        """
        while True:
            try:
                return work(self._onload(phase, loras, branches))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                # Only Windows counts pinned RAM against the card. Elsewhere, unpinning would free nothing on it.
                may_be_pinning = on_windows() and is_drivers_refusal(error)
            # Out here, since the error's traceback holds the work's tensors. So may a cycle of frames.
            gc.collect()
            crowded = self._is_crowded(phase)
            self._offload(keeping=set())
            self._device.empty_cache()
            if may_be_pinning and self.host.stop_pinning():
                continue
            self._plan, notice = give_way(self.plan, phase, crowded)
            warn(notice)

    def leave(self) -> None:
        self._offload(keeping=self._staying())

    def close(self) -> None:
        self.host.unload_branches()
        self.host.unload(list(self.host.loaded))

    def _onload(self, name: str, loras: LoraRoles, branches: Branches) -> BlockStream:
        if name in DENOISE_PHASES:
            if others := self.host.with_other_loras(self.plan.precisions, loras):
                self.leave()
                self.host.unload(others)
            self._loras = loras
        if self._onloaded is not None and self._onloaded[0] == (name, branches):
            return self._onloaded[1]

        phase = self.plan.phases[name]
        blocks = [(phase.parts[0], n + 1) for n in range(phase.blocks)]
        passing = streaming_order(blocks)[: phase.streamed]
        units = [(part, n) for part in phase.parts for n in range(len(self.plan.tiers[part]))]
        arriving = [key for key in units if key not in passing]
        # Gemma's hidden states are too large to share the device with anything else.
        self._offload(keeping={*arriving, *(() if name in TEXT_PHASES else self._staying())})
        if missing := [key for part in phase.parts for key in self.host.missing(part, self.plan)]:
            with self._phases("load"):
                self.host.load(missing, self.plan, self._loras, self._progress)
        if branches:
            with self._phases("load"):
                self._attached = self.host.load_branches(branches, self.plan.precisions, loras, self._progress)
            self._attached.attach()
        Staged(pair for key in arriving for pair in self._pairs(key)).onload(self._device)
        self._onloaded = (name, branches), BlockStream(list(map(self._block, blocks)), phase.streamed, self._device)
        return self._onloaded[1]

    def _block(self, key: UnitKey) -> Block:
        held = self.host.loaded[key]
        return Block(held.weights.network.get_submodule(held.unit.path), Staged(self._pairs(key)))

    def _pairs(self, key: UnitKey) -> list[StagingPair]:
        """A unit's tensors, with those of the LoRAs beside its layers."""
        beside = self._attached.pairs(key[1]) if self._attached and key[0] == "transformer" else []
        return [*self.host.loaded[key].staged.pairs, *beside]

    def _staying(self) -> set[UnitKey]:
        parts = {part for name, phase in self.plan.phases.items() if name not in TEXT_PHASES for part in phase.parts}
        return {key for key in self.host.loaded if key[0] in parts} if self.plan.resident else set()

    def _is_crowded(self, name: str) -> bool:
        others = (key for key in self._staying() if key[0] not in self.plan.phases[name].parts)
        return any(self.host.loaded[key].staged.is_on(self._device) for key in others)

    def _offload(self, keeping: set[UnitKey]) -> None:
        if self._onloaded is not None:
            (_, stream), self._onloaded = self._onloaded, None
            stream.close()
        if self._attached:
            self._attached.detach()
            self._attached = None
        for key, held in self.host.loaded.items():
            if key not in keeping:
                held.staged.offload()
