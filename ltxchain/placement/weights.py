"""A component at one precision: its network on `meta`, and how each tensor gets to the host."""

import copy
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from ltxchain.base.errors import LtxchainError
from ltxchain.base.hashing import content_hash
from ltxchain.checkpoint import cache
from ltxchain.checkpoint.cache_folder import cache_folder
from ltxchain.checkpoint.component import Component
from ltxchain.checkpoint.formats.forms import Nvfp4, Scaled
from ltxchain.checkpoint.formats.stored import CPU, Form, Stored
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.nvfp4 import Nvfp4Linear
from ltxchain.kernels.precision import Precision
from ltxchain.kernels.quantised import Int8Linear, QuantisedLinear
from ltxchain.memory.read_ahead import READ_BYTES, Read
from ltxchain.memory.staging import HostMemory, Slot, Staged, StagingPair, Tier, find_slots, pinned_size
from ltxchain.memory.streaming import aligned_size
from ltxchain.placement.conversion import Target, convert, filling
from ltxchain.placement.parts import PARTS, Part
from ltxchain.placement.slabs import Work, in_threads

_ALWAYS_FLOAT32 = "audio_vae", "vocoder"
_CACHE_VERSION = 2  # names cached files, so raise it when their layout changes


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


@dataclass(frozen=True)
class UnitTensors:
    """A unit on the host, before any module has it."""

    hosts: dict[str, Tensor]
    damaged: list[str]  # in the cache


class Weights:
    """A plan needs only the layout, so the network is not built until it is asked for."""

    def __init__(self, component: Component, precision: Precision) -> None:
        self.component = component
        self.precision = precision
        self._dtype = torch.float32 if component.name in _ALWAYS_FLOAT32 else precision.dtype
        self._layers: dict[str, QuantisedLinear] = {}  # by path; one stands for all of its shape
        self._cache: cache.CacheFile | None = None  # once prepared
        self._cached: dict[str, Stored] = {}
        self.product_shapes: set[tuple[int, int]] = set()  # (in, out) of the large layers

        # Each tensor on `meta`, or as it is if the module computes it.
        self._layout = {
            name: self._stored_like(name) if name in component.tensors else table[key]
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
        """Weights that are only fused, scaled or cast need a file of their own only if they are to stay on disk."""
        if self._cache:
            return not self._cache.exists()
        targets = self._targets()
        is_slow = any(
            isinstance(target, QuantisedLinear) or _is_slow_to_decode(name, self.component.tensors[name].form)
            for name, target in targets.items()
        )
        return is_slow or (mapped and bool(targets))

    def cache_bytes(self, mapped: bool) -> int:
        """The disk that `prepare` will still take. No weight is loaded, and the files need not be downloaded yet."""
        if not self.needs_preparing(mapped):
            return 0
        # A fingerprint takes a read from every tensor, so it is not asked for unless some file could be the one.
        if self.component.is_local and any(cache_folder().glob(f"{self._cache_prefix}*")):
            file = self._cache_file()
            return 0 if file.exists() else file.nbytes
        return cache.CacheFile(self._cache_prefix, self._cache_layout()).nbytes

    def prepare(self, advance: Callable[[float], None], device: torch.device | None = None) -> None:
        """Decode, fuse and quantise, once for all later runs, on `device` or else on the CPU.

        `advance` is told each further fraction that is done.
        """
        for source in self.component.sources:
            source.digest.follow_reads()
        file = self._cache_file()

        def reporting(pieces: Iterator[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
            for name, piece in pieces:
                yield name, piece
                advance(piece.nbytes / file.nbytes)

        with closing(convert(self.component, self._targets(), device or CPU)) as pieces:
            self._cached = file.open(reporting(pieces))
        self._cache = file
        if file.has_other_origin() and file.path != self._cache_file().path:  # another process took the name meanwhile
            self.prepare(advance, device)

    def can_read(self, unit: Unit) -> bool:
        """Whether the unit needs no arithmetic, and so no device, to reach the host."""
        return all(self._stored(name) or name not in self.component.tensors for name in unit.sizes)

    def read(self, unit: Unit, tier: Tier, memory: HostMemory, device: torch.device | None = None) -> UnitTensors:
        """The first half of `stage`. It touches no module, so any thread may call it."""
        hosts: dict[str, Tensor] = {}

        def works() -> Iterator[Work[str | None]]:
            # Memory is pinned here, in the thread that has chosen the device, while the others read.
            for name in unit.sizes:
                hosts[name], filling_it = self._host(name, tier, memory, device or CPU)
                yield from filling_it

        self.component.refuse_changed_files()
        damaged = list(filter(None, in_threads(works())))
        self.component.refuse_changed_files()
        return UnitTensors(hosts, damaged)

    def bind(self, read: UnitTensors, tier: Tier, device: torch.device | None = None) -> Staged:
        """The second half of `stage`: mend what is damaged, and give the modules their tensors."""
        for name in read.damaged:
            self._mend(name, read.hosts[name], tier, device or CPU)
        staged = Staged(
            StagingPair(host, self._slots[name], self._reads(name, tier)) for name, host in read.hosts.items()
        )
        staged.offload()
        return staged

    def stage(self, unit: Unit, tier: Tier, memory: HostMemory, device: torch.device | None = None) -> Staged:
        """Bring a unit to the host. Any arithmetic that this takes is done on `device`, or else on the CPU."""
        return self.bind(self.read(unit, tier, memory, device), tier, device)

    def unstage(self, unit: Unit) -> None:
        """Let go of its host tensors."""
        Staged(StagingPair(self._layout[name], self._slots[name]) for name in unit.sizes).offload()

    @cached_property
    def _slots(self) -> dict[str, list[Slot]]:
        return find_slots(self.network)

    def _host(
        self, name: str, tier: Tier, memory: HostMemory, device: torch.device
    ) -> tuple[Tensor, list[Work[str | None]]]:
        """The tensor, and the work that fills and checks it. Work that finds it damaged returns its name."""
        like = self._layout[name]
        stored = self._stored(name)
        if stored and _is_mapped(stored, like, tier):
            host = stored.map().view(like.shape)
            return host, [Work(partial(self._check, name, host))]
        host = memory.empty_like(like, pin=tier == "pinned")
        if stored:
            return host, [Work(lambda: self._check(name, stored.read_into(host)))]
        if name in self.component.tensors:
            return host, filling(host, self.component, name, device)
        return host.copy_(like), []

    def _stored(self, name: str) -> Stored | None:
        return self._cached.get(name) or self._as_published(name)

    def _reads(self, name: str, tier: Tier) -> tuple[Read, ...]:
        stored = self._stored(name)
        if not stored or not _is_mapped(stored, self._layout[name], tier):
            return ()
        count, step = math.prod(stored.shape), READ_BYTES // stored.dtype.itemsize
        return tuple(stored.span(start, min(start + step, count)).page_in for start in range(0, count, step))

    def _check(self, name: str, host: Tensor) -> str | None:
        return name if self._cache and not self._cache.is_sound(name, host) else None

    def _mend(self, name: str, host: Tensor, tier: Tier, device: torch.device) -> None:
        assert self._cache
        source = name if name in self.component.tensors else f"{name.rpartition('.')[0]}.weight"
        with closing(convert(self.component, {source: self._targets()[source]}, device)) as pieces:
            self._cache.mend(pieces)
        if not _is_mapped(self._cached[name], host, tier):
            self._cached[name].read_into(host)
        if not self._cache.is_sound(name, host):
            raise LtxchainError(
                f"{self._cache.path} does not read back as it was written, so its disk may be failing. "
                "Set LTXCHAIN_CACHE to a folder on another one."
            )

    def _stored_like(self, name: str) -> Tensor:
        shape = self.component.tensors[name].shape
        dtype = torch.float32 if name.startswith("latents_") else self._dtype
        order = torch.channels_last_3d if len(shape) == 5 else torch.contiguous_format
        return torch.empty(shape, dtype=dtype, device="meta", memory_format=order)

    def _lay_out_large_layers(self) -> None:
        forms = self.component.forms
        by_shape: dict[tuple[object, ...], QuantisedLinear] = {}
        is_files_own = any(form.precision == self.precision.name for form in forms.values())
        for path, plain in _large_layers(self.component):
            shape = plain.in_features, plain.out_features, plain.bias is not None
            self.product_shapes.add(shape[:2])
            # Those who publish an fp8 or int8 file keep the blocks that suffer most in bf16.
            form, precision = forms.get(f"{path}.weight"), self.precision
            # In 4 bits, every layer that touches the sound is spared, and so is any that the file keeps wider.
            if precision.spared and ("audio" in path or (is_files_own and not isinstance(form, Nvfp4))):
                precision = precision.spared
            if precision.layer is None or (is_files_own and form is None):
                continue
            kind = precision.name, *shape
            if kind not in by_shape:
                by_shape[kind] = precision.layer(*shape, self._dtype)
            self._layers[path] = by_shape[kind]
            self._layout |= dict(by_shape[kind].named_buffers(path))

    def _as_published(self, name: str) -> Stored | None:
        """The tensor in the component's own files, if it needs no more than a cast."""
        path, _, key = name.rpartition(".")
        if path not in self._layers or not key.startswith("weight"):
            stored = self.component.tensors.get(name)
            return stored if stored and not stored.form and name not in self.component.adapters else None
        form = self.component.tensors[f"{path}.weight"].form
        layer = self._layers[path]
        if f"{path}.weight" in self.component.adapters:
            return None
        if isinstance(form, Nvfp4) and isinstance(layer, Nvfp4Linear):
            return form.parts[key]
        if not isinstance(form, Scaled):
            return None
        group = layer.group if isinstance(layer, Int8Linear) else 0
        has_layout = form.rotation_group == group and math.prod(form.scale.shape) == layer.weight_scale.numel()
        if form.precision != self.precision.name or not has_layout:
            return None
        return form.values if key == "weight" else form.scale

    def _targets(self) -> dict[str, Target]:
        """What each tensor that cannot be used as it is stored must become.

        It is worked out anew each time, since a file's markers are known only once it is downloaded.
        """
        parts = [part for part in PARTS.values() if part.component == self.component.name]
        staged = tuple(prefix for part in parts for prefix in part.prefixes)
        mappable = tuple(prefix for part in parts if part.mappable for prefix in part.prefixes)
        targets: dict[str, Target] = {}
        for name, like in self._layout.items():
            if name not in self.component.tensors or not name.startswith(staged):
                continue
            stored = self._as_published(name)
            # Vectors and tables are too small for their casts to be worth keeping.
            is_large = name.startswith(mappable) and name.endswith(".weight") and like.dim() == 2
            if stored is None or (is_large and stored.dtype != like.dtype):
                targets[name] = self._layers.get(name.removesuffix(".weight"), like.dtype)
        return targets

    @property
    def _cache_prefix(self) -> str:
        return f"{self.component.name}-{self.precision.name}-"

    def _cache_layout(self) -> dict[str, Tensor]:
        targets = self._targets()
        scales = [f"{name}_scale" for name, target in targets.items() if isinstance(target, QuantisedLinear)]
        scales += [f"{name}_scale_2" for name, target in targets.items() if isinstance(target, Nvfp4Linear)]
        return {name: self._layout[name] for name in (*targets, *scales)}

    def _cache_file(self) -> cache.CacheFile:
        """Named by the fingerprint, unless that name was first used for files that differ outside its samples."""
        file = self._cache_file_of(self.component.fingerprint)
        return self._cache_file_of(self.component.digest) if file.has_other_origin() else file

    def _cache_file_of(self, source: str) -> cache.CacheFile:
        key = content_hash(source, self.precision.name, (self.precision.quantiser_version, _CACHE_VERSION))
        return cache.CacheFile(self._cache_prefix + key, self._cache_layout(), lambda: self.component.digest)


def _is_slow_to_decode(name: str, form: Form | None) -> bool:
    """fp8 takes one product for each value, and norms and gates are small."""
    return form is not None and form.precision != "fp8" and len(form.shape) > 1 and "to_gate_logits" not in name


def _is_mapped(stored: Stored, like: Tensor, tier: Tier) -> bool:
    return tier == "mapped" and stored.dtype == like.dtype and like.is_contiguous()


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
