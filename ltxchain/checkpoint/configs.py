"""Lightricks' configs, translated to the arguments of diffusers' classes.

Every argument that matters is spelled out: diffusers' defaults are wrong for 2.3 in ways that
change no shape, so a strict load would not notice them.
"""

from itertools import accumulate
from operator import floordiv, mul
from typing import Any

Config = dict[str, Any]

TEXT_POSITIONS = 1024  # that the connectors give, and so the most tokens in a prompt

_RESAMPLING = {"space": "spatial", "time": "temporal", "all": "spatiotemporal"}


def transformer(official: Config) -> Config:
    source, sound = official["transformer"], audio_vae(official)
    seconds, height, width = source["positional_embedding_max_pos"]
    return {
        **_same(source, "in_channels out_channels num_attention_heads attention_head_dim cross_attention_dim"),
        **_same(source, "audio_out_channels audio_num_attention_heads audio_attention_head_dim"),
        **_same(source, "audio_cross_attention_dim num_layers activation_fn norm_elementwise_affine norm_eps"),
        **_same(source, "caption_channels attention_bias timestep_scale_multiplier"),
        **_rope(source),
        "patch_size": 1,
        "patch_size_t": 1,
        "vae_scale_factors": [8, 32, 32],
        "pos_embed_max_pos": seconds,
        "base_height": height,
        "base_width": width,
        "gated_attn": source["apply_gated_attention"],
        "cross_attn_mod": source["cross_attention_adaln"],
        "audio_in_channels": source["audio_out_channels"],
        "audio_patch_size": 1,
        "audio_patch_size_t": 1,
        "audio_scale_factor": 4,
        "audio_pos_embed_max_pos": source["audio_positional_embedding_max_pos"][0],
        "audio_sampling_rate": sound["sample_rate"],
        "audio_hop_length": sound["mel_hop_length"],
        "audio_gated_attn": source["apply_gated_attention"],
        "audio_cross_attn_mod": source["cross_attention_adaln"],
        "qk_norm": "rms_norm_across_heads",
        "attention_out_bias": True,
        "causal_offset": 1,
        "cross_attn_timestep_scale_multiplier": source["av_ca_timestep_scale_multiplier"],
        "use_prompt_embeddings": False,
        "perturbed_attn": True,
        # These two are new in 2.5.
        **{key: source[key] for key in ("ff_bias", "use_keyframes_abs_pos_embedding") if key in source},
    }


def connectors(official: Config, hidden_states: int) -> Config:
    """`hidden_states` is how many Gemma gives for a token: one more than its layers."""
    source = official["transformer"]
    config = {
        **_rope(source),
        "caption_channels": source["caption_channels"],
        "text_proj_in_factor": hidden_states,
        "connector_rope_base_seq_len": source["connector_positional_embedding_max_pos"][0],
        "causal_temporal_positioning": False,
        "per_modality_projections": True,
        "proj_bias": True,
    }
    for modality, prefix in (("video", ""), ("audio", "audio_")):
        config |= {
            f"{modality}_connector_num_attention_heads": source[f"{prefix}connector_num_attention_heads"],
            f"{modality}_connector_attention_head_dim": source[f"{prefix}connector_attention_head_dim"],
            f"{modality}_connector_num_layers": source["connector_num_layers"],
            f"{modality}_connector_num_learnable_registers": source["connector_num_learnable_registers"],
            f"{modality}_gated_attn": source["connector_apply_gated_attention"],
            f"{modality}_hidden_dim": source[f"{prefix}cross_attention_dim"],
        }
    return config


def vae(official: Config) -> Config:
    source = official["vae"]
    # Both lists alternate residual stacks with resampling, and start from the pixels' end.
    down, up = source["encoder_blocks"][1::2], source["decoder_blocks"][1::2]
    widenings, narrowings = ([options["multiplier"] for _, options in blocks] for blocks in (down, up))
    decoder_widths = accumulate(narrowings[:0:-1], floordiv, initial=8 * source["decoder_base_channels"])
    return {
        **_same(source, "in_channels out_channels latent_channels patch_size timestep_conditioning"),
        "block_out_channels": [source["latent_channels"] * n for n in accumulate(widenings, mul)],
        "down_block_types": ["LTX2VideoDownBlock3D"] * len(down),
        "decoder_block_out_channels": list(decoder_widths)[::-1],
        "layers_per_block": [options["num_layers"] for _, options in source["encoder_blocks"][::2]],
        "decoder_layers_per_block": [options["num_layers"] for _, options in source["decoder_blocks"][::2]],
        "spatio_temporal_scaling": [True] * len(down),
        "decoder_spatio_temporal_scaling": [True] * len(up),
        "decoder_inject_noise": [False] * (len(up) + 1),
        "downsample_type": [_RESAMPLING[kind.split("_")[1]] for kind, _ in down],
        "upsample_type": [_RESAMPLING[kind.split("_")[1]] for kind, _ in reversed(up)],
        "upsample_residual": [options.get("residual", False) for _, options in up],
        "upsample_factor": narrowings,
        "patch_size_t": 1,
        "resnet_norm_eps": 1e-6,
        "encoder_causal": True,
        "decoder_causal": source["causal_decoder"],
        "encoder_spatial_padding_mode": source["spatial_padding_mode"],
        "decoder_spatial_padding_mode": source["spatial_padding_mode"],
        "spatial_compression_ratio": 32,
        "temporal_compression_ratio": 8,
    }


def video_encoder(official: Config) -> Config:
    """The diffusion VAE's, which is built as the convolutional one's is. The decoder in the result is never used."""
    source = official["diffusion_vae"]["encoder"]
    own = {"encoder_blocks": source["blocks"], "latent_channels": source["out_channels"]}
    return vae({"vae": official["vae"] | _same(source, "in_channels patch_size spatial_padding_mode") | own})


def diffusion_decoder(official: Config) -> Config:
    """The file's own config has its section under "vae"."""
    whole = official.get("diffusion_vae") or official["vae"]
    source = whole["decoder"]
    if (whole["model_output_type"], source["default_num_inference_steps"]) != ("x0", 1):
        raise ValueError("a decoder of several steps")
    return {
        **_same(source, "out_channels patch_size head_dim stage_channels stage_depths"),
        "latent_channels": source["in_channels"],
        "stage_kernels": [*source["stage_kernels"][:4], source["stage5_kernel"]],
        "upsample_strides": [stride for stride, _ in source["upsamples"]],
        "upsample_reductions": [reduction for _, reduction in source["upsamples"]],
        "timestep": source["timestep_scale_multiplier"],
        "time_channels": source.get("t_emb_dim", 384),
    }


def audio_vae(official: Config) -> Config:
    params = official["audio_vae"]["model"]["params"]
    source, stft = params["ddconfig"], official["audio_vae"]["preprocessing"]["stft"]
    return {
        **_same(source, "ch_mult num_res_blocks in_channels resolution norm_type causality_axis dropout"),
        **_same(source, "mid_block_add_attention mel_bins double_z"),
        "base_channels": source["ch"],
        "output_channels": source["out_ch"],
        "attn_resolutions": source["attn_resolutions"] or None,
        "latent_channels": source["z_channels"],
        "sample_rate": params["sampling_rate"],
        "mel_hop_length": stft["hop_length"],
        "is_causal": stft["causal"],
    }


def vocoder(official: Config) -> Config:
    base, extension = official["vocoder"]["vocoder"], official["vocoder"]["bwe"]
    return {
        **_generator(base, 2 * audio_vae(official)["mel_bins"]),
        **{f"bwe_{key}": value for key, value in _generator(extension, 2 * extension["num_mels"]).items()},
        **_same(extension, "hop_length input_sampling_rate output_sampling_rate"),
        "filter_length": extension["n_fft"],
        "window_length": extension["win_size"],
        "num_mel_channels": extension["num_mels"],
    }


def upsampler(official: Config) -> Config:
    """From the config of the upsampler's own file."""
    return {
        **_same(official, "in_channels mid_channels num_blocks_per_stage dims"),
        **_same(official, "spatial_upsample temporal_upsample"),
        "rational_spatial_scale": official["spatial_scale"],
        "use_rational_resampler": official["rational_resampler"],
    }


def _generator(source: Config, in_channels: int) -> Config:
    final = "tanh" if source["use_tanh_at_final"] else "clamp"
    return {
        "in_channels": in_channels,
        "hidden_channels": source["upsample_initial_channel"],
        "out_channels": 2,
        "upsample_kernel_sizes": source["upsample_kernel_sizes"],
        "upsample_factors": source["upsample_rates"],
        "resnet_kernel_sizes": source["resblock_kernel_sizes"],
        "resnet_dilations": source["resblock_dilation_sizes"],
        "act_fn": source["activation"],
        "leaky_relu_negative_slope": 0.1,
        "antialias": True,
        "antialias_ratio": 2,
        "antialias_kernel_size": 12,
        "final_act_fn": final if source.get("apply_final_activation", True) else None,
        "final_bias": source["use_bias_at_final"],
    }


def _rope(source: Config) -> Config:
    return {
        "rope_type": source["rope_type"],
        "rope_theta": source["positional_embedding_theta"],
        "rope_double_precision": source["frequencies_precision"] == "float64",
    }


def _same(source: Config, keys: str) -> Config:
    return {key: source[key] for key in keys.split()}
