"""The video encoder and decoder as exact streams over time, and the latent upsampler.

Both codecs are convolutions and per-pixel norms, so each layer keeps its last two frames and goes
on: nothing is computed twice, nothing is blended, and memory does not depend on length.

Latents are normalised, [frames, rows, columns, channels]. Pixels are [frames, height, width, 3],
from -1 to 1. Inside, pieces are [1, channels, frames, height, width], with channels last in memory.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from ltxchain.checkpoint.modules import Network
from ltxchain.model.attention import rms_norm

PIECE_LATENTS = 4  # fed to the decoder at a time


def decode_stream(vae: Network, latents: Iterable[Tensor], piece_bytes: int) -> Iterator[Tensor]:
    """Pixels for pieces of one timeline. No layer takes more than `piece_bytes` at once, or else one frame."""
    decoder = vae.decoder
    layers: list[_Layer] = [_Convolution(decoder.conv_in)]
    for stage in (decoder.mid_block, *decoder.up_blocks):
        layers += [_Upsampling(layer) for layer in getattr(stage, "upsamplers", ())]
        layers += [_Residual(block) for block in stage.resnets]
    layers.append(_Convolution(decoder.conv_out, activated=True))

    for piece, following in pairwise(chain(latents, [None])):
        assert piece is not None
        # Depth first, so that at most one piece waits at each layer.
        waiting = [(0, _denormalise(vae, piece, decoder.conv_in.conv.weight), following is None)]
        while waiting:
            depth, x, last = waiting.pop()
            frames = max(1, piece_bytes * x.shape[2] // x.nbytes)
            if depth == len(layers):
                size = decoder.patch_size
                x = _frames(x).unflatten(-1, (-1, size, size))
                yield x.permute(0, 1, 5, 2, 4, 3).flatten(3, 4).flatten(1, 2)
            elif x.shape[2] > frames:
                waiting += [(depth, x[:, :, frames:], last), (depth, x[:, :, :frames], False)]
            elif (result := layers[depth].push(x, last)) is not None:
                waiting.append((depth + 1, result, last))
                del result


def encode(vae: Network, pixels: Iterable[Tensor], piece_bytes: int = sys.maxsize) -> Tensor:
    """Latents for pieces of one clip of 8k+1 frames. No layer takes more than `piece_bytes`, or else one frame."""
    encoder, size = vae.encoder, vae.encoder.patch_size
    layers: list[Callable[[Tensor], Tensor | None]] = [_CausalConvolution(encoder.conv_in)]
    for stage in (*encoder.down_blocks, encoder.mid_block):
        layers += [_CausalResidual(block) for block in stage.resnets]
        layers += [_Downsampling(layer) for layer in getattr(stage, "downsamplers", ())]
    layers.append(_CausalConvolution(encoder.conv_out, activated=True))

    weight, latents = encoder.conv_in.conv.weight, []

    def push(piece: Tensor) -> None:
        patches = piece.to(weight).unflatten(2, (-1, size)).unflatten(1, (-1, size))
        x = _piece(patches.permute(0, 1, 3, 5, 4, 2).flatten(3))
        for layer in layers:
            if (out := layer(x)) is None:
                return
            x = out
        latents.append(_normalise(vae, x[:, :-1]))  # the last channel is the variance

    for given in pixels:
        widest_frame = given.shape[1] * given.shape[2] // size**2 * len(weight) * weight.itemsize
        for piece in given.split(min(len(given), max(1, piece_bytes // widest_frame))):
            push(piece)
    return torch.cat(latents)


def upsample(vae: Network, upsampler: Network, latents: Tensor) -> Tensor:
    """Twice the rows and columns. Of `vae`, only the statistics are used."""
    return _normalise(vae, upsampler(_denormalise(vae, latents, upsampler.initial_conv.weight)))


class _Layer(Protocol):
    def push(self, x: Tensor, last: bool) -> Tensor | None:
        """The frames that `x` completes, if any."""


class _History:
    """Puts a piece behind the two frames before it. The first and last frames repeat as padding."""

    def __init__(self, causal: bool = False) -> None:
        self._padding = 2 if causal else 1
        self._tail: Tensor | None = None

    def join(self, x: Tensor, last: bool) -> Tensor:
        frames = _frames(x)
        before = [frames[:1]] * self._padding if self._tail is None else [self._tail]
        joined = torch.cat([*before, frames, *[frames[-1:]] * last])
        self._tail = None if last else joined[-2:].clone()
        return _piece(joined)


class _Convolution:
    def __init__(self, layer: Network, activated: bool = False) -> None:
        self._convolve, self._activated, self._history = layer.conv, activated, _History()

    def push(self, x: Tensor, last: bool) -> Tensor | None:
        x = self._history.join(_activate(x) if self._activated else x, last)
        return self._convolve(x) if x.shape[2] > 2 else None


class _Residual:
    """Its output lags two frames, so the frames that the first convolution keeps serve the skip path too."""

    def __init__(self, block: Network) -> None:
        self._first, self._history = block.conv1.conv, _History()
        self._second = _Convolution(block.conv2, activated=True)

    def push(self, x: Tensor, last: bool) -> Tensor | None:
        x = self._history.join(x, last)
        if x.shape[2] < 3 or (out := self._second.push(self._first(_activate(x)), last)) is None:
            return None
        end = x.shape[2] - (1 if last else 2)
        return out.add_(x[:, :, end - out.shape[2] : end])


class _Upsampling:
    def __init__(self, layer: Network) -> None:
        self._convolution, self._stride = _Convolution(layer.conv), layer.stride
        self._surplus = layer.stride[0] - 1  # the first latent stands for one frame only

    def push(self, x: Tensor, last: bool) -> Tensor | None:
        if (out := self._convolution.push(x, last)) is None:
            return None
        out = _frames(out).unflatten(-1, (-1, *self._stride)).permute(0, 4, 1, 5, 2, 6, 3)
        out = out.contiguous().flatten(4, 5).flatten(2, 3).flatten(0, 1)[self._surplus :]
        self._surplus = 0
        return _piece(out)


class _CausalConvolution:
    def __init__(self, layer: Network, activated: bool = False) -> None:
        self._convolve: Callable[[Tensor], Tensor] = layer.conv
        self._activated, self._history = activated, _History(causal=True)

    def __call__(self, x: Tensor) -> Tensor:
        return self._convolve(self._history.join(_activate(x) if self._activated else x, last=False))


class _CausalResidual:
    def __init__(self, block: Network) -> None:
        self._first, self._second = (_CausalConvolution(c, activated=True) for c in (block.conv1, block.conv2))

    def __call__(self, x: Tensor) -> Tensor:
        return self._second(self._first(x)).add_(x)


class _Downsampling:
    def __init__(self, layer: Network) -> None:
        self._convolution, self._layer = _CausalConvolution(layer.conv), layer
        self._missing = layer.stride[0] - 1  # the first frame makes a latent of its own
        self._odd: Tensor | None = None  # a frame that waits for its pair

    def __call__(self, x: Tensor) -> Tensor | None:
        if self._missing:
            self._odd, self._missing = x[:, :, :1], 0
        if self._odd is not None:
            x, self._odd = torch.cat([self._odd, x], dim=2), None
        if x.shape[2] % self._layer.stride[0]:
            x, self._odd = x[:, :, :-1], x[:, :, -1:].clone()
        if not x.shape[2]:
            return None
        out = self._convolution(x)
        skip = self._fold(x).unflatten(-1, (-1, self._layer.group_size)).mean(dim=-1)
        return _piece(self._fold(out) + skip)

    def _fold(self, x: Tensor) -> Tensor:
        t, h, w = self._layer.stride
        x = _frames(x).unflatten(2, (-1, w)).unflatten(1, (-1, h)).unflatten(0, (-1, t))
        return x.permute(0, 2, 4, 6, 1, 3, 5).flatten(3)


def _frames(piece: Tensor) -> Tensor:
    return piece[0].permute(1, 2, 3, 0)


def _piece(frames: Tensor) -> Tensor:
    return frames[None].permute(0, 4, 1, 2, 3)


def _activate(x: Tensor) -> Tensor:
    return _piece(functional.silu(rms_norm(_frames(x), eps=1e-8), inplace=True))


def _denormalise(vae: Network, latents: Tensor, like: Tensor) -> Tensor:
    return _piece((latents.to(like.device) * vae.latents_std + vae.latents_mean).to(like.dtype))


def _normalise(vae: Network, piece: Tensor) -> Tensor:
    return (_frames(piece).float() - vae.latents_mean) / vae.latents_std  # type: ignore[no-any-return]
