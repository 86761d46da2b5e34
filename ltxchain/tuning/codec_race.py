"""The race between the kernels that run between the video decoder's convolutions."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ltxchain.kernels.codec_kernels import EPS, named
from ltxchain.memory.device import Device
from ltxchain.tuning import products
from ltxchain.tuning.race import Race
from ltxchain.tuning.races import has_triton

_TOLERANCE = 0.02  # bf16 alone loses about 0.4%
_CHECKED_FRAMES = 3, 5, 7  # so many pixels that no tile divides them
_TIMED_FRAMES = 4, 128, 128


def codec_race(device: Device, dtype: torch.dtype, widths: Iterable[int]) -> Race:
    """Checked at each of `widths`, in channels, and timed at the narrowest, where the pixels are most."""
    widths = sorted(set(widths))

    def inputs(frames: tuple[int, ...], width: int) -> tuple[Tensor, Tensor]:
        x = products.random_tokens(device, dtype, *frames, width)
        return x, products.random_tokens(device, dtype, 2, width)[1]

    def run(name: str, x: Tensor, bias: Tensor) -> Tensor:
        """A residual block without its convolutions."""
        kernels, first, second = named(name), torch.empty_like(x), torch.empty_like(x)
        kernels.activate([x[:1], x[1:]], None, first)
        kernels.activate([first], bias, second)
        kernels.add(second, bias, x)
        return second

    def error(name: str) -> float:
        errors = []
        for width in widths:
            x, bias = inputs(_CHECKED_FRAMES, width)
            expected = _block_in_float32(x.cpu().float(), bias.cpu().float())
            errors.append(products.relative_error(run(name, x, bias), expected))
        return products.worst(errors)

    def seconds(name: str) -> float:
        return products.kernel_seconds(partial(run, name, *inputs(_TIMED_FRAMES, widths[0])), device)

    fused = has_triton(device) and dtype == torch.bfloat16 and not device.lacks_bf16
    names = ["triton", "plain"] if fused else ["plain"]
    return Race("decoder", device, names, (*widths, dtype), _TOLERANCE, error, seconds)


def _block_in_float32(x: Tensor, bias: Tensor) -> Tensor:
    def activate(y: Tensor) -> Tensor:
        return functional.silu(functional.rms_norm(y, y.shape[-1:], eps=EPS))

    return activate(activate(x) + bias) + bias + x
