"""Where each of a component's tensors stands in Lightricks' files. None is reshaped."""

import re
from collections.abc import Callable, Collection

PROJECTION = "text_embedding_projection."

_Rules = list[tuple[str, str | Callable[[re.Match[str]], str]]]

_ATTENTION: _Rules = [(r"\.norm_([qk])\.", r".\1_norm.")]
_STATISTICS: _Rules = [(r"^latents_(mean|std)$", r"per_channel_statistics.\1-of-means")]

# Applied in order, to diffusers' name.
_RULES: dict[str, _Rules] = {
    "transformer": [
        *_ATTENTION,
        (r"^(audio_)?proj_in\.", r"\1patchify_proj."),
        (r"^(audio_)?time_embed\.", r"\1adaln_single."),
        (r"^(audio_)?prompt_adaln\.", r"\1prompt_adaln_single."),
        (r"^av_cross_attn_\w+_(a2v|v2a)_gate\.", r"av_ca_\1_gate_adaln_single."),
        (r"^av_cross_attn_(\w+)_scale_shift\.", r"av_ca_\1_scale_shift_adaln_single."),
        (r"\.(\w+)_a2v_cross_attn_scale_shift_table$", r".scale_shift_table_a2v_ca_\1"),
        (r"^", "model.diffusion_model."),
    ],
    "connectors": [
        *_ATTENTION,
        (r"^(\w+)_connector\.", r"model.diffusion_model.\1_embeddings_connector."),
        (r"\.transformer_blocks\.", ".transformer_1d_blocks."),
        (r"^(\w+)_text_proj_in\.", r"text_embedding_projection.\1_aggregate_embed."),
    ],
    # Lightricks numbers residual stacks and resampling layers in one list.
    "vae": [
        *_STATISTICS,
        (r"up_blocks\.(\d+)\.resnets", lambda m: f"up_blocks.{2 * int(m[1]) + 2}.res_blocks"),
        (r"up_blocks\.(\d+)\.upsamplers\.0", lambda m: f"up_blocks.{2 * int(m[1]) + 1}"),
        (r"down_blocks\.(\d+)\.resnets", lambda m: f"down_blocks.{2 * int(m[1])}.res_blocks"),
        (r"down_blocks\.(\d+)\.downsamplers\.0", lambda m: f"down_blocks.{2 * int(m[1]) + 1}"),
        (r"^decoder\.mid_block\.resnets", "decoder.up_blocks.0.res_blocks"),
        (r"^encoder\.mid_block\.resnets", "encoder.down_blocks.8.res_blocks"),
        (r"^", "vae."),
    ],
    "diffusion_decoder": [*_STATISTICS, (r"^", "vae.")],
    "audio_vae": [*_STATISTICS, (r"^", "audio_vae.")],
    "vocoder": [
        (r"\.conv_in\.", ".conv_pre."),
        (r"\.conv_out\.", ".conv_post."),
        (r"\.act_out\.", ".act_post."),
        (r"\.upsamplers\.", ".ups."),
        (r"\.resnets\.", ".resblocks."),
        (r"\.downsample\.filter$", ".downsample.lowpass.filter"),
        (r"^", "vocoder."),
    ],
    "upsampler": [],
    "gemma": [(r"^", "language_model.model.")],
}


def official_prefix(names: Collection[str]) -> str:
    """What a file of one part has left off the front of its tensors' names."""
    if "patchify_proj.weight" in names:
        return "model.diffusion_model."
    if "diffusion_model.patchify_proj.weight" in names:
        return "model."
    return "vae." if "per_channel_statistics.mean-of-means" in names else ""


def official_name(component: str, name: str) -> str:
    for pattern, replacement in _RULES[component]:
        name = re.sub(pattern, replacement, name)
    return name
