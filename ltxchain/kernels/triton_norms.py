"""The norms, rotary positions and gates of a block as Triton kernels, each one pass over the hidden state.

Tokens are [batch, frames, tokens a frame, width], and every table broadcasts to them. Importing this file needs Triton.
"""

# Triton reads the annotations of a kernel, so only its constants have one.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators, allow-untyped-calls

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _token():
    """This program's place among all tokens."""
    frame = tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)
    return frame.to(tl.int64) * tl.num_programs(0) + tl.program_id(0)


@triton.jit
def _row(table, batch_stride, frame_stride, token_stride):
    """This program's row of a table."""
    offset = tl.program_id(2).to(tl.int64) * batch_stride + tl.program_id(1).to(tl.int64) * frame_stride
    return table + offset + tl.program_id(0) * token_stride


@triton.jit
def _modulated_norm(x, shift, scale, out, batch, frame, token, eps, WIDTH: tl.constexpr, PADDED: tl.constexpr):
    channels = tl.arange(0, PADDED)
    inside = channels < WIDTH
    row = tl.load(x + _token() * WIDTH + channels, mask=inside, other=0.0).to(tl.float32)
    row *= tl.rsqrt(tl.sum(row * row) / WIDTH + eps)
    row *= 1 + tl.load(_row(scale, batch, frame, token) + channels, mask=inside).to(tl.float32)
    row += tl.load(_row(shift, batch, frame, token) + channels, mask=inside).to(tl.float32)
    tl.store(out + _token() * WIDTH + channels, row.to(out.dtype.element_ty), mask=inside)


@triton.jit
def _gated_sum(x, change, gate, batch, frame, token, WIDTH: tl.constexpr, PADDED: tl.constexpr):
    channels = tl.arange(0, PADDED)
    inside = channels < WIDTH
    at = _token() * WIDTH + channels
    row = tl.load(change + at, mask=inside).to(tl.float32)
    row *= tl.load(_row(gate, batch, frame, token) + channels, mask=inside).to(tl.float32)
    row += tl.load(x + at, mask=inside).to(tl.float32)
    tl.store(change + at, row.to(change.dtype.element_ty), mask=inside)


@triton.jit
def _rotated_norm(
    x, weight, cos, sin, batch, frame, token, eps, WIDTH: tl.constexpr, PADDED: tl.constexpr, HALF: tl.constexpr
):
    """A head is two halves of HALF channels, and each channel turns with its twin in the other half."""
    pairs = tl.arange(0, PADDED // 2)
    inside = pairs < WIDTH // 2
    channels = pairs // HALF * (2 * HALF) + pairs % HALF
    at = x + _token() * WIDTH + channels
    first = tl.load(at, mask=inside, other=0.0).to(tl.float32)
    second = tl.load(at + HALF, mask=inside, other=0.0).to(tl.float32)
    inverse_length = tl.rsqrt(tl.sum(first * first + second * second) / WIDTH + eps)
    first *= inverse_length * tl.load(weight + channels, mask=inside).to(tl.float32)
    second *= inverse_length * tl.load(weight + channels + HALF, mask=inside).to(tl.float32)
    cosine = tl.load(_row(cos, batch, frame, token) + pairs, mask=inside).to(tl.float32)
    sine = tl.load(_row(sin, batch, frame, token) + pairs, mask=inside).to(tl.float32)
    tl.store(at, (first * cosine - second * sine).to(x.dtype.element_ty), mask=inside)
    tl.store(at + HALF, (second * cosine + first * sine).to(x.dtype.element_ty), mask=inside)


def modulated_norm(x: Tensor, shift: Tensor, scale: Tensor, eps: float) -> Tensor:
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    _launch(_modulated_norm, x, (x.contiguous(), shift, scale, out), _strides(x, shift, scale), eps)
    return out


def gated_sum(x: Tensor, change: Tensor, gate: Tensor) -> Tensor:
    """x + change * gate, in the place of `change`."""
    change = change.contiguous()
    _launch(_gated_sum, x, (x.contiguous(), change, gate), _strides(x, gate))
    return change


def rotated_norm(x: Tensor, weight: Tensor, cos: Tensor, sin: Tensor, eps: float) -> Tensor:
    """In the place of `x`. The tables are [..., heads, head width / 2]."""
    x = x.contiguous()
    strides = _strides(x, cos.flatten(-2), sin.flatten(-2))
    _launch(_rotated_norm, x, (x, weight, cos, sin), strides, eps, HALF=cos.shape[-1])
    return x


def _strides(x: Tensor, table: Tensor, *twins: Tensor) -> tuple[int, ...]:
    """Of the tables, over the three axes of tokens. They are 0 where a table broadcasts."""
    assert table.stride(-1) == 1 and all(twin.stride() == table.stride() for twin in twins)
    return table.expand(*x.shape[:-1], -1).stride()[:-1]


def _launch(
    kernel: Any, x: Tensor, tensors: tuple[Tensor, ...], strides: tuple[int, ...], *rest: float, **sizes: int
) -> None:
    """One program for each token."""
    batch, frames, tokens, width = x.shape
    padded = 1 << (width - 1).bit_length()
    kernel[tokens, frames, batch](*tensors, *strides, *rest, WIDTH=width, PADDED=padded, **sizes, num_warps=4)
