"""What one stage of a window is given, on the host.

Video latents are [frames, rows, columns, channels], and audio latents are [latents, channels]. In a stage's result,
the video's frames are followed by its slots, if it has any.
"""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

FrameSpan = tuple[int, int]  # a first frame of the window, and the frame after the last


class Latents(NamedTuple):
    video: Tensor
    audio: Tensor


def latent_spans(first: int, count: int) -> tuple[FrameSpan, ...]:
    """The frames that those latents stand for. A window's first latent is a single frame."""
    return tuple((max(8 * latent - 7, 0), 8 * latent + 1) for latent in range(first, first + count))


@dataclass(frozen=True)
class Guide:
    """A keyframe or a reference: more latents with their own positions, which are dropped when the stage ends."""

    latents: Tensor
    strength: float
    spans: tuple[FrameSpan, ...]  # one for each of its latent frames
    factor: int = 1  # the window has this many times its rows and columns
    is_reference: bool = False

    @classmethod
    def keyframe(cls, latents: Tensor, frame: int, strength: float) -> "Guide":
        return cls(latents, strength, ((frame, frame + 1),))

    @classmethod
    def reference(cls, latents: Tensor, first: int, factor: int, strength: float) -> "Guide":
        """It lies along the window's latents, from number `first`."""
        return cls(latents, strength, latent_spans(first, len(latents)), factor, is_reference=True)

    @classmethod
    def sheet(cls, latent: Tensor, frames: int) -> "Guide":
        """A still reference along all of a window's latent frames. Each latent of a still video equals its first."""
        return cls.reference(latent.expand(frames, -1, -1, -1), 0, 1, 1.0)


@dataclass(frozen=True)
class WindowInputs:
    """A mask is 1 where the latents are generated, and 1 - strength where they are given."""

    video: Tensor
    video_mask: Tensor  # [frames]
    audio: Tensor
    audio_mask: Tensor  # [latents]
    fps: float
    guides: tuple[Guide, ...] = ()  # its references share one factor
    frozen_audio: bool = False
    frozen_video: bool = False
    voice: Tensor | None = None  # audio latents that are heard just before the window, and dropped when the stage ends
    slots: tuple[int, ...] = ()  # the frames at which single pictures are generated beside the video

    @property
    def keyframes(self) -> list[Guide]:
        return [guide for guide in self.guides if not guide.is_reference]

    @property
    def references(self) -> list[Guide]:
        return [guide for guide in self.guides if guide.is_reference]
