"""The chain: each window is given what the timeline holds around it, and extends or overlays it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from ltxchain.checkpoint.tensor_file import content_hash
from ltxchain.errors import LtxchainError
from ltxchain.model import embeds
from ltxchain.model.denoiser import Noise, Stage
from ltxchain.model.sampler import SIGMAS, Pair
from ltxchain.render.inputs import Inputs
from ltxchain.render.store import Record, Store
from ltxchain.render.timeline import Timeline
from ltxchain.track.track import Track
from ltxchain.track.windows import Geometry, Run, Window

Generate = Callable[[Window, embeds.ConnectorEmbeds, Sequence[Stage], Noise], list[Pair]]


@dataclass(frozen=True)
class Chunk:
    """A window that is in the store."""

    window: Window
    key: str
    reused: bool


def seeded_noise(window: Window, stage: int, modality: str, shape: torch.Size) -> Tensor:
    """Drawn on the CPU, from nothing but its place in the track."""
    place = window.shot, window.index, window.retake, stage, modality == "audio"
    generator = np.random.default_rng(np.random.SeedSequence(window.seed, spawn_key=tuple(map(int, place))))
    return torch.from_numpy(generator.standard_normal(shape, dtype=np.float32))


@dataclass(frozen=True)
class Chain:
    track: Track
    geometry: Geometry
    store: Store
    inputs: Inputs
    model: str  # identifies the weights, with their LoRAs and precision
    channels: tuple[int, int]  # of a video and an audio latent
    prompt: Callable[[str], embeds.ConnectorEmbeds]
    generate: Generate

    def render(self, run: Run) -> Iterator[Chunk]:
        timeline = Timeline(run, self.store, self.inputs.opening(run))
        soundtrack = None if self._soundtrack is None else self.inputs.along(run, self._soundtrack)
        first_of_shot: dict[int, Chunk] = {}
        for window in run.windows:
            stages = [self._stage(window, number, timeline, soundtrack) for number in range(self.track.stages)]
            anchor = first_of_shot.get(window.shot) if self.track.drift and not window.retake else None
            prompt = self.prompt(window.prompt)
            key = self._key(window, prompt, stages, anchor)
            chunk = Chunk(window, key, reused=self.store.has(key))
            if not chunk.reused:
                record = self._record(window, self.generate(window, prompt, stages, partial(seeded_noise, window)))
                self.store.put(key, self._pulled(record, window, anchor) if anchor else record)
            timeline.place(key, window)
            first_of_shot.setdefault(window.shot, chunk)
            yield chunk

    @cached_property
    def _soundtrack(self) -> Tensor | None:
        return self.inputs.soundtrack(self.store)

    def _stage(self, window: Window, number: int, timeline: Timeline, soundtrack: Tensor | None) -> Stage:
        video, video_mask = timeline.video.given(window.video, number, (*self.geometry.grids[number], self.channels[0]))
        guides = [self.store.get(self.inputs.image(keyframe.image))[f"video.{number}"] for keyframe in window.keyframes]
        guide_mask = torch.tensor([1 - keyframe.strength for keyframe in window.keyframes])
        if soundtrack is not None:
            audio = soundtrack[window.audio.seen.start : window.audio.seen.stop]
            audio_mask = torch.zeros(len(audio))
        else:
            audio, audio_mask = timeline.audio.given(window.audio, number, (self.channels[1],))
        return Stage(
            torch.cat([video, *guides]),
            torch.cat([video_mask, guide_mask]),
            audio,
            audio_mask,
            float(self.track.fps),
            keyframes=tuple(keyframe.frame for keyframe in window.keyframes),
            frozen_audio=soundtrack is not None,
        )

    def _key(self, window: Window, prompt: embeds.ConnectorEmbeds, stages: list[Stage], anchor: Chunk | None) -> str:
        """Work folders outlive releases: changing what goes in here discards users' finished chunks."""
        noise = window.seed, window.shot, window.index, window.retake
        drift = anchor and (anchor.key, self.track.drift)
        given = [
            part
            for s in stages
            for part in (s.video, s.video_mask, s.audio, s.audio_mask, s.fps, s.keyframes, s.frozen_audio)
        ]
        return content_hash("window", self.model, SIGMAS[: len(stages)], embeds.digest(prompt), noise, drift, *given)

    def _record(self, window: Window, results: list[Pair]) -> Record:
        record = {
            f"{modality}.{stage}": latents
            for stage, pair in enumerate(results)
            for modality, latents in zip(("video", "audio"), pair, strict=True)
        }
        if not all(latents.isfinite().all() for latents in record.values()):
            start, end = (float(frame / self.track.fps) for frame in (window.frames.start, window.frames.stop))
            name = "A retake" if window.retake else f"Chunk {window.index + 1}"
            raise LtxchainError(
                f"{name} of shot {window.shot + 1} ({start:.2f} s to {end:.2f} s) has non-finite latents. The chunks "
                f"before it are kept in {self.store.folder}. Try another prompt there, a lower LoRA strength, or "
                "another precision."
            )
        return record

    def _pulled(self, record: Record, window: Window, anchor: Chunk) -> Record:
        """With each channel's mean and spread in the new video latents moved towards the anchor's."""
        pulled = dict(record)
        for name in (f"video.{stage}" for stage in range(self.track.stages)):
            given = window.video.generated.start - window.video.seen.start
            new = record[name][given:]
            spread, mean = torch.std_mean(new, dim=(0, 1, 2), correction=0)
            # A window's first latent may stand for a single frame, whose statistics differ.
            reference = self.store.get(anchor.key)[name]
            target_spread, target_mean = torch.std_mean(reference[len(reference) > 1 :], dim=(0, 1, 2), correction=0)
            matched = (new - mean) * torch.where(spread > 0, target_spread / spread, 1.0) + target_mean
            pulled[name] = torch.cat([record[name][:given], new.lerp(matched, self.track.drift)])
        return pulled
