"""The parts of a track, once checked. Positions are frame numbers from 0, and ranges are half-open."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Join = Literal["continue", "cut"]


@dataclass(frozen=True)
class Shot:
    prompt: str
    start: int
    end: int
    join: Join  # to the shot before; the first shot's is "cut"
    image: Path | None = None
    video: Path | None = None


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
