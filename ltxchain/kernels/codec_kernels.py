"""What the video codecs do between their convolutions: on PyTorch's operators or our kernels.

Frames are [frames, height, width, channels].
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

EPS = 1e-8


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
    from ltxchain.kernels import triton_codec

    def activate(parts: Sequence[Tensor], bias: Tensor | None, out: Tensor) -> None:
        for part, place in places(parts, out):
            triton_codec.activate(part, bias, place, EPS)

    return CodecKernels(activate, triton_codec.add, wants_bias=True)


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
    return torch.rsqrt(length.square() / x.shape[-1] + EPS).to(x.dtype)
