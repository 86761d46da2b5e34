"""A component at one precision: its network on `meta`, and how each tensor gets to the host."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from ltxchain.memory.products import compute_dtype
from ltxchain.memory.quantised import LAYERS, QuantisedLinear
from ltxchain.memory.staging import HostMemory, Staged, StagingPair, Tier, find_slots, pinned_size
from ltxchain.memory.streaming import aligned_size
from ltxchain.model import cache
from ltxchain.model.checkpoint import Component
from ltxchain.model.parts import PARTS, Part
from ltxchain.model.tensor_file import content_hash

_ALWAYS_FLOAT32 = "audio_vae", "vocoder"
_QUANTISER_VERSION = 1  # names cached files, so raise it when a format changes


@dataclass(frozen=True)
class Unit:
    """Tensors that share a tier and move together: one block, or all the rest of a part."""

    path: str | None  # of the block's module
    sizes: dict[str, int]  # bytes

    @cached_property
    def nbytes(self) -> int:
        return sum(self.sizes.values())

    @cached_property
    def device_bytes(self) -> int:
        return aligned_size(self.sizes.values())

    @cached_property
    def pinned_bytes(self) -> int:
        return sum(map(pinned_size, self.sizes.values()))


class Weights:
    def __init__(self, component: Component, precision: str) -> None:
        self.component, self.precision = component, precision
        self.network = copy.deepcopy(component.skeleton)
        self._stored = dict(component.tensors)
        self._changed = {*component.adapters, *component.scales}  # weights that differ from what is stored
        self._quantised: dict[str, QuantisedLinear] = {}  # by their weight's name, where that is to be done
        self.product_shapes: set[tuple[int, int]] = set()  # (in, out) of the large layers

        dtype = torch.float32 if component.name in _ALWAYS_FLOAT32 else compute_dtype(precision)
        for name, slots in find_slots(self.network).items():
            if name in self._stored:
                like = _meta(self._stored[name].shape, torch.float32 if name.startswith("latents_") else dtype)
                StagingPair(like, slots).bind(like)
        for path, layer in self._large_layers():
            self.product_shapes.add((layer.in_features, layer.out_features))
            if precision in LAYERS:
                self._swap(path, layer, dtype)
        self._slots = find_slots(self.network)
        self._layout = {name: table[key] for name, ((table, key), *_) in self._slots.items()}

    def units(self, part: Part) -> list[Unit]:
        """Everything outside the blocks, then each block."""
        sizes: dict[str | None, dict[str, int]] = {None: {}}
        for name, like in self._layout.items():
            if name.startswith(part.prefixes):
                stack, found, rest = name.partition(f"{part.blocks}.")
                path = found + rest.partition(".")[0] if found and not stack else None
                sizes.setdefault(path, {})[name] = like.nbytes
        return [Unit(*item) for item in sizes.items()]

    def needs_preparing(self, mapped: bool) -> bool:
        """Fused weights need a file of their own only if they are to stay on disk."""
        return bool(self._quantised or (mapped and self._changed))

    def prepare(self, advance: Callable[[float], None]) -> None:
        """Fuse and quantise, once for all later runs. `advance` is told each further fraction that is done."""
        names = self._changed | self._quantised.keys() | {f"{name}_scale" for name in self._quantised}
        layout = {name: like for name, like in self._layout.items() if name in names}
        key = content_hash(self.component.fingerprint, self.precision, _QUANTISER_VERSION)
        total = sum(like.nbytes for like in layout.values())
        derived = self._derive(lambda name: advance(layout[name].nbytes / total))
        self._stored |= cache.tensors(f"{self.component.name}-{self.precision}-{key}", layout, derived)
        self._changed, self._quantised = set(), {}

    def stage(self, unit: Unit, tier: Tier, memory: HostMemory) -> Staged:
        staged = Staged(StagingPair(self._host(name, tier, memory), self._slots[name]) for name in unit.sizes)
        staged.offload()
        return staged

    def unstage(self, unit: Unit) -> None:
        """Let go of its host tensors."""
        Staged(StagingPair(self._layout[name], self._slots[name]) for name in unit.sizes).offload()

    def _host(self, name: str, tier: Tier, memory: HostMemory) -> Tensor:
        like, stored = self._layout[name], self._stored.get(name)
        if tier == "mapped" and stored and stored.dtype == like.dtype and like.is_contiguous():
            return stored.map().view(like.shape)
        host = memory.empty_like(like, pin=tier == "pinned")
        if stored is None:  # a buffer that the module computes
            return host.copy_(like)
        return host.copy_(self._true_weight(name)) if name in self._changed else stored.read_into(host)

    def _large_layers(self) -> list[tuple[str, nn.Linear]]:
        name = self.component.name
        stack = PARTS[name].blocks if name in ("transformer", "gemma") else None
        return [
            (path, layer)
            for path, layer in self.network.named_modules()
            if isinstance(layer, nn.Linear)
            and path.startswith(f"{stack}.")
            and not path.endswith("to_gate_logits")
            and layer.in_features % 16 == layer.out_features % 16 == 0
        ]

    def _swap(self, path: str, plain: nn.Linear, dtype: torch.dtype) -> None:
        name, scales = f"{path}.weight", self.component.scales
        as_published = self.precision == "fp8" and bool(scales)
        if as_published and name not in scales:  # Lightricks keeps some blocks in bf16
            return
        layer = LAYERS[self.precision](plain.in_features, plain.out_features, plain.bias is not None, dtype)
        self.network.set_submodule(path, layer)
        if as_published and name not in self.component.adapters:
            self._stored[f"{name}_scale"] = scales[name]
            self._changed.remove(name)
        else:
            self._quantised[name] = layer

    def _derive(self, done: Callable[[str], None]) -> Iterator[tuple[str, Tensor]]:
        for name in self.component.tensors:
            if name in self._quantised:
                names = name, f"{name}_scale"
                yield from zip(names, self._quantised[name].quantise(self._true_weight(name)), strict=True)
                done(name)
            elif name in self._changed:
                yield name, self._true_weight(name)
                done(name)

    def _true_weight(self, name: str) -> Tensor:
        weight = self.component.tensors[name].read().float()
        if name in self.component.scales:
            weight *= self.component.scales[name].read()
        for adapter in self.component.adapters.get(name, ()):
            adapter.add_to(weight)
        return weight


def _meta(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    layout = torch.channels_last_3d if len(shape) == 5 else torch.contiguous_format
    return torch.empty(shape, dtype=dtype, device="meta", memory_format=layout)
