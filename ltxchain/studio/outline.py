"""A TOML script as tables of lines, which can be changed and moved while every other character stays as it is.

tomlkit gathers all the [[shot]] tables in one place, and gives a comment to the table above it. Here each table stays
where it is, and owns the comments that touch it.
"""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile

from ltxchain.base.errors import InputError
from ltxchain.script.fields import spelling
from ltxchain.script.reading import PROSE
from ltxchain.script.schema import LISTS
from ltxchain.script.writing import toml_line

Value = str | list[str]  # A number is the text that spells it.

_MARK = "\ufeff"
_TOKENS = re.compile(rf"{PROSE}|[][{{}}\n]")
_KEY = re.compile(rf"(?P<indent>[ \t]*+)(?P<key>(?:{PROSE}|[^= \t]|[ \t]++(?!=))++)(?P<equals>[ \t]*+=[ \t]*+)")
_ROW_TABLES = *LISTS, "cast"


@dataclass(frozen=True)
class Entry:
    """`key = value`, in pieces that join to its text."""

    indent: str
    key: str
    equals: str
    value: str
    rest: str  # any comment, and the line's end

    @property
    def name(self) -> str:
        return spelling(self.key.strip("\"'"))

    def __str__(self) -> str:
        return self.indent + self.key + self.equals + self.value + self.rest


@dataclass(eq=False)
class Table:
    kind: str  # "track" for the top level
    newline: str
    header: str = ""  # with the comments right above it
    member: str | None = None  # the NAME of [cast.NAME]
    gap: str = ""  # the blank lines and loose comments before it, which stay when it moves
    lines: list[Entry | str] = field(default_factory=list)

    @property
    def fields(self) -> dict[str, Value]:
        return {line.name: _read(line.value) for line in self.lines if isinstance(line, Entry)}

    def __contains__(self, key: str) -> bool:
        return self._place([key]) is not None

    def get(self, key: str) -> Value:
        """Empty if it is not given."""
        found = self._place([key])
        return _read(found[1].value) if found else ""

    def set(self, key: str, value: object, in_place_of: Sequence[str] = ()) -> None:
        """Text that is in triple quotes stays in them, on its lines."""
        found = self._place([key])
        if found and isinstance(value, str) and found[1].value.startswith(('"""', "'''")):
            starts_below = found[1].value[3] in "\r\n" or value.startswith("\n")  # TOML drops a first line end.
            lines = ['"'.join(_spelt(key, piece)[1:-1] for piece in line.split('"')) for line in value.split("\n")]
            text = self.newline * starts_below + self.newline.join(lines).replace('"""', '""\\"')
            self.set_spelt(key, f'"""{text}"""', in_place_of)
        else:
            self.set_spelt(key, _spelt(key, value), in_place_of)

    def set_spelt(self, key: str, value: str, in_place_of: Sequence[str] = ()) -> None:
        """`value` is TOML. A key that gives way to this one leaves it its line, and so its comment."""
        if found := self._place([key]):
            self.lines[found[0]] = replace(found[1], value=value)
        elif found := self._place(in_place_of):
            self.lines[found[0]] = replace(found[1], key=key, value=value)
        else:
            entries = [(index, line) for index, line in enumerate(self.lines) if isinstance(line, Entry)]
            index, indent = (entries[-1][0] + 1, entries[-1][1].indent) if entries else (len(self.lines), "")
            self.lines.insert(index, Entry(indent, key, " = ", value, self.newline))
        for other in in_place_of:
            self.remove(other)

    def remove(self, key: str) -> None:
        """Its comment stays."""
        if found := self._place([key]):
            index, entry = found
            self.lines[index : index + 1] = [entry.indent + entry.rest.lstrip()] if entry.rest.strip() else []

    def __str__(self) -> str:
        return self.gap + self.header + "".join(map(str, self.lines))

    def _place(self, keys: Sequence[str]) -> tuple[int, Entry] | None:
        found = ((index, line) for index, line in enumerate(self.lines) if isinstance(line, Entry))
        return next(((index, entry) for index, entry in found if entry.name in keys), None)


class Outline:
    """The text must be valid TOML."""

    def __init__(self, text: str) -> None:
        self._mark = _MARK if text.startswith(_MARK) else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._lacks_last_newline = not text.endswith("\n") and bool(text)
        self.top = Table("track", self._newline)
        self._tables = [self.top]
        loose: list[str] = []  # the comments and blank lines since the last key
        for statement in _statements(text.removeprefix(_MARK) + (self._newline if self._lacks_last_newline else "")):
            if statement.lstrip().startswith("["):
                above = _comments(loose[::-1])[::-1]
                gap = self._end_table(loose[: len(loose) - len(above)])
                kind, member = _named_by(statement)
                self._tables.append(Table(kind, self._newline, "".join(above) + statement, member, gap))
            elif statement.strip() and not _is_comment(statement):
                self._tables[-1].lines += [*loose, _entry(statement)]
            else:
                loose.append(statement)
                continue
            loose = []
        self._end = self._end_table(loose)
        self._refuse_inline_tables()

    def rows(self, kind: str) -> list[Table]:
        return [table for table in self._tables if table.kind == kind]

    def new_table(self, kind: str, member: str | None = None) -> Table:
        """Spelt like the others of its kind. It has no place yet."""
        others = self.rows(kind)
        if member is not None and not (others and others[0].member is None):
            name = member if member.isascii() else f'"{member}"'
            return Table(kind, self._newline, f"[cast.{name}]{self._newline}", member)
        is_plural = others and re.search(rf"(?im)^\s*\[\[\W*{kind}s", others[0].header)
        table = Table(kind, self._newline, f"[[{kind}{'s' if is_plural else ''}]]{self._newline}")
        if member is not None:
            table.set("name", member)
        return table

    def insert(self, table: Table, row: int) -> None:
        """As that row of its kind. A shot goes after the keyframes and retakes that follow the shot before it."""
        rows = self.rows(table.kind)
        if table.kind == "cast":
            index = self._tables.index(rows[-1]) + 1 if rows else 1
        elif row < len(rows):
            index = self._tables.index(rows[row])
        else:
            index = self._tables.index(rows[-1]) + 1 if rows else len(self._tables)
        table.gap = self._newline
        if index < len(self._tables) and (row == 0 or table.kind == "cast"):
            following = self._tables[index]
            if index == 1 or table.kind != "cast":  # What led up to the first of them now leads up to this one.
                table.gap, following.gap = following.gap, table.gap
        self._tables.insert(index, table)

    def remove(self, table: Table) -> None:
        index = self._tables.index(table)
        del self._tables[index]
        if index == len(self._tables):
            self._end = (table.gap if table.gap.strip() else "") + self._end
        elif table.gap.strip() or index == 1:
            following = self._tables[index]
            following.gap = table.gap + following.gap.lstrip("\r\n")

    def __str__(self) -> str:
        text = self._mark + "".join(map(str, self._tables)) + self._end
        return text.removesuffix(self._newline) if self._lacks_last_newline else text

    def _end_table(self, loose: list[str]) -> str:
        """The comments right under a table are its own. Gives the rest."""
        below = _comments(loose)
        self._tables[-1].lines += below
        return "".join(loose[len(below) :])

    def _refuse_inline_tables(self) -> None:
        kinds = [_singular(key.partition(".")[0]) for key in self.top.fields]
        kinds += ["cast" for table in self.rows("members") if table.fields]
        for kind in (kind for kind in kinds if kind in _ROW_TABLES):
            header = "[cast.NAME]" if kind == "cast" else f"[[{kind}]]"
            raise InputError(f"The studio edits only tables that have a header. Write each {kind} under {header}.")


def _spelt(key: str, value: object) -> str:
    return toml_line(key, value).removeprefix(f"{key} = ").removesuffix("\n")


def _statements(text: str) -> Iterator[str]:
    """Its lines, with those of one value joined."""
    depth = start = 0
    for token in _TOKENS.finditer(text):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0] == "\n" and not depth:
            yield text[start : token.end()]
            start = token.end()


def _entry(statement: str) -> Entry:
    key = _KEY.match(statement)
    assert key is not None
    *_, last, _ = [None, *_TOKENS.finditer(statement, key.end())]
    stop = last.start() if last and _is_comment(last[0]) else len(statement)
    value = statement[key.end() : stop].rstrip()
    return Entry(key["indent"], key["key"], key["equals"], value, statement[key.end() + len(value) :])


@lru_cache(256)
def _named_by(header: str) -> tuple[str, str | None]:
    """A table's kind, and the member that it describes."""
    ((name, inner),) = tomllib.loads(header).items()
    kind = _singular(spelling(name))
    if isinstance(inner, list):
        return kind, None
    if kind == "cast":
        return ("cast", next(iter(inner))) if inner else ("members", None)
    return "other", None


@lru_cache(2**15)
def _read(value: str) -> Value:
    if not value.startswith(("'", '"', "[")):
        return value
    read = tomllib.loads(f"value = {value}")["value"]
    return read if isinstance(read, str) else list(map(str, read))


def _singular(name: str) -> str:
    return name[:-1] if name[:-1] in LISTS and name.endswith("s") else name


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _comments(lines: Sequence[str]) -> list[str]:
    return list(takewhile(_is_comment, lines))
