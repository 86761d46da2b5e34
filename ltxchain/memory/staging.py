"""Weights that live on the host and visit the device.

Weights never change, so the host copy stays valid: an onload copies, and an offload only points the
modules back at the host. Where a weight is, is read from its slots and kept nowhere else.
"""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from ltxchain.base.errors import NotEnoughMemoryError, warn
from ltxchain.base.remedies import DOCTOR, setting
from ltxchain.memory.budget import format_bytes
from ltxchain.memory.device import Device
from ltxchain.memory.read_ahead import Read, reading_ahead

Tier = Literal["pinned", "pageable", "mapped"]
Slot = tuple[dict[str, Tensor], str]  # a module's table of parameters or of buffers, and a key in it


def find_slots(network: nn.Module) -> dict[str, list[Slot]]:
    """The slots of each distinct parameter and buffer, under its first name. Ties stay together."""
    found: dict[int, tuple[str, list[Slot]]] = {}
    for path, module in network.named_modules():
        for table in (module._parameters, module._buffers):
            for key, tensor in table.items():
                if tensor is not None:
                    name = f"{path}.{key}" if path else key
                    found.setdefault(id(tensor), (name, []))[1].append((table, key))
    return dict(found.values())


def pinned_size(nbytes: int) -> int:
    """PyTorch rounds each pinned block up to a power of two."""
    return 1 << (nbytes - 1).bit_length()


class HostMemory:
    """Allocates host tensors. After the first refusal to pin, the rest are pageable."""

    def __init__(self) -> None:
        self.pinned_bytes = 0
        self.refused = False

    def empty_like(self, like: Tensor, pin: bool) -> Tensor:
        if pin and not self.refused:
            try:
                host = torch.empty_strided(like.size(), like.stride(), dtype=like.dtype, pin_memory=True)
            except RuntimeError:
                self.refused = True
                warn(
                    f"The system refused to pin more than {format_bytes(self.pinned_bytes)}. The other weights "
                    "stay pageable, and upload more slowly. " + DOCTOR + " measures by how much."
                )
            else:
                self.pinned_bytes += host.nbytes
                return host
        try:
            return torch.empty_strided(like.size(), like.stride(), dtype=like.dtype)
        except RuntimeError as error:
            raise NotEnoughMemoryError(
                f"The system refused another {format_bytes(like.nbytes)} of RAM for the weights. Close other "
                "programs, or set ram lower, so that more of them stay on disk."
            ) from error

    def stop_pinning(self, groups: Iterable["Staged"], device: Device) -> bool:
        """Move every pinned weight of these offloaded groups to pageable RAM. Returns whether there was any.

        Near its limit on pinning, Windows fails even ordinary copies.
        """
        moved = 0
        for group in groups:
            pinned = [number for number, pair in enumerate(group.pairs) if pair.host.is_pinned()]
            for number in pinned:
                group.pairs[number] = self._pageable(group.pairs[number])
                moved += group.pairs[number].host.nbytes
            if pinned:
                device.release()  # now, or the RAM would hold two copies of them all
        if moved:
            self.refused = True
            self.pinned_bytes = 0
            warn(
                f"The driver ran out of memory with {format_bytes(moved)} of weights pinned. They are pageable from "
                "now on, and upload more slowly. Use " + setting("pin", False) + " to start that way."
            )
        return moved > 0

    def _pageable(self, pair: "StagingPair") -> "StagingPair":
        moved = StagingPair(self.empty_like(pair.host, pin=False).copy_(pair.host), pair.slots)
        moved.bind(moved.host)
        return moved


@dataclass(frozen=True, eq=False)
class StagingPair:
    host: Tensor
    slots: list[Slot]
    reads: tuple[Read, ...] = ()  # that bring it into RAM, if it is mapped from disk

    def bind(self, tensor: Tensor) -> None:
        for table, key in self.slots:
            table[key] = tensor

    def is_on(self, device: Device) -> bool:
        return all(table[key].device == device.torch for table, key in self.slots)


class Staged:
    """Staging pairs that move together."""

    def __init__(self, pairs: Iterable[StagingPair]) -> None:
        self.pairs = list(pairs)

    def is_on(self, device: Device) -> bool:
        return all(pair.is_on(device) for pair in self.pairs)

    def reads(self) -> list[Read]:
        """Of the mapped weights that have not been uploaded."""
        on_host = (pair for pair in self.pairs if all(table[key] is pair.host for table, key in pair.slots))
        return [read for pair in on_host for read in pair.reads]

    def onload(self, device: Device) -> None:
        """Upload whatever is not there yet. On any failure, everything is back on the host."""
        arriving = [pair for pair in self.pairs if not pair.is_on(device)]
        try:
            with closing(reading_ahead([pair.reads for pair in arriving])) as steps:
                for pair, _ in zip(arriving, steps, strict=True):
                    pair.bind(pair.host.to(device.torch, non_blocking=True))
                    device.uploaded_bytes += pair.host.nbytes
        except BaseException:
            self.offload()
            raise

    def offload(self) -> None:
        for pair in self.pairs:
            pair.bind(pair.host)
