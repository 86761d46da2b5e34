"""An 8-bit Linear layer as two Triton kernels: one quantises the activations, and one multiplies and scales.

Each reads its input once and writes its output once, so work on either side of the layer is folded into them. A table
is [batch or 1, frames or 1, 1, width], for tokens [batch, frames, tokens a frame, width]. Importing this file needs
Triton.
"""

# Triton reads the annotations of a kernel, so only its constants have one.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators, allow-untyped-calls

import math
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

_SQUARE = 256  # channels, which the rotation takes as 16 by 16
_LEAST_VALUES = 4096  # that a program quantises, so that narrow tokens leave no thread idle
_TILE_GROUP = 8  # rows of tiles that are worked through together, so that they share weights in the cache


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth: int
    stages: int
    warps: int
    unroll: int = 1


# Fixed, not tuned at run time: tuning takes seconds and 256 MB, and another depth would round fp8 sums differently.
_LARGE = Tiling(128, 256, 128, 3, 8)  # needs 144 KiB of shared memory
_LARGE_FP8 = Tiling(128, 128, 128, 4, 8)  # leaves registers for the second accumulator
_MEDIUM = Tiling(128, 256, 64, 3, 8, unroll=2)  # for GeForce cards, which have 99 KiB
_SMALL = Tiling(64, 64, 128, 4, 4)  # for the sound's few tokens


@triton.jit
def _transposed_squares(x, COUNT: tl.constexpr):
    """COUNT values as [COUNT / 16, 16], with each 16x16 square transposed."""
    return tl.reshape(tl.permute(tl.reshape(x, (COUNT // 256, 16, 16)), (0, 2, 1)), (COUNT // 16, 16))


@triton.jit
def _rotated(x, COUNT: tl.constexpr, GROUP: tl.constexpr):
    """In float32, with each square left transposed.

    The rotation of a group is that of 16 along each row of a square, and then that of GROUP / 16 down the columns.
    """
    i, j = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    along = tl.where((i % 4 + j % 4 == 3) != (i // 4 + j // 4 == 3), -0.25, 0.25)
    down = along if GROUP == 256 else tl.where(i // 4 == j // 4, tl.where(i % 4 + j % 4 == 3, -0.5, 0.5), 0.0)
    half_done = tl.dot(tl.reshape(x, (COUNT // 16, 16)), along.to(x.dtype)).to(x.dtype)
    return tl.dot(_transposed_squares(half_done, COUNT), down.to(x.dtype))


@triton.jit(do_not_specialize=["tokens", "tokens_a_row"])
def _quantise(
    x,
    values,
    scales,
    shift,
    scale,
    modulated,
    logits,
    tokens,
    tokens_a_row,
    row_stride,
    EPS: tl.constexpr,
    GELU: tl.constexpr,
    HEAD_WIDTH: tl.constexpr,
    RUN: tl.constexpr,
    GROUP: tl.constexpr,
    WIDTH: tl.constexpr,
    PADDED: tl.constexpr,
    TOKENS: tl.constexpr,
):
    """A RUN of channels lies within one head. Its length is a power of two, as every shape here must be."""
    # A program that overhangs does the last token again.
    token = tl.minimum(tl.program_id(0) * TOKENS + tl.arange(0, TOKENS), tokens - 1)
    channels = tl.arange(0, PADDED)[None, :]
    inside = channels < WIDTH
    at = token[:, None].to(tl.int64) * WIDTH + channels
    loaded = tl.load(x + at, mask=inside, other=0.0)
    rows = loaded.to(tl.float32)
    if EPS is not None:
        rows *= tl.rsqrt(tl.sum(rows * rows, axis=1) / WIDTH + EPS)[:, None]
    if shift is not None:
        in_table = (token // tokens_a_row)[:, None] * row_stride + channels
        rows *= 1 + tl.load(scale + in_table, mask=inside, other=0.0).to(tl.float32)
        rows += tl.load(shift + in_table, mask=inside, other=0.0).to(tl.float32)
    if modulated is not None:
        tl.store(modulated + at, rows.to(loaded.dtype), mask=inside)
    if logits is not None:
        heads = tl.arange(0, PADDED // RUN)[None, :] * RUN // HEAD_WIDTH
        logit = tl.load(logits + token[:, None] * (WIDTH // HEAD_WIDTH) + heads, heads < WIDTH // HEAD_WIDTH, other=0.0)
        runs = tl.reshape(rows, (TOKENS, PADDED // RUN, RUN)) * (2 * tl.sigmoid(logit.to(tl.float32)))[:, :, None]
        rows = tl.reshape(runs, (TOKENS, PADDED))
    if GELU:
        rows *= tl.sigmoid(1.5957691216057308 * (rows + 0.044715 * rows * rows * rows))

    if GROUP is not None:
        rows = tl.reshape(_rotated(rows.to(loaded.dtype), TOKENS * PADDED, GROUP), (TOKENS, PADDED))
    step = tl.maximum(tl.max(tl.abs(rows), axis=1) / (448.0 if GROUP is None else 127.0), 1e-20)
    rows *= (1 / step)[:, None]
    if GROUP is not None:
        quantised = tl.reshape(_transposed_squares(tl.floor(rows + 0.5).to(tl.int8), TOKENS * PADDED), (TOKENS, PADDED))
    else:
        quantised = rows.to(values.dtype.element_ty)
    tl.store(values + at, quantised, mask=inside)
    tl.store(scales + token, step)


@triton.jit
def _store(result, out, residual, gates, rows, columns, tokens, OUT: tl.constexpr):
    at = rows[:, None].to(tl.int64) * OUT + columns[None, :]
    inside = (rows[:, None] < tokens) & (columns[None, :] < OUT)
    if residual is not None:
        change = result.to(tl.float32) * tl.load(gates + columns[None, :], mask=inside).to(tl.float32)
        result = (tl.load(residual + at, mask=inside).to(tl.float32) + change).to(result.dtype)
    tl.store(out + at, result, mask=inside)


@triton.jit(do_not_specialize=["tokens", "tokens_a_row"])
def _product(
    values,
    scales,
    weight,
    weight_scale,
    bias,
    out,
    residual,
    gate,
    tokens,
    tokens_a_row,
    row_stride,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    INT8: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    UNROLL: tl.constexpr,
    GROUP: tl.constexpr,
):
    tile = tl.program_id(0)
    in_group = GROUP * tl.cdiv(OUT, COLUMNS)
    first = tile // in_group * GROUP
    height = tl.minimum(tl.cdiv(tokens, ROWS) - first, GROUP)
    rows = (first + tile % in_group % height) * ROWS + tl.arange(0, ROWS)
    first_column = tile % in_group // height * COLUMNS
    columns = first_column + tl.arange(0, COLUMNS)
    # A tile that overhangs reads the first rows again, and does not store them.
    read_rows = rows % tokens
    read_columns = columns % OUT

    depth = tl.arange(0, DEPTH)
    left = values + read_rows[:, None].to(tl.int64) * IN + depth[None, :]
    right = weight + read_columns[None, :] * IN + depth[:, None]
    total = tl.zeros((ROWS, COLUMNS), tl.int32 if INT8 else tl.float32)
    for _ in tl.range(IN // DEPTH, loop_unroll_factor=UNROLL):
        # An H100 sums fp8 in a short accumulator, which is emptied into float32 after this many terms.
        total = tl.dot(tl.load(left), tl.load(right), total, max_num_imprecise_acc=DEPTH, out_dtype=total.dtype)
        left += DEPTH
        right += DEPTH

    result = total.to(tl.float32) * tl.load(scales + read_rows)[:, None]
    result *= tl.load(weight_scale + read_columns)[None, :] if INT8 else tl.load(weight_scale)
    if bias is not None:
        result += tl.load(bias + read_columns).to(tl.float32)[None, :]
    result = result.to(out.dtype.element_ty)
    if residual is None:
        _store(result, out, None, None, rows, columns, tokens, OUT)
    else:
        # By halves, since the registers do not hold a whole tile each of the result, the residual and the gate.
        gates = gate + (rows // tokens_a_row)[:, None] * row_stride
        halves = tl.split(tl.permute(tl.reshape(result, (ROWS, 2, COLUMNS // 2)), (0, 2, 1)))
        for half in tl.static_range(2):
            columns = first_column + half * (COLUMNS // 2) + tl.arange(0, COLUMNS // 2)
            _store(halves[half], out, residual, gates, rows, columns, tokens, OUT)


def quantise(
    x: Tensor,
    group: int | None,
    *,
    eps: float | None = None,
    shift: Tensor | None = None,
    scale: Tensor | None = None,
    modulated: Tensor | None = None,
    logits: Tensor | None = None,
    gelu: bool = False,
) -> tuple[Tensor, Tensor]:
    """Values and a float32 scale for each token: in int8, rotated in groups of 256 or 64, or with no `group` in fp8.

    First, as far as they are given: the RMS norm with `eps`; times 1 + `scale`, plus `shift`, which `modulated` is
    filled with; each head times twice the sigmoid of its own of the `logits`; and the tanh approximation of GELU.
    """
    width = x.shape[-1]
    padded = max(_SQUARE, 1 << (width - 1).bit_length())
    together = max(1, _LEAST_VALUES // padded)
    values = torch.empty(x.shape, dtype=torch.int8 if group else torch.float8_e4m3fn, device=x.device)
    scales = torch.empty(*x.shape[:-1], 1, dtype=torch.float32, device=x.device)
    tokens = scales.numel()
    shift, *in_table = _table_rows(shift, x)
    scale, *in_scale = _table_rows(scale, x)
    assert in_scale == in_table
    logits, head_width = (None, width) if logits is None else (logits.contiguous(), width // logits.shape[-1])
    tensors = x.contiguous(), values, scales, shift, scale, modulated, logits
    constants = eps, gelu, head_width, math.gcd(head_width, padded), group, width, padded, together
    warps = max(4, min(padded // 1024, 16))
    _quantise[(-(-tokens // together),)](*tensors, tokens, *in_table, *constants, num_warps=warps)
    return values, scales


def product(
    values: Tensor,
    scales: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    bias: Tensor | None,
    dtype: torch.dtype,
    residual: Tensor | None = None,
    gate: Tensor | None = None,
) -> Tensor:
    """Of what `quantise` gives; or `residual` plus that times the table `gate`.

    int8 weights have a scale for each output, and fp8 weights one for all.
    """
    tokens = scales.numel()
    outputs, inputs = weight.shape
    is_int8 = weight.dtype == torch.int8
    tiling = _tiling(tokens, is_int8, values.device)
    out = torch.empty(*values.shape[:-1], outputs, dtype=dtype, device=values.device)
    gate, *in_table = _table_rows(gate, out)
    tiles = -(-tokens // tiling.rows) * -(-outputs // tiling.columns)
    tensors = values, scales, weight, weight_scale, bias, out, None if residual is None else residual.contiguous(), gate
    tile = tiling.rows, tiling.columns, math.gcd(tiling.depth, inputs), tiling.unroll
    constants = inputs, outputs, is_int8, *tile, _TILE_GROUP
    _product[(tiles,)](*tensors, tokens, *in_table, *constants, num_stages=tiling.stages, num_warps=tiling.warps)
    return out


def _tiling(tokens: int, is_int8: bool, device: torch.device) -> Tiling:
    if tokens <= 256:
        return _SMALL
    if not _has_large_tiles(device):
        return _MEDIUM
    return _LARGE if is_int8 else _LARGE_FP8


def _table_rows(table: Tensor | None, x: Tensor) -> tuple[Tensor | None, int, int]:
    """The table as [rows, width], how many of the tokens `x` each row serves in turn, and the rows' stride."""
    if table is None:
        return None, 0, 0
    rows = table.expand(len(x), -1, -1, -1).reshape(-1, x.shape[-1])
    assert rows.stride(1) == 1
    return rows, math.prod(x.shape[:-1]) // len(rows), rows.stride(0)


@torch.compiler.assume_constant_result
def _has_large_tiles(device: torch.device) -> bool:
    card: Any = torch.cuda.get_device_properties(device)  # PyTorch's stubs lack this field
    return bool(card.shared_memory_per_block_optin >= 160 * 1024)
