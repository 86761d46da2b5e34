"""The budgets that a plan must keep to."""

from dataclasses import dataclass

import psutil

from ltxchain.memory.budget import GIB, on_windows, own_ram, spare_ram
from ltxchain.memory.device import DRIVER_BYTES, Device
from ltxchain.options import Options

# Of a card's memory, what tensors cannot have: the CUDA context, then fragmentation and kernels' workspace.
CONTEXT_BYTES = GIB // 2
CARD_ROOM = CONTEXT_BYTES + 3 * GIB // 4
# Of the RAM. Windows pins up to half, but near that limit its ordinary copies fail.
_WINDOWS_PINNABLE = 0.4
_LARGEST_GEFORCE = 32 * GIB


@dataclass(frozen=True)
class Machine:
    vram: int | None  # None where the device does not say, and no budget was given
    ram: int
    pinnable: int
    kind: str  # "cuda", "cpu", or another type of torch device
    emulates_bf16: bool = False
    sharers: int = 1  # processes that each have this much of the RAM
    is_geforce: bool = False

    @property
    def room(self) -> int:
        return CARD_ROOM if self.kind == "cuda" else 0

    @property
    def process_bytes(self) -> int:
        return _process_bytes(self.kind)

    @property
    def fillable_ram(self) -> int:
        """What weights may fill. A twentieth is left for the page cache, through which mapped weights are read."""
        return self.ram - self.ram // 20

    @classmethod
    def found(cls, options: Options, device: Device, sharers: int = 1, asks_card: bool = True) -> "Machine":
        """This machine, or the share of one of `sharers` processes on it. Asking a card what is free takes some."""
        kind = device.torch.type
        free = device.free_bytes() if asks_card else None
        limits = options.vram, free and free - DRIVER_BYTES
        vram = min((limit for limit in limits if limit is not None), default=None)
        # Whatever this process holds beyond its libraries is the caller's, or another pipeline's.
        ram = spare_ram() // sharers + min(own_ram(), _process_bytes(kind))
        if options.ram is not None:
            ram = min(ram, options.ram // sharers)
        pinnable = _pinnable(options, ram, sharers) if device.is_cuda else 0
        return cls(vram, ram, pinnable, kind, device.emulates_bf16, sharers, device.is_geforce)

    @classmethod
    def described(cls, options: Options, device: Device) -> "Machine":
        """With the budgets taken as given, and this machine's system.

        A `vram` means a card, unless another device is named. One that is not here is taken for a GeForce, unless it
        is larger than any.
        """
        found = cls.found(options, device, asks_card=not options.vram)
        vram = options.vram or found.vram
        ram = options.ram or found.ram
        if device.is_cuda:
            return cls(vram, ram, _pinnable(options, ram), "cuda", is_geforce=found.is_geforce)
        if options.vram and (options.device or "cuda").startswith("cuda"):
            return cls(vram, ram, _pinnable(options, ram), "cuda", is_geforce=options.vram <= _LARGEST_GEFORCE)
        return cls(vram, ram, 0, found.kind, found.emulates_bf16)


def _pinnable(options: Options, ram: int, sharers: int = 1) -> int:
    """Of a process's `ram`. A budget above this machine's RAM describes one that has that much."""
    if not options.pin:
        return 0
    installed = max(psutil.virtual_memory().total, ram)
    return min(ram, int(installed * _WINDOWS_PINNABLE) // sharers) if on_windows() else ram


def _process_bytes(kind: str) -> int:
    """The RAM that Python, PyTorch and their libraries take."""
    return 5 * GIB // 2 if kind == "cuda" else 3 * GIB // 4
