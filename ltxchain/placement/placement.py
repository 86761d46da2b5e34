"""Carries out a memory plan: boards each visit's parts, and takes them off again."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from ltxchain.checkpoint.modules import Network
from ltxchain.errors import warn
from ltxchain.memory.device import Device, is_out_of_memory
from ltxchain.memory.phases import Phases
from ltxchain.memory.staging import Staged
from ltxchain.memory.streaming import Block, BlockStream, streaming_order
from ltxchain.placement.catalogue import Catalogue
from ltxchain.placement.loading import Key, Loader
from ltxchain.placement.machine import Machine
from ltxchain.placement.planner import TEXT_VISITS, MemoryPlan
from ltxchain.placement.recovery import give_way
from ltxchain.progress import Progress

T = TypeVar("T")


class Placement:
    def __init__(self, catalogue: Catalogue, device: Device, machine: Machine) -> None:
        self._catalogue, self._device = catalogue, device
        self._loader = Loader(catalogue, device, machine)
        self._plan: MemoryPlan | None = None
        self._boarded: tuple[str, BlockStream] | None = None

    @property
    def plan(self) -> MemoryPlan:
        assert self._plan is not None
        return self._plan

    @property
    def staged(self) -> dict[Key, Staged]:
        return {key: held.staged for key, held in self._loader.loaded.items()}

    @property
    def precision(self) -> str | None:
        """The transformer's, once it is loaded."""
        held = self._loader.loaded.get(("transformer", 0))
        return held.weights.precision.name if held else None

    def network(self, component: str) -> Network:
        return self._catalogue.weights(component, self.plan.precisions).network

    @contextmanager
    def following(self, plan: MemoryPlan, phases: Phases, progress: Progress) -> Iterator[None]:
        """Whatever happens inside, only resident parts are on the device afterwards."""
        self._loader.make_way(plan)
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
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            # Out here, since the error's traceback holds the work's tensors. So may a cycle of frames.
            gc.collect()
            crowded = self._crowded(visit)
            self._offload(keeping=set())
            self._device.empty_cache()
            self._plan, notice = give_way(self.plan, visit, crowded)
            warn(notice)

    def leave(self) -> None:
        self._offload(keeping=self._staying())

    def close(self) -> None:
        self._loader.unload(list(self._loader.loaded))

    def _board(self, name: str) -> BlockStream:
        if self._boarded is not None and self._boarded[0] == name:
            return self._boarded[1]
        visit, loaded = self.plan.visits[name], self._loader.loaded
        if missing := [key for part in visit.parts for key in self._loader.missing(part, self.plan)]:
            with self._phases("load"):
                self._loader.load(missing, self.plan, self._progress)

        blocks = [(visit.parts[0], n + 1) for n in range(visit.blocks)]
        passing = streaming_order(blocks)[: visit.streamed]
        boarding = [key for key in loaded if key[0] in visit.parts and key not in passing]
        # Gemma's hidden states are too large to share the device with anything else.
        self._offload(keeping={*boarding, *(() if name in TEXT_VISITS else self._staying())})
        Staged(pair for key in boarding for pair in loaded[key].staged.pairs).onload(self._device)
        self._boarded = name, BlockStream(list(map(self._block, blocks)), visit.streamed, self._device)
        return self._boarded[1]

    def _block(self, key: Key) -> Block:
        held = self._loader.loaded[key]
        return Block(held.weights.network.get_submodule(held.unit.path), held.staged)

    def _staying(self) -> set[Key]:
        parts = {part for name, visit in self.plan.visits.items() if name not in TEXT_VISITS for part in visit.parts}
        return {key for key in self._loader.loaded if key[0] in parts} if self.plan.resident else set()

    def _crowded(self, name: str) -> bool:
        others = (key for key in self._staying() if key[0] not in self.plan.visits[name].parts)
        return any(self._loader.loaded[key].staged.is_on(self._device) for key in others)

    def _offload(self, keeping: set[Key]) -> None:
        if self._boarded is not None:
            stream, self._boarded = self._boarded[1], None
            stream.close()
        for key, held in self._loader.loaded.items():
            if key not in keeping:
                held.staged.offload()
