"""The parts of a track, once checked. Positions are frame numbers from 0, and ranges are half-open."""

from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, NamedTuple

Join = Literal["continue", "cut", "dissolve", "fade"]
Modality = Literal["sound", "picture"]


@dataclass(frozen=True)
class Extent:
    """The frames that a take was made with."""

    head: int  # the handle before the shot
    length: int
    tail: int
    at: int | None = None  # under a soundtrack, the film's frame at which `length` began

    def __str__(self) -> str:
        return f"{self.head}+{self.length}+{self.tail}" + ("" if self.at is None else f" at {self.at}")


@dataclass(frozen=True)
class Shot:
    """`start` and `end` are where it is seen. What is generated for it is its `Take`."""

    prompt: str  # as it is written; empty for a title, a still or footage
    start: int
    end: int
    join: Join  # to the shot before; the first shot's is never "continue"
    image: Path | None = None
    video: Path | None = None
    name: str | None = None
    seed: int = 0
    audio: Path | None = None
    negative_prompt: str | None = None
    reference: Path | None = None
    reference_strength: float = 1.0
    title: str | None = None
    still: Path | None = None
    footage: Path | None = None
    transition: Fraction | None = None  # seconds
    continues: str | int | None = None  # a shot's name, or its number from 1
    skip: Fraction | None = None  # seconds
    window: int | None = None
    sheet: Path | None = None
    speaker: str | None = None
    extent: Extent | None = field(default=None, compare=False)  # as pinned, which an edit may have outgrown
    pinned: bool = field(default=False, compare=False)  # whether its seed was given, or is only its position
    fits_sound: bool = field(default=False, compare=False)  # whether it lasts until a sound ends
    footage_frames: int | None = field(default=None, compare=False)  # in the whole file, at the track's rate

    @property
    def frames(self) -> int:
        return self.end - self.start

    @property
    def is_generated(self) -> bool:
        return bool(self.prompt)

    @property
    def caption(self) -> str:
        """What stands for it in a list of shots."""
        file = self.still or self.footage
        return file.name if file else self.title or self.prompt


@dataclass(frozen=True)
class Take:
    """What is generated for a shot, on its run's timeline. That counts frames from 0, with any lead of footage."""

    run: int
    frames: range  # generated for this shot
    usable: range  # that it may show. A shot that carries on from another may share some with it.
    origin: int  # where its own audio, its reference and the times of its keyframes start
    offset: int  # added to a frame of the film, it gives the timeline's
    extent: Extent

    @property
    def length(self) -> int:
        return self.extent.length


@dataclass(frozen=True)
class Transition:
    kind: Literal["dissolve", "fade"]
    before: int  # frames before the cut
    after: int


class Anchor(NamedTuple):
    """Ties a keyframe or a retake to a trimmed shot's take, where the film's time alone would not find it."""

    shot: int  # its index
    origin: int  # the film's frame at which the take's origin would be seen


@dataclass(frozen=True)
class Keyframe:
    frame: int
    image: Path
    strength: float = 1.0
    anchor: Anchor | None = None  # only if it has been trimmed out of the film


@dataclass(frozen=True)
class Retake:
    start: int
    end: int
    seed: int | None = None
    prompt: str | None = None
    only: Modality | None = None
    anchor: Anchor | None = None


@dataclass(frozen=True)
class Member:
    """A person, a place or a thing of the cast."""

    name: str
    look: str | None = None
    images: tuple[Path, ...] = ()
    voice: Path | None = None
    lora: tuple[str, float] | None = None  # the file, and its strength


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
