"""Which model to load and how. Checked without importing torch, so that a mistake is reported at once."""

import math
import os
import re
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any

from ltxchain.errors import InputError
from ltxchain.media.quoting import quote
from ltxchain.memory.budget import parse_bytes

CHOICES = {
    "precision": ("auto", "bf16", "int8", "fp8", "nf4", "fp32"),
    "text_precision": ("bf16", "int8", "nf4"),
    "residency": ("auto", "resident", "cycled", "streamed"),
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
        for name in arguments.keys() - names:
            for meant in get_close_matches(name, names, n=1, cutoff=0.8):
                raise InputError(f"unknown argument {quote(name)}; did you mean {meant!r}?", name)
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
        return _loras(value)
    return str(value) if name == "device" else _text(value, name)


def _text(value: object, name: str) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in os.fspath(value):
        raise InputError(f"{name} must be a name or a path, not {quote(value)}", name)
    return str(os.fspath(value))


def _loras(value: object) -> tuple[tuple[str, float], ...]:
    """One or several of: a file, "FILE:STRENGTH", or (file, strength). Also {file: strength}."""
    if isinstance(value, dict):
        value = list(value.items())
    if not isinstance(value, list | tuple) or (len(value) == 2 and isinstance(value[1], int | float)):
        value = [value]
    loras = []
    for entry in value:
        if isinstance(entry, str) and (match := _WITH_STRENGTH.fullmatch(entry)):
            entry = match[1], float(match[2])
        file, strength = entry if isinstance(entry, list | tuple) and len(entry) == 2 else (entry, 1)
        if not isinstance(strength, int | float) or not math.isfinite(strength):
            raise InputError(f"lora {quote(file)} needs a number as its strength, not {quote(strength)}", "lora")
        loras.append((_text(file, "lora"), float(strength)))
    return tuple(loras)
