"""The video encoder and decoder as exact streams over time, and the latent upsampler.

Both codecs are convolutions and per-pixel norms, so each layer keeps its last two frames and goes
on: nothing is computed twice, nothing is blended, and memory does not depend on length.

Latents are normalised, [frames, rows, columns, channels]. Pixels are [frames, height, width, 3],
from -1 to 1. Between the layers, too, frames come first and channels last.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ltxchain.checkpoint.modules import Network
from ltxchain.kernels import codec_kernels
from ltxchain.kernels.codec_kernels import CodecKernels, places

GROUP_LATENTS = 4  # fed to the decoder at a time
_PLAIN = codec_kernels.named("plain")


class ConvolutionShape(NamedTuple):
    channels: int
    out_channels: int
    growth: tuple[int, ...] = (1, 1, 1)  # the frames, rows and columns that each of its results is then spread over


def decoder_convolutions(vae: Network) -> list[ConvolutionShape]:
    """In order. Each is 3x3x3, and so holds one frame back. `vae` needs no weights."""
    return [shape for layer in _decoder_layers(vae, _PLAIN) for shape in layer.shapes]


def activated_widths(vae: Network) -> set[int]:
    """The numbers of channels at which the decoder's kernels run."""
    return {shape.channels for shape in decoder_convolutions(vae)[1:]}


def decode_stream(
    vae: Network, latents: Iterable[Tensor], portion_bytes: int, kernels: str = "plain"
) -> Iterator[Tensor]:
    """Pixels for pieces of one timeline. No layer takes more than `portion_bytes` at once, or else one frame.

    Nor does their reader, counted in float32. `kernels` is a candidate of `codec_race` that has passed on the device.
    """
    layers, size = _decoder_layers(vae, codec_kernels.named(kernels)), vae.decoder.patch_size
    for piece, following in pairwise(chain(latents, [None])):
        assert piece is not None
        # Depth first, so that at most one piece waits at each layer.
        waiting = [(0, _denormalise(vae, piece, vae.decoder.conv_in.conv.weight), following is None)]
        while waiting:
            depth, x, last = waiting.pop()
            value_bytes = 4 if depth == len(layers) else x.itemsize
            frames = max(1, portion_bytes // (x.shape[1:].numel() * value_bytes))
            if len(x) > frames:
                waiting += [(depth, x[frames:], last), (depth, x[:frames], False)]
            elif depth == len(layers):
                yield x.unflatten(-1, (size, size, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)
            elif (result := layers[depth].push(x, last)) is not None:
                waiting.append((depth + 1, result, last))
                del result


def encode(vae: Network, pixels: Iterable[Tensor], portion_bytes: int = sys.maxsize) -> Tensor:
    """Latents for pieces of one clip of 8k+1 frames. No layer takes more than `portion_bytes`, or else one frame."""
    encoder, size = vae.encoder, vae.encoder.patch_size
    layers: list[Callable[[Tensor], Tensor | None]] = [_CausalConvolution(encoder.conv_in)]
    for stage in (*encoder.down_blocks, encoder.mid_block):
        layers += [_CausalResidual(block) for block in stage.resnets]
        layers += [_Downsampling(layer) for layer in getattr(stage, "downsamplers", ())]
    layers.append(_CausalConvolution(encoder.conv_out, activated=True))

    weight, latents = encoder.conv_in.conv.weight, []

    def push(piece: Tensor) -> None:
        patches = piece.to(weight).unflatten(2, (-1, size)).unflatten(1, (-1, size))
        x = patches.permute(0, 1, 3, 5, 4, 2).flatten(3)
        for layer in layers:
            if (out := layer(x)) is None:
                return
            x = out
        latents.append(_normalise(vae, x[..., :-1]))  # the last channel is the variance

    for given in pixels:
        widest_frame = given.shape[1] * given.shape[2] // size**2 * len(weight) * weight.itemsize
        for piece in given.split(min(len(given), max(1, portion_bytes // widest_frame))):
            push(piece)
    return torch.cat(latents)


def upsample(vae: Network, upsampler: Network, latents: Tensor) -> Tensor:
    """Twice the rows and columns. Of `vae`, only the statistics are used."""
    return _normalise(vae, _frames(upsampler(_piece(_denormalise(vae, latents, upsampler.initial_conv.weight)))))


class _Layer(Protocol):
    shapes: list[ConvolutionShape]

    def push(self, x: Tensor, last: bool) -> Tensor | None:
        """The frames that `x` completes, if any."""


def _decoder_layers(vae: Network, kernels: CodecKernels) -> list[_Layer]:
    decoder = vae.decoder
    layers: list[_Layer] = [_Convolution(decoder.conv_in.conv)]
    for stage in (decoder.mid_block, *decoder.up_blocks):
        layers += [_Upsampling(layer) for layer in getattr(stage, "upsamplers", ())]
        layers += [_Residual(block, kernels) for block in stage.resnets]
    return [*layers, _ToPatches(decoder.conv_out.conv, decoder.patch_size, kernels)]


class _Window:
    """What a convolution sees: a piece behind the two frames before it. The first and last frames repeat as padding.

    With `kernels` the piece is activated, straight into its place.
    """

    def __init__(self, kernels: CodecKernels | None = None, causal: bool = False) -> None:
        self._kernels = kernels
        self._padding = 2 if causal else 1
        self._tail: Tensor | None = None

    def around(self, x: Tensor, last: bool, bias: Tensor | None = None) -> Tensor:
        start = self._padding if self._tail is None else len(self._tail)
        stop = start + len(x)
        window = x.new_empty(stop + 1 if last else stop, *x.shape[1:])
        if self._kernels:
            self._kernels.activate([x], bias, window[start:stop])
        else:
            window[start:stop] = x
        window[:start] = window[start] if self._tail is None else self._tail
        if last:
            window[-1] = window[-2]
        self._tail = None if last else window[-2:].clone()
        return window


class _Convolution:
    def __init__(self, layer: Network) -> None:
        self._layer, self._window = layer, _Window()
        self.shapes = [_shape(layer)]

    def push(self, x: Tensor, last: bool) -> Tensor | None:
        window = self._window.around(x, last)
        return _frames(self._layer(_piece(window))) if len(window) > 2 else None


class _Residual:
    """Its output lags two frames, so the frames that the first convolution keeps serve the skip path too."""

    def __init__(self, block: Network, kernels: CodecKernels) -> None:
        self._first, self._second, self._kernels = block.conv1.conv, block.conv2.conv, kernels
        self._tail: Tensor | None = None  # of the input, as it came
        self._window = _Window(kernels)  # the second convolution's
        self.shapes = [_shape(self._first), _shape(self._second)]

    def push(self, x: Tensor, last: bool) -> Tensor | None:
        x = x.contiguous()
        parts = [x[:1] if self._tail is None else self._tail, x]
        if last:
            parts.append(x[-1:])
        count = sum(map(len, parts))
        self._tail = None if last else torch.cat(_between(parts, count - 2, count))
        if count < 3:
            return None

        # One name for every step's result, so that each is freed as the next is made.
        out = x.new_empty(count, *x.shape[1:])
        self._kernels.activate(parts, None, out)
        out, bias = self._convolve(self._first, out)
        out = self._window.around(out, last, bias)
        if len(out) < 3:
            return None
        out, bias = self._convolve(self._second, out)
        end = count - (1 if last else 2)
        for skip, place in places(_between(parts, end - len(out), end), out):
            self._kernels.add(place, bias, skip)
        return out

    def _convolve(self, layer: Network, window: Tensor) -> tuple[Tensor, Tensor | None]:
        """With the bias, if that is still to be added."""
        if self._kernels.wants_bias:
            return _convolve(layer, window, layer.weight, None).contiguous(), layer.bias
        return _convolve(layer, window, layer.weight, layer.bias), None


class _Upsampling:
    def __init__(self, layer: Network) -> None:
        self._convolution, self._stride = _Convolution(layer.conv.conv), layer.stride
        self._surplus = layer.stride[0] - 1  # the first latent stands for one frame only
        self.shapes = [_shape(layer.conv.conv)._replace(growth=tuple(layer.stride))]

    def push(self, x: Tensor, last: bool) -> Tensor | None:
        if (out := self._convolution.push(x, last)) is None:
            return None
        unfolded: Tensor = out.unflatten(-1, (-1, *self._stride)).permute(0, 4, 1, 5, 2, 6, 3)
        frames = unfolded.contiguous().flatten(4, 5).flatten(2, 3).flatten(0, 1)[self._surplus :]
        self._surplus = 0
        return frames


class _ToPatches:
    """The last convolution. A patch comes out as (row, column, colour), so that whole rows of it are copied at once."""

    def __init__(self, layer: Network, size: int, kernels: CodecKernels) -> None:
        self._layer, self._size, self._window = layer, size, _Window(kernels)
        self.shapes = [_shape(layer)]

    def push(self, x: Tensor, last: bool) -> Tensor | None:
        window = self._window.around(x, last)
        if len(window) < 3:
            return None
        weight = self._reordered(self._layer.weight).contiguous(memory_format=torch.channels_last_3d)
        return _convolve(self._layer, window, weight, self._reordered(self._layer.bias))

    def _reordered(self, by_channel: Tensor) -> Tensor:
        """The checkpoint's order is (colour, column, row)."""
        return torch.unflatten(by_channel, 0, (-1, self._size, self._size)).transpose(0, 2).flatten(0, 2)


class _CausalConvolution:
    def __init__(self, layer: Network, activated: bool = False) -> None:
        self._layer, self._window = layer.conv, _Window(_PLAIN if activated else None, causal=True)

    def __call__(self, x: Tensor) -> Tensor:
        return _frames(self._layer(_piece(self._window.around(x, last=False))))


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
            self._odd, self._missing = x[:1], 0
        if self._odd is not None:
            x, self._odd = torch.cat([self._odd, x]), None
        if len(x) % self._layer.stride[0]:
            x, self._odd = x[:-1], x[-1:].clone()
        if not len(x):
            return None
        out = self._convolution(x)
        skip: Tensor = self._fold(x).unflatten(-1, (-1, self._layer.group_size)).mean(dim=-1)
        return self._fold(out) + skip

    def _fold(self, x: Tensor) -> Tensor:
        t, h, w = self._layer.stride
        x = x.unflatten(2, (-1, w)).unflatten(1, (-1, h)).unflatten(0, (-1, t))
        return x.permute(0, 2, 4, 6, 1, 3, 5).flatten(3)


def _shape(layer: Network) -> ConvolutionShape:
    return ConvolutionShape(layer.in_channels, layer.out_channels)


def _convolve(layer: Network, window: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """With the layer's padding of rows and columns."""
    return _frames(layer._conv_forward(_piece(window), weight, bias))


def _between(parts: Sequence[Tensor], start: int, stop: int) -> list[Tensor]:
    """Views of those frames, counted through all the parts."""
    found = []
    for part in parts:
        if start < len(part) and stop > 0:
            found.append(part[max(start, 0) : stop])
        start, stop = start - len(part), stop - len(part)
    return found


def _frames(piece: Tensor) -> Tensor:
    return piece[0].permute(1, 2, 3, 0)


def _piece(frames: Tensor) -> Tensor:
    """[1, channels, frames, height, width], as PyTorch's layers take it. Channels stay last in memory."""
    return frames[None].permute(0, 4, 1, 2, 3)


def _denormalise(vae: Network, latents: Tensor, like: Tensor) -> Tensor:
    return (latents.to(like.device) * vae.latents_std + vae.latents_mean).to(like.dtype)  # type: ignore[no-any-return]


def _normalise(vae: Network, latents: Tensor) -> Tensor:
    return (latents.float() - vae.latents_mean) / vae.latents_std  # type: ignore[no-any-return]
