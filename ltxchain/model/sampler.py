"""Flow matching by Euler or ancestral steps, with guidance, and with some latents given.

Latents are normalised, in float32, as [batch, groups, tokens a group, channels].
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from ltxchain.model.window import Latents
from ltxchain.recipe import Guidance, ModalityScales, Stage

Velocities = Callable[[Latents, float], Mapping[str, Latents]]  # from a state and its sigma, by the name of the pass


@dataclass(frozen=True)
class Given:
    """What one modality is held to."""

    clean: Tensor
    mask: Tensor  # [batch, groups, 1, 1]: 1 where generated, and 1 - strength where given

    def mix(self, start: Tensor, noise: Tensor, sigma: float) -> Tensor:
        return self.hold((1 - sigma) * start + sigma * noise)

    def hold(self, x: Tensor) -> Tensor:
        return self.mask * x + (1 - self.mask) * self.clean

    def denoised(
        self, x: Tensor, velocities: Mapping[str, Tensor], sigma: float, scales: ModalityScales, identity: float = 0.0
    ) -> Tensor:
        """The positive pass's prediction, pushed away from each of the others'. `identity` weighs the voiceless one."""
        guided = positive = x - self.mask * sigma * velocities["positive"]
        for name, weight in (scales.weights | {"voiceless": identity}).items():
            if weight and name in velocities:
                guided = guided + weight * self.mask * sigma * (velocities[name] - velocities["positive"])
        if scales.rescale:
            spread = self._spread(guided)
            ratio = torch.where(spread > 0, self._spread(positive) / spread, 1.0)
            guided = guided * (scales.rescale * ratio + 1 - scales.rescale)
        return self.hold(guided)

    def _spread(self, x: Tensor) -> Tensor:
        """Proportional to the standard deviation of the tokens that are not wholly given."""
        free = self.mask > 0  # Selecting by it would make the host wait for the device.
        mean = (x.mean(dim=(2, 3), keepdim=True) * free).sum() / free.sum().clamp(min=1)
        return ((x - mean) * free).square().sum().sqrt()


def euler_step(x: Tensor, denoised: Tensor, sigma: float, next_sigma: float) -> Tensor:
    return x + (next_sigma - sigma) * (x - denoised) / sigma


def ancestral_step(x: Tensor, denoised: Tensor, noise: Tensor, sigma: float, next_sigma: float) -> Tensor:
    """Goes below `next_sigma`, and comes back up to it with fresh noise."""
    below = next_sigma**2 / sigma
    kept = (1 - next_sigma) / (1 - below)
    return kept * torch.lerp(denoised, x, below / sigma) + math.sqrt(next_sigma**2 - (kept * below) ** 2) * noise


def steps(
    velocities: Velocities,
    state: Latents,
    video: Given,
    audio: Given,
    stage: Stage,
    guidance: Guidance,
    fresh_noise: Callable[[int], Latents],
) -> Iterator[Latents]:
    """Yields the state after each step. `state` is mixed at the stage's first sigma."""
    for number, (sigma, next_sigma) in enumerate(pairwise(stage.sigmas)):
        passes = velocities(state, sigma)
        clean = Latents(
            video.denoised(state.video, {name: v.video for name, v in passes.items()}, sigma, guidance.video),
            audio.denoised(
                state.audio, {name: v.audio for name, v in passes.items()}, sigma, guidance.audio, guidance.identity
            ),
        )
        if not stage.ancestral:
            state = Latents(*(euler_step(x, d, sigma, next_sigma) for x, d in zip(state, clean, strict=True)))
        elif next_sigma == 0:
            state = clean
        else:
            each = zip((video, audio), state, clean, fresh_noise(number), strict=True)
            state = Latents(*(given.hold(ancestral_step(x, d, n, sigma, next_sigma)) for given, x, d, n in each))
        del passes, clean  # before the next step's are made
        yield state
