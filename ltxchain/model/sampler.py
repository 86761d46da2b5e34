"""The distilled recipe: flow matching by Euler steps, with some latents given.

Latents are normalised, in float32, as [batch, latent frames, tokens a frame, channels].
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor

# One schedule a stage.
SIGMAS = ((1.0, 0.99375, 0.9875, 0.98125, 0.975, 0.909375, 0.725, 0.421875, 0.0), (0.909375, 0.725, 0.421875, 0.0))

Pair = tuple[Tensor, Tensor]  # video, audio
Velocity = Callable[[Pair, float], Pair]


@dataclass(frozen=True)
class Given:
    """What one modality is held to."""

    clean: Tensor
    mask: Tensor  # [batch, frames, 1, 1]: 1 where generated, and 1 - strength where given

    def mix(self, start: Tensor, noise: Tensor, sigma: float) -> Tensor:
        return self._hold((1 - sigma) * start + sigma * noise)

    def step(self, x: Tensor, velocity: Tensor, sigma: float, next_sigma: float) -> Tensor:
        denoised = self._hold(x - self.mask * sigma * velocity)
        return x + (next_sigma - sigma) * (x - denoised) / sigma

    def _hold(self, x: Tensor) -> Tensor:
        return self.mask * x + (1 - self.mask) * self.clean


def denoise(velocity: Velocity, state: Pair, video: Given, audio: Given, sigmas: Sequence[float]) -> Pair:
    """From `state`, mixed at the first of `sigmas`, down to the last."""
    for sigma, next_sigma in pairwise(sigmas):
        v, a = velocity(state, sigma)
        state = video.step(state[0], v, sigma, next_sigma), audio.step(state[1], a, sigma, next_sigma)
    return state
