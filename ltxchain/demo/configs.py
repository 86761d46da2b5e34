"""The demo's shapes, in the form of Lightricks' own configs. Widths are small; the geometry is real."""

import copy

from ltxchain.checkpoint import configs as translate
from ltxchain.checkpoint.modules import Network, build
from ltxchain.demo.latents import CHANNELS

Config = translate.Config

HEADS = 4
VIDEO_WIDTH = 128
AUDIO_WIDTH = 64
TEXT_WIDTH = 32

_TRANSFORMER: Config = {
    "_class_name": "AVTransformer3DModel",
    "num_layers": 4,
    "in_channels": CHANNELS,
    "out_channels": CHANNELS,
    "audio_in_channels": CHANNELS,
    "audio_out_channels": CHANNELS,
    "num_attention_heads": HEADS,
    "attention_head_dim": VIDEO_WIDTH // HEADS,
    "cross_attention_dim": VIDEO_WIDTH,
    "audio_num_attention_heads": HEADS,
    "audio_attention_head_dim": AUDIO_WIDTH // HEADS,
    "audio_cross_attention_dim": AUDIO_WIDTH,
    "caption_channels": TEXT_WIDTH,
    "activation_fn": "gelu-approximate",
    "attention_bias": True,
    "attention_type": "default",
    "apply_gated_attention": True,
    "cross_attention_adaln": True,
    "cross_attention_norm": True,
    "av_cross_ada_norm": True,
    "use_audio_video_cross_attention": True,
    "double_self_attention": False,
    "only_cross_attention": False,
    "upcast_attention": False,
    "use_linear_projection": False,
    "share_ff": False,
    "dropout": 0.0,
    "norm_elementwise_affine": False,
    "norm_eps": 1e-6,
    "norm_num_groups": 32,
    "qk_norm": "rms_norm",
    "standardization_norm": "rms_norm",
    "num_embeds_ada_norm": 1000,
    "num_vector_embeds": None,
    "timestep_scale_multiplier": 1000,
    "av_ca_timestep_scale_multiplier": 1000.0,
    "positional_embedding_type": "rope",
    "rope_type": "split",
    "frequencies_precision": "float64",
    # Time turns at 0.4 to 8 radians a second, which spans a window and resolves a latent. Space hardly
    # turns at all, since every cell of a frame holds the same latent.
    "positional_embedding_theta": 20.0,
    "positional_embedding_max_pos": [8, 32768, 32768],
    "audio_positional_embedding_max_pos": [8],
    "causal_temporal_positioning": True,
    "use_middle_indices_grid": True,
    "use_embeddings_connector": True,
    "connector_num_layers": 1,
    "connector_num_attention_heads": HEADS,
    "connector_attention_head_dim": VIDEO_WIDTH // HEADS,
    "audio_connector_num_attention_heads": HEADS,
    "audio_connector_attention_head_dim": AUDIO_WIDTH // HEADS,
    "connector_positional_embedding_max_pos": [2**20],  # Word order means nothing here.
    "connector_num_learnable_registers": 128,
    "connector_learnable_registers_std": 1,
    "connector_norm_output": True,
    "connector_apply_gated_attention": True,
    "caption_proj_before_connector": True,
    "caption_proj_input_norm": False,
    "caption_projection_first_linear": False,
    "caption_projection_second_linear": False,
    "text_encoder_norm_type": "per_token_rms",
}


def _blocks(*resamplers: tuple[str, int]) -> list[list[object]]:
    """One residual layer before, between and after the resamplers."""
    residual: list[object] = ["res_x", {"num_layers": 1}]
    blocks = [residual]
    for name, multiplier in resamplers:
        blocks += [[name, {"multiplier": multiplier}], residual]
    return blocks


_VAE: Config = {
    "_class_name": "CausalVideoAutoencoder",
    "dims": 3,
    "in_channels": 3,
    "out_channels": 3,
    "latent_channels": CHANNELS,
    "encoder_base_channels": CHANNELS,
    "decoder_base_channels": 8,
    "encoder_blocks": _blocks(
        ("compress_space_res", 1), ("compress_time_res", 2), ("compress_all_res", 2), ("compress_all_res", 1)
    ),
    "decoder_blocks": _blocks(("compress_space", 2), ("compress_time", 1), ("compress_all", 2), ("compress_all", 1)),
    "patch_size": 4,
    "scaling_factor": 1.0,
    "norm_layer": "pixel_norm",
    "latent_log_var": "uniform",
    "use_quant_conv": False,
    "causal_decoder": False,
    "timestep_conditioning": False,
    "normalize_latent_channels": False,
    "spatial_padding_mode": "zeros",
}

_AUDIO_VAE: Config = {
    "model": {
        "params": {
            "sampling_rate": 16000,
            "ddconfig": {
                "in_channels": 2,
                "out_ch": 2,
                "mel_bins": 64,
                "z_channels": 1,
                "ch": CHANNELS,
                "ch_mult": [1, 1, 1],
                "num_res_blocks": 1,
                "double_z": True,
                "resolution": 256,
                "downsample_time": False,
                "attn_resolutions": [],
                "mid_block_add_attention": False,
                "dropout": 0.0,
                "norm_type": "pixel",
                "causality_axis": "height",
            },
        }
    },
    "preprocessing": {
        "audio": {
            "sampling_rate": 16000,
            "max_wav_value": 32768.0,
            "duration": 5.12,
            "stereo": True,
            "causal_padding": 3,
        },
        "stft": {"filter_length": 1024, "hop_length": 160, "win_length": 1024, "causal": True},
        "mel": {"n_mel_channels": 64, "mel_fmin": 0, "mel_fmax": 8000},
    },
}

_GENERATOR: Config = {
    "resblock": "AMP1",
    "resblock_kernel_sizes": [3],
    "resblock_dilation_sizes": [[1, 3, 5]],
    "activation": "snakebeta",
    "stereo": True,
    "use_tanh_at_final": False,
    "use_bias_at_final": False,
}

_VOCODER: Config = {
    "vocoder": {
        **_GENERATOR,
        "upsample_initial_channel": 64,
        "upsample_rates": [5, 4, 4, 2],
        "upsample_kernel_sizes": [11, 8, 8, 4],
    },
    "bwe": {
        **_GENERATOR,
        "upsample_initial_channel": 8,
        "upsample_rates": [6, 5, 8],
        "upsample_kernel_sizes": [12, 11, 16],
        "apply_final_activation": False,
        "input_sampling_rate": 16000,
        "output_sampling_rate": 48000,
        "hop_length": 80,
        "n_fft": 512,
        "win_size": 512,
        "num_mels": 64,
    },
}

MODEL: Config = {"transformer": _TRANSFORMER, "vae": _VAE, "audio_vae": _AUDIO_VAE, "vocoder": _VOCODER}

UPSAMPLER: Config = {
    "_class_name": "LatentUpsampler",
    "in_channels": CHANNELS,
    "mid_channels": 64,
    "num_blocks_per_stage": 1,
    "dims": 3,
    "spatial_upsample": True,
    "temporal_upsample": False,
    "spatial_scale": 2.0,
    "rational_resampler": False,
}

GEMMA: Config = {
    "architectures": ["Gemma3ForConditionalGeneration"],
    "model_type": "gemma3",
    "text_config": {
        "model_type": "gemma3_text",
        "vocab_size": 64,
        "hidden_size": TEXT_WIDTH,
        "intermediate_size": 2 * TEXT_WIDTH,
        "num_hidden_layers": 6,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 16,
        "query_pre_attn_scalar": 16,
        "hidden_activation": "gelu_pytorch_tanh",
        "attention_bias": False,
        "attention_dropout": 0.0,
        "attn_logit_softcapping": None,
        "final_logit_softcapping": None,
        "initializer_range": 0.6,  # Large embeddings, so that each word survives the random layers.
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-6,
        "rope_local_base_freq": 10000,
        "rope_scaling": {"factor": 8.0, "rope_type": "linear"},
        "rope_theta": 1000000,
        "sliding_window": 1024,
        "sliding_window_pattern": 6,
    },
}


def untrained(component: str) -> Network:
    text = GEMMA["text_config"]
    config = {
        "transformer": translate.transformer(MODEL),
        "connectors": translate.connectors(MODEL, text["num_hidden_layers"] + 1),
        "vae": translate.vae(MODEL),
        "audio_vae": translate.audio_vae(MODEL),
        "vocoder": translate.vocoder(MODEL),
        "upsampler": translate.upsampler(UPSAMPLER),
        "gemma": copy.deepcopy(text),  # transformers edits the dictionaries that it is given.
    }[component]
    return build(component, config)
