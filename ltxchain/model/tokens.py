"""A window as the transformer takes it: its own frames, then its keyframes, then its references."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from ltxchain.checkpoint.modules import Network
from ltxchain.model import transformer
from ltxchain.model.sampler import Given
from ltxchain.model.window import Latents, WindowInputs, latent_spans


class StageNoise(Protocol):
    def __call__(self, modality: str, shape: torch.Size, step: int | None = None) -> Tensor:
        """For "video" (the window's frames, then its keyframes), "audio" or "reference", on the host.

        With a `step`, from 0, it is that ancestral step's fresh noise.
        """


class Tokens:
    """Tokens are [1, groups, tokens a group, channels], and a group's tokens share their time and their mask.

    A group is the size of a reference's frame, or of the window's if it has no reference. An audio latent is a group
    of one.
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
