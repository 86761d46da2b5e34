"""The command line, with bf16 products done in float32: python -m benchmarks.harness.float32_products ...

So are int8 products, unless the CPU has a kernel for them. With no kernels for those formats it would take days over
the whole model. The values keep their formats.
"""

import runpy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

HAS_INT8_KERNEL = torch.cpu._is_vnni_supported()


def _widened(product: Callable[..., Tensor], dtype: torch.dtype | None = None) -> Callable[..., Tensor]:
    """The result has `dtype`, or else that of the first argument."""

    def call(*arguments: Any, **keywords: Any) -> Tensor:
        wide = (value.float() if isinstance(value, Tensor) else value for value in arguments)
        return product(*wide, **keywords).to(dtype or arguments[0].dtype)

    return call


if __name__ == "__main__":
    if not HAS_INT8_KERNEL:
        torch._int_mm = _widened(torch.mm, torch.int32)
    for name in ("linear", "conv2d", "conv3d"):
        setattr(functional, name, _widened(getattr(functional, name)))
    runpy.run_module("ltxchain", run_name="__main__")
