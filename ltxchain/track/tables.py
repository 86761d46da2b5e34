"""Reading a script's tables key by key, gathering every mistake instead of stopping at the first."""

import difflib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ltxchain.errors import InputError
from ltxchain.media.quoting import quote

T = TypeVar("T")

SETTINGS = ("size", "fps", "seed", "audio", "window", "overlap", "stages", "drift")
KEYS = {
    "shot": ("prompt", "seconds", "frames", "join", "image", "video"),
    "keyframe": ("at", "image", "strength"),
    "retake": ("start", "end", "seed", "prompt"),
}
# What other tools call these, which no comparison of spellings would find.
_OTHER_NAMES = {
    "duration": "seconds",
    "length": "seconds",
    "num_frames": "frames",
    "text": "prompt",
    "time": "at",
    "frame": "at",
    "transition": "join",
    "width": "size",
    "height": "size",
    "resolution": "size",
    "frame_rate": "fps",
    "soundtrack": "audio",
    "scene": "shot",
}
_MOST_LISTED = 200


class Mistakes:
    def __init__(self) -> None:
        self.found: list[tuple[str | None, str]] = []  # key, message

    def raise_any(self, script: str | None) -> None:
        if not self.found:
            return
        key, message = self.found[0]
        if len(self.found) == 1:
            raise InputError(f"{script}: {message}" if script else message, key)
        lines = [f"{script or 'the request'} has {len(self.found):,} mistakes:"]
        lines += [f"  {message}" for _, message in self.found[:_MOST_LISTED]]
        if len(self.found) > _MOST_LISTED:
            lines.append(f"  and {len(self.found) - _MOST_LISTED:,} more")
        raise InputError("\n".join(lines), key)


class Table:
    """The keys at one place in a script, such as "shot 2". The top level's place is empty."""

    def __init__(self, fields: Mapping[Any, object], keys: tuple[str, ...], place: str, mistakes: Mistakes):
        self.place, self._mistakes = place, mistakes
        self._fields = {key: value for key, value in fields.items() if value is not None}
        self._misspelt: set[str] = set()  # reported as unknown already, so not as missing too
        for key in fields:
            if key not in keys:
                self.report(key if isinstance(key, str) else None, self._unknown(key, keys))

    def __contains__(self, key: str) -> bool:
        return key in self._fields or key in self._misspelt

    def report(self, key: str | None, message: str) -> None:
        self._mistakes.found.append((key, f"{self.place}: {message}" if self.place else message))

    def get(self, key: str, read: Callable[[object], T], default: T | None = None) -> T | None:
        """The key's value, or `default` if it is not given. None if it is wrong, which is reported."""
        if key not in self._fields:
            return None if key in self._misspelt else default
        try:
            return read(self._fields[key])
        except InputError as error:
            self.report(key, f"{key} {error}")
            return None

    def require(self, key: str, read: Callable[[object], T], example: str) -> T | None:
        if key not in self:
            self.report(key, f"{key} is missing; add one, such as {example}")
        return self.get(key, read)

    def tables(self, kind: str, most: int) -> "list[Table] | None":
        """The tables under `kind` or its plural, or None if that is not a list of tables."""
        key = kind + "s" if kind + "s" in self._fields else kind
        if key != kind and kind in self._fields:
            self.report(key, f"both {kind} and {key} are given; put them all under one")
            return None
        if key not in self:
            return []
        entries = self.get(key, lambda value: _list_of_tables(value, kind, most))
        if entries is None:
            return None
        return [Table(entry, KEYS[kind], f"{kind} {n}", self._mistakes) for n, entry in enumerate(entries, 1)]

    def _unknown(self, key: object, keys: tuple[str, ...]) -> str:
        problem = f"unknown key {quote(key)}"
        if len(self._mistakes.found) > _MOST_LISTED:  # It will only be counted.
            return problem
        if self.place and key in SETTINGS:
            return f"{problem}; it applies to the whole track, so move it to the top, above every table"
        if "shot" in keys and key in KEYS["shot"]:
            return f"{problem} at the top level; move it into a [[shot]]"
        name = key[:40].strip().lower() if isinstance(key, str) else ""
        known = {other: own for other, own in _OTHER_NAMES.items() if own in keys} | {own: own for own in keys}
        if close := difflib.get_close_matches(name, known, 1, 0.7):
            self._misspelt.add(known[close[0]])
            return f"{problem}; did you mean {known[close[0]]!r}?"
        return f"{problem}; the keys are {', '.join(own for own in keys if own[:-1] not in KEYS)}"


def _list_of_tables(value: object, kind: str, most: int) -> list[Mapping[Any, object]]:
    if not isinstance(value, list | tuple):
        raise InputError(f"must be a list of tables ([[{kind}]] in TOML, with two brackets), not {quote(value)}")
    if len(value) > most:
        raise InputError(f"has {len(value):,} entries, and the limit is {most:,}; split the track")
    for number, entry in enumerate(value, 1):
        if not isinstance(entry, Mapping):
            raise InputError(f"entry {number} must be a table of {', '.join(KEYS[kind])}, not {quote(entry)}")
    return list(value)
