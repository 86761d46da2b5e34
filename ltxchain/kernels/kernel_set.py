"""Which kernels the model runs on, as a value that is passed in. Whoever makes one has checked it on the device."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeGuard, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from ltxchain.kernels import library
from ltxchain.kernels.branched import Branched, BranchedInput, base_of
from ltxchain.kernels.quantised import EightBitProduct, Int8Linear, QuantisedInput, QuantisedLinear

Input = Tensor | QuantisedInput | BranchedInput

EXACT_ATTENTION = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
LOSSY_FROM_TOKENS = 1025  # so that only the video's attention to itself is lossy, where nearly all the time goes
_TRITON_WIDTH = 64  # our Triton kernels take multiples of this, as all of the real model's layers are


@dataclass(frozen=True)
class Kernels:
    layers: str = "plain"  # the 8-bit Linear layers: "library", "triton", or PyTorch's own operators
    norms: str = "plain"  # the norms and gates between them, by the same names
    exact: tuple[str, ...] = ()  # PyTorch's exact attention kernels, the preferred one first
    attention: str = "exact"  # or "int8", or "sparse"
    sparse_threshold: float | None = None  # for the block at work; None where it attends to everything

    def fuses(self, first: nn.Module, *others: nn.Module) -> TypeGuard[EightBitProduct]:
        """Whether these layers, which read one input, run on kernels that also do the work on either side of them.

        A branch needs the layer's input unquantised and adds to its result, so there only the product is fused.
        """
        fits = isinstance(first, EightBitProduct) and first.in_features % _TRITON_WIDTH == 0
        return self.layers == "triton" and fits and _are_alike(first, *others)

    def shared_input(self, x: Tensor, first: nn.Module, *others: nn.Module) -> Input:
        """What to give these layers in place of `x`, so that it is quantised once for all of them."""
        if any(isinstance(layer, Branched) for layer in (first, *others)):
            return BranchedInput(self.shared_input(x, base_of(first), *[base_of(layer) for layer in others]), x)
        if self.fuses(first, *others):
            return first.fused_input(x)
        if isinstance(first, QuantisedLinear) and _are_alike(first, *others) and not self._by_library(first):
            prepared: Input = first.prepare(x)
            return prepared
        return x

    def linear(self, layer: nn.Module, x: Input) -> Tensor:
        if isinstance(layer, Branched):
            shared = x if isinstance(x, BranchedInput) else BranchedInput(x, cast(Tensor, x))
            return layer.added_to(self.linear(layer.base, shared.ready), shared.tokens)
        if isinstance(x, BranchedInput):
            return self.linear(layer, x.ready)
        if self.fuses(layer):
            return layer.fused_product(x)
        if self._by_library(layer):
            return _library_linear(layer, x, gelu=False)
        result: Tensor = layer(x)
        return result

    def linear_after_gelu(self, layer: nn.Module, x: Tensor, approximate: str = "tanh") -> Tensor:
        """The layer's result for gelu(x). `x` may be overwritten."""
        if approximate == "tanh" and self.fuses(layer):
            return layer.fused_product(layer.fused_input(x, gelu=True))
        if approximate == "tanh" and self._by_library(layer):
            return _library_linear(layer, x, gelu=True)
        return self.linear(layer, torch.ops.aten.gelu_(x, approximate=approximate))

    def mix(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attention. Each is [batch, heads, tokens, head width]."""
        if self.attention == "int8" and min(queries.shape[2], keys.shape[2]) >= LOSSY_FROM_TOKENS:
            return library.int8_attention(queries, keys, values)
        if self.sparse_threshold is not None and queries.shape[2] == keys.shape[2] >= LOSSY_FROM_TOKENS:
            return library.sparse_attention(queries, keys, values, self.sparse_threshold)
        return functional.scaled_dot_product_attention(queries, keys, values)

    def exact_attention(self) -> AbstractContextManager[object]:
        """PyTorch takes its choice only in this way. It uses the first kernel that takes each call's shapes."""
        backends = [EXACT_ATTENTION[name] for name in self.exact if name in EXACT_ATTENTION]
        return sdpa_kernel(backends, set_priority=True) if backends else nullcontext()

    def _by_library(self, layer: nn.Module) -> bool:
        """Its one call quantises too."""
        return self.layers == "library" and isinstance(layer, Int8Linear)


PLAIN = Kernels()


def _library_linear(layer: Any, x: Input, gelu: bool) -> Tensor:
    assert isinstance(x, Tensor)
    return library.int8_linear(x, layer.weight, layer.weight_scale, layer.bias, layer.group, gelu)


def _are_alike(first: nn.Module, *others: nn.Module) -> bool:
    return all(type(layer) is type(first) for layer in others)
