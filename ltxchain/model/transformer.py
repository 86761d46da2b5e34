"""The transformer's forward pass, over the weights in diffusers' modules.

Tokens are [batch, latent frames, tokens a frame, channels]; audio has one token a frame. All of a
frame's tokens share a timestep, so modulation is computed for each distinct timestep, looked up for
each frame, and broadcast. diffusers' own forward pass is not used: it differs from Lightricks'
whenever some tokens are given, which is every chained window.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from ltxchain.checkpoint.modules import Network
from ltxchain.model.attention import Rotation, rotation
from ltxchain.model.block import BlockFunction, Conditioning, modulate, run_block, table_rows

PIXELS_PER_LATENT = 32


@dataclass(frozen=True)
class Layout:
    """What stays the same for one modality from step to step."""

    context: Tensor  # [batch, text positions, width]
    masks: Tensor  # the distinct mask values
    mask_index: Tensor  # [batch, frames], into `masks`
    at: Rotation
    cross_at: Rotation  # by time alone, to meet the other modality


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
    v, v_final = _conditioning(*v_embedders, model.prompt_adaln, layouts[0], v_time, v_gate_time)
    a, a_final = _conditioning(*a_embedders, model.audio_prompt_adaln, layouts[1], a_time, a_gate_time)

    video, audio = model.proj_in(tokens[0].to(dtype)), model.audio_proj_in(tokens[1].to(dtype))
    for block in model.transformer_blocks if blocks is None else blocks:
        video, audio = run(block, video, audio, v, a, piece_frames)

    video = modulate(model.norm_out(video), *table_rows(model.scale_shift_table, v_final))
    audio = modulate(model.audio_norm_out(audio), *table_rows(model.audio_scale_shift_table, a_final))
    return model.proj_out(video).float(), model.audio_proj_out(audio).float()


def _conditioning(
    own: Network, cross: Network, gate: Network, text: Network, layout: Layout, time: Tensor, gate_time: Tensor
) -> tuple[Conditioning, Tensor]:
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
    return Conditioning(own_table, *tables, context[:, None], layout.at, layout.cross_at), final
