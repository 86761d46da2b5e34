"""One stage of one window: from what it is given, on the host, to its latents, on the host."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from ltxchain import recipe
from ltxchain.checkpoint.modules import Network
from ltxchain.memory.device import Device
from ltxchain.model import embeds, sampler, transformer
from ltxchain.model.block import BlockFunction, run_block
from ltxchain.model.sampler import Given, Pair
from ltxchain.model.window import Guide, Latents, WindowInputs, latent_spans


class StageNoise(Protocol):
    def __call__(self, modality: str, shape: torch.Size, step: int | None = None) -> Tensor:
        """For "video" (the window's frames, then its keyframes), "audio" or "reference", on the host.

        With a `step`, from 0, it is that ancestral step's fresh noise.
        """


@dataclass(frozen=True)
class Denoiser:
    transformer: Network
    blocks: Iterable[Network]
    upsample: Callable[[Tensor], Tensor]
    device: Device
    run_block: BlockFunction = run_block
    piece_tokens: int | None = None

    def denoise(
        self,
        stage: recipe.Stage,
        inputs: WindowInputs,
        prompt: embeds.ConnectorEmbeds,
        negative: embeds.ConnectorEmbeds | None,
        earlier: Latents | None,
        noise: StageNoise,
        stepped: Callable[[], None] = lambda: None,
    ) -> Latents:
        """The window's latents, with those that were given. `earlier` is its previous stage, at half the size."""
        if earlier is not None and not stage.refines_audio:
            inputs = replace(inputs, audio=earlier.audio, audio_mask=torch.zeros(len(inputs.audio)), frozen_audio=True)
        tokens = Tokens(inputs, self.device.torch)
        guidance = stage.guidance_for(self.transformer.config.num_layers, inputs.frozen_audio)
        video, audio = tokens.given()
        start = tokens.padded(earlier and Latents(self.upsample(earlier.video), earlier.audio))
        drawn = tokens.noise(noise)
        state = Latents(
            video.mix(start.video, drawn.video, stage.sigmas[0]), audio.mix(start.audio, drawn.audio, stage.sigmas[0])
        )
        del start, drawn
        velocities = self.velocities(tokens, guidance, prompt, negative)
        steps = sampler.steps(velocities, state, video, audio, stage, guidance, partial(tokens.noise, noise))
        for state in steps:  # noqa: B007
            stepped()  # The step is only queued, which keeps the host from waiting on the device.
        return tokens.unpacked(state)

    def velocities(
        self,
        tokens: "Tokens",
        guidance: recipe.Guidance,
        prompt: embeds.ConnectorEmbeds,
        negative: embeds.ConnectorEmbeds | None = None,
    ) -> sampler.Velocities:
        """The transformer as the sampler sees it. What no step changes is computed here, once."""
        model, here, inputs = self.transformer, self.device.torch, tokens.inputs
        dtype = model.proj_in.weight.dtype
        layouts = tokens.layouts(model, Latents(*embeds.contexts(prompt, dtype, here)))
        passes = {name: transformer.Pass(isolated=name == "isolated") for name in guidance.passes}
        if "negative" in passes:
            if negative is None:
                raise ValueError("This guidance needs a negative prompt.")
            video, audio = embeds.contexts(negative, dtype, here)
            passes["negative"] = transformer.Pass(video, None if inputs.frozen_audio else audio)
        if "perturbed" in passes:
            passes["perturbed"] = transformer.Pass(
                perturbed_video=guidance.stg_blocks if guidance.video.stg else (),
                perturbed_audio=guidance.stg_blocks if guidance.audio.stg else (),
            )
        piece_groups = self.piece_tokens and max(1, self.piece_tokens // tokens.group)

        def evaluate(state: Latents, sigma: float) -> dict[str, Latents]:
            video_sigma = torch.full((1,), sigma, device=here)
            sigmas = video_sigma, torch.zeros_like(video_sigma) if inputs.frozen_audio else video_sigma
            results = transformer.velocity(
                model, state, sigmas, layouts, self.blocks, self.run_block, piece_groups, list(passes.values())
            )
            return dict(zip(passes, results, strict=True))

        return evaluate

    def generate(
        self,
        prompt: embeds.ConnectorEmbeds,
        stages: Sequence["Stage"],
        noise: "Noise",
        stepped: Callable[[int], None] = lambda stage: None,
    ) -> list[Pair]:
        """Each stage's video and audio latents, with those that were given."""
        results: list[Latents] = []
        for number, (stage, sigmas) in enumerate(zip(stages, sampler.SIGMAS, strict=False)):

            def drawn(modality: str, shape: torch.Size, step: int | None = None, number: int = number) -> Tensor:
                return noise(number, modality, shape)

            earlier = results[-1] if results else None
            plain = recipe.Stage(1, sigmas)
            results.append(self.denoise(plain, stage.inputs, prompt, None, earlier, drawn, partial(stepped, number)))
        return list(results)

    def velocity(self, contexts: Pair, stage: "Stage") -> Callable[[Pair, float], Pair]:
        prompt = embeds.ConnectorEmbeds("", "", *contexts)
        velocities = self.velocities(Tokens(stage.inputs, self.device.torch), recipe.Guidance(), prompt)
        return lambda state, sigma: velocities(Latents(*state), sigma)["positive"]


class Tokens:
    """A window as the transformer takes it: its own frames, then its keyframes, then its references.

    Tokens are [1, groups, tokens a group, channels], and a group's tokens share their time and their mask. A group is
    one frame of a reference, or else one frame of the window. An audio latent is a group of one.
    """

    def __init__(self, inputs: WindowInputs, device: torch.device) -> None:
        self.inputs = inputs
        self._device = device
        self._guides = [*inputs.keyframes, *inputs.references]
        self._factor = inputs.references[0].factor if inputs.references else 1
        self._reference_frames = sum(len(guide.latents) for guide in inputs.references)
        self._frames = len(inputs.video) + len(inputs.keyframes)
        self._mask = torch.cat(
            [inputs.video_mask, *(torch.full((len(guide.latents),), 1 - guide.strength) for guide in self._guides)]
        )
        self.group = inputs.video.shape[1] * inputs.video.shape[2] // self._factor**2

    def pack(self, video: Sequence[Tensor], audio: Tensor) -> Latents:
        groups = [part.reshape(1, -1, self.group, part.shape[-1]) for part in video]
        return Latents(torch.cat(groups, dim=1).to(self._device), audio[None, :, None].to(self._device))

    def unpacked(self, state: Latents) -> Latents:
        """Without the guides, on the host."""
        own = state.video[0, : len(self.inputs.video) * self._factor**2]
        return Latents(own.reshape(self.inputs.video.shape).cpu(), state.audio[0, :, 0].cpu())

    def padded(self, latents: Latents | None) -> Latents:
        """With zeros for the guides, and for the window too if there are no `latents`."""
        video, audio = latents or (torch.zeros_like(self.inputs.video), torch.zeros_like(self.inputs.audio))
        return self.pack([video, *(video.new_zeros(guide.latents.shape) for guide in self._guides)], audio)

    def given(self) -> tuple[Given, Given]:
        clean = self.pack([self.inputs.video, *(guide.latents for guide in self._guides)], self.inputs.audio)
        video_mask = transformer.by_group(self._mask, self._reference_frames, self._factor)
        return (
            Given(clean.video, video_mask.view(1, -1, 1, 1).to(self._device)),
            Given(clean.audio, self.inputs.audio_mask.view(1, -1, 1, 1).to(self._device)),
        )

    def noise(self, draw: StageNoise, step: int | None = None) -> Latents:
        video = [draw("video", torch.Size([self._frames, *self.inputs.video.shape[1:]]), step)]
        if references := self.inputs.references:
            shape = torch.Size([self._reference_frames, *references[0].latents.shape[1:]])
            video.append(draw("reference", shape, step))
        return self.pack(video, draw("audio", self.inputs.audio.shape, step))

    def layouts(self, model: Network, contexts: Latents) -> tuple[transformer.Layout, transformer.Layout]:
        frames, rows, columns, _ = self.inputs.video.shape
        spans = [*latent_spans(0, frames), *(span for guide in self._guides for span in guide.spans)]
        seconds = transformer.video_seconds(spans, self.inputs.fps)
        video = transformer.video_layout(
            model, contexts.video, self._mask[None], seconds[None], rows, columns, self._reference_frames, self._factor
        )
        return video, transformer.audio_layout(model, contexts.audio, self.inputs.audio_mask[None])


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

    @property
    def inputs(self) -> WindowInputs:
        own = self.latents
        guides = tuple(
            Guide.keyframe(self.video[n : n + 1], frame, 1 - float(self.video_mask[n]))
            for n, frame in enumerate(self.keyframes, own)
        )
        video = self.video[:own], self.video_mask[:own]
        return WindowInputs(*video, self.audio, self.audio_mask, self.fps, guides, self.frozen_audio)


def video_tokens(latents: Tensor) -> Tensor:
    return latents.flatten(1, 2)[None]


def audio_tokens(latents: Tensor) -> Tensor:
    return latents[None, :, None]
