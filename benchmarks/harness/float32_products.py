"""The command line, with bf16 products done in float32: python -m benchmarks.harness.float32_products ...

So are int8 products, unless the CPU has a kernel for them. With no kernels for those formats it would take days over
the whole model. The values keep their formats. A weight is widened a slab at a time, so that the copy does not count
in the peak of memory: the text projection's would take 3 GB.
"""

import runpy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

HAS_INT8_KERNEL = torch.cpu._is_vnni_supported()

_SLAB_VALUES = 2**22
_PLAIN = {name: getattr(functional, name) for name in ("linear", "conv2d", "conv3d")}


def _in_slabs(name: str, x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, **settings: Any) -> Tensor:
    """Each slab of the weight's rows gives some of the result's channels."""
    rows = len(weight) if settings.get("groups", 1) > 1 else max(1, _SLAB_VALUES // weight[0].numel())
    wide = x.float()
    slabs = [slice(start, start + rows) for start in range(0, len(weight), rows)]
    parts = [
        _PLAIN[name](wide, weight[slab].float(), None if bias is None else bias[slab].float(), **settings).to(dtype)
        for slab in slabs
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1 - weight.dim())


def int_mm(x: Tensor, columns: Tensor) -> Tensor:
    return _in_slabs("linear", x, columns.T, None, torch.int32)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _in_slabs("linear", input, weight, bias, input.dtype)


def convolution(input: Tensor, weight: Tensor, bias: Tensor | None = None, *more: Any, **settings: Any) -> Tensor:
    settings |= zip(("stride", "padding", "dilation", "groups"), more, strict=False)
    return _in_slabs(f"conv{weight.dim() - 2}d", input, weight, bias, input.dtype, **settings)


if __name__ == "__main__":
    if not HAS_INT8_KERNEL:
        vars(torch).update(_int_mm=int_mm)
    vars(functional).update(linear=linear, conv2d=convolution, conv3d=convolution)
    runpy.run_module("ltxchain", run_name="__main__")
