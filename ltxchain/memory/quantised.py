"""Quantised Linear layers. Their state is ordinary tensors, so they stage and stream like any other."""

import math
from statistics import NormalDist
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_TINY = 1e-20  # the least scale, so that a row of zeros stays zero


class QuantisedInput(NamedTuple):
    """Activations in 8 bits, ready for any layer of the kind that made them."""

    values: Tensor  # [..., in]
    scales: Tensor  # [..., 1], in the activations' own dtype


class QuantisedLinear(nn.Module):
    """Built on `meta`. `quantise` gives the `weight` and `weight_scale` to fill it with."""

    weight: Tensor
    weight_scale: Tensor
    bias: Tensor | None
    # Against the plain product of random values: about twice what the format itself loses.
    tolerance: ClassVar[float]

    def __init__(self, in_features: int, out_features: int, bias: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.in_features, self.out_features, self.dtype = in_features, out_features, dtype
        with torch.device("meta"):
            weight, scale = self._empty()
            self.register_buffer("weight", weight)
            self.register_buffer("weight_scale", scale)
            self.register_buffer("bias", torch.empty(out_features, dtype=dtype) if bias else None)

    def quantise(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """From float32 [out, in]."""
        raise NotImplementedError

    def prepare(self, x: Tensor) -> Tensor | QuantisedInput:
        """The part of `forward` that does not depend on the weights. `forward` also takes its result."""
        return x

    def _empty(self) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def _finish(self, product: Tensor) -> Tensor:
        scale = self.weight_scale.to(product.dtype)
        return product.mul_(scale) if self.bias is None else torch.addcmul(self.bias, product, scale, out=product)


class Int8WeightLinear(QuantisedLinear):
    """8-bit weights with a scale for each output channel. The product is in floating point."""

    tolerance = 0.02

    def _empty(self) -> tuple[Tensor, Tensor]:
        shape = self.out_features, self.in_features
        return torch.empty(shape, dtype=torch.int8), torch.empty(self.out_features, dtype=self.dtype)

    def quantise(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        scale = _row_scales(weight, 127).to(self.dtype)
        return _to_int8(weight / scale), scale[:, 0]

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(functional.linear(x, self.weight.to(x.dtype)))


class Int8Linear(Int8WeightLinear):
    """8-bit weights and activations, on the integer tensor cores.

    Both are first rotated in groups of channels, which spreads an outlier over its group and leaves
    the product as it was (ConvRot, arXiv 2512.03673).
    """

    tolerance = 0.03
    rotation: Tensor

    def __init__(self, in_features: int, out_features: int, bias: bool, dtype: torch.dtype) -> None:
        super().__init__(in_features, out_features, bias, dtype)
        group = next(size for size in (256, 64, 16) if in_features % size == 0)
        self.register_buffer("rotation", _hadamard(group).to(dtype), persistent=False)

    def quantise(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return super().quantise(_rotate(weight, _hadamard(len(self.rotation))))

    def prepare(self, x: Tensor) -> QuantisedInput:
        rotated = _rotate(x, self.rotation)
        scales = _row_scales(rotated, 127)
        return QuantisedInput(_to_int8(rotated.div_(scales)), scales)

    def forward(self, x: Tensor | QuantisedInput) -> Tensor:
        values, scales = x if isinstance(x, QuantisedInput) else self.prepare(x)
        rows, count = values.view(-1, self.in_features), scales.numel()
        if count <= 16:  # CUDA's kernel needs more
            rows = functional.pad(rows, (0, 0, 0, 32 - count))
        product = torch._int_mm(rows, self.weight.T)[:count].to(scales.dtype)
        return self._finish(product.view(*values.shape[:-1], -1).mul_(scales))


class Fp8Linear(QuantisedLinear):
    """e4m3 weights with one scale, as in Lightricks' fp8 file.

    From compute capability 8.9 the activations are e4m3 too, scaled by token. Below it, and on other
    devices, the format only saves memory.
    """

    tolerance = 0.08
    _LARGEST = 448

    def _empty(self) -> tuple[Tensor, Tensor]:
        shape = self.out_features, self.in_features
        return torch.empty(shape, dtype=torch.float8_e4m3fn), torch.empty((), dtype=torch.float32)

    def quantise(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        scale = _row_scales(weight.flatten(), self._LARGEST)[0]
        return self._to_fp8(weight / scale), scale

    def prepare(self, x: Tensor) -> Tensor | QuantisedInput:
        return self._scaled(x) if _multiplies_fp8(x.device) else x

    def forward(self, x: Tensor | QuantisedInput) -> Tensor:
        if isinstance(x, QuantisedInput) or _multiplies_fp8(x.device):
            return self.scaled_product(x)
        return functional.linear(x, self.weight.to(x.dtype).mul_(self.weight_scale), self.bias)

    def scaled_product(self, x: Tensor | QuantisedInput) -> Tensor:
        values, scales = x if isinstance(x, QuantisedInput) else self._scaled(x)
        rows, one = values.reshape(-1, self.in_features), torch.ones_like(self.weight_scale)
        product = torch._scaled_mm(rows, self.weight.T, one, self.weight_scale, out_dtype=scales.dtype)
        product = product.view(*values.shape[:-1], -1)
        return product.mul_(scales) if self.bias is None else torch.addcmul(self.bias, product, scales, out=product)

    def _scaled(self, x: Tensor) -> QuantisedInput:
        scales = _row_scales(x, self._LARGEST)
        return QuantisedInput(self._to_fp8(x / scales), scales)

    def _to_fp8(self, x: Tensor) -> Tensor:
        return x.clamp_(-self._LARGEST, self._LARGEST).to(torch.float8_e4m3fn)


class Nf4Linear(QuantisedLinear):
    """4-bit NormalFloat weights (QLoRA, arXiv 2305.14314): two to a byte, with a scale for each 64."""

    tolerance = 0.18
    pairs: Tensor

    def __init__(self, in_features: int, out_features: int, bias: bool, dtype: torch.dtype) -> None:
        super().__init__(in_features, out_features, bias, dtype)
        # Each byte's two levels as one integer, so that unpacking is a single look-up.
        pairs = torch.cartesian_prod(_nf4_levels(), _nf4_levels()).to(dtype)
        wide = torch.int32 if dtype.itemsize == 2 else torch.int64
        self.register_buffer("pairs", pairs.view(wide)[:, 0], persistent=False)

    def _empty(self) -> tuple[Tensor, Tensor]:
        groups = self.out_features * self.in_features // 64
        return torch.empty(groups, 32, dtype=torch.uint8), torch.empty(groups, 1, dtype=self.dtype)

    def quantise(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        groups, levels = weight.view(-1, 64), _nf4_levels()
        scale = _row_scales(groups, 1).to(self.dtype)
        codes = torch.bucketize(groups / scale, (levels[1:] + levels[:-1]) / 2, out_int32=True).to(torch.uint8)
        return codes[:, 0::2] * 16 + codes[:, 1::2], scale

    def forward(self, x: Tensor) -> Tensor:
        levels = self.pairs.index_select(0, self.weight.flatten().int()).view(x.dtype)
        weight = levels.view(-1, 64).mul_(self.weight_scale)
        return functional.linear(x, weight.view(self.out_features, -1), self.bias)


LAYERS: dict[str, type[QuantisedLinear]] = {
    "int8": Int8Linear,
    "int8-weights": Int8WeightLinear,
    "fp8": Fp8Linear,
    "nf4": Nf4Linear,
}


def shared_input(x: Tensor, first: nn.Module, *others: nn.Module) -> Tensor | QuantisedInput:
    """What to give these layers in place of `x`, so that it is quantised once for all of them."""
    if isinstance(first, QuantisedLinear) and all(type(layer) is type(first) for layer in others):
        return first.prepare(x)
    return x


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _multiplies_fp8(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 9)


def _row_scales(x: Tensor, largest: int) -> Tensor:
    peak = torch.maximum(x.amax(dim=-1, keepdim=True), -x.amin(dim=-1, keepdim=True))
    return (peak / largest).clamp_(min=_TINY)


def _to_int8(x: Tensor) -> Tensor:
    return x.round_().clamp_(-127, 127).to(torch.int8)


def _hadamard(size: int) -> Tensor:
    """Orthogonal, with equal row sums, so that a common offset does not pile up in one channel."""
    matrix = seed = (1 - 2 * torch.eye(4)) / 2
    for _ in range(round(math.log(size, 4)) - 1):
        matrix = torch.kron(matrix, seed)
    return matrix


def _rotate(rows: Tensor, rotation: Tensor) -> Tensor:
    return (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)


def _nf4_levels() -> Tensor:
    """Evenly spaced quantiles of a normal distribution: seven below zero, zero, and eight above."""
    outermost = 1 - (1 / 30 + 1 / 32) / 2
    below, above = ([NormalDist().inv_cdf(0.5 + (outermost - 0.5) * i / n) for i in range(1, n + 1)] for n in (7, 8))
    return torch.tensor([*(-level for level in reversed(below)), 0.0, *above]) / above[-1]
