"""The transformer's forward pass, over the weights in diffusers' modules.

Tokens are [batch, latent frames, tokens a frame, channels]; audio has one token a frame. All of a
frame's tokens share a timestep, so modulation is computed for each distinct timestep, looked up for
each frame, and broadcast. diffusers' own forward pass is not used: it differs from Lightricks'
whenever some tokens are given, which is every chained window.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ltxchain.model.attention import Rotation, attend, feed_forward, rms_norm, rotation
from ltxchain.model.modules import Network

PIXELS_PER_LATENT = 32


@dataclass(frozen=True)
class Layout:
    """What stays the same for one modality from step to step."""

    context: Tensor  # [batch, text positions, width]
    masks: Tensor  # the distinct mask values
    mask_index: Tensor  # [batch, frames], into `masks`
    at: Rotation
    cross_at: Rotation  # by time alone, to meet the other modality


class Guidance(NamedTuple):
    """What every block is told about one modality at one step. Tables are [batch, frames or 1, 1, n, width]."""

    own: Tensor  # shift, scale and gate for self-attention, the feed-forward layer and the text
    cross: Tensor  # scale and shift for audio-to-video, then video-to-audio
    cross_gate: Tensor
    text: Tensor  # shift and scale of the context
    context: Tensor
    at: Rotation
    cross_at: Rotation


def video_seconds(latents: int, fps: float, keyframes: Iterable[int] = ()) -> Tensor:
    """The middle of each latent frame, then of each keyframe's single frame."""
    spans = [(max(8 * f - 7, 0), 8 * f + 1) for f in range(latents)] + [(k, k + 1) for k in keyframes]
    return (torch.tensor(spans, dtype=torch.float32) / fps).mean(dim=1)


def video_layout(model: Network, context: Tensor, mask: Tensor, seconds: Tensor, rows: int, columns: int) -> Layout:
    """`mask` and `seconds` are [batch, frames], on the host."""
    config = model.config
    y, x = (torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).T + 0.5) * PIXELS_PER_LATENT
    space = [y / config.base_height, x / config.base_width]
    return _layout(model, context, mask, seconds, config.pos_embed_max_pos, space)


def audio_layout(model: Network, context: Tensor, mask: Tensor) -> Layout:
    """`mask` is [batch, latents], on the host."""
    ends = 4 * torch.arange(mask.shape[1]) + 1
    seconds = ((ends - 4).clamp(min=0) / 100 + ends / 100)[None] / 2
    return _layout(model, context, mask, seconds, model.config.audio_pos_embed_max_pos, [])


def _layout(
    model: Network, context: Tensor, mask: Tensor, seconds: Tensor, longest: float, space: list[Tensor]
) -> Layout:
    config, time = model.config, seconds[..., None]
    heads, theta = config.num_attention_heads, config.rope_theta
    cross_time = time / max(config.pos_embed_max_pos, config.audio_pos_embed_max_pos)
    masks, index = mask.unique(return_inverse=True)
    return Layout(
        context,
        masks.to(context.device),
        index.to(context.device),
        rotation([time / longest, *space], context.shape[-1], heads, theta, context),
        rotation([cross_time], config.audio_cross_attention_dim, heads, theta, context),
    )


def run_block(
    block: Network, video: Tensor, audio: Tensor, v: Guidance, a: Guidance, piece_frames: int | None
) -> tuple[Tensor, Tensor]:
    """One block. The video's feed-forward layer takes `piece_frames` latent frames at a time."""
    v_own, a_own = _rows(block.scale_shift_table, v.own), _rows(block.audio_scale_shift_table, a.own)
    video = _attend_to_self(block.attn1, video, v, *v_own[:3])
    audio = _attend_to_self(block.audio_attn1, audio, a, *a_own[:3])
    video = _attend_to_text(block.attn2, block.prompt_scale_shift_table, video, v, *v_own[6:])
    audio = _attend_to_text(block.audio_attn2, block.audio_prompt_scale_shift_table, audio, a, *a_own[6:])
    video, audio = _exchange(block, video, audio, v, a)
    pieces = zip(*(t.split(piece_frames or video.shape[1], dim=1) for t in (video, *v_own[3:6])), strict=True)
    fed = [_feed_forward(block.ff, *piece) for piece in pieces]
    return torch.cat(fed, dim=1) if len(fed) > 1 else fed[0], _feed_forward(block.audio_ff, audio, *a_own[3:6])


BlockFunction = Callable[[Network, Tensor, Tensor, Guidance, Guidance, int | None], tuple[Tensor, Tensor]]


def velocity(
    model: Network,
    tokens: tuple[Tensor, Tensor],
    sigmas: tuple[Tensor, Tensor],
    layouts: tuple[Layout, Layout],
    blocks: Iterable[Network] | None = None,
    run: BlockFunction = run_block,
    piece_frames: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The predicted velocity, in float32. Each pair is (video, audio), and a sigma is [batch].

    `blocks` yields the model's blocks in order, each when its weights are ready.
    """
    dtype, config = layouts[0].context.dtype, model.config
    v_time, a_time = (sigma * config.timestep_scale_multiplier for sigma in sigmas)
    v_gate_time, a_gate_time = (sigma * config.cross_attn_timestep_scale_multiplier for sigma in sigmas[::-1])
    v_embedders = model.time_embed, model.av_cross_attn_video_scale_shift, model.av_cross_attn_video_a2v_gate
    a_embedders = (model.audio_time_embed, model.av_cross_attn_audio_scale_shift, model.av_cross_attn_audio_v2a_gate)
    v, v_final = _guidance(*v_embedders, model.prompt_adaln, layouts[0], v_time, v_gate_time)
    a, a_final = _guidance(*a_embedders, model.audio_prompt_adaln, layouts[1], a_time, a_gate_time)

    video, audio = model.proj_in(tokens[0].to(dtype)), model.audio_proj_in(tokens[1].to(dtype))
    for block in model.transformer_blocks if blocks is None else blocks:
        video, audio = run(block, video, audio, v, a, piece_frames)

    video = _modulate(model.norm_out(video), *_rows(model.scale_shift_table, v_final))
    audio = _modulate(model.audio_norm_out(audio), *_rows(model.audio_scale_shift_table, a_final))
    return model.proj_out(video).float(), model.audio_proj_out(audio).float()


def _guidance(
    own: Network, cross: Network, gate: Network, text: Network, layout: Layout, time: Tensor, gate_time: Tensor
) -> tuple[Guidance, Tensor]:
    """Also returns the plain embedding of each frame's timestep, which modulates the output."""
    context = layout.context

    def embed(embedder: Network, times: Tensor) -> list[Tensor]:
        outputs = embedder(times.flatten(), hidden_dtype=context.dtype)
        return [out.view(*times.shape, 1, -1, context.shape[-1]) for out in outputs]

    def by_frame(table: Tensor) -> Tensor:
        return torch.take_along_dim(table, layout.mask_index[:, :, None, None, None], dim=1)

    distinct = time[:, None] * layout.masks
    own_table, final = map(by_frame, embed(own, distinct))
    tables = (by_frame(embed(cross, distinct)[0]), embed(gate, gate_time[:, None])[0], embed(text, time[:, None])[0])
    return Guidance(own_table, *tables, context[:, None], layout.at, layout.cross_at), final


def _rows(table: Tensor, timed: Tensor) -> tuple[Tensor, ...]:
    return (table + timed).unbind(dim=-2)


def _modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, x, 1 + scale)


def _attend_to_self(layer: Network, x: Tensor, g: Guidance, shift: Tensor, scale: Tensor, gate: Tensor) -> Tensor:
    normed = _modulate(rms_norm(x), shift, scale)
    return torch.addcmul(x, attend(layer, normed, normed, g.at, g.at), gate)


def _attend_to_text(
    layer: Network, table: Tensor, x: Tensor, g: Guidance, shift: Tensor, scale: Tensor, gate: Tensor
) -> Tensor:
    context = _modulate(g.context, *_rows(table, g.text))
    return torch.addcmul(x, attend(layer, _modulate(rms_norm(x), shift, scale), context), gate)


def _exchange(block: Network, video: Tensor, audio: Tensor, v: Guidance, a: Guidance) -> tuple[Tensor, Tensor]:
    """Each modality attends to the other, as it was before either changed."""
    v_table, a_table = (block.video_a2v_cross_attn_scale_shift_table, block.audio_a2v_cross_attn_scale_shift_table)
    v_rows, a_rows = _rows(v_table[:4], v.cross), _rows(a_table[:4], a.cross)
    v_normed, a_normed = rms_norm(video), rms_norm(audio)
    v_in, a_in = _modulate(v_normed, v_rows[3], v_rows[2]), _modulate(a_normed, a_rows[3], a_rows[2])
    seen = attend(block.video_to_audio_attn, a_in, v_in, a.cross_at, v.cross_at)
    v_in, a_in = _modulate(v_normed, v_rows[1], v_rows[0]), _modulate(a_normed, a_rows[1], a_rows[0])
    heard = attend(block.audio_to_video_attn, v_in, a_in, v.cross_at, a.cross_at)
    (v_gate,), (a_gate,) = _rows(v_table[4:], v.cross_gate), _rows(a_table[4:], a.cross_gate)
    return torch.addcmul(video, heard, v_gate), torch.addcmul(audio, seen, a_gate)


def _feed_forward(layer: Network, x: Tensor, shift: Tensor, scale: Tensor, gate: Tensor) -> Tensor:
    return torch.addcmul(x, feed_forward(layer, _modulate(rms_norm(x), shift, scale)), gate)
