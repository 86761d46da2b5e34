"""Train the video decoder, the video encoder and the latent upsampler, each against `latents`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ltxchain.demo import configs, latents, scenes
from ltxchain.demo.fitting import Run, fit, mixed_precision, silence

_COLOURS = np.array(list(scenes.COLOURS.values())) / 127.5 - 1
_BACKGROUNDS = np.array(list(scenes.BACKGROUNDS.values())) / 127.5 - 1


def train_decoder(run: Run) -> nn.Module:
    decoder = configs.untrained("vae").decoder
    silence(decoder, "conv2")
    for block in decoder.up_blocks:
        upsampler = block.upsamplers[0]
        _start_as_copy(upsampler.conv.conv, int(np.prod(upsampler.stride)), gain=1.0)
    _start_as_copy(decoder.conv_out.conv, 16, gain=0.5)
    decoder.to(memory_format=torch.channels_last_3d)

    def loss(rng: np.random.Generator) -> Tensor:
        batch, length = [(8, 2), (4, 3), (3, 4), (2, 5), (24, 1)][rng.choice(5, p=[0.2, 0.3, 0.25, 0.2, 0.05])]
        cells = (4, 4) if rng.random() < 0.8 else (int(rng.integers(2, 7)), int(rng.integers(2, 7)))
        pixels, clean = _clips(rng, batch, length, cells, varied=False)
        # The transformer's latents are a little off, cell by cell and latent by latent.
        noisy = clean + 0.03 * torch.randn_like(clean) + 0.03 * torch.randn_like(clean[..., :1, :1])
        with mixed_precision():
            decoded = decoder(latents.denormalise(noisy, 1).contiguous(memory_format=torch.channels_last_3d))
        # Nearly an absolute error, which keeps the background flat and the edge sharp.
        return functional.smooth_l1_loss(decoded.float(), pixels, beta=0.1)

    fit(decoder, loss, run)
    return nn.ModuleDict({"decoder": decoder})


def train_encoder(run: Run) -> nn.Module:
    encoder = configs.untrained("vae").encoder
    silence(encoder, "conv2")
    encoder.to(memory_format=torch.channels_last_3d)

    def loss(rng: np.random.Generator) -> Tensor:
        batch, length = [(24, 1), (6, 2), (3, 3), (2, 5)][rng.choice(4, p=[0.3, 0.35, 0.25, 0.1])]
        total = torch.zeros(())
        for cells in ((4, 4), (2, 2)):  # Pictures are encoded for both stages.
            pixels, clean = _clips(rng, batch, length, cells, varied=True)
            with mixed_precision():
                encoded = encoder(pixels)[:, : latents.CHANNELS]
            total += functional.smooth_l1_loss(encoded.float(), latents.denormalise(clean, 1), beta=0.1)
        return total / 2

    fit(encoder, loss, run)
    return nn.ModuleDict({"encoder": encoder})


def train_upsampler(run: Run) -> nn.Module:
    upsampler: nn.Module = configs.untrained("upsampler")

    def loss(rng: np.random.Generator) -> Tensor:
        length = int(rng.integers(2, 17))
        rows, columns = (2, 2) if rng.random() < 0.8 else (int(rng.integers(1, 4)), int(rng.integers(1, 4)))
        clean = torch.stack([_scene(rng, length)[2] for _ in range(64 // length)]).mT[..., None, None]
        small = clean.expand(-1, -1, -1, rows, columns)
        with mixed_precision():
            large = upsampler(latents.denormalise(small + 0.05 * torch.randn_like(small), 1))
        return functional.mse_loss(large.float(), latents.denormalise(clean, 1).expand_as(large))

    fit(upsampler, loss, run)
    return upsampler


def _scene(rng: np.random.Generator, length: int) -> tuple[np.ndarray, np.ndarray, Tensor]:
    """Positions and radii for 8 * length - 7 frames, and their [length, 16] latents."""
    frames = np.arange(-7, 8 * length - 7)
    if length == 1 or rng.random() < 0.5:
        frames = frames.clip(min=0)  # A timeline's first latent is one frame; after a carry it is eight.
    speed = np.array(scenes.SPEED) * rng.uniform(0, 2, 2)
    positions = scenes.bounce(rng.uniform(0, 2, 2) + frames[:, None] * speed)
    positions = 0.5 + (positions - 0.5) * rng.uniform(1, 1.15)  # A user's ball may be nearer the wall.
    knots = rng.uniform(0.55, 1.35, length + 1) if rng.random() < 0.3 else np.ones(length + 1)
    radii = scenes.RADIUS * np.interp(frames, 16 * np.arange(length + 1), knots)
    code = latents.video_latents(positions, radii, int(rng.integers(4)), int(rng.integers(2)))
    return positions[7:], radii[7:], code


def _clips(
    rng: np.random.Generator, batch: int, length: int, cells: tuple[int, int], varied: bool
) -> tuple[Tensor, Tensor]:
    """Pixels [B, 3, 8F - 7, 32H, 32W] in -1..1, and their latents [B, 16, F, H, W].

    `varied` pixels have other shades, soft edges and noise, as users' pictures do after H.264.
    """
    clips, codes = [], []
    for _ in range(batch):
        positions, radii, code = _scene(rng, length)
        ball = _COLOURS[int(code[0, latents.COLOUR].argmax())]
        ground = _BACKGROUNDS[int(code[0, latents.BACKGROUND].argmin())]
        covered = torch.from_numpy(scenes.coverage(positions, radii, (32 * cells[1], 32 * cells[0])))
        if varied:
            ball, ground = ball + rng.uniform(-0.35, 0.35, 3), ground + rng.uniform(-0.15, 0.15)
            if rng.random() < 0.5:
                covered = functional.avg_pool2d(covered, 3, 1, 1, count_include_pad=False)
        ends = torch.tensor(np.array([ground, ball]), dtype=torch.float32).clamp(-1, 1)[..., None, None, None]
        clip = torch.addcmul(ends[0], ends[1] - ends[0], covered)
        if varied:
            clip += rng.uniform(0, 0.05) * torch.randn_like(clip[:, :1])
        clips.append(clip)
        codes.append(code.T[..., None, None].expand(-1, -1, *cells))
    return torch.stack(clips), torch.stack(codes)


@torch.no_grad()
def _start_as_copy(convolution: Any, subpixels: int, gain: float) -> None:
    """Start an upsampling convolution as a nearest-neighbour copy, with no checkerboard to unlearn."""
    outputs, inputs = convolution.weight.shape[:2]
    mixing = nn.init.orthogonal_(torch.empty(outputs // subpixels, inputs), gain)
    convolution.weight.zero_()
    convolution.weight[:, :, 1, 1, 1] = mixing.repeat_interleave(subpixels, 0)
    convolution.bias.zero_()
