"""What of a track matters to memory."""

import sys
from dataclasses import dataclass

from ltxchain.track.windows import Geometry


@dataclass(frozen=True)
class Demand:
    geometry: Geometry
    window_frames: int  # latent frames of the largest window, with its keyframes
    window_audio: int  # audio latents of the largest window
    prompts: int  # to be encoded
    picture_frames: int = 0  # of the longest image, footage or slice of a reference to be encoded
    encodes_sound: bool = False
    keyframes: int = 0  # the most in one window
    timeline_audio: int = sys.maxsize  # latents of the longest timeline
    upsamplers: tuple[str, ...] = ("upsampler",)  # those of the stages after the first, if there are any
    passes: int = 1  # through the transformer in one step of the first stage
    references: bool = False  # whether the first stage is given a reference video
    reading_bytes: int = 0  # of RAM, to read the largest picture


PROMPT_ONLY = Demand(Geometry((32, 32), (1,)), window_frames=1, window_audio=1, prompts=1)
