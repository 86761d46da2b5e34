"""A table as a spreadsheet leaves it, from a CSV file or from R, made into a script's rows."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

from ltxchain.base.errors import InputError, Place
from ltxchain.base.quoting import one_line
from ltxchain.base.remedies import Message, Phrase, joined
from ltxchain.options import Options
from ltxchain.script.fields import spelling
from ltxchain.script.files import Files
from ltxchain.script.schema import ONE_SHOT, TABLES, Key
from ltxchain.script.tables import Mistakes, Table

Notify = Callable[[str], None]

# What read.csv() makes of a byte order mark, in a UTF-8 locale and in Windows' own.
_BYTE_ORDER_MARK = re.compile("^(X\\.U\\.FEFF\\.|X\\.\\.\\.|\u00ef\\.\\.|\ufeff)")
_UNTITLED = re.compile(r"(X(\.\d+)?|\.\.\.\d+)?")  # by read.csv() and by readr
_REMARKS = ("status", "state")  # Lists of shots often have these, and they only look like `start`.
_IN_TOML = "only a TOML script can hold it"
_OTHER_NAMES = {"cut": "join"}
# A list of shots may have notes under these names, and loses nothing if they are passed over with a word.
_NOTES = {"style", "cast", "font", "subtitles", "handles"}
_SETTINGS = {*TABLES["track"], *Options.names(), "keyframes", "retakes", "scales"} - _NOTES


class Column(NamedTuple):
    name: str
    cells: list[Any]
    problem: str | None = None  # why its cells cannot be read, which matters only if the column is used


@dataclass(frozen=True, repr=False)
class Frame:
    columns: list[Column]
    count: int  # of rows

    def __repr__(self) -> str:
        return "a data frame"


@dataclass(frozen=True)
class Sheet:
    """The rows that hold something. `numbers` are their places in the table, from 1."""

    rows: list[dict[str, Any]]
    numbers: list[int]
    headers: dict[str, str]  # for each key, its column's own name


def read_sheet(frame: Frame, kind: str, argument: str, notice: Notify, others: Collection[str] = ()) -> Sheet:
    """`kind` is a script's table, or "video" for a row of settings for each video. `others` are further columns."""
    keys = ONE_SHOT if kind == "video" else TABLES[kind]
    used: dict[str, Column] = {}
    ignored = []
    mistakes = []
    for column in frame.columns:
        key = column_key(column.name)
        if key in used:
            mistakes.append(_mistake(column, f"repeats `{used[key].name}`; keep one"))
        elif key in keys or key in others:
            used[key] = column
            mistakes += [_mistake(column, column.problem)] if column.problem else []
        elif _UNTITLED.fullmatch(column.name) and not column.problem and not any(map(_cell, column.cells)):
            continue
        elif misplaced := _misplaced(key, kind):
            mistakes.append(_mistake(column, misplaced))
        elif key not in _REMARKS and (meant := meant_key(key, keys, others)):
            if kind == "video":  # A sweep's factors have any names, such as `speed`, which is much like `seed`.
                ignored.append(f"`{one_line(column.name)}` (which is not `{meant}`)")
            else:
                mistakes.append(_mistake(column, f"is unknown; did you mean `{meant}`?", meant))
        else:
            ignored.append(f"`{one_line(column.name)}`" if column.name else "one with no name")
    if mistakes:
        raise together([str(mistake) for mistake in mistakes], argument, mistakes[0])
    if ignored and kind == "video":
        notice(f"Carried along, with no effect on the videos: {', '.join(ignored)}.")
    elif ignored:
        table = kind if kind == "cast" else f"{kind}s"
        notice(f"Ignored {'a column' if len(ignored) == 1 else 'columns'} of the {table}: {', '.join(ignored)}.")
    rows = {n + 1: {key: _cell(column.cells[n]) for key, column in used.items()} for n in range(frame.count)}
    if "images" in used and kind == "cast":
        rows = {number: row | {"images": _files(row["images"])} for number, row in rows.items()}
    filled = {number: row for number, row in rows.items() if any(cell is not None for cell in row.values())}
    return Sheet(list(filled.values()), list(filled), {key: column.name for key, column in used.items()})


def column_key(header: str) -> str:
    return spelling(_BYTE_ORDER_MARK.sub("", header).replace(".", " "))


def meant_key(name: str, keys: Mapping[str, Key], others: Collection[str] = ()) -> str | None:
    """One of `others` that is spelt much like it, or the key that a script's reader would suggest."""
    if close := get_close_matches(name[:40], [*keys, *others], 1, 0.75):
        return close[0]
    if _OTHER_NAMES.get(name) in keys:
        return _OTHER_NAMES[name]
    mistakes = Mistakes()
    Table({name: None}, keys, mistakes, Files(None))
    return mistakes.found[0].suggestion if mistakes.found else None


def together(lines: list[str], argument: str | None, first: InputError) -> InputError:
    message = lines[0] if len(lines) == 1 else joined("\n  ", [f"There are {len(lines)} mistakes:", *lines])
    return InputError(message, argument, place=first.place, suggestion=first.suggestion)


def _cell(cell: object) -> object:
    return None if isinstance(cell, str) and not cell.strip() else cell


def _files(cell: object) -> object:
    """One cell may name several, with semicolons between them."""
    return [name.strip() for name in cell.split(";") if name.strip()] if isinstance(cell, str) else cell


def _mistake(column: Column, problem: str, meant: str | None = None) -> InputError:
    return InputError(
        f"column `{one_line(column.name)}` " + problem, place=Place(None, None, column.name), suggestion=meant
    )


def _misplaced(key: str, kind: str) -> str | None:
    """A column that means something elsewhere. Ignoring it would give another film than the one that was asked for."""
    if key in TABLES["scales"]:
        return Message("is a scale of guidance; ", Phrase(_IN_TOML, in_r="give it in the argument `scales`"))
    if key in _SETTINGS:
        return Message("cannot differ from row to row; ", Phrase(_IN_TOML, in_r="give it as an argument"))
    if kind in ("shot", "video") and key == "end":
        return "is not how a length is given; use `seconds`, `frames`, or the `start` of the next shot"
    if kind in ("shot", "video") and key in ("end_image", "last_image", "end_frame", "last_frame"):
        return "is not a shot's; for a last picture, use a row of `keyframes` with at = 'end'"
    if kind == "video" and key == "join":
        return "joins shots, and here each row is a video of its own; for one film, call render_track()"
    return None
