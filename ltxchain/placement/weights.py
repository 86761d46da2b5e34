"""A component at one precision: its network on `meta`, and how each tensor gets to the host."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from ltxchain.checkpoint import cache
from ltxchain.checkpoint.component import Component
from ltxchain.checkpoint.modules import Network
from ltxchain.checkpoint.tensor_file import content_hash
from ltxchain.memory.precision import FP8, Precision
from ltxchain.memory.quantised import QuantisedLinear
from ltxchain.memory.staging import HostMemory, Slot, Staged, StagingPair, Tier, find_slots, pinned_size
from ltxchain.memory.streaming import aligned_size
from ltxchain.placement.parts import PARTS, Part

_ALWAYS_FLOAT32 = "audio_vae", "vocoder"
_QUANTISED_KEYS = "weight", "weight_scale"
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

    def host_bytes(self, tier: Tier) -> int:
        return self.pinned_bytes if tier == "pinned" else self.nbytes


class Weights:
    """A plan needs only the layout, so the network is not built until it is asked for."""

    def __init__(self, component: Component, precision: Precision) -> None:
        self.component, self.precision = component, precision
        self._dtype = torch.float32 if component.name in _ALWAYS_FLOAT32 else precision.dtype
        self._stored = dict(component.tensors)
        self._changed = {*component.adapters, *component.scales}  # weights that differ from what is stored
        self._layers: dict[str, QuantisedLinear] = {}  # by path; one stands for all of its shape
        self._unquantised: set[str] = set()  # of those paths, the ones whose weights are in no file yet
        self.product_shapes: set[tuple[int, int]] = set()  # (in, out) of the large layers

        # Each tensor on `meta`, or as it is if the module computes it.
        self._layout = {
            name: self._stored_like(name) if name in self._stored else table[key]
            for name, ((table, key), *_) in find_slots(component.skeleton).items()
        }
        self._lay_out_large_layers()

    @cached_property
    def network(self) -> Network:
        network = _copy_modules(self.component.skeleton)
        for path, standard in self._layers.items():
            layer = _copy_modules(standard)
            for key, like in standard.named_buffers():
                setattr(layer, key, like.detach())  # a new object, or all layers of a shape would count as tied
            network.set_submodule(path, layer)
        for name, slots in find_slots(network).items():
            like = self._layout[name].detach()
            StagingPair(like, slots).bind(like)
        return network

    def units(self, part: Part) -> list[Unit]:
        """Everything outside the blocks, then each block."""
        sizes: dict[str | None, dict[str, int]] = {None: {}}
        for name, like in self._layout.items():
            if name.startswith(part.prefixes):
                sizes.setdefault(part.block_of(name), {})[name] = like.nbytes
        return [Unit(*item) for item in sizes.items()]

    def needs_preparing(self, mapped: bool) -> bool:
        """Fused or cast weights need a file of their own only if they are to stay on disk."""
        return bool(self._unquantised or (mapped and self._unmappable()))

    def prepare(self, advance: Callable[[float], None]) -> None:
        """Fuse, cast and quantise, once for all later runs. `advance` is told each further fraction that is done."""
        names = self._unmappable() | {f"{path}.{key}" for path in self._unquantised for key in _QUANTISED_KEYS}
        layout = {name: like for name, like in self._layout.items() if name in names}
        total = sum(like.nbytes for like in layout.values())

        def derive() -> Iterator[tuple[str, Tensor]]:
            for source in filter(names.__contains__, self.component.tensors):
                for name, tensor in self._derived(source).items():
                    yield name, tensor
                    advance(layout[name].nbytes / total)

        key = content_hash(self.component.fingerprint, self.precision.name, _QUANTISER_VERSION)
        self._stored |= cache.tensors(f"{self.component.name}-{self.precision.name}-{key}", layout, derive())
        self._changed, self._unquantised = set(), set()

    def stage(self, unit: Unit, tier: Tier, memory: HostMemory) -> Staged:
        staged = Staged(StagingPair(self._host(name, tier, memory), self._slots[name]) for name in unit.sizes)
        staged.offload()
        return staged

    def unstage(self, unit: Unit) -> None:
        """Let go of its host tensors."""
        Staged(StagingPair(self._layout[name], self._slots[name]) for name in unit.sizes).offload()

    @cached_property
    def _slots(self) -> dict[str, list[Slot]]:
        return find_slots(self.network)

    def _host(self, name: str, tier: Tier, memory: HostMemory) -> Tensor:
        like, stored = self._layout[name], self._stored.get(name)
        if tier == "mapped" and stored and stored.dtype == like.dtype and like.is_contiguous():
            return stored.map().view(like.shape)
        host = memory.empty_like(like, pin=tier == "pinned")
        if stored is None:
            return host.copy_(like)
        return host.copy_(self._true_weight(name)) if name in self._changed else stored.read_into(host)

    def _stored_like(self, name: str) -> Tensor:
        shape, dtype = self._stored[name].shape, torch.float32 if name.startswith("latents_") else self._dtype
        order = torch.channels_last_3d if len(shape) == 5 else torch.contiguous_format
        return torch.empty(shape, dtype=dtype, device="meta", memory_format=order)

    def _lay_out_large_layers(self) -> None:
        scales, by_shape = self.component.scales, dict[tuple[int, int, bool], QuantisedLinear]()
        as_published = self.precision is FP8 and bool(scales)
        for path, plain in _large_layers(self.component):
            name, shape = f"{path}.weight", (plain.in_features, plain.out_features, plain.bias is not None)
            self.product_shapes.add(shape[:2])
            # Lightricks' fp8 file keeps some blocks in bf16.
            if self.precision.layer is None or (as_published and name not in scales):
                continue
            if shape not in by_shape:
                by_shape[shape] = self.precision.layer(*shape, self._dtype)
            self._layers[path] = by_shape[shape]
            self._layout |= dict(by_shape[shape].named_buffers(path))
            if as_published and name not in self.component.adapters:
                self._stored[f"{name}_scale"] = scales[name]
                self._changed.remove(name)
            else:
                self._unquantised.add(path)

    def _unmappable(self) -> set[str]:
        """The weights that cannot be used as they are stored. Vectors and tables are too small to matter."""
        parts = [part for part in PARTS.values() if part.component == self.component.name and part.mappable]
        prefixes = tuple(prefix for part in parts for prefix in part.prefixes)
        return self._changed | {
            name
            for name, stored in self._stored.items()
            if name.startswith(prefixes) and name.endswith(".weight") and len(stored.shape) == 2
            if stored.dtype != self._layout[name].dtype
        }

    def _derived(self, name: str) -> dict[str, Tensor]:
        path, weight = name.removesuffix(".weight"), self._true_weight(name)
        if path not in self._unquantised:
            return {name: weight}
        quantised = self._layers[path].quantise(weight)
        return {f"{path}.{key}": tensor for key, tensor in zip(_QUANTISED_KEYS, quantised, strict=True)}

    def _true_weight(self, name: str) -> Tensor:
        weight = self.component.tensors[name].read().float()
        if name in self.component.scales:
            weight *= self.component.scales[name].read()
        for adapter in self.component.adapters.get(name, ()):
            adapter.add_to(weight)
        return weight


def _copy_modules(module: nn.Module) -> nn.Module:
    """New modules that hold the same tensors. `deepcopy` takes seconds over the real transformer."""
    copied = copy.copy(module)
    tables = {key: table.copy() for key, table in vars(module).items() if type(table) in (dict, OrderedDict, set)}
    children = {key: None if child is None else _copy_modules(child) for key, child in module._modules.items()}
    vars(copied).update(tables, _modules=children)
    return copied


def _large_layers(component: Component) -> list[tuple[str, nn.Linear]]:
    """The layers that a precision applies to."""
    if component.name not in ("transformer", "gemma"):
        return []
    return [
        (path, layer)
        for path, layer in component.skeleton.named_modules()
        if isinstance(layer, nn.Linear)
        and PARTS[component.name].block_of(path)
        and not path.endswith("to_gate_logits")
        and layer.in_features % 16 == layer.out_features % 16 == 0
    ]
