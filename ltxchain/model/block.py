"""One block of the transformer. Tokens are [batch, latent frames, tokens a frame, channels]."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ltxchain.checkpoint.modules import Network
from ltxchain.memory import in_use, library
from ltxchain.model.attention import EPS, Rotation, attend, feed_forward, rms_norm


class Conditioning(NamedTuple):
    """What every block is told about one modality at one step. Tables are [batch, frames or 1, 1, n, width]."""

    own: Tensor  # shift, scale and gate for self-attention, the feed-forward layer and the text
    cross: Tensor  # scale and shift for audio-to-video, then video-to-audio
    cross_gate: Tensor
    text: Tensor  # shift and scale of the context
    context: Tensor
    at: Rotation
    cross_at: Rotation
    perturbed: bool = False  # self-attention passes its values on unmixed
    isolated: bool = False  # the modalities do not attend to each other


def run_block(
    block: Network, video: Tensor, audio: Tensor, v: Conditioning, a: Conditioning, piece_frames: int | None
) -> tuple[Tensor, Tensor]:
    """One block. The video's feed-forward layer takes `piece_frames` latent frames at a time."""
    v_own, a_own = table_rows(block.scale_shift_table, v.own), table_rows(block.audio_scale_shift_table, a.own)
    video = _attend_to_self(block.attn1, video, v, *v_own[:3])
    audio = _attend_to_self(block.audio_attn1, audio, a, *a_own[:3])
    video = _attend_to_text(block.attn2, block.prompt_scale_shift_table, video, v, *v_own[6:])
    audio = _attend_to_text(block.audio_attn2, block.audio_prompt_scale_shift_table, audio, a, *a_own[6:])
    if not v.isolated:
        video, audio = _exchange(block, video, audio, v, a)
    pieces = zip(*(t.split(piece_frames or video.shape[1], dim=1) for t in (video, *v_own[3:6])), strict=True)
    fed = [_feed_forward(block.ff, *piece) for piece in pieces]
    return torch.cat(fed, dim=1) if len(fed) > 1 else fed[0], _feed_forward(block.audio_ff, audio, *a_own[3:6])


BlockFunction = Callable[[Network, Tensor, Tensor, Conditioning, Conditioning, int | None], tuple[Tensor, Tensor]]


def table_rows(table: Tensor, timed: Tensor) -> tuple[Tensor, ...]:
    return (table + timed).unbind(dim=-2)


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, x, 1 + scale)


def modulated_norm(x: Tensor, shift: Tensor, scale: Tensor, normed: Tensor | None = None) -> Tensor:
    """`normed` is the norm of `x`, if the caller has it."""
    if in_use.kernels.norms == "library":
        return library.modulated_norm(x, shift, scale, EPS)
    if in_use.kernels.norms == "triton":
        from ltxchain.model import triton_norms

        return triton_norms.modulated_norm(x, shift, scale, EPS)
    return modulate(rms_norm(x) if normed is None else normed, shift, scale)


def gated_sum(x: Tensor, change: Tensor, gate: Tensor) -> Tensor:
    """`change` may be overwritten."""
    if in_use.kernels.norms == "triton":
        from ltxchain.model import triton_norms

        return triton_norms.gated_sum(x, change, gate)
    return torch.addcmul(x, change, gate)


def _attend_to_self(layer: Network, x: Tensor, g: Conditioning, shift: Tensor, scale: Tensor, gate: Tensor) -> Tensor:
    normed = modulated_norm(x, shift, scale)
    mixed = layer.to_out[0](layer.to_v(normed)) if g.perturbed else attend(layer, normed, normed, g.at, g.at)
    return gated_sum(x, mixed, gate)


def _attend_to_text(
    layer: Network, table: Tensor, x: Tensor, g: Conditioning, shift: Tensor, scale: Tensor, gate: Tensor
) -> Tensor:
    context = modulate(g.context, *table_rows(table, g.text))
    return gated_sum(x, attend(layer, modulated_norm(x, shift, scale), context), gate)


def _exchange(block: Network, video: Tensor, audio: Tensor, v: Conditioning, a: Conditioning) -> tuple[Tensor, Tensor]:
    """Each modality attends to the other, as it was before either changed."""
    v_table, a_table = (block.video_a2v_cross_attn_scale_shift_table, block.audio_a2v_cross_attn_scale_shift_table)
    v_rows, a_rows = table_rows(v_table[:4], v.cross), table_rows(a_table[:4], a.cross)
    # A fused kernel norms as it reads. The plain one takes a pass for it, which both directions can share.
    v_normed, a_normed = (rms_norm(video), rms_norm(audio)) if in_use.kernels.norms == "plain" else (None, None)
    v_in = modulated_norm(video, v_rows[3], v_rows[2], v_normed)
    a_in = modulated_norm(audio, a_rows[3], a_rows[2], a_normed)
    seen = attend(block.video_to_audio_attn, a_in, v_in, a.cross_at, v.cross_at)
    v_in = modulated_norm(video, v_rows[1], v_rows[0], v_normed)
    a_in = modulated_norm(audio, a_rows[1], a_rows[0], a_normed)
    heard = attend(block.audio_to_video_attn, v_in, a_in, v.cross_at, a.cross_at)
    (v_gate,), (a_gate,) = table_rows(v_table[4:], v.cross_gate), table_rows(a_table[4:], a.cross_gate)
    return gated_sum(video, heard, v_gate), gated_sum(audio, seen, a_gate)


def _feed_forward(layer: Network, x: Tensor, shift: Tensor, scale: Tensor, gate: Tensor) -> Tensor:
    return gated_sum(x, feed_forward(layer, modulated_norm(x, shift, scale)), gate)
