"""Reading a script's tables key by key, gathering every mistake instead of stopping at the first."""

import difflib
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from ltxchain.base.errors import InputError, Place
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import Message, Phrase, joined
from ltxchain.script.fields import as_table, spelling
from ltxchain.script.files import Files
from ltxchain.script.schema import LISTS, TABLES, Key

# For each table, the keys that mean nothing at the top level.
KEYS = {table: tuple(name for name in TABLES[table] if name not in TABLES["track"]) for table in LISTS}
_MOST_ENTRIES = 10_000  # shots, and likewise keyframes and retakes
_MOST_LISTED = 200
# What other tools call these, which no comparison of spellings would find.
_OTHER_NAMES = {
    "duration": "seconds",
    "length": "seconds",
    "num_frames": "frames",
    "text": "prompt",
    "time": "at",
    "frame": "at",
    "width": "size",
    "height": "size",
    "resolution": "size",
    "frame_rate": "fps",
    "soundtrack": "audio",
    "sound": "audio",
    "scene": "shot",
    "from": "skip",
    "offset": "skip",
    "trim": "skip",
    "description": "look",
    "image": "images",
    "audio": "voice",
    "characters": "cast",
    "label": "name",
    "cfg": "guidance",
    "guidance_scale": "guidance",
    "num_inference_steps": "steps",
    "negative": "negative_prompt",
}
_LAST_PICTURE = ("end_image", "last_image", "end_frame", "last_frame")
_TO_THE_TOP = Message(Phrase("move it to the top, above every table", in_table="give it as an argument"))
_INTO_SCALES = Message(Phrase("move it into the table of scales", in_table="give it in `scales`"))


def a_row(kind: str) -> Message:
    return Message(Phrase(f"a [[{kind}]]", in_table=f"a row of {kind}s"))


class Mistakes:
    def __init__(self) -> None:
        self.found: list[InputError] = []

    def raise_any(self, script: str | None) -> None:
        if not self.found:
            return
        first = self.found[0]
        several = len(self.found) > 1
        if several:
            lines = [f"{script or 'the request'} has {len(self.found):,} mistakes:"]
            lines += ["  " + str(mistake) for mistake in self.found[:_MOST_LISTED]]
            if len(self.found) > _MOST_LISTED:
                lines.append(f"  and {len(self.found) - _MOST_LISTED:,} more")
        else:
            lines = [f"{script}: " + str(first) if script else str(first)]
        raise InputError(
            joined("\n", lines),
            first.argument,
            place=first.place,
            problem=first.problem,
            suggestion=first.suggestion,
            mistakes=self.found if several else (),
        )


class Table:
    """The keys at one place in a script: the top level, the scales, or a row such as shot 2.

    `nested` names the tables that it may hold. `checked` gathers each value that has been read, as it was understood.
    """

    def __init__(
        self,
        fields: Mapping[Any, object],
        keys: Mapping[str, Key],
        mistakes: Mistakes,
        files: Files,
        *,
        kind: str | None = None,
        row: int | None = None,
        nested: tuple[str, ...] = (),
        label: str | None = None,
    ) -> None:
        self.checked: dict[str, Any] = {}
        self.label = label or (f"{kind} {row}" if row else kind or "")
        self._kind = kind
        self._row = row
        self._keys = keys
        self._mistakes = mistakes
        self._files = files
        self._fields: dict[str, object] = {}
        self._misspelt: set[str] = set()  # reported as unknown already, so not as missing too
        self._nested = nested
        known = {*keys, *nested, *(f"{name}s" for name in nested if name in LISTS)}
        for given, value in fields.items():
            name = spelling(given)
            if name not in known:
                self._report_unknown(given)
            elif value is not None and name in self._fields:
                self.report(name, f"{name} is given twice, once as {quote(given)}; keep one")
            elif value is not None:
                self._fields[name] = value

    def __contains__(self, name: str) -> bool:
        return name in self._fields or name in self._misspelt

    def report(self, name: str | None, problem: str, suggestion: str | None = None) -> None:
        message = f"{self.label}: " + problem if self.label else problem
        place = Place(self._kind, self._row, name)
        self._mistakes.found.append(InputError(message, name, place=place, problem=problem, suggestion=suggestion))

    def get(self, name: str) -> Any:
        """The key's value, or its default if it is not given. None if it is wrong, which is reported once.

        None too for a key that a track of one shot does not have.
        """
        if (key := self._keys.get(name)) is None:
            return None
        if name not in self._fields:
            return None if name in self._misspelt else key.default
        if name not in self.checked:
            value = self._fields[name]
            try:
                self.checked[name] = self._files.read(key, value)
            except InputError as error:
                self.checked[name] = None
                self.report(name, f"{name} " + str(error))
        return self.checked[name]

    def require(self, name: str, example: str) -> Any:
        if name not in self:
            self.report(name, f"{name} is missing; add one, such as {example}")
        return self.get(name)

    def table(self, kind: str) -> "Table":
        """The one table under `kind`. It is empty if there is none."""
        fields = as_table(self._fields.get(kind, {}), kind, None)
        if not isinstance(fields, Mapping):
            self.report(kind, f"{kind} must be a table of {', '.join(TABLES[kind])}, not {quote(fields)}")
            fields = {}
        return Table(fields, TABLES[kind], self._mistakes, self._files, kind=kind)

    def rows(self, kind: str, fps: Fraction | None) -> "list[Table] | None":
        """The tables under `kind` or its plural, or None if that is not a list of tables."""
        name = f"{kind}s" if f"{kind}s" in self._fields else kind
        if name != kind and kind in self._fields:
            self.report(name, f"both {kind} and {name} are given; put them all under one")
            return None
        if name not in self._fields:
            return None if name in self._misspelt else []
        try:
            entries = _list_of_tables(self._fields[name], kind, fps)
        except InputError as error:
            self.report(name, f"{name} " + str(error))
            return None
        return [
            Table(entry, TABLES[kind], self._mistakes, self._files, kind=kind, row=row)
            for row, entry in enumerate(entries, 1)
        ]

    def members(self) -> "list[Table] | None":
        """The cast's tables, which are given under their names or as rows. None if they are neither."""
        cast = self._fields.get("cast", [])
        if isinstance(cast, Mapping):
            if slips := [name for name, member in cast.items() if not isinstance(member, Mapping)]:
                self.report("cast", f"cast has {quote(slips[0])} outside any member; start each one as in [cast.mara]")
                return None
            cast = [{"name": name, **member} for name, member in cast.items()]
        try:
            entries = _list_of_tables(cast, "cast", None)
        except InputError as error:
            self.report("cast", "cast " + str(error))
            return None
        tables = []
        for row, entry in enumerate(entries, 1):
            label = f"cast {quote(entry['name'])}" if entry.get("name") else None
            tables.append(Table(entry, TABLES["cast"], self._mistakes, self._files, kind="cast", row=row, label=label))
        return None if "cast" in self._misspelt else tables

    def _report_unknown(self, given: object) -> None:
        name = spelling(given)[:40]
        own = [*self._keys, *self._nested]
        remedy, meant = "", None
        if len(self._mistakes.found) > _MOST_LISTED:
            pass  # It will only be counted.
        elif self._kind and name in TABLES["track"] and _OTHER_NAMES.get(name) not in own:
            remedy = "; it applies to the whole track, so " + _TO_THE_TOP
        elif "shot" in self._nested and name in TABLES["shot"]:
            remedy = " at the top level; move it into " + a_row("shot")
        elif name in _LAST_PICTURE:
            remedy = "; for a last picture, use " + a_row("keyframe") + " with at = 'end'"
        elif name in TABLES["scales"]:
            remedy = "; " + _INTO_SCALES
        else:
            names = {other: key for other, key in _OTHER_NAMES.items() if key in own} | {key: key for key in own}
            if close := difflib.get_close_matches(name, names, 1, 0.7):
                meant = names[close[0]]
                self._misspelt.add(meant)
            remedy = f"; did you mean {meant!r}?" if meant else f"; the keys are {', '.join(own)}"
        self.report(given if isinstance(given, str) else None, f"unknown key {quote(given)}" + remedy, meant)


def _list_of_tables(value: object, kind: str, fps: Fraction | None) -> list[Mapping[Any, object]]:
    if not isinstance(value, list | tuple):
        wanted = Phrase(f"a list of tables ([[{kind}]] in TOML, with two brackets)", in_table="a data frame")
        raise InputError(Message("must be ", wanted, ", not ", quote(value)))
    if len(value) > _MOST_ENTRIES:
        raise InputError(f"has {len(value):,} entries, and the limit is {_MOST_ENTRIES:,}; split the track")
    tables = []
    for number, entry in enumerate(value, 1):
        table = as_table(entry, kind, fps)
        if not isinstance(table, Mapping):
            raise InputError(f"entry {number} must be a table of {', '.join(TABLES[kind])}, not {quote(entry)}")
        tables.append(table)
    return tables
