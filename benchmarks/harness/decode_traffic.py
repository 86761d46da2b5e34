"""The bytes that a decode moves outside its convolutions, counted on `meta` tensors as a card would run it."""

import copy
from collections import Counter
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.harness.counting import Traffic
from benchmarks.harness.shapes import Clip
from ltxchain.checkpoint.modules import Network
from ltxchain.model import video_codec
from ltxchain.output.decoding import to_uint8
from ltxchain.placement.memory_plan import CODEC_BYTES
from ltxchain.track.windows import latent_of


def decode_traffic(skeleton: Network, clip: Clip, kernels: str) -> Counter[str]:
    """By operator, for the clip's whole track in bf16, from latents to 8-bit frames, in the largest pieces."""
    vae = copy.deepcopy(skeleton).bfloat16()
    latents = torch.empty(latent_of(clip.frames), *clip.grid, len(vae.latents_mean), device="meta")
    pieces = latents.split(video_codec.GROUP_LATENTS)
    with torch.no_grad(), patch("torch.nn.functional.conv3d", _as_cudnn), Traffic() as traffic:
        for pixels in video_codec.decode_stream(vae, pieces, CODEC_BYTES[0], kernels):
            to_uint8(pixels)
    return traffic.nbytes


def _as_cudnn(window: Tensor, weight: Tensor, bias: Tensor | None, *_: object) -> Tensor:
    """The convolution itself counts for nothing. PyTorch adds its bias in a pass of its own, which does count."""
    shape = 1, len(weight), window.shape[2] - 2, *window.shape[3:]
    out = torch.empty(shape, dtype=window.dtype, device=window.device, memory_format=torch.channels_last_3d)
    return out if bias is None else out.add_(bias.view(-1, 1, 1, 1))
