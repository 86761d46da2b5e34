"""The least time that a step can take: its arithmetic, at the rate of a bare matrix product measured now."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.harness.bench import Bench
from benchmarks.harness.shapes import Clip
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.precision import FP8, INT8, PRECISIONS, Precision
from ltxchain.kernels.quantised import Fp8Linear
from ltxchain.memory.device import Device
from ltxchain.model import costs
from ltxchain.tuning.products import kernel_seconds, random_tokens


def floor(bench: Bench, transformer: Network, clip: Clip, precision: str) -> dict[str, float]:
    """The `seconds` of one step, and the rates behind them. Attention is never quantised, so it has the plain rate."""
    arithmetic = costs.step_arithmetic(transformer, clip.window_tokens, clip.window_audio)
    sizes = clip.window_tokens, transformer.config.cross_attention_dim
    rates = {name: bare_rate(PRECISIONS[name], bench.device, *sizes) for name in sorted({precision, bench.plain})}
    seconds = arithmetic.linear / rates[precision] + arithmetic.other / rates[bench.plain]
    return {"seconds": seconds} | {f"{name}_teraflops_a_second": rate / 1e12 for name, rate in rates.items()}


def bare_rate(precision: Precision, device: Device, rows: int, width: int) -> float:
    """Operations a second in PyTorch's product alone, on operands that are already in the precision's format."""
    x = random_tokens(device, precision.dtype, rows, width)
    weight = random_tokens(device, precision.dtype, width, width)
    work: Callable[[], Tensor] = partial(functional.linear, x, weight)
    if precision is INT8:
        x, weight = ((30 * side).clamp_(-127, 127).to(torch.int8) for side in (x, weight))
        work = partial(torch._int_mm, x, weight.T)
    elif precision is FP8 and Fp8Linear.multiplies_on(device.torch):
        one = torch.ones((), device=device.torch)
        x, weight = (side.to(torch.float8_e4m3fn) for side in (x, weight))
        work = partial(torch._scaled_mm, x, weight.T, one, one, out_dtype=precision.dtype)
    return 2 * rows * width**2 / kernel_seconds(work, device)
