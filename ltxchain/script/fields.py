"""A script's keys and values as a dictionary: from a track's parts, with changes, and as plain data."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

from ltxchain.script.parts import Keyframe, Retake, Scales, Shot
from ltxchain.script.schema import DEFAULT_FPS, LISTS, TABLES

Fields = dict[str, Any]


def spelling(key: object) -> str:
    """The key as it is declared. People also type `Prompt` and `negative-prompt`."""
    return key.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(key, str) else ""


def as_table(part: object, kind: str, fps: Fraction | None) -> object:
    """The table that gives this part of a track again, at that rate. Anything else is returned as it is."""

    def time(frame: int) -> Fraction:
        # A millionth of a second is far less than half a frame. A wrong rate has been reported already.
        return round(frame / (fps or DEFAULT_FPS), 6)

    if kind == "shot" and isinstance(part, Shot):
        table = {name: getattr(part, name) for name in TABLES["shot"] if name not in ("seconds", "frames", "start")}
        strength = part.reference_strength if part.reference else None
        return table | {"frames": part.end - part.start, "reference_strength": strength}
    if kind == "keyframe" and isinstance(part, Keyframe):
        return {"at": time(part.frame), "image": part.image, "strength": part.strength}
    if kind == "retake" and isinstance(part, Retake):
        return vars(part) | {"start": time(part.start), "end": time(part.end)}
    if kind == "scales" and isinstance(part, Scales):
        return part.given
    return part


def overridden(fields: Mapping[str, object], changes: Mapping[str, object]) -> Fields:
    """With these keys in place of its own, however either spells them."""

    def singular(key: str) -> str:
        name = spelling(key)
        return name[:-1] if name[:-1] in LISTS and name.endswith("s") else name

    changed = set(map(singular, changes))
    return {key: value for key, value in fields.items() if singular(key) not in changed} | dict(changes)


def in_seconds(shot: Fields, fps: Fraction) -> Fields:
    """With a length in frames given as a time, which means the same at any rate."""
    if shot.get("frames") is None:
        return shot
    return shot | {"frames": None, "seconds": shot["frames"] / fps}


def plain(checked: Mapping[str, object], kind: str = "track") -> Fields:
    """Checked values as data that JSON and TOML can hold exactly, in the order of their declaration."""
    fields = {name: _plain(name, checked[name]) for name in TABLES[kind] if checked.get(name) is not None}
    for name, value in checked.items():
        if name == "scales" and isinstance(value, Mapping) and value:
            fields[name] = plain(value, name)
        elif name[:-1] in LISTS and isinstance(value, list) and value:
            fields[name] = [plain(row, name[:-1]) for row in value]
    return fields


def with_paths(fields: Fields, change: Callable[[Path], str | Path], kind: str = "track") -> Fields:
    """Plain fields, with each media file's path put through `change`."""
    changed = dict(fields)
    for name, value in fields.items():
        if name in TABLES[kind] and TABLES[kind][name].file:
            changed[name] = str(change(Path(value)))
        elif name[:-1] in LISTS:
            changed[name] = [with_paths(row, change, name[:-1]) for row in value]
    return changed


def _plain(name: str, value: object) -> object:
    if isinstance(value, Fraction):
        if value.denominator == 1:
            return int(value)
        # A decimal rate could be taken for the NTSC rate beside it.
        exact = name != "fps" and Fraction(repr(float(value))) == value
        return float(value) if exact else str(value)
    if isinstance(value, tuple):
        return "{}x{}".format(*value) if name == "size" else list(value)
    return str(value) if isinstance(value, Path) else value
