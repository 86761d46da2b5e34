"""What the video codecs do between their convolutions: on PyTorch's operators or our kernels, and the race of the two.

Frames are [frames, height, width, channels].
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ltxchain.memory import products
from ltxchain.memory.device import Device
from ltxchain.model.kernels import has_triton
from ltxchain.model.race import Race

_EPS = 1e-8
_TOLERANCE = 0.02  # bf16 alone loses about 0.4%
_CHECKED_FRAMES = 3, 5, 7  # so many pixels that no tile divides them
_TIMED_FRAMES = 4, 128, 128


class CodecKernels(NamedTuple):
    """Both functions first add `bias`, if it is given, to a convolution's result. That result may be overwritten."""

    activate: Callable[[Sequence[Tensor], Tensor | None, Tensor], None]  # (parts, bias, out): norm and SiLU into `out`
    add: Callable[[Tensor, Tensor | None, Tensor], None]  # (x, bias, skip): in the place of `x`
    # cuDNN adds a bias in a pass of its own, which a kernel that reads the result anyway can save.
    wants_bias: bool


def named(name: str) -> CodecKernels:
    """By a candidate's name in `codec_race`."""
    if name == "plain":
        return CodecKernels(_activate, _add, wants_bias=False)
    from ltxchain.model import triton_codec

    def activate(parts: Sequence[Tensor], bias: Tensor | None, out: Tensor) -> None:
        for part, place in places(parts, out):
            triton_codec.activate(part, bias, place, _EPS)

    return CodecKernels(activate, triton_codec.add, wants_bias=True)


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


def places(parts: Sequence[Tensor], whole: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Each part, with the frames of `whole` that it has when the parts are laid end to end."""
    return zip(parts, whole.split([len(part) for part in parts]), strict=True)


def _activate(parts: Sequence[Tensor], bias: Tensor | None, out: Tensor) -> None:
    if bias is not None:
        parts = [part.add_(bias) for part in parts]
    if len(parts) == 1 and not parts[0].is_contiguous():
        # A CPU's small convolutions give channels first. Its SiLU rounds by a value's place in memory, so that stays.
        out.copy_(functional.silu(parts[0] * _inverse_length(parts[0]), inplace=True))
        return
    for part, place in places(parts, out):
        torch.mul(part, _inverse_length(part), out=place)
    functional.silu(out, inplace=True)


def _add(x: Tensor, bias: Tensor | None, skip: Tensor) -> None:
    if bias is not None:
        x.add_(bias)
    x.add_(skip)


def _inverse_length(x: Tensor) -> Tensor:
    """Of each pixel, as a root mean square. PyTorch's own norm cannot write into a part of another tensor."""
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).float()
    return torch.rsqrt(length.square() / x.shape[-1] + _EPS).to(x.dtype)


def _block_in_float32(x: Tensor, bias: Tensor) -> Tensor:
    def activate(y: Tensor) -> Tensor:
        return functional.silu(functional.rms_norm(y, y.shape[-1:], eps=_EPS))

    return activate(activate(x) + bias) + bias + x
