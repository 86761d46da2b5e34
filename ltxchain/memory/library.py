"""Every call into comfy-kitchen, ComfyUI's kernel library.

The calls are to its registered operators, which the compiler can trace where it cannot trace their wrappers.
"""

import torch
from torch import Tensor

_DTYPE_CODES = {torch.float32: 0, torch.bfloat16: 2}
_UNFUSED_ROWS = 1024  # at a time, since the CPU backend makes several float32 copies of its product
_HEADS = 8  # at a time, so that their 8-bit copies fit in the working memory of exact attention


def load() -> None:
    """Register the operators. Raises ImportError where the library is not installed."""
    import comfy_kitchen  # noqa: F401


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def backend(device: torch.device) -> str:
    """The library's name for what runs its int8 layer on that device. "eager" is PyTorch's own operators."""
    from comfy_kitchen import registry

    return str(registry.get_capable_backend("int8_linear")) if device.type == "cuda" else "eager"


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
