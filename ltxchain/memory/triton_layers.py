"""An 8-bit Linear layer as two Triton kernels: one quantises the activations, and one multiplies and scales.

Each reads its input once and writes its output once. Importing this file needs Triton.
"""

# Triton reads the annotations of a kernel, so only its constants have one.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators, allow-untyped-calls

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

ROTATION_GROUP = 256
_TILE_GROUP = 8  # rows of tiles that are worked through together, so that they share weights in the cache


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth: int
    stages: int
    warps: int


# Fixed, not tuned at run time: tuning takes seconds and 256 MB, and another depth would round fp8 sums differently.
_LARGE = Tiling(128, 256, 128, 3, 8)  # needs 144 KiB of shared memory
_MEDIUM = Tiling(128, 128, 64, 4, 4)  # for GeForce cards, which have 99 KiB
_SMALL = Tiling(64, 64, 128, 4, 4)  # for the sound's few tokens


@triton.jit
def _transposed_squares(x, PADDED: tl.constexpr):
    """[PADDED / 16, 16], with each 16x16 square transposed."""
    return tl.reshape(tl.permute(tl.reshape(x, (PADDED // 256, 16, 16)), (0, 2, 1)), (PADDED // 16, 16))


@triton.jit
def _quantise(x, values, scales, WIDTH: tl.constexpr, PADDED: tl.constexpr, GELU: tl.constexpr, INT8: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    sixteen = tl.arange(0, 16)
    channels = tl.arange(0, PADDED // 16)[:, None] * 16 + sixteen[None, :]
    loaded = tl.load(x + token * WIDTH + channels, mask=channels < WIDTH, other=0.0)
    row = loaded.to(tl.float32)
    if GELU:
        row *= tl.sigmoid(1.5957691216057308 * (row + 0.044715 * row * row * row))
    if INT8:
        # The rotation of 256 channels is that of 16, applied to the rows and then to the columns of a square.
        i, j = sixteen[:, None], sixteen[None, :]
        hadamard = tl.where((i % 4 + j % 4 == 3) != (i // 4 + j // 4 == 3), -0.25, 0.25).to(loaded.dtype)
        half_done = tl.dot(row.to(loaded.dtype), hadamard).to(loaded.dtype)
        row = tl.dot(_transposed_squares(half_done, PADDED), hadamard)
    scale = tl.maximum(tl.max(tl.abs(row)) / (127.0 if INT8 else 448.0), 1e-20)
    row *= 1 / scale
    if INT8:
        quantised = _transposed_squares(tl.floor(row + 0.5).to(tl.int8), PADDED)
    else:
        quantised = row.to(values.dtype.element_ty)
    tl.store(values + token * WIDTH + channels, quantised, mask=channels < WIDTH)
    tl.store(scales + token, scale)


@triton.jit(do_not_specialize=["tokens"])
def _product(
    values,
    scales,
    weight,
    weight_scale,
    bias,
    out,
    tokens,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    INT8: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    GROUP: tl.constexpr,
):
    tile = tl.program_id(0)
    in_group = GROUP * tl.cdiv(OUT, COLUMNS)
    first = tile // in_group * GROUP
    height = tl.minimum(tl.cdiv(tokens, ROWS) - first, GROUP)
    rows = (first + tile % in_group % height) * ROWS + tl.arange(0, ROWS)
    columns = tile % in_group // height * COLUMNS + tl.arange(0, COLUMNS)
    # A tile that overhangs reads the first rows again, and does not store them.
    read_rows = (rows % tokens).to(tl.int64)
    read_columns = columns % OUT

    depth = tl.arange(0, DEPTH)
    left = values + read_rows[:, None] * IN + depth[None, :]
    right = weight + read_columns[None, :] * IN + depth[:, None]
    total = tl.zeros((ROWS, COLUMNS), tl.int32 if INT8 else tl.float32)
    for _ in range(IN // DEPTH):
        total = tl.dot(tl.load(left), tl.load(right), total, out_dtype=total.dtype)
        left += DEPTH
        right += DEPTH

    result = total.to(tl.float32) * tl.load(scales + read_rows)[:, None]
    result *= tl.load(weight_scale + read_columns)[None, :] if INT8 else tl.load(weight_scale)
    if bias is not None:
        result += tl.load(bias + read_columns).to(tl.float32)[None, :]
    inside = (rows[:, None] < tokens) & (columns[None, :] < OUT)
    tl.store(out + rows[:, None].to(tl.int64) * OUT + columns[None, :], result.to(out.dtype.element_ty), mask=inside)


def quantise(x: Tensor, dtype: torch.dtype, gelu: bool) -> tuple[Tensor, Tensor]:
    """Values in int8, rotated, or in fp8, and a float32 scale for each token. The width is a multiple of 256."""
    width = x.shape[-1]
    padded = 1 << (width - 1).bit_length()
    values = torch.empty(x.shape, dtype=dtype, device=x.device)
    scales = torch.empty(*x.shape[:-1], 1, dtype=torch.float32, device=x.device)
    warps = max(4, min(padded // 1024, 16))
    launch = _quantise[(scales.numel(),)]
    launch(x.contiguous(), values, scales, width, padded, gelu, dtype == torch.int8, num_warps=warps)
    return values, scales


def product(
    values: Tensor, scales: Tensor, weight: Tensor, weight_scale: Tensor, bias: Tensor | None, dtype: torch.dtype
) -> Tensor:
    """Of what `quantise` gives. int8 weights have a scale for each output, and fp8 weights one for all."""
    tokens = scales.numel()
    outputs, inputs = weight.shape
    tiling = _SMALL if tokens <= 256 else _LARGE if _has_large_tiles(values.device) else _MEDIUM
    out = torch.empty(*values.shape[:-1], outputs, dtype=dtype, device=values.device)
    tiles = -(-tokens // tiling.rows) * -(-outputs // tiling.columns)
    tensors = values, scales, weight, weight_scale, bias, out
    sizes = tokens, inputs, outputs, weight.dtype == torch.int8, tiling.rows, tiling.columns, tiling.depth, _TILE_GROUP
    _product[(tiles,)](*tensors, *sizes, num_stages=tiling.stages, num_warps=tiling.warps)
    return out


@torch.compiler.assume_constant_result
def _has_large_tiles(device: torch.device) -> bool:
    card: Any = torch.cuda.get_device_properties(device)  # PyTorch's stubs lack this field
    return bool(card.shared_memory_per_block_optin >= 160 * 1024)
