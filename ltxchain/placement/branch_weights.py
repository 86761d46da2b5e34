"""The factors of a window's LoRAs: their sizes for a plan, and their tensors beside the transformer's layers."""

from functools import lru_cache

import torch
from torch import Tensor

from ltxchain.base.progress import Progress
from ltxchain.checkpoint.branches import Branches, BranchFiles, BranchLayer
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.branched import Branched
from ltxchain.memory.staging import HostMemory, Staged, StagingPair
from ltxchain.memory.streaming import aligned_size
from ltxchain.placement.parts import PARTS


@lru_cache(256)  # The planner asks again for each plan that it tries.
def unit_sizes(branches: Branches, dtype: torch.dtype) -> dict[int, int]:
    """The bytes that they add to the transformer's units, by each unit's number."""
    sizes: dict[int, int] = {}
    for path, layer in BranchFiles.layers(branches).items():
        factors = (side * layer.rank * dtype.itemsize for side in layer.sides)
        sizes[_unit_of(path)] = sizes.get(_unit_of(path), 0) + aligned_size(factors)
    return sizes


class BranchWeights:
    """One combination of LoRAs, in pageable RAM. Each factor moves with the unit that its layer is in."""

    def __init__(self, branches: Branches, network: Network, dtype: torch.dtype, progress: Progress) -> None:
        self.branches = branches
        self.network = network
        self._modules: dict[str, Branched] = {}
        self._pairs: dict[int, list[StagingPair]] = {}
        layers, memory = BranchFiles.layers(branches), HostMemory()
        with progress.task("Loading LoRAs", len(layers)) as task:
            for path, layer in layers.items():
                module = self._modules[path] = Branched(network.get_submodule(path), layer.rank, dtype)
                down, up = (memory.empty_like(like, pin=False) for like in (module.down, module.up))
                _fill(down, up, layer)
                for key, host in (("down", down), ("up", up)):
                    pair = StagingPair(host, [(module._buffers, key)])  # type: ignore[list-item]
                    pair.bind(host)
                    self._pairs.setdefault(_unit_of(path), []).append(pair)
                task.advance(1)
        for lora in branches:
            lora.file.digest.refuse_change()

    def pairs(self, unit: int) -> list[StagingPair]:
        return self._pairs.get(unit, [])

    def attach(self) -> None:
        for path, module in self._modules.items():
            self.network.set_submodule(path, module)

    def detach(self) -> None:
        """Leave the transformer as it was, and nothing on the device."""
        for path, module in self._modules.items():
            self.network.set_submodule(path, module.base)
        Staged(pair for pairs in self._pairs.values() for pair in pairs).offload()


def _fill(down: Tensor, up: Tensor, layer: BranchLayer) -> None:
    first = 0
    for adapter in layer.adapters:
        own = slice(first, first := first + adapter.rank)
        stored_up, stored_down = adapter.factors
        stored_down.read_into(down[own])
        if (scale := adapter.scale) == 1:
            stored_up.read_into(up[:, own])
        else:
            up[:, own] = stored_up.read().float().mul_(scale)


def _unit_of(path: str) -> int:
    block = PARTS["transformer"].block_of(path)
    return int(block.rpartition(".")[2]) + 1 if block else 0
