"""What a file says of how it was made. Tags come from outside, so they are checked and shown as text."""

import json
import math
import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, TypedDict

from ltxchain.base.errors import InputError
from ltxchain.base.paths import absolute
from ltxchain.base.quoting import one_line, quote
from ltxchain.base.remedies import setting
from ltxchain.media.tagging import read_tag
from ltxchain.options import FIXED_AT_LOAD
from ltxchain.output import private_scripts
from ltxchain.script import values
from ltxchain.script.fields import Fields, plain, with_paths
from ltxchain.script.names import folded
from ltxchain.script.resolve import resolve
from ltxchain.script.schema import LISTS
from ltxchain.script.writing import script_text, write_script
from ltxchain.track.track import script_path

_EMBEDDED = 1  # the format of a tag that holds the script
_PRIVATE = 2  # and of one that holds its identifier
_PUBLIC = "version", "model", "precision"
_MOST_NAME = 300  # characters
_ELSEWHERE = "Its script stayed with its maker, on the machine that rendered it."


class LoraRow(TypedDict):
    file: str
    strength: float


@dataclass(frozen=True, repr=False)
class Info:
    """How a file was made. Files are named without their folders.

    Where the script stayed on another machine, `track` is None, and only the first three fields are known.
    """

    version: str  # of ltxchain
    model: str
    precision: str
    loras: list[LoraRow] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)  # the other arguments of `load` that change the picture
    draft: bool | None = None
    shots: list[int] | None = None  # those that the file holds, from 1; None if it holds all
    track: dict[str, Any] | None = None  # as `Track.to_dict` gives it

    @property
    def script(self) -> str:
        """TOML that renders the same film, when its media lie beside it."""
        if self.track is None:
            raise InputError(
                f"{_ELSEWHERE} Ask there, or have the file made with " + setting("tags", True) + ".", "path"
            )
        text = f"# Made by ltxchain {one_line(self.version)} with: {one_line(shlex.join(self._flags()))}\n"
        return text + script_text(self.track)

    def save_script(self, path: str | os.PathLike[str]) -> Path:
        """Write `script` to a new file, as UTF-8."""
        text = self.script
        file = script_path(path)
        if file.suffix.lower() != ".toml" or os.path.lexists(file):
            raise InputError(f"output {quote(file)} must be a new file that ends in .toml; name another", "output")
        write_script(file, text)
        return file

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)

    def __repr__(self) -> str:
        track = self.track or {"script": _ELSEWHERE}
        settings = {name: value for name, value in track.items() if name != "cast" and not isinstance(value, list)}
        rows: list[tuple[str, object]] = [("ltxchain", self.version), ("model", self.model)]
        rows += [("lora", f"{row['file']} at {row['strength']:g}") for row in self.loras]
        rows += [("precision", self.precision), *self.options.items(), *settings.items()]
        if self.draft or self.shots:
            holds = f"shots {', '.join(map(str, self.shots))}" if self.shots else "every shot"
            rows.append(("this file", f"a draft of {holds}" if self.draft else holds))
        tables = {f"cast {name}": member for name, member in track.get("cast", {}).items()}
        tables |= {f"{kind} {n}": table for kind in LISTS for n, table in enumerate(track.get(f"{kind}s", []), 1)}
        for label, table in tables.items():
            rows.append((label, ", ".join(f"{name} {value!r}" for name, value in table.items())))
        width = max(len(name) for name, _ in rows)
        return "\n".join(one_line(f"{name:<{width}}  {value}") for name, value in rows)

    def _flags(self) -> list[str]:
        flags = ["--model", self.model, "--precision", self.precision]
        for name, value in self.options.items():
            flags += [f"--{name.replace('_', '-')}", value]
        for row in self.loras:
            flags += ["--lora", f"{row['file']}:{row['strength']}"]
        if self.draft:
            flags.append("--draft")
        return flags + (["--shots", ",".join(map(str, self.shots))] if self.shots else [])


def with_base_names(fields: Fields, size: tuple[int, int]) -> Fields:
    """With the size spelt out, and with each file under its base name. A tag has the weights that were loaded."""
    names: dict[Path, str] = {}
    taken: set[str] = set()

    def unique_name(path: Path) -> str:
        if path not in names:
            numbered = (f"{path.stem}-{number}{path.suffix}" for number in count(2))
            name = next(name for name in chain([path.name], numbered) if folded(name) not in taken)
            names[path] = name
            taken.add(folded(name))
        return _beside_script(names[path])

    return with_paths({"size": "{}x{}".format(*size)} | _without_weights(fields), unique_name)


def _without_weights(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name not in FIXED_AT_LOAD}


def base_name(file: str) -> str:
    """Of a model's file or folder, however it was given."""
    name = Path(file).name
    return name if name not in ("", "..") else absolute(file).resolve().name


def embedded_tag(made: Info) -> str:
    return json.dumps({"format": _EMBEDDED, **vars(made)}, separators=(",", ":"))


def private_tag(made: Info, identifier: str | None) -> str:
    public = {name: getattr(made, name) for name in _PUBLIC}
    return json.dumps({"format": _PRIVATE, **public, "identifier": identifier}, separators=(",", ":"))


def info(path: str | os.PathLike[str]) -> Info:
    """Read how a video was made, from its tags. Neither the model nor the media need be there."""
    try:
        file = absolute(values.file_name(path))
        text = read_tag(file)
    except InputError as error:
        raise InputError(f"file {error}", "path") from None
    if text is None:
        raise InputError(
            f"{quote(file)} has no tags from ltxchain. It was made with "
            + setting("tags", False)
            + ", by an early release, or by "
            "another program, or it has been converted since; use the file as ltxchain wrote it",
            "path",
        )
    try:
        return _read(json.loads(text))
    except (OSError, ValueError, RecursionError) as error:
        problem = error if isinstance(error, InputError) else "they are not valid JSON"
        raise InputError(f"{quote(file)} has tags that cannot be used: {problem}", "path") from None


def _read(tags: object) -> Info:
    if not isinstance(tags, dict):
        raise InputError("they are not a table")
    if tags.get("format") not in (_EMBEDDED, _PRIVATE):
        raise InputError(f"their format is {quote(tags.get('format'))}, and this ltxchain reads {_PRIVATE}; upgrade it")
    if tags["format"] == _EMBEDDED:
        return _with_script(tags)
    _check(tags, _PUBLIC)
    match private_scripts.find(tags.get("identifier")):
        case {"script": identifier, "shots": shots} if isinstance(script := private_scripts.find(identifier), dict):
            return _with_script(script | {"shots": shots})
    return Info(**{name: tags[name] for name in _PUBLIC})


def _check(tags: dict[str, Any], names: Iterable[str]) -> None:
    for name in names:
        if name not in tags or not _CHECKS[name](tags[name]):
            raise InputError(f"{name} cannot be {quote(tags.get(name))}")


def _with_script(tags: dict[str, Any]) -> Info:
    _check(tags, _CHECKS)
    checked = resolve(tags["track"], None, script="their script")["_fields"]
    assert isinstance(checked, Mapping)
    track = with_paths(_without_weights(plain(checked)), _only_base_name)
    if any(number > len(track["shots"]) for number in tags["shots"] or ()):
        raise InputError(f"shots cannot be {quote(tags['shots'])}, in a script of {len(track['shots'])}")
    return replace(Info(**{name: tags[name] for name in _CHECKS}), track=track)


def _only_base_name(path: Path) -> str:
    """Or a stranger's file could have its script read any file on this machine into a film."""
    if str(path) != path.name or path.name == "..":
        raise InputError(f"their script names {quote(path)}, where only a file's base name is allowed")
    return _beside_script(path.name)


def _beside_script(name: str) -> str:
    return f"./{name}" if name.startswith("~") else name  # or it could be read as a home folder


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _MOST_NAME


def _is_lora(row: object) -> bool:
    if not isinstance(row, dict) or row.keys() != {"file", "strength"}:
        return False
    return _is_name(row["file"]) and isinstance(row["strength"], float) and math.isfinite(row["strength"])


def _is_options(table: object) -> bool:
    return isinstance(table, dict) and all(
        name.isidentifier() and len(name) < 40 and _is_name(value) for name, value in table.items()
    )


_CHECKS: dict[str, Callable[[Any], bool]] = {
    "version": _is_name,
    "model": _is_name,
    "loras": lambda rows: isinstance(rows, list) and all(map(_is_lora, rows)),
    "precision": _is_name,
    "options": _is_options,
    "draft": lambda flag: isinstance(flag, bool),
    "shots": lambda shots: shots is None or (isinstance(shots, list) and all(type(n) is int and n > 0 for n in shots)),
    "track": lambda table: isinstance(table, dict),
}
