"""The demo's latent spaces, which are laid down here and not discovered by training.

Every network is trained against these, so none waits for another and training data costs no encoding.
A video latent describes the whole scene, and is the same in every cell of its frame. A blend of two is then
one sharp ball halfway between, where a blend of ordinary latents is two faint ones. That is what lets so
small a transformer sample cleanly in eight steps.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ltxchain.demo import scenes

CHANNELS = 16
POSITION = slice(0, 8)  # (x, y) at every second frame of the latent's eight.
RADIUS = slice(8, 10)  # At its fourth and last frames.
COLOUR = slice(10, 14)
BACKGROUND = slice(14, 16)
# Large enough that a path survives being noised to 0.91 between the stages.
POSITION_SCALE = 8.0
TONE_PEAK = 3.7  # The largest feature in the audio latent of a scene's tone.

# Not 0 and 1, so that code which forgets to normalise shows it on the demo model too. Exact in bfloat16.
MEAN = (torch.arange(CHANNELS) % 5 - 2) / 8
STD = 0.5 + (torch.arange(CHANNELS) % 3) / 8


def video_latents(positions: NDArray[np.float64], radii: NDArray[np.float64], colour: int, background: int) -> Tensor:
    """Normalised [F, 16] from [8F, 2] positions and [8F] radii. A still image is one frame eight times."""
    latents = np.full((len(radii) // 8, CHANNELS), -0.5, np.float32)
    latents[:, POSITION] = (positions[1::2].reshape(-1, 8) - 0.5) * POSITION_SCALE
    latents[:, RADIUS] = (radii[3::4].reshape(-1, 2) / scenes.RADIUS - 1) * 5
    latents[:, COLOUR.start + colour] = 1.5
    latents[:, BACKGROUND] = (1, -1) if background else (-1, 1)
    return torch.from_numpy(latents)


def audio_latents(log_mel: Tensor) -> Tensor:
    """Normalised [B, T, 16] from [B, 2, 4T - 3, 64]: compressed loudness in 16 bands."""
    mel = functional.pad(log_mel.exp().mean(1, keepdim=True), (0, 0, 3, 0), mode="replicate")
    return 1.2 * torch.log1p(functional.avg_pool2d(mel, 4)[:, 0] / 0.03)


def denormalise(latents: Tensor, axis: int) -> Tensor:
    """What a decoder reads and an encoder writes, for latents whose 16 features lie along `axis`."""
    return (latents.movedim(axis, -1) * STD + MEAN).movedim(-1, axis)
