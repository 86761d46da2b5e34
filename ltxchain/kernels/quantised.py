"""Quantised Linear layers. Their state is ordinary tensors, so they stage and stream like any other."""

import math
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_TINY = 1e-20  # the least scale, so that a row of zeros stays zero


class QuantisedInput(NamedTuple):
    """Activations in 8 bits, ready for any layer of the kind that made them."""

    values: Tensor  # [..., in]
    scales: Tensor  # [..., 1]


class QuantisedLinear(nn.Module):
    """Built on `meta`. `quantise` gives the `weight` and `weight_scale` to fill it with."""

    weight: Tensor
    weight_scale: Tensor
    bias: Tensor | None
    # Against the plain product of random values: about twice what the format itself loses.
    tolerance: ClassVar[float]
    version: ClassVar[int] = 1  # names cached weights, so raise it when what `quantise` gives changes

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

    def prepare(self, x: Tensor) -> Any:
        """The part of `forward` that does not depend on the weights. Any layer of this kind takes its result."""
        return x

    def _empty(self) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def _finish(self, product: Tensor, scale: Tensor) -> Tensor:
        return product.mul_(scale) if self.bias is None else torch.addcmul(self.bias, product, scale, out=product)


class Int8WeightLinear(QuantisedLinear):
    """8-bit weights with a scale for each output channel. The product is in floating point."""

    tolerance = 0.02

    def _empty(self) -> tuple[Tensor, Tensor]:
        shape = self.out_features, self.in_features
        return torch.empty(shape, dtype=torch.int8), torch.empty(self.out_features, dtype=self.dtype)

    def quantise(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        scale = _row_scales(weight, 127).to(self.dtype)
        return (weight / scale).round_().clamp_(-127, 127).to(torch.int8), scale[:, 0]

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(functional.linear(x, self.weight.to(x.dtype)), self.weight_scale)


class EightBitProduct(QuantisedLinear):
    """A layer whose activations are quantised too, by token. `forward` is in PyTorch's own operators."""

    group: int | None = None  # of channels that are rotated together

    def forward(self, x: Tensor | QuantisedInput) -> Tensor:
        return self._plain_product(x if isinstance(x, QuantisedInput) else self.prepare(x))

    def fused_input(self, x: Tensor, **work: Any) -> QuantisedInput:
        """`prepare` in Triton, after the `work` that `triton_layers.quantise` takes."""
        from ltxchain.kernels import triton_layers

        return QuantisedInput(*triton_layers.quantise(x, self.group, **work))

    def fused_product(
        self, x: Tensor | QuantisedInput, residual: Tensor | None = None, gate: Tensor | None = None
    ) -> Tensor:
        """`forward` in Triton; or `residual` plus its result times `gate`."""
        from ltxchain.kernels import triton_layers

        values, scales = x if isinstance(x, QuantisedInput) else self.fused_input(x)
        weights = self.weight, self.weight_scale, self.bias
        return triton_layers.product(values, scales, *weights, self.dtype, residual, gate)

    def _plain_product(self, x: Tensor | QuantisedInput) -> Tensor:
        raise NotImplementedError


class Int8Linear(EightBitProduct):
    """8-bit weights and activations, on the integer tensor cores, in the layout of ComfyUI's rotated int8 files.

    Both are first rotated in groups of channels, which spreads an outlier over its group and leaves
    the product as it was (ConvRot, arXiv 2512.03673).
    """

    tolerance = 0.03
    version = 2
    group: int
    rotation: Tensor
    # A scale in bfloat16 can be 0.4% too small. With this much room nothing rounds past 127, so no pass has to clamp.
    _LARGEST_ACTIVATION = 126.5

    def __init__(self, in_features: int, out_features: int, bias: bool, dtype: torch.dtype) -> None:
        super().__init__(in_features, out_features, bias, dtype)
        self.group = next(size for size in (256, 64, 16) if in_features % size == 0)
        self.register_buffer("rotation", hadamard(self.group).to(dtype), persistent=False)

    def _empty(self) -> tuple[Tensor, Tensor]:
        shape = self.out_features, self.in_features
        return torch.empty(shape, dtype=torch.int8), torch.empty(self.out_features, 1, dtype=torch.float32)

    def quantise(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        rotated = rotate(weight, hadamard(self.group).to(weight.device))
        scale = _row_scales(rotated, 127)
        return rotated.div_(scale).round_().to(torch.int8), scale

    def prepare(self, x: Tensor) -> Tensor | QuantisedInput:
        rotated = rotate(x, self.rotation)
        scales = _row_scales(rotated, self._LARGEST_ACTIVATION)
        return QuantisedInput(rotated.div_(scales).round_().to(torch.int8), scales)

    def _plain_product(self, x: Tensor | QuantisedInput) -> Tensor:
        assert isinstance(x, QuantisedInput)
        rows = x.values.view(-1, self.in_features)
        count = len(rows)
        if count <= 16:  # CUDA's kernel needs more
            rows = functional.pad(rows, (0, 0, 0, 32 - count))
        sums = torch._int_mm(rows, self.weight.T)[:count].view(*x.values.shape[:-1], -1)
        # On a card one pass converts and scales. A CPU would do that through one more copy.
        product = sums.to(self.dtype).mul_(x.scales) if sums.is_cpu else sums * x.scales
        return self._finish(product, self.weight_scale[:, 0].to(self.dtype))


class Fp8Linear(EightBitProduct):
    """e4m3 weights with one scale, as in Lightricks' fp8 file.

    From compute capability 8.9 the activations are e4m3 too, scaled by token. Below it, and on other
    devices, the format only saves memory.
    """

    tolerance = 0.08
    _LARGEST = 448
    _LARGEST_ACTIVATION = 446  # leaves room for a scale in bfloat16, so that no pass has to clamp

    def _empty(self) -> tuple[Tensor, Tensor]:
        shape = self.out_features, self.in_features
        return torch.empty(shape, dtype=torch.float8_e4m3fn), torch.empty((), dtype=torch.float32)

    def quantise(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        scale = _row_scales(weight.flatten(), self._LARGEST)[0]
        return (weight / scale).clamp_(-self._LARGEST, self._LARGEST).to(torch.float8_e4m3fn), scale

    @staticmethod
    def multiplies_on(device: torch.device) -> bool:
        return bool(_multiplies_fp8(device))

    def prepare(self, x: Tensor) -> Tensor | QuantisedInput:
        if not _multiplies_fp8(x.device):
            return x
        scales = _row_scales(x, self._LARGEST_ACTIVATION)
        return QuantisedInput((x / scales).to(torch.float8_e4m3fn), scales)

    def _plain_product(self, x: Tensor | QuantisedInput) -> Tensor:
        if not isinstance(x, QuantisedInput):
            return functional.linear(x, self.weight.to(x.dtype).mul_(self.weight_scale), self.bias)
        rows = x.values.reshape(-1, self.in_features)
        one = torch.ones_like(self.weight_scale)
        product = torch._scaled_mm(rows, self.weight.T, one, self.weight_scale, out_dtype=self.dtype)
        return self._finish(product.view(*x.values.shape[:-1], -1), x.scales)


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
        groups, levels = weight.view(-1, 64), _nf4_levels().to(weight.device)
        scale = _row_scales(groups, 1).to(self.dtype)
        codes = torch.bucketize(groups / scale, (levels[1:] + levels[:-1]) / 2, out_int32=True).to(torch.uint8)
        return codes[:, 0::2] * 16 + codes[:, 1::2], scale

    def forward(self, x: Tensor) -> Tensor:
        levels = self.pairs.index_select(0, self.weight.flatten().int()).view(x.dtype)
        weight = levels.view(-1, 64).mul_(self.weight_scale)
        return functional.linear(x, weight.view(self.out_features, -1), self.bias)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _multiplies_fp8(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 9)


def hadamard(size: int) -> Tensor:
    """ComfyUI's, for a power of four. It is its own inverse.

    Its rows have equal sums, so a common offset does not pile up in one channel.
    """
    matrix = seed = (1 - 2 * torch.eye(4).flip(1)) / 2
    for _ in range(round(math.log(size, 4)) - 1):
        matrix = torch.kron(matrix, seed)
    return matrix


def rotate(rows: Tensor, rotation: Tensor) -> Tensor:
    """Each run of as many channels as `rotation` has."""
    return (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)


def _row_scales(x: Tensor, largest: float) -> Tensor:
    if x.is_cpu:  # where two vectorised passes are several times as fast as the norm's one
        peak = torch.maximum(x.amax(dim=-1, keepdim=True), -x.amin(dim=-1, keepdim=True))
    else:
        peak = torch.linalg.vector_norm(x, math.inf, dim=-1, keepdim=True)
    return (peak / largest).clamp_(min=_TINY)


def _nf4_levels() -> Tensor:
    """Evenly spaced quantiles of a normal distribution: seven below zero, zero, and eight above."""
    outermost = 1 - (1 / 30 + 1 / 32) / 2
    below, above = ([NormalDist().inv_cdf(0.5 + (outermost - 0.5) * i / n) for i in range(1, n + 1)] for n in (7, 8))
    return torch.tensor([*(-level for level in reversed(below)), 0.0, *above]) / above[-1]
