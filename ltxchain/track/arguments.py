"""The types of the arguments that describe a track."""

import datetime
import os
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, Protocol, TypeAlias

from ltxchain.track.parts import Keyframe, Retake, Scales, Shot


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
ScalesTable: TypeAlias = Mapping[str, object] | Scales
