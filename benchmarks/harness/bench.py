"""What one run of a benchmark is given: a device, a scale, and a folder for its files."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import ltxchain
from benchmarks.harness.page import NOT_MEASURED
from benchmarks.harness.random_model import write_model
from benchmarks.harness.shapes import REAL, TINY, TINY_CLIP, Clip, Shape
from benchmarks.harness.timing import Timing, Variant, alternate
from ltxchain.base.hashing import content_hash
from ltxchain.memory.budget import GIB
from ltxchain.memory.device import Device

NEEDS_BF16 = f"{NOT_MEASURED}: 8-bit models compute in bf16, which this CPU only emulates"
CARD_GIB = 16  # on a GPU, both sides of a comparison keep within this

Figures = dict[str, Any]  # a benchmark yields these as it goes, and they are merged into its result


def plain_precision(device: Device) -> str:
    """Of both sides, unless a row names another. Emulated bf16 would take hours, and time only the emulation."""
    return "fp32" if device.emulates_bf16 else "bf16"


@dataclass(frozen=True)
class Bench:
    folder: Path
    device: Device = field(default_factory=Device)
    quick: bool = False
    rehearsal: bool = False  # every path at a tiny size, whose figures mean nothing

    @property
    def has_bus(self) -> bool:
        """Whether to measure what only matters where weights cross a bus."""
        return self.device.is_cuda or self.rehearsal

    @property
    def plain(self) -> str:
        return plain_precision(self.device)

    @property
    def has_8_bits(self) -> bool:
        return self.plain == "bf16" or self.rehearsal

    @property
    def is_brief(self) -> bool:
        """Whether a whole track is timed only once. On a GPU one takes a minute, and varies little."""
        return self.rehearsal or (self.quick and self.device.is_cuda)

    @property
    def steps(self) -> int | None:
        """In each stage of a render. None is the recipe's own number."""
        return 1 if self.rehearsal else None

    @property
    def cache(self) -> Path:
        """For quantised weights and the choice of kernels, in place of the user's own."""
        return self.folder / "cache"

    @property
    def vram(self) -> int | None:
        return CARD_GIB * GIB if self.device.is_cuda else None

    def shape(self, on_cpu: Shape, on_gpu: Shape = REAL) -> Shape:
        return TINY if self.rehearsal else on_gpu if self.device.is_cuda else on_cpu

    def clip(self, on_cpu: Clip, on_gpu: Clip = Clip()) -> Clip:  # noqa: B008 (it is frozen)
        return TINY_CLIP if self.rehearsal else on_gpu if self.device.is_cuda else on_cpu

    def model(self, shape: Shape) -> Path:
        """Written on first use."""
        path = self.folder / f"model-{content_hash(shape)[:8]}" / "model.safetensors"
        return path if path.exists() else write_model(shape, path.parent)

    def headers(self, shape: Shape) -> Path:
        """A model with no values in its files, for planning and counting."""
        return write_model(shape, self.folder / f"headers-{content_hash(shape)[:8]}", headers_only=True)

    def load(self, shape: Shape, precision: str | None = None, **options: Any) -> ltxchain.Pipeline:
        options = {"vram": self.vram, "precision": precision or self.plain} | options
        return ltxchain.load(self.model(shape), device=self.device.torch, **options)

    def alternate(
        self, variants: Mapping[str, Variant], warm_ups: Iterable[Variant] | None = None, passes: int = 0
    ) -> dict[str, Timing]:
        """Unless told otherwise, the warm-up is one run of each variant."""
        if self.rehearsal:
            return alternate(variants, 1, [])
        passes = passes or (2 if self.quick else 4)
        return alternate(variants, passes, variants.values() if warm_ups is None else warm_ups)


def setting(shape: Shape, clip: Clip, warm_up: str = "one run of each variant") -> Figures:
    """What a result says of how it was taken."""
    fields = clip.fields | {"window_tokens": clip.window_tokens}
    return {"weights": f"random, {shape.name}", "clip": fields, "warm_up": warm_up}


def unless_out_of_memory(measure: Callable[[], Figures]) -> Figures | str:
    """A row that the card has no room for is a finding, and the other rows go on."""
    try:
        return measure()
    except (torch.OutOfMemoryError, ltxchain.NotEnoughMemoryError) as error:
        return f"{NOT_MEASURED}: out of memory ({str(error).partition('. ')[0]})"
