"""Gated attention with split rotary positions, as the transformer and the connectors share it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ltxchain.model.modules import Network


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
        return functional.pad(table, (width // 2 - table.shape[-1], 0), value=unrotated).unflatten(-1, (heads, -1))

    return Rotation(spread([a.cos() for a in angles], 1.0), spread([a.sin() for a in angles], 0.0))


def rms_norm(x: Tensor, eps: float = 1e-6) -> Tensor:
    """Over the last axis. The sum is in float32, with no float32 copy of `x`."""
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).float()
    return x * torch.rsqrt(length.square() / x.shape[-1] + eps).to(x.dtype)


def attend(
    layer: Network, x: Tensor, source: Tensor, at: Rotation | None = None, source_at: Rotation | None = None
) -> Tensor:
    """Tokens `x` attend to all of `source`. Both are [batch, ..., width]."""
    mixed = functional.scaled_dot_product_attention(
        _heads(layer, rms_norm(layer.to_q(x)) * layer.norm_q.weight, at),
        _heads(layer, rms_norm(layer.to_k(source)) * layer.norm_k.weight, source_at),
        _heads(layer, layer.to_v(source), None),
    )
    gates = 2 * torch.sigmoid(layer.to_gate_logits(x))
    mixed = mixed.transpose(1, 2).unflatten(1, x.shape[1:-1]) * gates[..., None]
    return layer.to_out[0](mixed.flatten(-2))  # type: ignore[no-any-return]


def _heads(layer: Network, x: Tensor, at: Rotation | None) -> Tensor:
    """[batch, ..., width] to [batch, heads, tokens, head width]."""
    x = x.unflatten(-1, (layer.heads, -1))
    if at is not None:
        first, second = x.chunk(2, dim=-1)
        halves = ((first * at.cos).addcmul_(second, at.sin, value=-1), (second * at.cos).addcmul_(first, at.sin))
        x = torch.cat(halves, dim=-1)
    return x.flatten(1, -3).transpose(1, 2)
