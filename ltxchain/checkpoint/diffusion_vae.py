"""The modules that hold the weights of LTX-2.5's diffusion decoder, under Lightricks' names.

diffusers has a class for it, but splits each `qkv` in three and lacks `type_emb`.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from ltxchain.checkpoint.formats.tensor_file import TensorFile

_EPS = 1e-6
_SINUSOIDS = 256
_MODULATION_ROWS = 7
_WIDENING = 4  # of a block's feed-forward layer


@dataclass(frozen=True)
class DiffusionDecoderConfig:
    """There are five stages, with an upsampling after each but the last. Sides are (frames, rows, columns)."""

    latent_channels: int
    out_channels: int
    patch_size: int
    head_dim: int
    stage_channels: list[int]
    stage_depths: list[int]
    stage_kernels: list[list[int]]
    upsample_strides: list[list[int]]
    upsample_reductions: list[int]
    timestep: float
    time_channels: int
    has_type_emb: bool = True


class DiffusionDecoderNetwork(nn.Module):
    """It has no forward pass: that is in `model/`."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.config = config = DiffusionDecoderConfig(**arguments)
        *widths, last = config.stage_channels
        *depths, last_depth = config.stage_depths
        patch = config.out_channels * config.patch_size**2
        upsamples = zip(widths, config.upsample_strides, config.upsample_reductions, strict=True)
        times = nn.Linear(_SINUSOIDS, config.time_channels), nn.Linear(config.time_channels, config.time_channels)
        self.decoder = _holding(
            conv_in=nn.Linear(config.latent_channels, widths[0]),
            det_stages=nn.ModuleList(
                nn.ModuleList(_block(width, config.head_dim) for _ in range(depth))
                for width, depth in zip(widths, depths, strict=True)
            ),
            upsamples=nn.ModuleList(
                _holding(proj=nn.Linear(width, width * math.prod(stride) // reduction))
                for width, stride, reduction in upsamples
            ),
            conv_in_x_t=nn.Linear(patch, last),
            t_embedder=_holding(mlp=nn.Sequential(times[0], nn.SiLU(), times[1])),
            shared_adaln=_holding(proj=nn.Linear(config.time_channels, _MODULATION_ROWS * last)),
            diff_blocks=nn.ModuleList(_last_stage_block(last, config.head_dim) for _ in range(last_depth)),
            norm_out=nn.RMSNorm(last, _EPS),
            conv_out=nn.Linear(last, patch),
        )
        if config.has_type_emb:  # It serves a decode that has keyframes as anchors, and is not used.
            self.decoder.type_emb = nn.Parameter(torch.zeros(config.latent_channels))
        self.register_buffer("latents_mean", torch.zeros(config.latent_channels))
        self.register_buffer("latents_std", torch.ones(config.latent_channels))


def is_diffusion_vae(file: TensorFile) -> bool:
    return "decoder.conv_in_x_t.weight" in file.stored or "vae.decoder.conv_in_x_t.weight" in file.stored


def _block(width: int, head_width: int) -> nn.Module:
    hidden = _WIDENING * width
    return _holding(
        norm1=nn.RMSNorm(width, _EPS),
        attn=_holding(
            qkv=nn.Linear(width, 3 * width),
            q_norm=nn.RMSNorm(head_width, _EPS),
            k_norm=nn.RMSNorm(head_width, _EPS),
            proj=nn.Linear(width, width),
        ),
        norm2=nn.RMSNorm(width, _EPS),
        mlp=_holding(
            w_gate=nn.Linear(width, hidden, bias=False),
            w_up=nn.Linear(width, hidden, bias=False),
            w_down=nn.Linear(hidden, width, bias=False),
        ),
    )


def _last_stage_block(width: int, head_width: int) -> nn.Module:
    block = _block(width, head_width)
    block.context_proj = nn.Linear(width, width)
    block.scale_shift_table = nn.Parameter(torch.zeros(_MODULATION_ROWS, width))
    return block


def _holding(**children: nn.Module) -> nn.Module:
    module = nn.Module()
    for name, child in children.items():
        module.add_module(name, child)
    return module
