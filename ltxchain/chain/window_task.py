"""One stage of one window: all that it is given, its noise, and what is stored of its result."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ltxchain.chain.setups import Setup
from ltxchain.model.window import Latents, WindowInputs
from ltxchain.track.windows import Window
from ltxchain.work.store import Record

_MODALITIES = "video", "audio", "reference", "slot"


@dataclass(frozen=True)
class WindowTask:
    key: str
    run: int
    number: int  # of the window in its run
    window: Window
    stage: int  # from 0
    setup: Setup
    inputs: WindowInputs
    earlier: Latents | None  # the window's stage before
    pull: tuple[Tensor, float] | None  # the video latents of the shot's first window, and how far to pull towards them
    ends_film: bool  # whether its result is the finished film, at its own size or upscaled

    def noise(self, modality: str, shape: torch.Size, step: int | None = None) -> Tensor:
        """Drawn on the CPU, from nothing but the seeds and the window's place in its shot."""
        window = self.window
        place = [window.take, window.index, int(window.retake), self.stage, _MODALITIES.index(modality)]
        sequence = np.random.SeedSequence(window.seed, spawn_key=place if step is None else [*place, step])
        return torch.from_numpy(np.random.default_rng(sequence).standard_normal(shape, dtype=np.float32))

    def record(self, result: Latents) -> Record:
        video, slots = result.video.tensor_split([len(self.inputs.video)])
        record = {f"video.{self.stage}": video, f"audio.{self.stage}": result.audio}
        if self.inputs.slots:
            record |= {"slots": slots, "slot_frames": torch.tensor(self.inputs.slots)}
        if self.pull:
            record[f"video.{self.stage}"] = self._pulled(video, *self.pull)
            if not self.ends_film:  # the next stage starts from this
                record[f"unpulled.{self.stage}"] = video
        return record

    def _pulled(self, video: Tensor, anchor: Tensor, drift: float) -> Tensor:
        """With each channel's mean and spread in the new latents moved towards the anchor's."""
        given = self.window.video.generated.start - self.window.video.seen.start
        new = video[given:]
        spread, mean = torch.std_mean(new, dim=(0, 1, 2), correction=0)
        # A window's first latent may stand for a single frame, whose statistics differ.
        target_spread, target_mean = torch.std_mean(anchor[len(anchor) > 1 :], dim=(0, 1, 2), correction=0)
        matched = (new - mean) * torch.where(spread > 0, target_spread / spread, 1.0) + target_mean
        return torch.cat([video[:given], new.lerp(matched, drift)])
