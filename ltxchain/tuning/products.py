"""Checks and times each precision's matrix product on the device.

A kernel can report itself available and still return noise on a given card.
"""

import time
from collections.abc import Callable, Iterable
from functools import partial
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn import functional

from ltxchain.base.errors import LtxchainError
from ltxchain.base.remedies import DOCTOR
from ltxchain.kernels.kernel_set import PLAIN, Kernels
from ltxchain.kernels.precision import Precision
from ltxchain.kernels.quantised import QuantisedLinear
from ltxchain.memory.device import Device, is_out_of_memory

PLAIN_TOLERANCE = 0.01
_CHECKED_COLUMNS = 256
_CHECKED_TOKENS = 126  # a window's sound, which no tile divides
_COPIES_ON_A_CARD = 1, 9  # of those tokens, since a kernel is tiled in one way for few and in another for many

# Gives what runs a layer: the layer itself, or something made from it.
Wrap = Callable[[nn.Module], Callable[[Tensor], Tensor]]


def random_layer(precision: Precision, in_features: int, out_features: int) -> tuple[nn.Module, Tensor]:
    """A layer on the host, and the float32 weights of its first outputs, which the others repeat."""
    count = min(out_features, _CHECKED_COLUMNS)
    first = _random(0, count, in_features) / in_features**0.5

    def repeated(rows: Tensor) -> Tensor:
        if not rows.dim():
            return rows
        return torch.cat([rows] * -(-out_features // count))[: len(rows) * out_features // count]

    bias = repeated(_random(2, count) / 4).to(precision.dtype)
    if precision.layer:
        quantised = precision.layer(in_features, out_features, True, precision.dtype)
        quantised.weight, quantised.weight_scale = map(repeated, quantised.quantise(first))
        quantised.bias = bias
        return quantised, first
    layer = nn.Linear(in_features, out_features, device="meta")
    layer.weight = nn.Parameter(repeated(first.to(precision.dtype)), requires_grad=False)
    layer.bias = nn.Parameter(bias, requires_grad=False)
    return layer, first


def product_error(
    precision: Precision,
    in_features: int,
    out_features: int,
    device: Device,
    wrap: Wrap | None = None,
    kernels: Kernels = PLAIN,
) -> float:
    """Relative to a float32 product on the host. NaN when the kernel gives NaN."""
    layer, first = random_layer(precision, in_features, out_features)
    bias = torch.as_tensor(layer.bias).float()
    layer.to(device.torch)
    x = _random(1, _CHECKED_TOKENS, in_features)
    cases = [(wrap(layer) if wrap else partial(kernels.linear, layer), x)]
    if isinstance(layer, QuantisedLinear) and in_features > out_features and not wrap:  # as a feed-forward layer's
        cases.append((partial(kernels.linear_after_gelu, layer), functional.gelu(x, approximate="tanh")))
    errors = []
    for run, seen in cases:
        expected = (seen @ first.T).repeat(1, -(-out_features // len(first)))[:, :out_features] + bias
        for copies in _COPIES_ON_A_CARD if device.is_cuda and not wrap else (1,):
            got = run(x.to(precision.dtype).to(device.torch).repeat(copies, 1))
            errors.append(relative_error(got.unflatten(0, (copies, -1)), expected))
    return worst(errors)


def relative_error(got: Tensor, expected: Tensor) -> float:
    """`expected` is float32, on the host, and broadcasts to `got`."""
    expected = expected.to(got.device).expand(got.shape)
    return float((got.float() - expected).norm() / expected.norm())


def worst(errors: Iterable[float]) -> float:
    """Python's `max` would pass over a NaN."""
    return float(torch.tensor(list(errors)).max())


def tolerance(precision: Precision) -> float:
    return precision.layer.tolerance if precision.layer else PLAIN_TOLERANCE


def check_products(precision: Precision, shapes: Iterable[tuple[int, int]], device: Device) -> None:
    """Refuse a precision whose kernel is wrong or missing at any of the (in, out) `shapes`."""
    remedy = "Choose another precision; " + DOCTOR + " checks them all."
    for shape in sorted(shapes):
        try:
            error = product_error(precision, *shape, device)
        except RuntimeError as failure:
            if is_out_of_memory(failure):
                raise
            cause = str(failure).partition("\n")[0]
            raise LtxchainError(f"The {precision.name} kernel fails on {device.name}: {cause}. " + remedy) from failure
        if not error <= tolerance(precision):
            raise LtxchainError(
                f"The {precision.name} kernel is wrong on {device.name}: a {shape[0]}x{shape[1]} layer is off by "
                f"{error:.1%}, where {tolerance(precision):.0%} is allowed. " + remedy
            )


def fenced_seconds(work: Callable[[], object], device: Device, repeats: int = 5, calls: int = 1) -> float:
    """The median time of `work`, after one warm-up. Several `calls` between fences hide the time to launch one."""
    times = []
    for _ in range(1 + repeats):
        device.fence()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        device.fence()
        times.append(time.perf_counter() - start)
    return median(times[1:]) / calls


def kernel_seconds(work: Callable[[], object], device: Device) -> float:
    """Of work that a card does in about a millisecond."""
    return fenced_seconds(work, device, calls=8 if device.is_cuda else 1)


def matrix_rate(precision: Precision, device: Device, rows: int, width: int, wrap: Wrap | None = None) -> float:
    """Operations a second through a whole layer, with the cost of quantising its input."""
    layer = random_layer(precision, width, width)[0].to(device.torch)
    x = random_tokens(device, precision.dtype, rows, width)
    return 2 * rows * width**2 / kernel_seconds(partial(wrap(layer) if wrap else layer, x), device)


def random_tokens(device: Device, dtype: torch.dtype, *shape: int) -> Tensor:
    """For timing. They are made on the device, by a generator of their own, so the caller's seed is left alone."""
    generator = torch.Generator(device.torch if device.is_cuda else "cpu").manual_seed(1)
    return torch.randn(shape, generator=generator, dtype=dtype, device=generator.device).to(device.torch)


def _random(seed: int, *shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))
