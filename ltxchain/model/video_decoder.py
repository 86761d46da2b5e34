"""A video decoder as a value: how far it sees, what it costs, and its stream of pixels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from torch import Tensor

from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.precision import Precision
from ltxchain.model import costs, video_codec


@dataclass(frozen=True)
class VideoDecoder:
    """The convolutional one."""

    skeleton: Network  # It needs no weights.
    component: str = "vae"  # whose weights identify it in the keys of pieces
    parts: tuple[str, ...] = "video_decoder", "video_statistics"  # that it needs on the device
    group_latents: int = video_codec.GROUP_LATENTS  # that it is fed at a time

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        return cls(checkpoint["vae"].skeleton)

    def reach(self, frames: range) -> range:
        """The latents that can change these frames of a timeline, which may lie beyond its ends."""
        first, last = frames[0], frames[-1]
        # Each convolution sees one frame either way. Upsampling drops what would come before frame 0.
        for stride in reversed(self._strides):
            first = (first + stride - 1) // stride - 1
            last = (last + stride - 1) // stride + 1
        return range(first, last + 1)

    def stream(self, network: Network, groups: Iterable[Tensor], portion_bytes: int, kernels: str) -> Iterator[Tensor]:
        """`network` has the component's weights, on the device."""
        return video_codec.decode_stream(network, groups, portion_bytes, kernels)

    def operations(self, frames: int, grid: costs.Grid) -> int:
        """For that many frames of streams that are under way."""
        one, two = (costs.decode_arithmetic(self.skeleton, latents, grid) for latents in (1, 2))
        return (two - one) * frames // 8

    def working_bytes(self, grid: costs.Grid, precision: Precision, portion_bytes: int, meanwhile: int) -> int:
        """Between its steps, other work needs `meanwhile` bytes."""
        return costs.video_decode_bytes(self.skeleton, grid, precision, portion_bytes, meanwhile)

    @cached_property
    def _strides(self) -> list[int]:
        """For each convolution, how many frames it makes of one."""
        return [layer.growth[0] for layer in video_codec.decoder_convolutions(self.skeleton)]
