"""The arithmetic and the working memory of each piece of work, from shapes alone.

Memory is what is alive at the worst moment, weights aside. tests/test_forecast.py holds these
figures against a weightless run of the real shapes.
"""

import math
from typing import NamedTuple

from ltxchain.model import audio_codec, video_codec
from ltxchain.model.modules import Network
from ltxchain.model.text import TEXT_POSITIONS

Grid = tuple[int, int]  # rows and columns of latents


class Arithmetic(NamedTuple):
    """Operations, counting a multiplication and an addition as two."""

    linear: int  # in the layers that quantising speeds up
    other: int


def step_arithmetic(transformer: Network, video_tokens: int, audio_tokens: int) -> Arithmetic:
    config, n, m, text = transformer.config, video_tokens, audio_tokens, TEXT_POSITIONS
    v, a = config.cross_attention_dim, config.audio_cross_attention_dim
    linear = n * (14 * v * v + 4 * v * a) + m * 18 * a * a + 2 * text * (v * v + a * a)
    attention = 2 * (n * (n + text) * v + m * (m + text) * a + 2 * n * m * a)
    return Arithmetic(2 * linear * config.num_layers, 2 * attention * config.num_layers)


def decode_arithmetic(vae: Network, latents: int, grid: Grid) -> int:
    return sum(
        2 * 27 * layer.channels * layer.out_channels * layer.pixels * (layer.frames * (latents - 1) + 1)
        for layer in _decoder_convolutions(vae, grid)
    )


def denoise_bytes(
    transformer: Network, frames: int, grid: Grid, audio_tokens: int, precision: str, piece_tokens: int | None
) -> int:
    config, size = transformer.config, _itemsize(precision)
    v, a = config.cross_attention_dim, config.audio_cross_attention_dim
    per_frame = math.prod(grid)
    tokens = frames * per_frame
    unit = tokens * v * size  # one copy of the video's hidden state
    piece = min(frames, max(1, (piece_tokens or tokens) // per_frame)) * per_frame * v * size
    # The state in and out of the block, the rotary tables, and the sampler's float32 latents.
    held = 3 * unit + 6 * tokens * config.in_channels * 4
    feed_forward = unit + piece * {"int8": 15, "fp8": 15}.get(precision, 9)
    unpacked_weight = 4 * v * v * {"fp8": 2, "nf4": 4}.get(precision, 0)
    small = (7 * TEXT_POSITIONS * (v + a) + 40 * (audio_tokens * a + frames * v)) * size
    return int(held + max((7.5 if precision == "int8" else 6) * unit, feed_forward) + unpacked_weight + small)


def upsample_bytes(upsampler: Network, frames: int, grid: Grid, precision: str) -> int:
    """`grid` is the result's."""
    return int(5 * frames * math.prod(grid) * upsampler.config.mid_channels * _itemsize(precision))


def gemma_bytes(gemma: Network, tokens: int, precision: str, text_precision: str) -> int:
    """For prompts of `tokens` in all."""
    config, size, longest = gemma.config, _itemsize(precision), min(tokens, TEXT_POSITIONS)
    per_token = config.hidden_size * (config.num_hidden_layers + 1) * size
    unpacked = config.hidden_size * config.intermediate_size * {"int8": 2, "nf4": 4}.get(text_precision, 0)
    layer = longest * (3 * config.intermediate_size * size + 16 * config.hidden_size * 4) + unpacked
    return int(tokens * per_token + max(2 * longest * per_token, layer))


def connector_bytes(connector: Network, prompts: int, precision: str) -> int:
    return int((3 * prompts + 14) * TEXT_POSITIONS * connector.inner_dim * _itemsize(precision))


def video_decode_bytes(vae: Network, grid: Grid, precision: str, piece_bytes: int) -> int:
    """Two frames kept for every convolution, and a piece at work in one, with the rest of it waiting."""
    kept = waiting = working = 0
    for layer in _decoder_convolutions(vae, grid):
        frame, out_frame = (
            channels * layer.pixels * _itemsize(precision) for channels in (layer.channels, layer.out_channels)
        )
        frames = min(max(1, piece_bytes // frame), layer.frames * video_codec.PIECE_LATENTS + 2 * layer.frames)
        kept += 2 * frame
        working = max(working, (4 * frames + 8) * frame + 2 * (frames + 1) * out_frame)
        waiting += (frames + 1) * out_frame if out_frame > frame else 0
    return kept + waiting + working


def video_encode_bytes(vae: Network, frames: int, grid: Grid, precision: str) -> int:
    channels, pixels, kept = vae.config.latent_channels, math.prod(grid) * 64, 0
    first = channels * pixels
    for stage in (*vae.encoder.down_blocks, vae.encoder.mid_block):
        kept += (4 * len(stage.resnets) + 2) * channels * pixels
        for layer in getattr(stage, "downsamplers", ()):
            channels = layer.conv.out_channels * math.prod(layer.stride)
            pixels //= math.prod(layer.stride[1:])
    pictures = min(frames, 8) * math.prod(grid) * 32 * 32 * 3
    return int((kept + (5 * min(frames, 8) + 4) * first + 3 * pictures) * _itemsize(precision))


def audio_vae_bytes(vae: Network) -> int:
    frames = 4 * (audio_codec.PIECE_LATENTS + 100)
    return int(8 * frames * vae.config.mel_bins * vae.config.base_channels * vae.config.ch_mult[1] * 4)


def vocoder_bytes(vocoder: Network) -> int:
    widest = 0
    for generator, rate in ((vocoder.vocoder, 100), (vocoder.bwe_generator, 200)):
        channels = generator.config.hidden_channels
        for factor in generator.config.upsample_factors:
            channels, rate = channels // 2, rate * factor
            widest = max(widest, channels * rate)
    seconds = (audio_codec.PIECE_LATENTS + 50) // 25
    return seconds * (16 * widest + 4 * 257 * 2 * 200 + 8 * audio_codec.DECODER_RATE) * 4


class _Convolution(NamedTuple):
    channels: int
    out_channels: int
    pixels: int
    frames: int  # for each latent


def _decoder_convolutions(vae: Network, grid: Grid) -> list[_Convolution]:
    decoder, pixels, frames = vae.decoder, math.prod(grid), 1
    found = []

    def add(layer: Network) -> None:
        found.append(_Convolution(layer.in_channels, layer.out_channels, pixels, frames))

    add(decoder.conv_in)
    for stage in (decoder.mid_block, *decoder.up_blocks):
        for layer in getattr(stage, "upsamplers", ()):
            add(layer.conv)
            frames, pixels = frames * layer.stride[0], pixels * math.prod(layer.stride[1:])
        for block in stage.resnets:
            add(block.conv1)
            add(block.conv2)
    add(decoder.conv_out)
    return found


def _itemsize(precision: str) -> int:
    return 4 if precision == "fp32" else 2
