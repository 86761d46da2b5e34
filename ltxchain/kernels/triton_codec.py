"""The video decoder's activation and its residual sum as Triton kernels, each one pass over the frames.

Frames are [..., channels], and what is written to is contiguous. Importing this file needs Triton.
"""

# Triton reads the annotations of a kernel, so only its constants have one.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators, allow-untyped-calls

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

_TILE_VALUES = 2048  # 16 for each thread


@triton.jit
def _tile(x, bias, pixels, WIDTH: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr):
    """This program's pixels in float32 with the bias added, their offsets, and which of those exist."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    channels = tl.arange(0, PADDED)[None, :]
    at = rows * WIDTH + channels
    inside = (rows < pixels) & (channels < WIDTH)
    values = tl.load(x + at, mask=inside, other=0.0).to(tl.float32)
    if bias is not None:
        values += tl.load(bias + channels, mask=channels < WIDTH, other=0.0).to(tl.float32)
    return values, at, inside


@triton.jit(do_not_specialize=["pixels"])
def _activate_pixels(x, bias, out, pixels, eps, WIDTH: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr):
    values, at, inside = _tile(x, bias, pixels, WIDTH, PADDED, ROWS)
    values *= tl.rsqrt(tl.sum(values * values, axis=1) / WIDTH + eps)[:, None]
    tl.store(out + at, (values / (1 + tl.exp(-values))).to(out.dtype.element_ty), mask=inside)


@triton.jit(do_not_specialize=["pixels"])
def _add_pixels(x, bias, skip, out, pixels, WIDTH: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr):
    values, at, inside = _tile(x, bias, pixels, WIDTH, PADDED, ROWS)
    values += tl.load(skip + at, mask=inside, other=0.0).to(tl.float32)
    tl.store(out + at, values.to(out.dtype.element_ty), mask=inside)


def activate(x: Tensor, bias: Tensor | None, out: Tensor, eps: float) -> None:
    """SiLU of the RMS norm of x + bias."""
    _launch(_activate_pixels, (x.contiguous(), bias), out, eps)


def add(x: Tensor, bias: Tensor | None, skip: Tensor) -> None:
    """x + bias + skip, in the place of `x`."""
    _launch(_add_pixels, (x, bias, skip.contiguous()), x)


def _launch(kernel: Any, inputs: tuple[Tensor | None, ...], out: Tensor, *rest: float) -> None:
    assert out.is_contiguous()
    width = out.shape[-1]
    pixels = out.numel() // width
    padded = triton.next_power_of_2(width)
    rows = max(1, _TILE_VALUES // padded)
    kernel[(triton.cdiv(pixels, rows),)](
        *inputs, out, pixels, *rest, WIDTH=width, PADDED=padded, ROWS=rows, num_warps=4
    )
