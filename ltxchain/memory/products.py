"""Checks and times each precision's matrix product on the device.

A kernel can report itself available and still return noise on a given card.
"""

import time
from collections.abc import Callable
from statistics import median

import torch
from torch import Tensor, nn

from ltxchain.errors import LtxchainError
from ltxchain.memory.device import Device, is_out_of_memory
from ltxchain.memory.quantised import LAYERS

PLAIN_TOLERANCE = 0.01
_CHECKED_COLUMNS = 256


def compute_dtype(precision: str) -> torch.dtype:
    return torch.float32 if precision == "fp32" else torch.bfloat16


def random_layer(precision: str, in_features: int, out_features: int) -> tuple[nn.Module, Tensor]:
    """A layer on the host, and the float32 weights of its first outputs, which the others repeat."""
    dtype, count = compute_dtype(precision), min(out_features, _CHECKED_COLUMNS)
    first = torch.randn(count, in_features, generator=torch.Generator().manual_seed(0)) / in_features**0.5
    weight = first.repeat(-(-out_features // count), 1)[:out_features]
    layer: nn.Module
    if precision in LAYERS:
        layer = quantised = LAYERS[precision](in_features, out_features, False, dtype)
        quantised.weight, quantised.weight_scale = quantised.quantise(weight)
    else:
        layer = nn.Linear(in_features, out_features, bias=False, device="meta")
        layer.weight = nn.Parameter(weight.to(dtype), requires_grad=False)
    return layer, first


def product_error(precision: str, in_features: int, out_features: int, device: Device) -> float:
    """Relative to a float32 product on the host. NaN when the kernel gives NaN."""
    layer, first = random_layer(precision, in_features, out_features)
    x = torch.randn(126, in_features, generator=torch.Generator().manual_seed(1))
    got = layer.to(device.torch)(x.to(compute_dtype(precision)).to(device.torch)).cpu().float()
    expected = (x @ first.T).repeat(1, -(-out_features // len(first)))[:, :out_features]
    return float((got - expected).norm() / expected.norm())


def tolerance(precision: str) -> float:
    return LAYERS[precision].tolerance if precision in LAYERS else PLAIN_TOLERANCE


def check_products(precision: str, shapes: set[tuple[int, int]], device: Device) -> None:
    """Refuse a precision whose kernel is wrong or missing at any of the (in, out) `shapes`."""
    remedy = "Choose another precision; `ltxchain doctor` checks them all."
    for shape in sorted(shapes):
        try:
            error = product_error(precision, *shape, device)
        except RuntimeError as failure:
            if is_out_of_memory(failure):
                raise
            cause = str(failure).partition("\n")[0]
            raise LtxchainError(f"The {precision} kernel fails on {device.name}: {cause}. {remedy}") from failure
        if not error <= tolerance(precision):
            raise LtxchainError(
                f"The {precision} kernel is wrong on {device.name}: a {shape[0]}x{shape[1]} layer is off by "
                f"{error:.1%}, where {tolerance(precision):.0%} is allowed. {remedy}"
            )


def fenced_seconds(work: Callable[[], object], device: Device, repeats: int = 5) -> float:
    """The median time of `work`, after one warm-up."""
    times = []
    for _ in range(1 + repeats):
        device.fence()
        start = time.perf_counter()
        work()
        device.fence()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def matrix_rate(precision: str, device: Device, rows: int, width: int) -> float:
    """Operations a second through a whole layer, with the cost of quantising its input."""
    layer = random_layer(precision, width, width)[0].to(device.torch)
    x = torch.randn(rows, width, generator=torch.Generator().manual_seed(1))
    x = x.to(compute_dtype(precision)).to(device.torch)
    return 2 * rows * width**2 / fenced_seconds(lambda: layer(x), device)
