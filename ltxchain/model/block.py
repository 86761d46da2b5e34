"""One block of the transformer. Tokens are [batch, latent frames, tokens a frame, channels].

A block is a series of branches, each of which norms and modulates the tokens, runs some layers, and adds their gated
result to the tokens. Our Triton layers do those ends in their own passes, so each end is handed to a layer undone.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ltxchain.checkpoint.modules import Network
from ltxchain.kernels import library
from ltxchain.kernels.kernel_set import Input, Kernels
from ltxchain.model.attention import EPS, Rotation, feed_forward, gated_heads, joined_heads, project, rms_norm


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


class Modulated(NamedTuple):
    """The input of a branch, still to be normed and modulated."""

    tokens: Tensor
    shift: Tensor
    scale: Tensor
    needs_norm: bool = True


def run_block(
    block: Network,
    video: Tensor,
    audio: Tensor,
    v: Conditioning,
    a: Conditioning,
    portion_frames: int | None,
    kernels: Kernels,
) -> tuple[Tensor, Tensor]:
    """One block. The video's feed-forward layer takes `portion_frames` latent frames at a time."""
    v_own, a_own = table_rows(block.scale_shift_table, v.own), table_rows(block.audio_scale_shift_table, a.own)
    video = _attend_to_self(kernels, block.attn1, video, v, *v_own[:3])
    audio = _attend_to_self(kernels, block.audio_attn1, audio, a, *a_own[:3])
    video = _attend_to_text(kernels, block.attn2, block.prompt_scale_shift_table, video, v, *v_own[6:])
    audio = _attend_to_text(kernels, block.audio_attn2, block.audio_prompt_scale_shift_table, audio, a, *a_own[6:])
    if not v.isolated:
        video, audio = _exchange(kernels, block, video, audio, v, a)
    pieces = zip(*(t.split(portion_frames or video.shape[1], dim=1) for t in (video, *v_own[3:6])), strict=True)
    fed = [_feed_forward(kernels, block.ff, *piece) for piece in pieces]
    return torch.cat(fed, dim=1) if len(fed) > 1 else fed[0], _feed_forward(kernels, block.audio_ff, audio, *a_own[3:6])


BlockFunction = Callable[
    [Network, Tensor, Tensor, Conditioning, Conditioning, int | None, Kernels], tuple[Tensor, Tensor]
]


def table_rows(table: Tensor, timed: Tensor) -> tuple[Tensor, ...]:
    return (table + timed).unbind(dim=-2)


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, x, 1 + scale)


def modulated_norm(kernels: Kernels, x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    if kernels.norms == "library":
        return library.modulated_norm(x, shift, scale, EPS)
    if kernels.norms == "triton":
        from ltxchain.kernels import triton_norms

        return triton_norms.modulated_norm(x, shift, scale, EPS)
    return modulate(rms_norm(x), shift, scale)


def gated_sum(kernels: Kernels, x: Tensor, change: Tensor, gate: Tensor) -> Tensor:
    """`change` may be overwritten."""
    if kernels.norms == "triton":
        from ltxchain.kernels import triton_norms

        return triton_norms.gated_sum(x, change, gate)
    return torch.addcmul(x, change, gate)


def branch_input(
    kernels: Kernels, x: Modulated, *layers: Network, unquantised: Network | None = None
) -> tuple[Input, Tensor | None]:
    """What to give `layers`, quantised once for all of them, and the result of one more layer that is `unquantised`."""
    first, *others = layers
    ready: Input
    if kernels.fuses(first, *others):
        tokens = None if unquantised is None else x.tokens.new_empty(x.tokens.shape)
        eps = EPS if x.needs_norm else None
        ready = first.fused_input(x.tokens, eps=eps, shift=x.shift, scale=x.scale, modulated=tokens)
    else:
        tokens = modulated_norm(kernels, *x[:3]) if x.needs_norm else modulate(*x[:3])
        ready = kernels.shared_input(tokens, *layers)
    return ready, None if unquantised is None else unquantised(tokens)


def branch_sum(
    kernels: Kernels, x: Tensor, gate: Tensor, layer: Network, mixed: Tensor, logits: Tensor | None = None
) -> Tensor:
    """x + gate * layer(mixed), where the heads of `mixed` are first gated by any `logits`."""
    if kernels.fuses(layer):
        return layer.fused_product(layer.fused_input(mixed, logits=logits), x, gate)
    if logits is not None:
        mixed = gated_heads(mixed, logits)
    return gated_sum(kernels, x, kernels.linear(layer, mixed), gate)


def _attend(
    kernels: Kernels,
    layer: Network,
    onto: Tensor,
    gate: Tensor,
    x: Modulated,
    source: Modulated,
    at: Rotation | None = None,
    source_at: Rotation | None = None,
) -> Tensor:
    """`onto`, plus `gate` times what `x` finds in `source`."""
    readers = (layer.to_q, layer.to_k, layer.to_v) if source is x else (layer.to_q,)
    ready, logits = branch_input(kernels, x, *readers, unquantised=layer.to_gate_logits)
    source_ready = ready if source is x else branch_input(kernels, source, layer.to_k, layer.to_v)[0]
    projected = project(kernels, layer, ready, source_ready, at, source_at)
    del ready, source_ready  # Each of these makes room for the next result.
    mixed = joined_heads(kernels.mix(*projected), onto.shape)
    del projected
    return branch_sum(kernels, onto, gate, layer.to_out[0], mixed, logits)


def _attend_to_self(
    kernels: Kernels, layer: Network, x: Tensor, g: Conditioning, shift: Tensor, scale: Tensor, gate: Tensor
) -> Tensor:
    own = Modulated(x, shift, scale)
    if g.perturbed:
        return branch_sum(
            kernels, x, gate, layer.to_out[0], kernels.linear(layer.to_v, branch_input(kernels, own, layer.to_v)[0])
        )
    return _attend(kernels, layer, x, gate, own, own, g.at, g.at)


def _attend_to_text(
    kernels: Kernels,
    layer: Network,
    table: Tensor,
    x: Tensor,
    g: Conditioning,
    shift: Tensor,
    scale: Tensor,
    gate: Tensor,
) -> Tensor:
    text_shift, text_scale = table_rows(table, g.text)
    context = Modulated(g.context, text_shift, text_scale, needs_norm=False)
    return _attend(kernels, layer, x, gate, Modulated(x, shift, scale), context)


def _exchange(
    kernels: Kernels, block: Network, video: Tensor, audio: Tensor, v: Conditioning, a: Conditioning
) -> tuple[Tensor, Tensor]:
    """Each modality attends to the other, as it was before either changed."""
    v_table, a_table = (block.video_a2v_cross_attn_scale_shift_table, block.audio_a2v_cross_attn_scale_shift_table)
    v_rows, a_rows = table_rows(v_table[:4], v.cross), table_rows(a_table[:4], a.cross)
    (v_gate,), (a_gate,) = table_rows(v_table[4:], v.cross_gate), table_rows(a_table[4:], a.cross_gate)
    # A fused kernel norms as it reads. The plain one takes a pass for it, which both directions can share.
    is_fused = kernels.norms != "plain" or kernels.fuses(block.audio_to_video_attn.to_q)
    v_tokens, a_tokens = (video, audio) if is_fused else (rms_norm(video), rms_norm(audio))

    def inputs(scale: int, shift: int) -> tuple[Modulated, Modulated]:
        v_in = Modulated(v_tokens, v_rows[shift], v_rows[scale], needs_norm=is_fused)
        return v_in, Modulated(a_tokens, a_rows[shift], a_rows[scale], needs_norm=is_fused)

    v_in, a_in = inputs(scale=2, shift=3)
    audio = _attend(kernels, block.video_to_audio_attn, audio, a_gate, a_in, v_in, a.cross_at, v.cross_at)
    v_in, a_in = inputs(scale=0, shift=1)
    return _attend(kernels, block.audio_to_video_attn, video, v_gate, v_in, a_in, v.cross_at, a.cross_at), audio


def _feed_forward(kernels: Kernels, layer: Network, x: Tensor, shift: Tensor, scale: Tensor, gate: Tensor) -> Tensor:
    widen, _, narrow = layer.net
    if not (kernels.fuses(narrow) and widen.approximate == "tanh"):
        return gated_sum(kernels, x, feed_forward(kernels, layer, modulated_norm(kernels, x, shift, scale)), gate)
    hidden = narrow.fused_input(
        kernels.linear(widen.proj, branch_input(kernels, Modulated(x, shift, scale), widen.proj)[0]), gelu=True
    )
    return narrow.fused_product(hidden, x, gate)
