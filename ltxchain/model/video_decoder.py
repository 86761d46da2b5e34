"""A video decoder as a value: how far it sees, what it costs, and its stream of pixels.

Frames and latents count from the start of a run's timeline, which has `latents` latents in all.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from torch import Tensor

from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.precision import Precision
from ltxchain.model import costs, diffusion_stream, video_codec
from ltxchain.model.diffusion_layout import DiffusionLayout

Read = Callable[[int, int], Tensor]  # a timeline's latents, from a start to a stop


class Coverage(NamedTuple):
    """Of one stream."""

    needed: range  # the latents that can reach the wanted frames
    fed: range  # those and a margin, in which any values will do
    decoded: range  # the frames that come out: the wanted ones, and any context before them


@dataclass(frozen=True)
class VideoDecoder(ABC):
    skeleton: Network  # It needs no weights.

    name: ClassVar[str]  # as users give it
    component: ClassVar[str]  # whose weights identify it in the keys of pieces
    parts: ClassVar[tuple[str, ...]]  # that it needs on the device

    @staticmethod
    def of(checkpoint: Checkpoint, name: str | None = None) -> "VideoDecoder":
        """With no name, the one that the model's files call for."""
        kind = _KINDS[checkpoint.decoder_for(name)]
        return kind(checkpoint[kind.component].skeleton)

    @staticmethod
    def for_drafts(checkpoint: Checkpoint, name: str | None = None) -> "VideoDecoder":
        """The fastest that is at hand, where `name` is to decode the finished film."""
        return VideoDecoder.of(checkpoint, checkpoint.decoder_for(name, draft=True))

    @abstractmethod
    def coverage(self, frames: range, latents: int) -> Coverage:
        """Of the stream that gives these frames exactly as a decode of the whole timeline does."""

    @abstractmethod
    def position(self, frames: range, latents: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """All that these frames depend on of their place, beside the values of the needed latents. It is stored."""

    @abstractmethod
    def stream(
        self, network: Network, read: Read, latents: int, coverage: Coverage, portion_bytes: int, kernels: str
    ) -> Iterator[Tensor]:
        """Pixels from the first decoded frame on. `network` has the component's weights, on the device."""

    @abstractmethod
    def operations(self, frames: int, grid: costs.Grid) -> int:
        """For that many frames of streams that are under way."""

    def stream_operations(self, coverage: Coverage, latents: int, grid: costs.Grid) -> int:
        """For all of one stream."""
        return self.operations(len(coverage.decoded), grid)

    @abstractmethod
    def working_bytes(self, grid: costs.Grid, precision: Precision, portion_bytes: int, meanwhile: int) -> int:
        """Between its steps, other work needs `meanwhile` bytes."""


@dataclass(frozen=True)
class ConvolutionalDecoder(VideoDecoder):
    name = "conv"
    component = "vae"
    parts = "video_decoder", "video_statistics"

    def _reach(self, frames: range) -> range:
        """The latents that can change these frames, which may lie beyond the timeline's ends."""
        first, last = frames[0], frames[-1]
        # Each convolution sees one frame either way. Upsampling drops what would come before frame 0.
        for stride in reversed(self._strides):
            first = (first + stride - 1) // stride - 1
            last = (last + stride - 1) // stride + 1
        return range(first, last + 1)

    def coverage(self, frames: range, latents: int) -> Coverage:
        """A convolution's rounding can depend on how many frames it is given at once.

        So the latents go in the same groups as from the run's start, and one group more goes first, since
        each layer's first output is a short one.
        """
        reached, step = self._reach(frames), video_codec.GROUP_LATENTS
        needed = range(max(reached.start, 0), min(reached.stop, latents))
        fed = range(max(needed.start // step - 1, 0) * step, min(-(-needed.stop // step) * step, latents))
        return Coverage(needed, fed, range(8 * fed.start, frames.stop))

    def position(self, frames: range, latents: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """It counts from the frames' own stream."""
        needed, fed, decoded = self.coverage(frames, latents)
        return (frames.start - decoded.start, len(frames)), (needed.start - fed.start, len(fed), fed.stop == latents)

    def stream(
        self, network: Network, read: Read, latents: int, coverage: Coverage, portion_bytes: int, kernels: str
    ) -> Iterator[Tensor]:
        return video_codec.decode_stream(network, _groups(read, latents, coverage), portion_bytes, kernels)

    def operations(self, frames: int, grid: costs.Grid) -> int:
        return self._cell_operations * math.prod(grid) * frames // 8

    def working_bytes(self, grid: costs.Grid, precision: Precision, portion_bytes: int, meanwhile: int) -> int:
        return costs.video_decode_bytes(self.skeleton, grid, precision, portion_bytes, meanwhile)

    @cached_property
    def _cell_operations(self) -> int:
        """For one more latent frame of one row and one column."""
        one, two = (costs.decode_arithmetic(self.skeleton, latents, (1, 1)) for latents in (1, 2))
        return two - one

    @cached_property
    def _strides(self) -> list[int]:
        """For each convolution, how many frames it makes of one."""
        return [layer.growth[0] for layer in video_codec.decoder_convolutions(self.skeleton)]


@dataclass(frozen=True)
class DiffusionDecoder(VideoDecoder):
    name = "diffusion"
    component = "diffusion_decoder"
    parts = ("diffusion_decoder",)

    def coverage(self, frames: range, latents: int) -> Coverage:
        """Each layer makes only what these frames depend on, so no context comes out."""
        given = self._layout.frames_behind(frames, latents)[0].given
        needed = range(min(given.start, latents - 1), min(given.stop, latents))
        return Coverage(needed, needed, frames)

    def position(self, frames: range, latents: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """It counts from the timeline's start, as the noise does. The end matters only where it is in reach."""
        needed = self.coverage(frames, latents).needed
        return (frames.start, len(frames)), (needed.start, len(needed), needed.stop == latents)

    def stream(
        self, network: Network, read: Read, latents: int, coverage: Coverage, portion_bytes: int, kernels: str
    ) -> Iterator[Tensor]:
        return diffusion_stream.decode_stream(network, read, latents, coverage.decoded, portion_bytes, kernels)

    def operations(self, frames: int, grid: costs.Grid) -> int:
        return frames * self._layout.frame_operations(grid)

    def stream_operations(self, coverage: Coverage, latents: int, grid: costs.Grid) -> int:
        return self._layout.stream_operations(coverage.decoded, latents, grid)

    def working_bytes(self, grid: costs.Grid, precision: Precision, portion_bytes: int, meanwhile: int) -> int:
        return self._layout.working_bytes(grid, precision.dtype.itemsize, portion_bytes, meanwhile)

    @cached_property
    def _layout(self) -> DiffusionLayout:
        return DiffusionLayout(self.skeleton)


_KINDS: dict[str, type[VideoDecoder]] = {kind.name: kind for kind in (ConvolutionalDecoder, DiffusionDecoder)}


def _groups(read: Read, latents: int, coverage: Coverage) -> Iterator[Tensor]:
    """Zeros stand in for the latents that cannot reach the wanted frames, since those may not be rendered yet."""
    needed, fed, step = coverage.needed, coverage.fed, video_codec.GROUP_LATENTS
    like = read(needed.start, needed.start + 1)
    for start in range(fed.start, fed.stop, step):
        group = like.new_zeros(min(step, fed.stop - start), *like.shape[1:])
        known = range(max(start, needed.start), min(start + step, needed.stop))
        if known:
            group[known.start - start : known.stop - start] = read(known.start, known.stop)
        yield group
    if fed.stop < latents:
        yield like  # It only tells the decoder that the run goes on, and is never decoded.
