"""The parts of a track, once checked. Positions are frame numbers from 0, and ranges are half-open."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Join = Literal["continue", "cut"]


@dataclass(frozen=True)
class Shot:
    prompt: str
    start: int
    end: int
    join: Join  # to the shot before; the first shot's is "cut"
    image: Path | None = None
    video: Path | None = None
    name: str | None = None
    seed: int = 0
    audio: Path | None = None
    negative_prompt: str | None = None
    reference: Path | None = None
    reference_strength: float = 1.0
    pinned: bool = field(default=False, compare=False)  # whether its seed was given, or is only its position
    fits_sound: bool = field(default=False, compare=False)  # whether it lasts until a sound ends


@dataclass(frozen=True)
class Keyframe:
    frame: int
    image: Path
    strength: float = 1.0


@dataclass(frozen=True)
class Retake:
    start: int
    end: int
    seed: int | None = None
    prompt: str | None = None


@dataclass(frozen=True)
class Scales:
    """The finer scales of guided sampling. None leaves one to the recipe."""

    audio_guidance: float | None = None
    stg: float | None = None
    audio_stg: float | None = None
    modality: float | None = None
    audio_modality: float | None = None
    rescale: float | None = None
    audio_rescale: float | None = None
    stg_blocks: tuple[int, ...] | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}
