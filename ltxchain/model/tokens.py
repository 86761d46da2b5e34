"""A window as the transformer takes it.

The picture is its own frames, then its slots, its keyframes and its references. The sound is its own, then its voice.
"""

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
        """For "video" (the window's frames, then its keyframes), "audio", "reference" or "slot", on the host.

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
        self._slots = inputs.video.new_zeros(len(inputs.slots), *inputs.video.shape[1:])
        self._voice = inputs.audio[:0] if inputs.voice is None else inputs.voice
        guide_masks = (torch.full((len(guide.latents),), 1 - guide.strength) for guide in self._guides)
        self._mask = torch.cat([inputs.video_mask, torch.ones(len(self._slots)), *guide_masks])
        self._audio_mask = torch.cat([inputs.audio_mask, torch.zeros(len(self._voice))])
        self.group = inputs.video.shape[1] * inputs.video.shape[2] // self._factor**2

    def pack(self, video: Sequence[Tensor], audio: Tensor) -> Latents:
        groups = [part.reshape(1, -1, self.group, part.shape[-1]) for part in video if len(part)]
        return Latents(torch.cat(groups, dim=1).to(self._device), audio[None, :, None].to(self._device))

    def unpacked(self, state: Latents) -> Latents:
        """With the slots, and without the guides and the voice, on the host."""
        video, audio = self.inputs.video, self.inputs.audio
        own = state.video[0, : (len(video) + len(self._slots)) * self._factor**2]
        return Latents(own.reshape(-1, *video.shape[1:]).cpu(), state.audio[0, : len(audio), 0].cpu())

    def padded(self, latents: Latents | None) -> Latents:
        """With zeros for the guides and the voice, and for the window and its slots too if there are no `latents`."""
        if latents is None:
            own = torch.cat([self.inputs.video, self._slots])
            latents = Latents(torch.zeros_like(own), torch.zeros_like(self.inputs.audio))
        video, audio = latents
        guides = (video.new_zeros(guide.latents.shape) for guide in self._guides)
        return self.pack([video, *guides], self._before_voice(audio))

    def given(self) -> tuple[Given, Given]:
        video = [self.inputs.video, self._slots, *(guide.latents for guide in self._guides)]
        clean = self.pack(video, torch.cat([self.inputs.audio, self._voice]))
        video_mask = transformer.by_group(self._mask, self._reference_frames, self._factor)
        return (
            Given(clean.video, video_mask.view(1, -1, 1, 1).to(self._device)),
            Given(clean.audio, self._audio_mask.view(1, -1, 1, 1).to(self._device)),
        )

    def noise(self, draw: StageNoise, step: int | None = None) -> Latents:
        frames, *frame = self.inputs.video.shape
        drawn = draw("video", torch.Size([frames + len(self.inputs.keyframes), *frame]), step)
        slots = draw("slot", self._slots.shape, step) if self.inputs.slots else self._slots
        video = [drawn[:frames], slots, drawn[frames:]]
        if references := self.inputs.references:
            shape = torch.Size([self._reference_frames, *references[0].latents.shape[1:]])
            video.append(draw("reference", shape, step))
        return self.pack(video, self._before_voice(draw("audio", self.inputs.audio.shape, step)))

    def layouts(self, model: Network, contexts: Latents) -> tuple[transformer.Layout, transformer.Layout]:
        frames, rows, columns, _ = self.inputs.video.shape
        spans = [*latent_spans(0, frames), *((frame, frame + 1) for frame in self.inputs.slots)]
        spans += [span for guide in self._guides for span in guide.spans]
        seconds = transformer.video_seconds(spans, self.inputs.fps)
        video = transformer.video_layout(
            model,
            contexts.video,
            self._mask[None],
            seconds[None],
            rows,
            columns,
            self._reference_frames,
            self._factor,
            slots=range(frames, frames + len(self._slots)),
        )
        return video, transformer.audio_layout(model, contexts.audio, self._audio_mask[None], len(self._voice))

    def _before_voice(self, audio: Tensor) -> Tensor:
        return torch.cat([audio, audio.new_zeros(self._voice.shape)])
