"""One window's latents, through every stage of the recipe.

Outside this file, video latents are [frames, rows, columns, channels] and audio latents are
[latents, channels], on the host.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ltxchain.checkpoint.modules import Network
from ltxchain.memory.device import Device
from ltxchain.model import embeds, sampler, transformer
from ltxchain.model.sampler import Given, Pair

Noise = Callable[[int, str, torch.Size], Tensor]  # from the stage, "video" or "audio", and the shape


@dataclass(frozen=True)
class Stage:
    """What one stage of a window is given. Keyframes are further frames, after the window's own."""

    video: Tensor
    video_mask: Tensor  # [frames]
    audio: Tensor
    audio_mask: Tensor  # [latents]
    fps: float
    keyframes: tuple[int, ...] = ()  # each one's frame number in the window
    frozen_audio: bool = False

    @property
    def latents(self) -> int:
        return len(self.video) - len(self.keyframes)


@dataclass(frozen=True)
class Denoiser:
    transformer: Network
    blocks: Iterable[Network]
    upsample: Callable[[Tensor], Tensor]
    device: Device
    run_block: transformer.BlockFunction = transformer.run_block
    piece_tokens: int | None = None

    def generate(
        self,
        prompt: embeds.ConnectorEmbeds,
        stages: Sequence[Stage],
        noise: Noise,
        stepped: Callable[[int], None] = lambda stage: None,
    ) -> list[Pair]:
        """Each stage's video and audio latents, with those that were given."""
        here, results = self.device.torch, list[Pair]()
        contexts = embeds.contexts(prompt, self.transformer.proj_in.weight.dtype, here)
        for number, (stage, sigmas) in enumerate(zip(stages, sampler.SIGMAS, strict=False)):
            video, audio = given(stage, here)
            start = torch.zeros_like(video.clean), torch.zeros_like(audio.clean)
            if results:
                start[0][:, : stage.latents] = video_tokens(self.upsample(results[-1][0]))
                start[1].copy_(audio_tokens(results[-1][1]))
            state = (
                video.mix(start[0], video_tokens(noise(number, "video", stage.video.shape)).to(here), sigmas[0]),
                audio.mix(start[1], audio_tokens(noise(number, "audio", stage.audio.shape)).to(here), sigmas[0]),
            )
            velocity = _reporting(self.velocity(contexts, stage), number, stepped)
            state = sampler.denoise(velocity, state, video, audio, sigmas)
            results.append((state[0][0].unflatten(1, stage.video.shape[1:3])[: stage.latents], state[1][0, :, 0]))
            del velocity, state, start, video, audio  # before the next stage's are made
        return [(video.cpu(), audio.cpu()) for video, audio in results]

    def velocity(self, contexts: Pair, stage: Stage) -> sampler.Velocity:
        """The transformer as the sampler sees it. What no step changes is computed here, once."""
        model, (rows, columns) = self.transformer, stage.video.shape[1:3]
        seconds = transformer.video_seconds(stage.latents, stage.fps, stage.keyframes)
        layouts = (
            transformer.video_layout(model, contexts[0], stage.video_mask[None], seconds[None], rows, columns),
            transformer.audio_layout(model, contexts[1], stage.audio_mask[None]),
        )
        piece_frames = self.piece_tokens and max(1, self.piece_tokens // (rows * columns))

        def evaluate(state: Pair, sigma: float) -> Pair:
            video_sigma = torch.full((1,), sigma, device=self.device.torch)
            sigmas = video_sigma, torch.zeros_like(video_sigma) if stage.frozen_audio else video_sigma
            return transformer.velocity(model, state, sigmas, layouts, self.blocks, self.run_block, piece_frames)

        return evaluate


def given(stage: Stage, device: torch.device) -> tuple[Given, Given]:
    return (
        Given(video_tokens(stage.video).to(device), stage.video_mask.view(1, -1, 1, 1).to(device)),
        Given(audio_tokens(stage.audio).to(device), stage.audio_mask.view(1, -1, 1, 1).to(device)),
    )


def video_tokens(latents: Tensor) -> Tensor:
    return latents.flatten(1, 2)[None]


def audio_tokens(latents: Tensor) -> Tensor:
    return latents[None, :, None]


def _reporting(velocity: sampler.Velocity, stage: int, stepped: Callable[[int], None]) -> sampler.Velocity:
    """Reports a step once it is queued, which keeps the host from waiting on the device."""

    def evaluate(state: Pair, sigma: float) -> Pair:
        result = velocity(state, sigma)
        stepped(stage)
        return result

    return evaluate
