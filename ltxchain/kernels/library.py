"""Every call into comfy-kitchen, ComfyUI's kernel library.

The calls are to its registered operators, which the compiler can trace where it cannot trace their wrappers.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_DTYPE_CODES = {torch.float32: 0, torch.bfloat16: 2}
_UNFUSED_ROWS = 1024  # at a time, since the CPU backend makes several float32 copies of its product
_HEADS = 8  # at a time, so that their 8-bit copies fit in the working memory of exact attention
_SPARSE_HEAD_WIDTH = 128  # the real model's, and the only one that every backend takes


class Nvfp4(NamedTuple):
    """A matrix in 4-bit floats."""

    values: Tensor  # [rows, columns / 2], as bytes
    group_scales: Tensor  # fp8, in tiles
    scale: Tensor


def load() -> None:
    """Register the operators. Raises ImportError where the library is not installed."""
    import comfy_kitchen  # noqa: F401


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def backend(device: torch.device, operator: str = "int8_linear") -> str:
    """The library's name for what runs an operator on that device. "eager" is PyTorch's own operators."""
    from comfy_kitchen import registry

    return str(registry.get_capable_backend(operator)) if device.type == "cuda" else "eager"


def int8_linear(x: Tensor, weight: Tensor, scale: Tensor, bias: Tensor | None, group: int, gelu: bool) -> Tensor:
    """With `gelu`, the layer is given gelu(x), and `x` may be overwritten."""
    runs_on = backend(x.device)
    fuses_gelu = gelu and runs_on == "cuda"  # the other backends would make a copy
    if gelu and not fuses_gelu:
        torch.ops.aten.gelu_(x, approximate="tanh")

    def product(rows: Tensor) -> Tensor:
        settings = _DTYPE_CODES[x.dtype], True, group, "gelu_tanh" if fuses_gelu else None
        return torch.ops.comfy_kitchen.int8_linear(rows, weight, scale, bias, *settings)  # type: ignore[no-any-return]

    rows = x.reshape(-1, x.shape[-1])
    whole = runs_on != "eager" or len(rows) <= _UNFUSED_ROWS
    result = product(rows) if whole else torch.cat([product(piece) for piece in rows.split(_UNFUSED_ROWS)])
    return result.view(*x.shape[:-1], -1)


def modulated_norm(x: Tensor, shift: Tensor, scale: Tensor, eps: float) -> Tensor:
    return torch.ops.comfy_kitchen.rms_adaln(x, scale, shift, eps)  # type: ignore[no-any-return]


def int8_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Each is [batch, heads, tokens, head width]. The result takes the place of `queries`."""
    for first in range(0, queries.shape[1], _HEADS):
        heads = slice(first, first + _HEADS)
        mixed = torch.ops.comfy_kitchen.int8_attention(queries[:, heads], keys[:, heads], values[:, heads], None)
        queries[:, heads] = mixed
    return queries


def sparse_attention(queries: Tensor, keys: Tensor, values: Tensor, threshold: float) -> Tensor:
    """Sol-Attn (arXiv 2607.24027). Each is [batch, heads, tokens, head width]. The result takes the place of `queries`.

    A block of 64 queries attends exactly to its neighbours, and to the blocks of keys whose score is `threshold`
    standard deviations above the mean. It sees each other block as one mean key.
    """
    width = queries.shape[-1]
    # The operator has no defaults. These are: no block that is always exact, no bias, no top-k, and the mean keys kept.
    settings = threshold, width**-0.5, [0, 0], [0, 0], None, 0.0, True, None, None
    for first in range(0, queries.shape[1], _HEADS):
        heads = slice(first, first + _HEADS)
        inputs = [x[:, heads].transpose(1, 2) for x in (queries, keys, values)]
        if width < _SPARSE_HEAD_WIDTH:  # zeros change no score
            inputs = [functional.pad(x, (0, _SPARSE_HEAD_WIDTH - width)) for x in inputs]
        queries[:, heads] = torch.ops.comfy_kitchen.sol_attn(*inputs, *settings)[..., :width].transpose(1, 2)
    return queries


def window_attention(queries: Tensor, keys: Tensor, values: Tensor, window: tuple[int, int]) -> Tensor:
    """One frame, [rows, columns, heads, head width], attends to a window in each of a stack of frames."""
    moves_inside_borders, scale = True, None
    settings = [window[0]], [window[1]], len(keys), moves_inside_borders, scale
    return torch.ops.comfy_kitchen.window_attention(queries[None, None], keys[None], values[None], *settings)[0, 0]  # type: ignore[no-any-return]


def quantise_nvfp4(rows: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """The values and the groups' scales. Rows of zeros are added, up to a multiple of 16."""
    epsilon, pads, high_half_first = 0.0, len(rows) % 16 != 0, True
    return torch.ops.comfy_kitchen.quantize_nvfp4(rows, scale, epsilon, pads, high_half_first)  # type: ignore[no-any-return]


def nvfp4_product(x: Nvfp4, weight: Nvfp4, bias: Tensor | None) -> Tensor:
    """As a Linear layer, in bfloat16."""
    operators = torch.ops.comfy_kitchen
    if x.values.is_cpu:  # where the library has no such product, so the same values are unpacked and multiplied
        code = _DTYPE_CODES[torch.float32]
        left, right = (operators.dequantize_nvfp4(m.values, m.scale, m.group_scales, code, True) for m in (x, weight))
        return functional.linear(left, right, None if bias is None else bias.float()).bfloat16()
    operands = x.values, weight.values, x.scale, weight.scale, x.group_scales, weight.group_scales
    return operators.scaled_mm_nvfp4(*operands, bias, _DTYPE_CODES[torch.bfloat16], None)  # type: ignore[no-any-return]
