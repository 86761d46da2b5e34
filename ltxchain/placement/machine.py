"""The budgets that a plan must keep to."""

import platform
import sys
from dataclasses import dataclass

import psutil

from ltxchain.memory.budget import GIB, own_ram, spare_ram
from ltxchain.memory.device import DRIVER_BYTES, Device
from ltxchain.options import Options

# Of a card's memory, what tensors cannot have: the CUDA context, then fragmentation and kernels' workspace.
CONTEXT_BYTES = GIB // 2
CARD_ROOM = CONTEXT_BYTES + 3 * GIB // 4
# Of the RAM. Windows pins up to half, but near that limit its ordinary copies fail.
_WINDOWS_PINNABLE = 0.4


@dataclass(frozen=True)
class Machine:
    vram: int | None  # None where the device does not say, and no budget was given
    ram: int
    pinnable: int
    kind: str  # "cuda", "cpu", or another type of torch device
    emulates_bf16: bool = False
    sharers: int = 1  # processes that each have this much of the RAM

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
    def found(cls, options: Options, device: Device, sharers: int = 1) -> "Machine":
        """This machine, or the share of one of `sharers` processes on it."""
        kind = device.torch.type
        free = device.free_bytes()
        limits = options.vram, free and free - DRIVER_BYTES
        vram = min((limit for limit in limits if limit is not None), default=None)
        # Whatever this process holds beyond its libraries is the caller's, or another pipeline's.
        ram = spare_ram() // sharers + min(own_ram(), _process_bytes(kind))
        if options.ram is not None:
            ram = min(ram, options.ram // sharers)
        on_windows = sys.platform == "win32" or "microsoft" in platform.release().lower()
        ceiling = int(psutil.virtual_memory().total * _WINDOWS_PINNABLE) // sharers if on_windows else ram
        pinnable = min(ram, ceiling) if options.pin and device.is_cuda else 0
        return cls(vram, ram, pinnable, kind, device.emulates_bf16, sharers)

    @classmethod
    def described(cls, options: Options, device: Device) -> "Machine":
        """With the budgets taken as given. A `vram` means a card, unless another device is named."""
        found = cls.found(options, device)
        vram = options.vram or found.vram
        ram = options.ram or found.ram
        if device.is_cuda and options.ram is None:
            return cls(vram, ram, found.pinnable, "cuda")
        if device.is_cuda or (options.vram and (options.device or "cuda").startswith("cuda")):
            return cls(vram, ram, ram if options.pin else 0, "cuda")
        return cls(vram, ram, 0, found.kind, found.emulates_bf16)


def _process_bytes(kind: str) -> int:
    """The RAM that Python, PyTorch and their libraries take."""
    return 5 * GIB // 2 if kind == "cuda" else 3 * GIB // 4
