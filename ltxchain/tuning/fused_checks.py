"""Checks and times the ends of a block's branches, which our Triton layers do in their own passes."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from ltxchain.kernels.kernel_set import Kernels
from ltxchain.kernels.precision import Precision
from ltxchain.memory.device import Device
from ltxchain.model.attention import EPS
from ltxchain.model.block import Modulated, branch_input, branch_sum
from ltxchain.tuning import products

_FRAMES = 3  # each with tables of its own
_FEW_TOKENS, _MANY_TOKENS = 14, 98  # a frame. No tile divides either, and a kernel is tiled in another way for many.


def fused_error(
    kernels: Kernels, precision: Precision, shapes: Iterable[tuple[int, int]], heads: int, device: Device
) -> float:
    """The worst at any (in, out) of `shapes`, against float32 on the host. It is 0 for layers that fuse nothing."""
    return products.worst(
        [0.0, *(e for shape in sorted(shapes) for e in _errors(kernels, precision, *shape, heads, device))]
    )


def branch_seconds(kernels: Kernels, precision: Precision, device: Device, tokens: int, width: int) -> float:
    """Of self-attention's four layers, with the norm before them and the gate after them.

    A layer timed alone would hide the passes that a fused one saves.
    """
    layer = products.random_layer(precision, width, width)[0].to(device.torch)
    x = products.random_tokens(device, precision.dtype, 1, 1, tokens, width)
    shift, scale, gate = products.random_tokens(device, precision.dtype, 3, 1, 1, 1, width)

    def branch() -> Tensor:
        ready, _ = branch_input(kernels, Modulated(x, shift, scale), layer, layer, layer)
        kernels.linear(layer, ready)
        kernels.linear(layer, ready)
        return branch_sum(kernels, x, gate, layer, kernels.linear(layer, ready))

    return products.kernel_seconds(branch, device)


def _errors(
    kernels: Kernels, precision: Precision, inputs: int, outputs: int, heads: int, device: Device
) -> Iterator[float]:
    """Each fused end that a block gives a layer of this shape. Those that widen or narrow four times feed forward."""
    layer, first = products.random_layer(precision, inputs, outputs)
    if not kernels.fuses(layer):
        return
    bias = torch.as_tensor(layer.bias).float()
    layer.to(device.torch)
    generator = torch.Generator().manual_seed(3)

    def drawn(tokens: int, width: int) -> Tensor:
        return torch.randn(1, _FRAMES, tokens, width, generator=generator).to(precision.dtype).float()

    def sent(x: Tensor, copies: int = 1) -> Tensor:
        return x.to(precision.dtype).to(device.torch).repeat(1, 1, copies, 1)

    def product(x: Tensor) -> Tensor:
        return (x @ first.T).tile(-(-outputs // len(first)))[..., :outputs] + bias

    x = 3 * drawn(_FEW_TOKENS, inputs)  # far enough from normed that a missing norm shows
    if inputs < 4 * outputs:
        shift, scale = drawn(1, inputs), drawn(1, inputs)
        for needs_norm, beside in (True, nn.Identity()), (True, None), (False, None):
            expected = (functional.rms_norm(x, [inputs], eps=EPS) if needs_norm else x) * (1 + scale) + shift
            given = Modulated(sent(x), sent(shift), sent(scale), needs_norm)
            ready, unquantised = branch_input(kernels, given, layer, unquantised=beside)
            yield products.relative_error(kernels.linear(layer, ready), product(expected))
            if unquantised is not None:
                yield products.relative_error(unquantised, expected)
    if outputs < 4 * inputs:
        residual, gate, logits = drawn(_FEW_TOKENS, outputs), drawn(1, outputs), drawn(_FEW_TOKENS, heads)
        is_attention = inputs < 4 * outputs
        gated = x * (2 * logits.sigmoid()).repeat_interleave(inputs // heads, dim=-1) if is_attention else x
        for copies in 1, _MANY_TOKENS // _FEW_TOKENS:
            gates = sent(logits, copies) if is_attention else None
            summed = branch_sum(kernels, sent(residual, copies), sent(gate), layer, sent(x, copies), gates)
            change = summed.float() - sent(residual, copies)
            yield products.relative_error(change, (gate * product(gated)).repeat(1, 1, copies, 1))
