"""The diffusion decoder from shapes alone: which frames each layer makes, and the arithmetic and the memory in that.

It has five stages of blocks. The first four turn the latents into a context, each ending in an upsampling, and the
fifth turns noise into pixels under that context.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ltxchain.checkpoint.modules import Network
from ltxchain.kernels import neighbourhood
from ltxchain.kernels.neighbourhood import within
from ltxchain.model.costs import Grid

_WIDENING = 4  # of a block's feed-forward layer
_MASK_BYTES = 2**23  # more than the plain attention's masks take


class DecoderStage(NamedTuple):
    """Sides are (frames, rows, columns)."""

    channels: int
    depth: int
    window: tuple[int, ...]  # that a token attends to
    growth: tuple[int, ...]  # tokens for each latent
    stride: tuple[int, ...]  # of the upsampling after it

    def tokens(self, grid: Grid) -> int:
        """In a frame."""
        return math.prod(grid) * math.prod(self.growth[1:])


class StageFrames(NamedTuple):
    """What a stream takes of one stage, in that stage's own frames."""

    length: int  # of the whole timeline
    given: range  # to the first block
    made: list[range]  # by each block


class Remade(NamedTuple):
    """What blocks make again, so as not to hold it. Neither changes a bit of the picture."""

    keys: bool  # and values, for each burst of frames: about a tenth more arithmetic, and half the memory
    context: bool  # in each block of the last stage: a twentieth more, and a fifth less


@dataclass(frozen=True)
class DiffusionLayout:
    skeleton: Network  # It needs no weights.

    @cached_property
    def stages(self) -> list[DecoderStage]:
        config, stages = self.skeleton.config, []
        growth: tuple[int, ...] = 1, 1, 1
        strides = *config.upsample_strides, (1, 1, 1)
        for channels, depth, window, stride in zip(
            config.stage_channels, config.stage_depths, config.stage_kernels, strides, strict=True
        ):
            stages.append(DecoderStage(channels, depth, tuple(window), growth, tuple(stride)))
            growth = tuple(n * by for n, by in zip(growth, stride, strict=True))
        return stages

    def grown(self, grid: Grid) -> Grid:
        """Latents that are smaller than the first stage's window grow to it, by repeating their edges."""
        _, rows, columns = self.stages[0].window
        return max(grid[0], rows), max(grid[1], columns)

    def frames_behind(self, frames: range, latents: int) -> list[StageFrames]:
        """For each stage, all that these frames of the picture depend on. Towards the picture, that narrows."""
        window, found = self.stages[0].window[0], []
        for stage in reversed(self.stages):
            # The first four stages see the last latent repeated, so that no window of theirs is moved by the end.
            repeats = 0 if stage is self.stages[-1] else window // 2 * 2
            length, stride = (max(latents, window) + repeats - 1) * stage.growth[0] + 1, stage.stride[0]
            frames = range(-(-frames.start // stride), -(-frames[-1] // stride) + 1)  # The first makes only one.
            made: list[range] = []
            for _ in range(stage.depth):
                made.insert(0, frames)
                first, last = (within(frame, stage.window[0], length) for frame in (frames.start, frames[-1]))
                frames = range(first.start, last.stop)
            found.append(StageFrames(length, frames, made))
        return found[::-1]

    def remade(self, grid: Grid, value_bytes: int, portion_bytes: int) -> Remade:
        """The planner makes portions smaller until the decoder fits, so they say how short memory is."""
        last = self.stages[-1]
        frame = last.tokens(self.grown(grid)) * last.channels * value_bytes
        return Remade(keys=frame > portion_bytes, context=frame > 8 * portion_bytes)

    def frame_operations(self, grid: Grid) -> int:
        """For one frame of a stream that is under way."""
        frames = [[stage.growth[0]] * stage.depth for stage in self.stages]
        return self._operations(frames, grid) // self.stages[-1].growth[0]

    def stream_operations(self, frames: range, latents: int, grid: Grid) -> int:
        """For a stream of these frames, with all that its layers make before and after them."""
        return self._operations([list(map(len, stage.made)) for stage in self.frames_behind(frames, latents)], grid)

    def _operations(self, frames: list[list[int]], grid: Grid) -> int:
        """`frames` has how many each block of each stage makes."""
        grid, total = self.grown(grid), 0
        for stage, counts, following in zip(self.stages, frames, [*self.stages[1:], None], strict=True):
            width = stage.channels
            block = (4 + 3 * _WIDENING + (following is None)) * width**2 + 2 * math.prod(stage.window) * width
            upsampling = width * math.prod(stage.stride) * following.channels if following else 0
            total += 2 * stage.tokens(grid) * (block * sum(counts) + upsampling * counts[-1])
        return total

    def working_bytes(self, grid: Grid, value_bytes: int, portion_bytes: int, meanwhile: int) -> int:
        """What every block holds between bursts, and one block at work. Between them, other work needs `meanwhile`."""
        config, remade, grid = self.skeleton.config, self.remade(grid, value_bytes, portion_bytes), self.grown(grid)
        frames = [stage.tokens(grid) * stage.channels * value_bytes for stage in self.stages]  # the bytes of one
        reordered = sum(layer.proj.weight.numel() for layer in self.skeleton.decoder.upsamples) * value_bytes
        held, most = _MASK_BYTES + reordered, meanwhile
        for stage, frame in zip(self.stages, frames, strict=True):
            seen, burst, columns = stage.window[0], stage.growth[0], grid[1] * stage.growth[2]
            held += (stage.depth * (seen - 1 if remade.keys else 2 * seen + seen // 2) + burst) * frame
            held += stage.tokens(grid) * config.head_dim * 3  # rotations: complex64, for three quarters of the pairs
            # Beside a few frames: the feed-forward layer's two halves, or the plain attention's copies.
            gathered = neighbourhood.gathered_columns(seen, columns, stage.window[2]) / columns
            most = max(most, int((4 + 2 * max(_WIDENING, gathered) + (2 * seen if remade.keys else 0)) * frame))
        # The context waits for the last block, which trails the first. The picture's reader holds some frames too.
        *_, before, last = self.stages
        waiting = last.window[0] // 2 * (last.depth - 1) + last.growth[0]
        context = (waiting // before.stride[0] + 1) * frames[-2] if remade.context else waiting * frames[-1]
        pictures = 4 * last.tokens(grid) * config.out_channels * config.patch_size**2 * value_bytes
        return int(held + context + pictures + most)
