"""A second torch device on any build, so that placement can be tested without a GPU.

Its tensors stand over host memory. Every operator checks that its tensors are all on the device, and then
runs the CPU's kernel. A ledger counts the bytes held and moved, and can run out. With `weightless` set, only
shapes are computed and no memory is touched, so the real model runs in seconds.

It cannot pin, has no streams, and gives no timings. It keeps PyTorch's placeholder name: a renamed device
would become the process's accelerator, which autograd, gloo and CUDA's pinning all consult.
"""

import itertools
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

NAME = "privateuseone"
DEVICE = torch.device(NAME, 0)

aten = torch.ops.aten
_CPU = torch.device("cpu")
_CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_TAKING_HOST_INDICES = {aten.index.Tensor, aten.index.Tensor_out, aten._index_put_impl_.default}
_BLOCK_BYTES = 512  # CUDA's allocator rounds up to this


@dataclass
class Ledger:
    live: int = 0
    peak: int = 0
    capacity: float = math.inf
    weightless: bool = False
    uploaded: int = 0
    downloaded: int = 0
    before_copy: Callable[[Tensor, Tensor], None] = lambda source, target: None  # to or from the host

    def take_peak(self):
        peak, self.peak = self.peak, self.live
        return peak

    def hold(self, storage):
        nbytes = -(-storage.nbytes() // _BLOCK_BYTES) * _BLOCK_BYTES
        if self.live + nbytes > self.capacity:
            raise torch.OutOfMemoryError(f"{nbytes} more bytes on top of {self.live} exceed {self.capacity}")
        self.live += nbytes
        self.peak = max(self.peak, self.live)
        weakref.finalize(storage, self._let_go, nbytes)

    def _let_go(self, nbytes):
        self.live -= nbytes


_ledger = Ledger()


def new_ledger(**settings):
    """Count from nothing. Tensors made earlier stay on the ledger that they were made under."""
    global _ledger
    _ledger = Ledger(**settings)
    return _ledger


def failing_at(count, error):
    """A `before_copy` that raises `error` at that upload, counted from 0, and at no other."""
    uploads = itertools.count()

    def before_copy(source, target):
        if _is_here(target) and next(uploads) == count:
            raise error("injected")

    return before_copy


def _is_here(x):
    return isinstance(x, Tensor) and x.device == DEVICE


def _map(function, x):
    return type(x)([_map(function, item) for item in x]) if type(x) in (list, tuple) else function(x)


def _adopt(host):
    storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), DEVICE, host.nbytes())
    storage.host = host
    _ledger.hold(storage)
    return storage


def _point(tensor, storage, like):
    layout = like.storage_offset(), like.shape, like.stride()
    aten.set_.source_Storage_storage_offset.redispatch(_CPU_KERNEL, tensor, storage, *layout)
    return tensor


def _over(storage, like):
    return _point(torch._C._acc.create_empty_tensor((0,), like.dtype), storage, like)


def _on_host(x):
    return torch.empty(0, dtype=x.dtype).set_(x.untyped_storage().host, x.storage_offset(), x.shape, x.stride())


@cache
def _takes_tensors(op):
    return [isinstance(parameter.type, torch.TensorType) for parameter in op._schema.arguments]


@cache
def _writes(op):
    """The place and the name of each argument that it writes to."""
    return [(n, p.name) for n, p in enumerate(op._schema.arguments) if p.alias_info and p.alias_info.is_write]


def _run(op, *args, **kwargs):
    def check(x):
        if isinstance(x, Tensor) and x.dim() and not _is_here(x):
            raise RuntimeError(f"{op}: expected all tensors on {DEVICE}, but found one on {x.device}")

    _map(check, args[:1] if op in _TAKING_HOST_INDICES else (args, tuple(kwargs.values())))
    # A wrapped scalar arrives as a Python number, which this overload would refuse.
    wrapped = any(isinstance(x, int | float) for x, tensor in zip(args, _takes_tensors(op), strict=False) if tensor)
    call = op.overloadpacket if wrapped else op
    if _ledger.weightless and not op.is_view:
        return _shapes_only(op, call, args, kwargs)
    return _computed(call, args, kwargs)


def _computed(call, args, kwargs):
    storages, originals = {}, {}

    def down(x):
        if not _is_here(x):
            return _CPU if isinstance(x, torch.device) else x
        host = _on_host(x)
        storages[host.untyped_storage()._cdata] = x.untyped_storage()
        originals[id(host)] = host, x
        return host

    def up(result):
        if not isinstance(result, Tensor):
            return result
        if id(result) in originals:
            x = originals[id(result)][1]
            resized = result.shape != x.shape or result.data_ptr() != x.data_ptr()
            return _point(x, _adopt(result.untyped_storage()), result) if resized else x
        host = result.untyped_storage()
        return _over(storages[host._cdata] if host._cdata in storages else _adopt(host), result)

    return _map(up, call(*_map(down, args), **{name: _map(down, x) for name, x in kwargs.items()}))


_results = {}  # on `meta`, by the call; its kernels are slow, and a model's blocks repeat


def _shapes_only(op, call, args, kwargs):
    def describe(x):
        if isinstance(x, Tensor):
            return x.shape, x.stride(), x.dtype
        return tuple(map(describe, x)) if isinstance(x, list | tuple) else (x, type(x))

    def down(x):
        if _is_here(x):
            return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")
        return torch.device("meta") if isinstance(x, torch.device) else x

    def untouched(like):
        return _adopt(torch.UntypedStorage(like.untyped_storage().nbytes()))

    written = [args[place] if place < len(args) else kwargs[name] for place, name in _writes(op)]
    if not written or op is aten.resize_.default or not all(x.numel() for x in written):
        key = op, describe((args, tuple(kwargs.values())))
        if key not in _results:
            on_meta = _FOR_SHAPES.get(op, call)
            _results[key] = on_meta(*_map(down, args), **{name: _map(down, x) for name, x in kwargs.items()})
        if not written:
            return _map(lambda like: _over(untouched(like), like), _results[key])
        for x, like in zip(written, _results[key] if len(written) > 1 else [_results[key]], strict=True):
            _point(x, untouched(like), like)
    return tuple(written) if len(written) > 1 else written[0]


def _fused_attention(q, k, v, *_, **__):
    """Flash attention allocates its result alone, with tokens before heads."""
    return q.new_empty(q.shape[0], q.shape[2], q.shape[1], v.shape[3]).transpose(1, 2)


def _cudnn_convolution(x, weight, *rest):
    """cuDNN keeps channels last when the weights have them so."""
    result = aten.convolution.default(x, weight, *rest)
    channels_last = weight.dim() == 5 and not weight.is_contiguous()
    return result.contiguous(memory_format=torch.channels_last_3d) if channels_last else result


_FOR_SHAPES = {
    aten.scaled_dot_product_attention.default: _fused_attention,
    aten.convolution.default: _cudnn_convolution,
}


def _copy(source, target, non_blocking=False):
    if _is_here(source) != _is_here(target):
        _ledger.before_copy(source, target)
        _ledger.uploaded += target.nbytes * _is_here(target)
        _ledger.downloaded += source.nbytes * _is_here(source)
    if not _ledger.weightless:
        (_on_host(target) if _is_here(target) else target).copy_(_on_host(source) if _is_here(source) else source)
    elif not _is_here(target) and target.dtype != torch.uint8:  # any byte is a good pixel
        target.fill_(1)  # finite, and true
    return target


class _Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


_setup_privateuseone_for_python_backend(backend_module=_Backend())
_everything, _aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_everything.fallback(_run, "PrivateUse1")
_aten.impl("_copy_from", _copy, "PrivateUse1")
_aten.impl("convolution_overrideable", partial(_run, aten.convolution.default), "PrivateUse1")
# Each is one kernel on CUDA. Left to itself PyTorch would spell them out, with large tensors between the steps.
for _fused in ("scaled_dot_product_attention", "layer_norm", "rms_norm"):
    _aten.impl(_fused, partial(_run, getattr(aten, _fused).default), "PrivateUse1")
_aten.impl("group_norm", lambda x, *rest: _run(aten.group_norm.default, x.contiguous(), *rest), "PrivateUse1")
for _view in ("as_strided", "view", "_reshape_alias"):  # these touch only metadata
    _aten.impl(_view, partial(getattr(aten, _view).default.redispatch, _CPU_KERNEL), "PrivateUse1")
