"""A script's keys and values as a dictionary: from a track's parts, with changes, and as plain data."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from ltxchain.script.parts import Anchor, Extent, Keyframe, Member, Retake, Scales, Shot
from ltxchain.script.schema import DEFAULT_FPS, LISTS, TABLES, Key
from ltxchain.script.weight_names import could_be_on_the_hub, lora_text

Fields = dict[str, Any]


def spelling(key: object) -> str:
    """The key as it is declared. People also type `Prompt` and `negative-prompt`."""
    return key.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(key, str) else ""


def as_table(part: object, kind: str, fps: Fraction | None) -> object:
    """The table that gives this part of a track again, at that rate. Anything else is returned as it is."""

    def times(anchor: Anchor | None, **frames: int) -> Fields:
        # A millionth of a second is far less than half a frame. A wrong rate has been reported already.
        origin = anchor.origin if anchor else 0
        table = {name: round((frame - origin) / (fps or DEFAULT_FPS), 6) for name, frame in frames.items()}
        return {"shot": anchor.shot + 1, **table} if anchor else table

    if kind == "shot" and isinstance(part, Shot):
        table = {name: getattr(part, name) for name in TABLES["shot"] if name not in ("seconds", "start", "pause")}
        strength = part.reference_strength if part.reference else None
        return table | {"reference_strength": strength} | ({} if part.is_generated else {"prompt": None, "seed": None})
    if kind == "keyframe" and isinstance(part, Keyframe):
        return times(part.anchor, at=part.frame) | {"image": part.image, "strength": part.strength}
    if kind == "retake" and isinstance(part, Retake):
        choices = {"seed": part.seed, "prompt": part.prompt, "only": part.only}
        return times(part.anchor, start=part.start, end=part.end) | choices
    if kind == "cast" and isinstance(part, Member):
        return vars(part) | {"images": part.images or None}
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
    """For another rate: with a length in frames given as a time, and with no extent, which counts frames too."""
    length = {} if shot.get("frames") is None else {"frames": None, "seconds": shot["frames"] / fps}
    return shot | length | {"extent": None}


def plain(checked: Mapping[str, object], kind: str = "track") -> Fields:
    """Checked values as data that JSON and TOML can hold exactly, in the order of their declaration."""
    fields = {name: _plain(key, checked[name]) for name, key in TABLES[kind].items() if checked.get(name) is not None}
    for name, value in checked.items():
        if name == "scales" and isinstance(value, Mapping) and value:
            fields[name] = plain(value, name)
        elif name == "cast" and isinstance(value, Mapping) and value:
            fields[name] = {member: plain({**table, "name": None}, name) for member, table in value.items()}
        elif name[:-1] in LISTS and isinstance(value, list) and value:
            fields[name] = [plain(row, name[:-1]) for row in value]
    return fields


def with_paths(fields: Fields, change: Callable[[Path], str | Path]) -> Fields:
    """Plain fields, with the path of every file but the model's put through `change`."""
    return walk_files(fields, lambda path, _: change(path))


def walk_files(fields: Fields, change: Callable[[Path, Key], str | Path], kind: str = "track") -> Fields:
    """The same, where `change` is also told which key names the file. A LoRA on the hub is not a file."""

    def file(text: str, key: Key) -> str:
        if key.file != "lora":
            return str(change(Path(text), key))
        name, strength = key.read(text)[0] if key.is_list else key.read(text)
        return text if could_be_on_the_hub(name) else lora_text(str(change(Path(name), key)), strength)

    changed = dict(fields)
    for name, value in fields.items():
        if (key := TABLES[kind].get(name)) and key.file:
            changed[name] = [file(text, key) for text in value] if key.is_list else file(value, key)
        elif name == "cast":
            changed[name] = {member: walk_files(table, change, name) for member, table in value.items()}
        elif name[:-1] in LISTS:
            changed[name] = [walk_files(row, change, name[:-1]) for row in value]
    return changed


def _plain(key: Key, value: Any) -> object:
    if key.is_list:
        return [_plain(replace(key, is_list=False), entry) for entry in value]
    if key.file == "lora":
        return lora_text(*value)
    if isinstance(value, Fraction):
        if value.denominator == 1:
            return int(value)
        # A decimal rate could be taken for the NTSC rate beside it.
        exact = key.name != "fps" and Fraction(repr(float(value))) == value
        return float(value) if exact else str(value)
    if isinstance(value, tuple):
        return "{}x{}".format(*value) if key.name == "size" else list(value)
    return str(value) if isinstance(value, Path | Extent) else value
