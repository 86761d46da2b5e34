"""The types of the arguments that describe a track."""

import datetime
import os
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from ltxchain.options import Lora, Loras, WeightsName
from ltxchain.script.parts import Keyframe, Member, Retake, Scales, Shot


class Array(Protocol):
    """A Pillow image or a NumPy array, named without importing either library."""

    @property
    def __array_interface__(self) -> Any: ...


Time: TypeAlias = float | Fraction | Decimal | str | datetime.time  # seconds, or text such as "1:06.5"
Rate: TypeAlias = float | Fraction | str
Size: TypeAlias = str | Sequence[int]  # "960x544", or the width and the height
File: TypeAlias = str | os.PathLike[str]
ImageSource: TypeAlias = File | Array
SoundSource: TypeAlias = File | tuple[Array, int]  # the samples, and their rate
Shots: TypeAlias = Sequence[Mapping[str, object] | Shot]
Keyframes: TypeAlias = Sequence[Mapping[str, object] | Keyframe]
Retakes: TypeAlias = Sequence[Mapping[str, object] | Retake]
Members: TypeAlias = Mapping[str, Mapping[str, object]] | Sequence[Mapping[str, object] | Member]
ScalesTable: TypeAlias = Mapping[str, object] | Scales


class _Settings(TypedDict, total=False):
    size: Size | None
    fps: Rate | None
    seed: int | None
    audio: SoundSource | None
    mix: SoundSource | None
    window: int | None
    overlap: int | None
    stages: Literal[1, 2] | None
    drift: float | None
    steps: int | None
    guidance: float | None
    negative_prompt: str | None
    identity_guidance: float | None
    style: str | None
    fade_in: Time | None
    fade_out: Time | None
    subtitles: File | None
    scales: ScalesTable | None
    cast: Members | None
    keyframes: Keyframes | None
    retakes: Retakes | None


class TrackKeys(_Settings, total=False):
    """A script's top level. Its lists may be named in the singular, as TOML's are."""

    model: WeightsName | None
    lora: Loras | None
    ic_lora: Lora | None
    distilled_lora: Lora | None
    sheet_lora: Lora | None
    voice_lora: Lora | None
    handles: Time | None
    font: File | None
    shots: Shots | None
    shot: Shots | None
    keyframe: Keyframes | None
    retake: Retakes | None


class OneShotKeys(_Settings, total=False):
    """Those of a track of one shot, with the shot's beside the track's."""

    seconds: Time | None
    frames: int | None
    image: ImageSource | None
    video: File | None
    reference: File | None
    reference_strength: float | None
