"""LatentReader through the decoders: any range of a run, exactly as a decode of the whole run gives it."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol, SupportsFloat

import numpy as np
import torch
from torch import Tensor

from ltxchain.base.errors import LtxchainError
from ltxchain.checkpoint.modules import Network
from ltxchain.media.images import Pixels
from ltxchain.memory.device import Device
from ltxchain.model import audio_codec
from ltxchain.model.video_decoder import Coverage, VideoDecoder
from ltxchain.track.windows import AUDIO_LATENTS_PER_SECOND, Run


class LatentReader(Protocol):
    def read(self, start: int, stop: int) -> Tensor: ...


@dataclass(frozen=True)
class Decoders:
    video: VideoDecoder
    video_network: Network
    audio_vae: Network
    vocoder: Network
    device: Device
    portion_bytes: int
    kernels: str = "plain"  # of the video decoder


def decode_frames(
    decoders: Decoders,
    latents: LatentReader,
    run: Run,
    coverage: Coverage,
    crop: tuple[slice, slice],
    fps: Fraction,
    offset: int,
) -> Generator[tuple[int, Pixels], None, None]:
    """A stream's frames in batches, each with the timeline's number for its first: the film's, plus `offset`."""

    def rounded() -> Iterator[tuple[Tensor, Tensor]]:
        left = len(coverage.decoded)
        for pixels in decoders.video.stream(
            decoders.video_network, latents.read, run.latents, coverage, decoders.portion_bytes, decoders.kernels
        ):
            kept = pixels[:left]
            yield to_uint8(kept[:, crop[0], crop[1]]), kept.sum().isfinite()
            left -= len(kept)
            if not left:
                return
        raise LtxchainError(f"The decoder stopped {left} frames short of those planned. Report this.")

    position = coverage.decoded.start
    for frames, finite in decoders.device.download(rounded()):
        _check_finite(bool(finite), "picture", (max(position, run.lead) - offset) / fps)
        yield position, frames.numpy()
        position += len(frames)


def decode_sound(decoders: Decoders, latents: LatentReader, run: Run, block: int, fps: Fraction, offset: int) -> Tensor:
    """[2, samples] on the host, of the block that starts at that latent."""
    samples = audio_codec.decode_block(decoders.audio_vae, decoders.vocoder, latents.read, run.audio_latents, block)
    samples = samples.float().cpu().contiguous()
    seconds = max(Fraction(block, AUDIO_LATENTS_PER_SECOND), run.lead / fps) - offset / fps
    _check_finite(bool(np.isfinite(samples.numpy()).all()), "sound", seconds)
    return samples


def to_uint8(pixels: Tensor) -> Tensor:
    """By way of float32: bfloat16 has too few digits to round to 256 levels."""
    return pixels.to(torch.float32, copy=True).add_(1).mul_(127.5).round_().clamp_(0, 255).to(torch.uint8)


def _check_finite(finite: bool, what: str, seconds: SupportsFloat) -> None:
    if not finite:
        raise LtxchainError(
            f"The decoded {what} is non-finite from about {max(float(seconds), 0):.2f} s. The latents are kept. "
            "The checkpoint's decoder may be damaged: download it again."
        )
