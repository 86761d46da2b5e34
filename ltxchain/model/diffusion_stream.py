"""LTX-2.5's diffusion decoder as one exact stream over time.

A token attends only to its neighbours, so each block holds a few frames and goes on: nothing is blended, and memory
does not depend on length. Every operator is given one frame, and a frame's noise and rotation follow from its number.
So a frame is rounded alike wherever its stream starts, and however much the blocks hold.

Between the layers a frame is [rows, columns, channels]. Frames pass in bursts, which are those of one latent.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ltxchain.checkpoint.modules import Network
from ltxchain.kernels import neighbourhood
from ltxchain.model.costs import Grid
from ltxchain.model.diffusion_layout import DecoderStage, DiffusionLayout

_WAVE_BASE = 10_000  # of the rotations and of the timestep's sinusoids
_NOISE_SEED = 0  # Stored pieces depend on it.
_NOISE_THREADS = 2
_NOISE_AHEAD = 8  # frames


class _Frame(NamedTuple):
    number: int  # among its stage's frames of the timeline
    tokens: Tensor
    context: Callable[[], Tensor] | None = None  # in the last stage


# Whoever takes a burst empties it, so that no frame outlives its use.
_Bursts = Iterator[deque[_Frame]]


def decode_stream(
    network: Network,
    read: Callable[[int, int], Tensor],
    latents: int,
    frames: range,
    portion_bytes: int,
    kernels: str = "plain",
) -> Iterator[Tensor]:
    """These frames of a timeline of that many latents, each as [1, height, width, 3], from -1 to 1.

    `kernels` is a candidate of `neighbourhood_race` that has passed on the device.
    """
    layout, decoder, patch = DiffusionLayout(network), network.decoder, network.config.patch_size
    behind, weight = layout.frames_behind(frames, latents), decoder.conv_in.weight
    first = min(behind[0].given.start, latents - 1)
    _, rows, columns, _ = read(first, first + 1).shape
    grid = layout.grown((rows, columns))
    remade = layout.remade(grid, weight.itemsize, portion_bytes)

    def shared_in(number: int) -> _Shared:
        stage = layout.stages[number]
        rotate = _Rotation(grid[0] * stage.growth[1], grid[1] * stage.growth[2], network.config.head_dim, weight.device)
        attend = neighbourhood.named(kernels, (stage.window[1], stage.window[2]))
        return _Shared(stage, behind[number].length, rotate, attend, remade.keys)

    scale = layout.stages[-1].growth[1] * patch  # pixels along a latent's side
    noise = _drawn_ahead(behind[-1].given, (grid[0] * scale, grid[1] * scale), weight.dtype)

    def upsampled(number: int, tokens: Callable[[], Tensor]) -> _Frame:
        return _Frame(number, tokens())

    def noised(number: int, context: Callable[[], Tensor]) -> _Frame:
        tokens = decoder.conv_in_x_t(_to_patches(next(noise).to(weight.device), patch))
        return _Frame(number, tokens, context if remade.context else partial(_same, context()))

    bursts = _embedded(network, read, latents, behind[0].given, grid)
    for number, (blocks, upsampling) in enumerate(zip(decoder.det_stages, decoder.upsamples, strict=True)):
        shared = shared_in(number)
        for block, made in zip(blocks, behind[number].made, strict=True):
            bursts = _Block(block, shared, made).run(bursts)
        start = noised if upsampling is decoder.upsamples[-1] else upsampled
        bursts = _upsampling(upsampling.proj, shared.stage.stride, bursts, behind[number + 1].given, start)
    shared, modulation = shared_in(-1), _modulation(network)
    for block, made in zip(decoder.diff_blocks, behind[-1].made, strict=True):
        bursts = _ModulatedBlock(block, shared, made, modulation, block is decoder.diff_blocks[-1]).run(bursts)

    top, left = (grid[0] - rows) // 2 * scale, (grid[1] - columns) // 2 * scale
    for burst in bursts:
        while burst:
            pixels = _from_patches(decoder.conv_out(decoder.norm_out(burst.popleft().tokens)), patch)
            yield pixels[None, top : top + rows * scale, left : left + columns * scale]


def frame_noise(frame: int, size: tuple[int, int]) -> Tensor:
    """[height, width, 3]. It is drawn on the CPU, from nothing but the frame's number in its timeline."""
    generator = np.random.default_rng(np.random.SeedSequence(_NOISE_SEED, spawn_key=[frame]))
    return torch.from_numpy(generator.standard_normal((*size, 3), dtype=np.float32))


class _Rotation:
    """Turns pairs of a head's channels: a quarter of them by the frame, and the rest by the row and the column."""

    def __init__(self, rows: int, columns: int, head_width: int, device: torch.device) -> None:
        by_frame, by_side = head_width // 8, 3 * head_width // 16  # pairs
        down, across = (torch.outer(torch.arange(side), _frequencies(by_side)) for side in (rows, columns))
        angles = torch.cat(torch.broadcast_tensors(down[:, None, None], across[None, :, None]), dim=-1)
        self._in_space = _turns(angles).to(device)
        self._frequencies = _frequencies(by_frame).to(device)

    def __call__(self, x: Tensor, frame: int) -> Tensor:
        """`x` is [rows, columns, heads, head width], and may be overwritten. The result is in float32."""
        x = x.float().contiguous()
        pairs, by_frame = torch.view_as_complex(x.unflatten(-1, (-1, 2))), len(self._frequencies)
        pairs[..., :by_frame].mul_(_turns(frame * self._frequencies))
        pairs[..., by_frame:].mul_(self._in_space)
        return x


class _Shared(NamedTuple):
    """By the blocks of a stage."""

    stage: DecoderStage
    length: int  # frames in the timeline
    rotate: _Rotation
    attend: neighbourhood.Attention
    remakes_keys: bool


class _Block:
    """It makes each of its `frames` as soon as it has been given all that this frame attends to."""

    def __init__(self, weights: Network, shared: _Shared, frames: range) -> None:
        self._weights, self._shared, self._frames = weights, shared, frames
        self._inputs: dict[int, Tensor] = {}
        self._memory: Tensor | None = None  # keys and values, in a ring: [2, frames, rows, columns, heads, head width]
        self._remembered = 0  # It has the frames just before this one.

    def run(self, bursts: _Bursts) -> _Bursts:
        waiting = self._frames
        for burst in bursts:
            given = burst[-1].number + 1
            while burst:
                self._take(burst.popleft())
            while ready := [
                frame for frame in waiting[: self._shared.stage.growth[0]] if self._seen(frame).stop <= given
            ]:
                made, waiting = deque(map(self._make, ready)), waiting[len(ready) :]
                if self._shared.remakes_keys:
                    self._memory, self._remembered = None, 0
                yield made

    def _take(self, frame: _Frame) -> None:
        self._inputs[frame.number] = frame.tokens

    def _make(self, frame: int) -> _Frame:
        weights = self._weights
        x = weights.attn.proj(self._attended(frame)).add_(self._inputs[frame])
        first_kept = self._seen(frame + 1).start if self._shared.remakes_keys else frame + 1
        self._inputs = {number: tokens for number, tokens in self._inputs.items() if number >= first_kept}
        y = self._before_feed_forward(x)
        y = functional.silu(weights.mlp.w_gate(y), inplace=True).mul_(weights.mlp.w_up(y))
        return _Frame(frame, x.add_(weights.mlp.w_down(y)))

    def _attended(self, frame: int) -> Tensor:
        seen, attention, rotate = self._seen(frame), self._weights.attn, self._shared.rotate
        queries = attention.q_norm(self._projected(self._before_attention(self._inputs[frame]), 0))
        queries = rotate(queries, frame).to(queries.dtype)
        if self._memory is None:
            self._memory = queries.new_empty(2, len(seen), *queries.shape)
        keys, values = self._memory
        for number in range(max(self._remembered, seen.start), seen.stop):
            normed, place = self._before_attention(self._inputs[number]), number % len(seen)
            keys[place] = rotate(attention.k_norm(self._projected(normed, 1)), number)
            values[place] = self._projected(normed, 2)
            del normed
        self._remembered = seen.stop
        return self._shared.attend(queries, keys, values).flatten(2)

    def _projected(self, x: Tensor, third: int) -> Tensor:
        """The queries, the keys or the values, by head."""
        attention, width = self._weights.attn, x.shape[-1]
        rows = slice(third * width, (third + 1) * width)
        projected = functional.linear(x, attention.qkv.weight[rows], attention.qkv.bias[rows])
        return torch.unflatten(projected, -1, (-1, len(attention.q_norm.weight)))

    def _seen(self, frame: int) -> range:
        return neighbourhood.within(frame, self._shared.stage.window[0], self._shared.length)

    def _before_attention(self, x: Tensor) -> Tensor:
        return _normed(self._weights.norm1, x)

    def _before_feed_forward(self, x: Tensor) -> Tensor:
        return _normed(self._weights.norm2, x)


class _ModulatedBlock(_Block):
    """One of the last stage. It adds the context first, and hands that on unless it is the last block."""

    def __init__(self, weights: Network, shared: _Shared, frames: range, modulation: Tensor, is_last: bool) -> None:
        super().__init__(weights, shared, frames)
        rows = weights.scale_shift_table + modulation  # Rows 2, 5 and 6 were gates, and are not used.
        self._attention_gain, self._attention_shift = weights.norm1.weight * (1 + rows[0]), rows[1]
        self._feed_forward_gain, self._feed_forward_shift = weights.norm2.weight * (1 + rows[3]), rows[4]
        self._is_last = is_last
        self._contexts: dict[int, Callable[[], Tensor]] = {}

    def _take(self, frame: _Frame) -> None:
        assert frame.context is not None
        self._inputs[frame.number] = frame.tokens.add_(self._weights.context_proj(frame.context()))
        if frame.number in self._frames and not self._is_last:
            self._contexts[frame.number] = frame.context

    def _make(self, frame: int) -> _Frame:
        return super()._make(frame)._replace(context=self._contexts.pop(frame, None))

    def _before_attention(self, x: Tensor) -> Tensor:
        return _normed(self._weights.norm1, x, self._attention_gain).add_(self._attention_shift)

    def _before_feed_forward(self, x: Tensor) -> Tensor:
        return _normed(self._weights.norm2, x, self._feed_forward_gain).add_(self._feed_forward_shift)


def _embedded(network: Network, read: Callable[[int, int], Tensor], latents: int, frames: range, grid: Grid) -> _Bursts:
    """Past the timeline's end, the last latent repeats."""
    layer = network.decoder.conv_in
    for frame in frames:
        number = min(frame, latents - 1)
        latent = _grown(read(number, number + 1)[0], grid).to(layer.weight.device)
        yield deque(
            [_Frame(frame, layer((latent * network.latents_std + network.latents_mean).to(layer.weight.dtype)))]
        )


def _grown(latent: Tensor, grid: Grid) -> Tensor:
    """Its edges repeat on both sides, and the odd one comes after."""
    for side, wanted in enumerate(grid):
        length = latent.shape[side]
        places = (torch.arange(wanted) - (wanted - length) // 2).clamp(0, length - 1)
        latent = latent.index_select(side, places.to(latent.device))
    return latent


def _upsampling(
    layer: Network,
    stride: tuple[int, ...],
    bursts: _Bursts,
    wanted: range,
    start: Callable[[int, Callable[[], Tensor]], _Frame],
) -> _Bursts:
    """`start` makes a frame of the next stage, from its number and a function that gives its upsampled tokens."""
    # The layer's channels are (channel, frame, row, column). Here they are parted by frame, with the channel last.
    weights, biases = (
        x.unflatten(0, (-1, *stride)).movedim(0, 3).flatten(1, 3).contiguous() for x in (layer.weight, layer.bias)
    )

    def spread(tokens: Tensor, part: int) -> Tensor:
        cells = torch.unflatten(functional.linear(tokens, weights[part], biases[part]), -1, (*stride[1:], -1))
        return cells.transpose(1, 2).flatten(2, 3).flatten(0, 1)

    def frames_from(frame: _Frame) -> list[_Frame]:
        first = (frame.number - 1) * stride[0] + 1  # So the timeline's first frame makes only its last part.
        parts = [part for part in range(stride[0]) if first + part in wanted]
        return [start(first + part, partial(spread, frame.tokens, part)) for part in parts]

    for burst in bursts:
        made: deque[_Frame] = deque()
        while burst:
            made += frames_from(burst.popleft())
        yield made


def _same(tokens: Tensor) -> Tensor:
    return tokens


def _drawn_ahead(frames: range, size: tuple[int, int], dtype: torch.dtype) -> Iterator[Tensor]:
    """On other threads, since drawing a large frame's noise takes about as long as a card takes to decode it."""
    with ThreadPoolExecutor(_NOISE_THREADS, "ltxchain-noise") as pool:
        started = (pool.submit(lambda frame: frame_noise(frame, size).to(dtype), frame) for frame in frames)
        ahead = deque(islice(started, _NOISE_AHEAD))
        while ahead:
            ahead += islice(started, 1)
            yield ahead.popleft().result()


def _modulation(network: Network) -> Tensor:
    """[7, channels], which every block of the last stage adds to its own table. There is one step, from pure noise."""
    decoder = network.decoder
    embedder = decoder.t_embedder.mlp
    angles = network.config.timestep * _frequencies(embedder[0].in_features // 2)
    embedded = embedder(torch.cat([angles.cos(), angles.sin()]).to(embedder[0].weight))
    return decoder.shared_adaln.proj(functional.silu(embedded)).view_as(decoder.diff_blocks[0].scale_shift_table)  # type: ignore[no-any-return]


def _frequencies(count: int) -> Tensor:
    """In float64, which keeps the angles of a long film's last frames as exact as those of its first."""
    return torch.exp(torch.arange(count, dtype=torch.float64) * (-math.log(_WAVE_BASE) / count))


def _turns(angles: Tensor) -> Tensor:
    return torch.complex(angles.cos().float(), angles.sin().float())


def _normed(norm: Network, x: Tensor, gain: Tensor | None = None) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], norm.weight if gain is None else gain, norm.eps)


def _to_patches(pixels: Tensor, size: int) -> Tensor:
    """A patch's channels are (colour, column, row)."""
    rows, columns = (side // size for side in pixels.shape[:2])
    return pixels.view(rows, size, columns, size, -1).permute(0, 2, 4, 3, 1).flatten(2)


def _from_patches(patches: Tensor, size: int) -> Tensor:
    rows, columns, _ = patches.shape
    return patches.view(rows, columns, -1, size, size).permute(0, 4, 1, 3, 2).reshape(rows * size, columns * size, -1)
