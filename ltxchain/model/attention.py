"""Gated attention with split rotary positions, and the layers around it, for the transformer and the connectors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.kernel_set import PLAIN, Input, Kernels

EPS = 1e-6
_FUSED_NORM_WIDTH = 1024  # CUDA's fused norm gives each row a block of threads, which narrow rows leave idle


class Rotation(NamedTuple):
    """Each [..., heads, head width / 2], and broadcasts over the tokens' axes."""

    cos: Tensor
    sin: Tensor


def rotation(axes: Sequence[Tensor], width: int, heads: int, theta: float, like: Tensor) -> Rotation:
    """Rotary tables for positions scaled to 0..1, given as one host tensor an axis; they broadcast together.

    Only each axis's own small table is computed and uploaded, in the dtype of `like`.
    """
    exponents = torch.linspace(0, 1, width // (2 * len(axes)), dtype=torch.float64)
    frequencies = (theta**exponents * math.pi / 2).float()
    angles = [(2 * axis[..., None] - 1) * frequencies for axis in axes]

    def spread(tables: list[Tensor], unrotated: float) -> Tensor:
        on_device: list[Tensor] = torch.broadcast_tensors(*(table.to(like.dtype).to(like.device) for table in tables))
        table = torch.stack(on_device, dim=-1).flatten(-2)
        table = functional.pad(table, (width // 2 - table.shape[-1], 0), value=unrotated)
        return table.view(*table.shape[:-1], heads, -1)

    return Rotation(spread([a.cos() for a in angles], 1.0), spread([a.sin() for a in angles], 0.0))


def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = EPS) -> Tensor:
    """Over the last axis. The sum is in float32, with no float32 copy of `x`."""
    if x.is_cuda and x.shape[-1] >= _FUSED_NORM_WIDTH:
        return functional.rms_norm(x, x.shape[-1:], weight, eps)
    # Elsewhere PyTorch's own makes float32 copies, and takes up to eight times as long as this.
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).float()
    normed: Tensor = x * torch.rsqrt(length.square() / x.shape[-1] + eps).to(x.dtype)
    return normed if weight is None else normed.mul_(weight)


def attend(
    layer: Network, x: Tensor, source: Tensor, at: Rotation | None = None, source_at: Rotation | None = None
) -> Tensor:
    """Tokens `x` attend to all of `source`. Both are [batch, ..., width]. It is for the connectors."""
    logits = layer.to_gate_logits(x)
    mixed = PLAIN.mix(*project(PLAIN, layer, x, source, at, source_at))
    return layer.to_out[0](gated_heads(joined_heads(mixed, x.shape), logits))  # type: ignore[no-any-return]


def project(
    kernels: Kernels,
    layer: Network,
    x: Input,
    source: Input,
    at: Rotation | None,
    source_at: Rotation | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Queries, keys and values, each [batch, heads, tokens, head width]."""
    return (
        _heads(layer, rotated_norm(kernels, kernels.linear(layer.to_q, x), layer.norm_q.weight, at)),
        _heads(layer, rotated_norm(kernels, kernels.linear(layer.to_k, source), layer.norm_k.weight, source_at)),
        _heads(layer, kernels.linear(layer.to_v, source)),
    )


def joined_heads(x: Tensor, like: torch.Size) -> Tensor:
    """[batch, heads, tokens, head width] to [batch, ..., width], with the tokens' axes of `like`."""
    return x.transpose(1, 2).flatten(-2).unflatten(1, like[1:-1])  # type: ignore[no-any-return]


def gated_heads(x: Tensor, logits: Tensor) -> Tensor:
    """`x` is [..., width], and `logits` [..., heads]."""
    gates = 2 * torch.sigmoid(logits)
    return (torch.unflatten(x, -1, (logits.shape[-1], -1)) * gates[..., None]).flatten(-2)


def _heads(layer: Network, x: Tensor) -> Tensor:
    """[batch, ..., width] to [batch, heads, tokens, head width]."""
    return torch.unflatten(x, -1, (layer.heads, -1)).flatten(1, -3).transpose(1, 2)


def rotated_norm(kernels: Kernels, x: Tensor, weight: Tensor, at: Rotation | None) -> Tensor:
    """Queries or keys, normed and then turned to their positions. `x` may be overwritten."""
    if at is None:
        return rms_norm(x, weight)
    if kernels.norms == "triton" and x.dim() == 4:  # the connectors' tokens have no frames
        from ltxchain.kernels import triton_norms

        return triton_norms.rotated_norm(x, weight, at.cos, at.sin, EPS)
    x = rms_norm(x, weight)
    halves = torch.unflatten(x, -1, (-1, 2, at.cos.shape[-1]))
    turned = halves * at.cos[..., None, :]
    if torch.compiler.is_compiling():  # The compiler fuses this with the norm, but makes copies for work in place.
        signs = 2 * torch.arange(2, device=x.device)[:, None] - 1
        return torch.addcmul(turned, halves.flip(-2), at.sin[..., None, :] * signs).flatten(-3)
    turned[..., 0, :].addcmul_(halves[..., 1, :], at.sin, value=-1)
    turned[..., 1, :].addcmul_(halves[..., 0, :], at.sin)
    return turned.flatten(-3)


def feed_forward(kernels: Kernels, layer: Network, x: Input) -> Tensor:
    """As `layer(x)`, with one copy of the four times wider hidden state in place of two."""
    widen, _, narrow = layer.net
    return kernels.linear_after_gelu(narrow, kernels.linear(widen.proj, x), widen.approximate)
