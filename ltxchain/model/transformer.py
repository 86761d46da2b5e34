"""The transformer's forward pass, over the weights in diffusers' modules.

Tokens are [batch, groups, tokens a group, channels]. A group is a latent frame, or part of one. All of a
group's tokens share a timestep, so modulation is computed for each distinct timestep, looked up for
each group, and broadcast. diffusers' own forward pass is not used: it differs from Lightricks'
whenever some tokens are given, which is every chained window.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ltxchain.checkpoint.modules import Network
from ltxchain.kernels.kernel_set import PLAIN, Kernels
from ltxchain.model.attention import Rotation, rotation
from ltxchain.model.block import BlockFunction, Conditioning, modulate, run_block, table_rows
from ltxchain.model.window import FrameSpan, Latents

PIXELS_PER_LATENT = 32


@dataclass(frozen=True)
class Layout:
    """What stays the same for one modality from step to step."""

    context: Tensor  # [batch, text positions, width]
    masks: Tensor  # the distinct mask values
    mask_index: Tensor  # [batch, groups], into `masks`
    at: Rotation
    cross_at: Rotation  # by time alone, to meet the other modality
    marked: tuple[slice, ...] = ()  # the video's groups that are a single frame of it: its first, and its slots


class Pass(NamedTuple):
    """How one of a step's passes differs from the plain one."""

    video_context: Tensor | None = None
    audio_context: Tensor | None = None
    isolated: bool = False
    perturbed_video: tuple[int, ...] = ()  # the numbers of the blocks
    perturbed_audio: tuple[int, ...] = ()
    audio_latents: int | None = None  # It hears only so many, which leaves out the voice that follows them.

    @property
    def first_block(self) -> int:
        """Before this block, its state is the plain pass's."""
        return min(self.perturbed_video + self.perturbed_audio, default=0)


def video_seconds(spans: Sequence[FrameSpan], fps: float) -> Tensor:
    """The middle of each span."""
    return (torch.tensor(spans, dtype=torch.float32) / fps).mean(dim=1)


def by_group(by_frame: Tensor, reference_frames: int, factor: int) -> Tensor:
    """Along the last axis. A frame of the window is `factor` squared groups, and a frame of a reference is one."""
    own, reference = by_frame.tensor_split([by_frame.shape[-1] - reference_frames], dim=-1)
    return torch.cat([own.repeat_interleave(factor**2, dim=-1), reference], dim=-1)


def video_layout(
    model: Network,
    context: Tensor,
    mask: Tensor,
    seconds: Tensor,
    rows: int,
    columns: int,
    reference_frames: int = 0,
    factor: int = 1,
    slots: range = range(0),
) -> Layout:
    """`mask` and `seconds` are [batch, frames], on the host. `slots` are among those, and a reference's come last."""
    config, centres = model.config, _centres(rows, columns)
    if factor > 1:
        own = centres.view(2, factor**2, -1).repeat(1, mask.shape[1] - reference_frames, 1)
        reference = factor * _centres(rows // factor, columns // factor)
        centres = torch.cat([own, reference[:, None].expand(-1, reference_frames, -1)], dim=1)
        mask, seconds = (by_group(by_frame, reference_frames, factor) for by_frame in (mask, seconds))
    y, x = centres
    space = [y / config.base_height, x / config.base_width]
    marked = tuple(slice(part.start * factor**2, part.stop * factor**2) for part in (range(1), slots) if part)
    return replace(_layout(model, context, mask, seconds, config.pos_embed_max_pos, space), marked=marked)


def _centres(rows: int, columns: int) -> Tensor:
    """[2, tokens]: the y and x of each token's middle, in pixels."""
    return (torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).T + 0.5) * PIXELS_PER_LATENT


def audio_layout(model: Network, context: Tensor, mask: Tensor, voice_latents: int = 0) -> Layout:
    """`mask` is [batch, latents], on the host. A voice's latents come last, and end 0.04 s before the window starts."""
    voice = _audio_seconds(voice_latents) - (4 * voice_latents + 1) / 100
    seconds = torch.cat([_audio_seconds(mask.shape[1] - voice_latents), voice])
    return _layout(model, context, mask, seconds[None], model.config.audio_pos_embed_max_pos, [])


def _audio_seconds(latents: int) -> Tensor:
    """The middle of each."""
    ends = 4 * torch.arange(latents) + 1
    return ((ends - 4).clamp(min=0) / 100 + ends / 100) / 2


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
    portion_groups: int | None = None,
    passes: Sequence[Pass] = (Pass(),),
    kernels: Kernels = PLAIN,
) -> list[Latents]:
    """Each pass's predicted velocity, in float32. The first pass is the plain one.

    Each pair is (video, audio), and a sigma is [batch]. `blocks` yields the model's blocks in order, each when its
    weights are ready. It is gone through once, however many passes there are.
    """
    config = model.config
    v_time, a_time = (sigma * config.timestep_scale_multiplier for sigma in sigmas)
    v_gate_time, a_gate_time = (sigma * config.cross_attn_timestep_scale_multiplier for sigma in sigmas[::-1])
    v_embedders = model.time_embed, model.av_cross_attn_video_scale_shift, model.av_cross_attn_video_a2v_gate
    a_embedders = (model.audio_time_embed, model.av_cross_attn_audio_scale_shift, model.av_cross_attn_audio_v2a_gate)
    v, v_final = _conditioning(*v_embedders, model.prompt_adaln, layouts[0], v_time, v_gate_time)
    a, a_final = _conditioning(*a_embedders, model.audio_prompt_adaln, layouts[1], a_time, a_gate_time)

    states = {0: _projected(model, tokens, layouts[0])}  # by the number of the pass
    for number, block in enumerate(model.transformer_blocks if blocks is None else blocks):
        its_kernels = kernels if number else replace(kernels, sparse_threshold=None)  # The first is never sparse.
        # The plain pass goes last, so that another can start from its state.
        for n, each in reversed(list(enumerate(passes))):
            if number >= each.first_block:
                v_told = _varied(v, each.video_context, each.isolated, number in each.perturbed_video)
                a_told = _varied(a, each.audio_context, each.isolated, number in each.perturbed_audio)
                video, audio = states.get(n, states[0])
                if each.audio_latents is not None:
                    audio, a_told = audio[:, : each.audio_latents], _shortened(a_told, each.audio_latents)
                states[n] = run(block, video, audio, v_told, a_told, portion_groups, its_kernels)
                del video, audio  # to make room for the next pass

    def output(video: Tensor, audio: Tensor) -> Latents:
        if unheard := tokens[1].shape[1] - audio.shape[1]:  # Those are given, so their velocity counts for nothing.
            audio = functional.pad(audio, (0, 0, 0, 0, 0, unheard))
        video = modulate(model.norm_out(video), *table_rows(model.scale_shift_table, v_final))
        audio = modulate(model.audio_norm_out(audio), *table_rows(model.audio_scale_shift_table, a_final))
        return Latents(model.proj_out(video).float(), model.audio_proj_out(audio).float())

    return [output(*states.get(n, states[0])) for n in range(len(passes))]


def _projected(model: Network, tokens: tuple[Tensor, Tensor], layout: Layout) -> tuple[Tensor, Tensor]:
    dtype = layout.context.dtype
    video = model.proj_in(tokens[0].to(dtype))
    if model.config.get("use_keyframes_abs_pos_embedding"):  # only LTX-2.5 has the marker
        for groups in layout.marked:
            video[:, groups] += model.keyframes_abs_pos_embedding.to(dtype)
    return video, model.audio_proj_in(tokens[1].to(dtype))


def _varied(plain: Conditioning, context: Tensor | None, isolated: bool, perturbed: bool) -> Conditioning:
    heard = plain.context if context is None else context[:, None]
    return plain._replace(context=heard, isolated=isolated, perturbed=perturbed)


def _shortened(whole: Conditioning, groups: int) -> Conditioning:
    at, cross_at = (Rotation(*(table[:, :groups] for table in tables)) for tables in (whole.at, whole.cross_at))
    return whole._replace(own=whole.own[:, :groups], cross=whole.cross[:, :groups], at=at, cross_at=cross_at)


def _conditioning(
    own: Network, cross: Network, gate: Network, text: Network, layout: Layout, time: Tensor, gate_time: Tensor
) -> tuple[Conditioning, Tensor]:
    """Also returns the plain embedding of each group's timestep, which modulates the output."""
    context = layout.context

    def embed(embedder: Network, times: Tensor) -> list[Tensor]:
        outputs = embedder(times.flatten(), hidden_dtype=context.dtype)
        return [out.view(*times.shape, 1, -1, context.shape[-1]) for out in outputs]

    def looked_up(table: Tensor) -> Tensor:
        return torch.take_along_dim(table, layout.mask_index[:, :, None, None, None], dim=1)

    distinct = time[:, None] * layout.masks
    own_table, final = map(looked_up, embed(own, distinct))
    tables = (looked_up(embed(cross, distinct)[0]), embed(gate, gate_time[:, None])[0], embed(text, time[:, None])[0])
    return Conditioning(own_table, *tables, context[:, None], layout.at, layout.cross_at), final
