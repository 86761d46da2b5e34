"""The arithmetic and the working memory of each portion of work, from shapes alone.

Memory is what is alive at the worst moment, weights aside. tests/placement/test_forecast.py holds these
figures against a weightless run of the real shapes.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ltxchain.checkpoint.branches import BranchLayer
from ltxchain.checkpoint.configs import TEXT_POSITIONS
from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.precision import BF16, FP8, INT8, Precision
from ltxchain.model import audio_codec, video_codec
from ltxchain.recipe import Stage

Grid = tuple[int, int]  # rows and columns of latents

# Latents of context around a portion of sound.
_MEL_MARGIN, _VOCODER_MARGINS = 40, 40
# The four times wider hidden state, and its 8-bit copy. The library also holds the layer's input and its result.
_FUSED_FEED_FORWARD_COPIES = {"triton": 6, "library": 8}
# By the module of a block: whose tokens its queries are, and whose its keys and values.
_ATTENDS = {
    **dict.fromkeys(("attn1", "ff"), ("video", "video")),
    **dict.fromkeys(("audio_attn1", "audio_ff"), ("audio", "audio")),
    "attn2": ("video", "text"),
    "audio_attn2": ("audio", "text"),
    "audio_to_video_attn": ("video", "audio"),
    "video_to_audio_attn": ("audio", "video"),
}


class Arithmetic(NamedTuple):
    """Operations, counting a multiplication and an addition as two."""

    linear: int  # in the layers that quantising speeds up
    other: int


def step_arithmetic(transformer: Network, video_tokens: int, audio_tokens: int) -> Arithmetic:
    """Of a step with one pass."""
    return stage_arithmetic(transformer, Stage(1, ()), video_tokens, audio_tokens)


def stage_arithmetic(
    transformer: Network,
    stage: Stage,
    video_tokens: int,
    audio_tokens: int,
    frozen_audio: bool = False,
    branches: Mapping[str, BranchLayer] | None = None,
) -> Arithmetic:
    """Of one of the stage's steps, with all its passes. `video_tokens` includes keyframes and references."""
    config, n, m, text = transformer.config, video_tokens, audio_tokens, TEXT_POSITIONS
    v, a, depth = config.cross_attention_dim, config.audio_cross_attention_dim, config.num_layers
    guidance = stage.guidance_for(depth, frozen_audio)
    perturbed = len(guidance.stg_blocks) * ("perturbed" in guidance.passes)
    # How many times a step runs a block, and each part of one that some pass leaves out.
    blocks = depth * len(guidance.passes) - (guidance.stg_blocks[0] if perturbed else 0)
    exchanges = blocks - depth * ("isolated" in guidance.passes)
    video_mixes = blocks - perturbed * bool(guidance.video.stg)
    audio_mixes = blocks - perturbed * bool(guidance.audio.stg)
    linear = blocks * (12 * (n * v * v + m * a * a) + 2 * text * (v * v + a * a))
    linear += exchanges * 4 * (n * v * a + m * a * a) + 2 * (video_mixes * n * v * v + audio_mixes * m * a * a)
    attention = blocks * text * (n * v + m * a) + exchanges * 2 * n * m * a
    attention += video_mixes * n * n * v + audio_mixes * m * m * a
    beside = branch_arithmetic(branches, n, m) * blocks // depth if branches else 0  # which is never quantised
    return Arithmetic(2 * linear, 4 * attention + beside)


def branch_arithmetic(branches: Mapping[str, BranchLayer], video_tokens: int, audio_tokens: int) -> int:
    """Of the LoRAs beside the blocks' layers, in one pass."""
    tokens = {"video": video_tokens, "audio": audio_tokens, "text": TEXT_POSITIONS, None: 0}
    return sum(2 * tokens[_reads(path)] * layer.rank * sum(layer.sides) for path, layer in branches.items())


@cache
def _reads(path: str) -> str | None:
    """Whose tokens the layer at this path is given. None outside the blocks, where too little is done to count."""
    if not path.startswith("transformer_blocks."):
        return None
    _, _, module, layer, *_ = path.split(".")
    queries, keys = _ATTENDS[module]
    return keys if layer in ("to_k", "to_v") else queries


def decode_arithmetic(vae: Network, latents: int, grid: Grid) -> int:
    return sum(
        2 * 27 * layer.channels * layer.out_channels * layer.pixels * (layer.frames * (latents - 1) + 1)
        for layer in _decoder_convolutions(vae, grid)
    )


def denoise_bytes(
    transformer: Network,
    frames: int,
    grid: Grid,
    audio_tokens: int,
    precision: Precision,
    portion_tokens: int | None,
    layers: str = "plain",
    passes: int = 1,
    reference_tokens: int = 0,
    branched: bool = False,
) -> int:
    """`frames` counts the window's latent frames and its keyframes. `layers` names the 8-bit layers' kernels."""
    if precision in (INT8, FP8) and layers in _FUSED_FEED_FORWARD_COPIES:
        # A fused product writes only its result, as that of bf16 does.
        precision = replace(BF16, feed_forward_copies=_FUSED_FEED_FORWARD_COPIES[layers])
    if branched:  # A branch reads its layer's input unquantised, so that stays until the layer's result is whole.
        copies = precision.attention_copies + 1, precision.feed_forward_copies + 2
        precision = replace(precision, attention_copies=copies[0], feed_forward_copies=copies[1])
    config, size = transformer.config, precision.dtype.itemsize
    v, a, per_frame = config.cross_attention_dim, config.audio_cross_attention_dim, math.prod(grid)
    tokens = frames * per_frame + reference_tokens
    groups = 5 * frames if reference_tokens else frames  # A reference at half size cuts each frame in four.
    state = tokens * v * size  # one copy of the video's hidden state
    portion = min(state, max(per_frame, portion_tokens) * v * size) if portion_tokens else state
    # The state as it entered the block and as it is now, the rotary tables, and the sampler's float32 latents.
    held = 3.5 * state + 6 * tokens * config.in_channels * 4
    attention = precision.attention_copies * state + precision.unpacking_bytes * v * v
    feed_forward = state - portion + precision.feed_forward_copies * portion + precision.unpacking_bytes * 4 * v * v
    # The contexts with their keys and values, the sound's whole block, and the modulation tables.
    rest = (5 * TEXT_POSITIONS * (v + a) + 40 * (audio_tokens * a + groups * v)) * size
    # Each other pass keeps its state meanwhile, and one has contexts of its own.
    others = (passes - 1) * (state + audio_tokens * a * size) + (passes > 1) * TEXT_POSITIONS * (v + a) * size
    return int(held + max(attention, feed_forward) + rest + others)


def upsample_bytes(upsampler: Network, frames: int, grid: Grid, precision: Precision) -> int:
    """`grid` is the result's."""
    return int(5 * frames * math.prod(grid) * upsampler.config.mid_channels * precision.dtype.itemsize)


def gemma_bytes(gemma: Network, tokens: int, precision: Precision, layers: Precision) -> int:
    """For prompts of `tokens` in all, whose hidden states are all kept until they have been projected.

    `layers` is the precision of its large layers.
    """
    config, size, longest = gemma.config, precision.dtype.itemsize, min(tokens, TEXT_POSITIONS)
    per_token = config.hidden_size * (config.num_hidden_layers + 1) * size
    layer = longest * (3 * config.intermediate_size * size + 16 * config.hidden_size * 4)  # its norms are in float32
    layer += layers.unpacking_bytes * config.hidden_size * config.intermediate_size
    projecting = longest * (2 * per_token + 4 * config.hidden_size * size)
    return int(tokens * (per_token + 2 * config.hidden_size * size) + max(projecting, layer))


def connector_bytes(connector: Network, prompts: int, precision: Precision) -> int:
    return int((3 * prompts + 11) * TEXT_POSITIONS * connector.inner_dim * precision.dtype.itemsize)


def video_decode_bytes(vae: Network, grid: Grid, precision: Precision, portion_bytes: int, meanwhile: int) -> int:
    """Two frames kept for every convolution, a portion at work in one, and the rest of each upsampled portion waiting.

    Between portions, other work needs `meanwhile` bytes.
    """
    kept = waiting = most = 0
    for layer in _decoder_convolutions(vae, grid):
        frame, out_frame = (n * layer.pixels * precision.dtype.itemsize for n in (layer.channels, layer.out_channels))
        # The timeline's last portion brings along all that the layers before were holding back.
        frames = min(max(1, portion_bytes // frame), layer.frames * video_codec.GROUP_LATENTS + layer.lag)
        kept += 2 * frame
        if out_frame > frame:
            most = max(most, waiting + (2 * frames + 3) * frame + 2 * (frames + 1) * out_frame)
            waiting += (frames + 1) * out_frame
        else:
            most = max(most, waiting + (3 * frames + 8) * frame)
    handed_over = 3 * (frames + 1) * out_frame  # the last pixels, which their reader still holds
    return kept + handed_over + max(most, waiting + meanwhile)


def video_encode_bytes(vae: Network, frames: int, grid: Grid, precision: Precision, portion_bytes: int) -> int:
    """Two frames kept for every convolution, and a portion at work in the first layers, which are the widest."""
    channels, pixels, size, kept = vae.encoder.conv_in.out_channels, math.prod(grid) * 64, precision.dtype.itemsize, 0
    first = channels * pixels
    for stage in (*vae.encoder.down_blocks, vae.encoder.mid_block):
        kept += (4 * len(stage.resnets) + 3) * channels * pixels
        for layer in getattr(stage, "downsamplers", ()):
            channels = layer.conv.out_channels * math.prod(layer.stride)
            pixels //= math.prod(layer.stride[1:])
    portion = min(frames, 8, max(2, portion_bytes // (first * size)))  # downsampling waits for a pair
    pictures = portion * math.prod(grid) * 32 * 32 * 3
    return int((kept + (4 * portion + 4) * first + 3 * pictures) * size)


def audio_encode_bytes(vae: Network) -> int:
    """For one portion, with what it looks back on."""
    return 5 * _mel_bytes(vae, audio_codec.ENCODE_BLOCK_LATENTS + _MEL_MARGIN)


def audio_decode_bytes(vae: Network, vocoder: Network, latents: int) -> int:
    """For one portion of a timeline that long, with its margins."""
    widest = 0  # values for a second of sound
    for generator, rate in ((vocoder.vocoder, 100), (vocoder.bwe_generator, 200)):
        channels = generator.config.hidden_channels
        for factor in generator.config.upsample_factors:
            channels, rate = channels // 2, rate * factor
            widest = max(widest, channels * rate)
    # Activations work at twice the layer's rate. The rest is the spectrogram between the generators, and the sound.
    per_second = (13 * widest + 4 * 257 * 2 * 200 + 8 * audio_codec.DECODER_RATE) * 4
    heard = min(latents, audio_codec.DECODE_BLOCK_LATENTS + _VOCODER_MARGINS)
    return max(heard * per_second // 25, 8 * _mel_bytes(vae, min(latents, heard + _MEL_MARGIN)))


def _mel_bytes(vae: Network, latents: int) -> int:
    """One float32 layer of the audio codec, at the spectrogram's full size."""
    return int(4 * latents * vae.config.mel_bins * vae.config.base_channels * 4)


class _Convolution(NamedTuple):
    channels: int
    out_channels: int
    pixels: int
    frames: int  # for each latent
    lag: int  # frames by which its input trails the latents


def _decoder_convolutions(vae: Network, grid: Grid) -> list[_Convolution]:
    pixels, frames, lag = math.prod(grid), 1, 0
    found = []
    for channels, out_channels, (in_time, *in_space) in video_codec.decoder_convolutions(vae):
        found.append(_Convolution(channels, out_channels, pixels, frames, lag))
        pixels, frames, lag = pixels * math.prod(in_space), frames * in_time, (lag + 1) * in_time
    return found
