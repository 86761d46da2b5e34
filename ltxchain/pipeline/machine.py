"""The budgets that a plan must keep to."""

import sys
from dataclasses import dataclass

import psutil

from ltxchain.memory.budget import GIB, available_ram
from ltxchain.memory.device import Device
from ltxchain.pipeline.options import Options

# Of a card's memory, what tensors cannot have: the CUDA context, then fragmentation and kernels' workspace.
CONTEXT_BYTES = GIB // 2
CARD_ROOM = CONTEXT_BYTES + 3 * GIB // 4


@dataclass(frozen=True)
class Machine:
    vram: int | None  # None where the device does not say, and no budget was given
    ram: int
    pinnable: int
    kind: str  # "cuda", "cpu", or another type of torch device
    emulates_bf16: bool = False

    @property
    def room(self) -> int:
        return CARD_ROOM if self.kind == "cuda" else 0

    @property
    def process_bytes(self) -> int:
        """The RAM that Python, PyTorch and their libraries take."""
        return 5 * GIB // 2 if self.kind == "cuda" else 3 * GIB // 4

    @classmethod
    def found(cls, options: Options, device: Device, sharers: int = 1) -> "Machine":
        """This machine, or the share of one of `sharers` processes on it."""
        free = device.free_bytes()
        vram = min((limit for limit in (options.vram, free) if limit is not None), default=None)
        ram = min(options.ram or 2**60, available_ram()) // sharers
        # Windows pins at most half of the RAM.
        ceiling = psutil.virtual_memory().total // 2 // sharers if sys.platform == "win32" else ram
        pinnable = min(ram, ceiling) if options.pin and device.is_cuda else 0
        return cls(vram, ram, pinnable, device.torch.type, device.emulates_bf16)

    @classmethod
    def described(cls, options: Options, device: Device) -> "Machine":
        """With the budgets taken as given. A `vram` means a card, unless another device is named."""
        found = cls.found(options, device)
        ram = options.ram or found.ram
        if device.is_cuda or (options.vram and (options.device or "cuda").startswith("cuda")):
            return cls(options.vram or found.vram, ram, ram if options.pin else 0, "cuda")
        return cls(options.vram, ram, 0, found.kind, found.emulates_bf16)
