"""Which model to load and how. Checked without importing torch, so that a mistake is reported at once."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Literal, TypeAlias, get_args

from ltxchain.errors import InputError
from ltxchain.media.quoting import quote
from ltxchain.memory.budget import parse_bytes

PrecisionName: TypeAlias = Literal["auto", "bf16", "int8", "fp8", "nf4", "nvfp4", "fp32"]
TextPrecisionName: TypeAlias = Literal["bf16", "int8", "nf4"]
Residency: TypeAlias = Literal["auto", "resident", "cycled", "streamed"]
AttentionName: TypeAlias = Literal["exact", "int8", "sparse"]
RecipeName: TypeAlias = Literal["distilled", "guided"]
Weights: TypeAlias = str | os.PathLike[str]  # a file, or a hub repo
Lora: TypeAlias = Weights | tuple[Weights, float]  # or "FILE:STRENGTH"
Loras: TypeAlias = Lora | Sequence[Lora] | Mapping[Any, float]

CHOICES = {
    "precision": get_args(PrecisionName),
    "text_precision": get_args(TextPrecisionName),
    "residency": get_args(Residency),
    "attention": get_args(AttentionName),
    "recipe": get_args(RecipeName),
}
_WITH_STRENGTH = re.compile(r"(.+):\s*([-+]?(?:\d+\.?\d*|\.\d+))")


@dataclass(frozen=True)
class Options:
    model: str = "ltx-2.3"
    text_encoder: str | None = None
    upsampler: str | None = None
    lora: tuple[tuple[str, float], ...] = ()
    device: str | None = None
    precision: str = "auto"
    text_precision: str = "bf16"
    vram: int | None = None
    ram: int | None = None
    residency: str = "auto"
    pin: bool = True
    compile: bool | None = None
    attention: str = "exact"
    video_vae: str | None = None
    audio_vae: str | None = None
    text_projection: str | None = None
    recipe: str | None = None
    distilled_lora: tuple[str, float] | None = None
    ic_lora: tuple[str, float] | None = None

    @classmethod
    def parse(cls, **given: object) -> "Options":
        """None means that an option was not given."""
        return cls(**{name: _parse(name, value) for name, value in given.items() if value is not None})

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in fields(cls)}

    @classmethod
    def split(cls, arguments: dict[str, Any]) -> tuple["Options", dict[str, Any]]:
        """The options among `arguments`, and the rest."""
        names = cls.names()
        for name in (name for name, value in arguments.items() if name not in names and value is not None):
            for meant in get_close_matches(name, names, n=1, cutoff=0.8):
                raise InputError(f"unknown argument {quote(name)}; did you mean {meant!r}?", name, suggestion=meant)
        options = cls.parse(**{name: value for name, value in arguments.items() if name in names})
        return options, {name: value for name, value in arguments.items() if name not in names}


def _parse(name: str, value: object) -> Any:
    if name in CHOICES:
        if value not in CHOICES[name]:
            raise InputError(f"{name} must be one of {', '.join(CHOICES[name])}, not {quote(value)}", name)
        return value
    if name in ("pin", "compile"):
        if not isinstance(value, bool):
            raise InputError(f"{name} must be true or false, not {quote(value)}", name)
        return value
    if name in ("vram", "ram"):
        return parse_bytes(value, name)
    if name == "lora":
        return _loras(value, name)
    if name in ("distilled_lora", "ic_lora"):
        if len(loras := _loras(value, name)) != 1:
            raise InputError(f"{name} must be one file, not {len(loras)}", name)
        return loras[0]
    return str(value) if name == "device" else _text(value, name)


def _text(value: object, name: str) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in os.fspath(value):
        raise InputError(f"{name} must be a name or a path, not {quote(value)}", name)
    return str(os.fspath(value))


def _loras(value: object, name: str) -> tuple[tuple[str, float], ...]:
    """One or several of: a file, "FILE:STRENGTH", or (file, strength). Also {file: strength}."""
    if isinstance(value, Mapping):
        value = list(value.items())
    if not isinstance(value, list | tuple) or (len(value) == 2 and isinstance(value[1], int | float)):
        value = [value]
    loras = []
    for entry in value:
        if isinstance(entry, str) and (match := _WITH_STRENGTH.fullmatch(entry)):
            entry = match[1], float(match[2])
        file, strength = entry if isinstance(entry, list | tuple) and len(entry) == 2 else (entry, 1)
        if not isinstance(strength, int | float) or not math.isfinite(strength):
            raise InputError(f"{name} {quote(file)} needs a number as its strength, not {quote(strength)}", name)
        loras.append((_text(file, name), float(strength)))
    return tuple(loras)
