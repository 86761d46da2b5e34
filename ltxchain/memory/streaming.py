"""A stack of blocks that is larger than the device, passed through two fixed slots.

The host runs ahead of the device, so a block's copy is queued while the last streamed one computes.
It is queued after that block's kernels, not before: a copy from pageable or mapped memory holds up the
host, and the device would have nothing to do meanwhile.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from ltxchain.memory.device import Device
from ltxchain.memory.read_ahead import reading_ahead
from ltxchain.memory.staging import Staged

T = TypeVar("T")

SLOTS = 2
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_ALIGNMENT = 512  # bytes; what CUDA's allocator gives a tensor of its own


@dataclass(frozen=True)
class Block:
    module: nn.Module
    weights: Staged


def aligned_size(sizes: Iterable[int]) -> int:
    return sum(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes)


def streaming_order(blocks: Sequence[T]) -> list[T]:
    """Blocks in the order that they leave the device.

    Any first few are spread evenly over the stack, so that their copies hide behind the resident blocks between them.
    """
    return [blocks[n] for n in sorted(range(len(blocks)), key=lambda n: (len(blocks) - 1 - n) * _GOLDEN_RATIO % 1)]


class BlockStream:
    """Each pass yields every block's module, ready to run.

    The first `streamed` of the streaming order are on the host, and the others are onloaded already.
    """

    def __init__(self, blocks: Sequence[Block], streamed: int, device: Device) -> None:
        self._blocks, self._device = blocks, device
        self._streamed = [blocks[n] for n in sorted(streaming_order(range(len(blocks)))[:streamed])]
        size = max((aligned_size(p.host.nbytes for p in b.weights.pairs) for b in self._streamed), default=0)
        self._slots = [torch.empty(size, dtype=torch.uint8, device=device.torch) for _ in self._streamed[:SLOTS]]
        self._holding: list[tuple[Block, list[Tensor]] | None] = [None] * len(self._slots)
        self._newest = 0
        self._lane = device.copy_lane()

    def __iter__(self) -> Iterator[nn.Module]:
        # Blocks that are mapped from disk are read a few ahead of their turn.
        with closing(reading_ahead([block.weights.reads() for block in self._blocks])) as steps:
            for _, module in zip(steps, self._modules(), strict=True):
                yield module

    def close(self) -> None:
        self._lane.drain()
        for block in self._streamed:
            block.weights.offload()
        self._slots, self._holding = [], []

    def _modules(self) -> Iterator[nn.Module]:
        waiting = deque(self._streamed)
        for block in self._blocks:
            if waiting:
                slot, views = self._fetch(waiting[0])
            if not waiting or block is not waiting[0]:
                yield block.module
                continue
            with self._lane.reading(slot):
                for pair, view in zip(block.weights.pairs, views, strict=True):
                    pair.bind(view)
                yield block.module
            waiting.popleft().weights.offload()

    def _fetch(self, block: Block) -> tuple[int, list[Tensor]]:
        for slot, held in enumerate(self._holding):
            if held is not None and held[0] is block:
                return slot, held[1]
        slot = self._newest = (self._newest + 1) % len(self._slots)
        self._holding[slot] = None  # until the copy is whole
        views, offset = [], 0
        with self._lane.writing(slot):
            for host in (pair.host for pair in block.weights.pairs):
                flat = self._slots[slot][offset : offset + host.nbytes].view(host.dtype)
                views.append(flat.as_strided(host.size(), host.stride()).copy_(host, non_blocking=True))
                offset += aligned_size([host.nbytes])
                self._device.uploaded_bytes += host.nbytes
        self._holding[slot] = block, views
        return slot, views
