"""A table of shots in a CSV file, as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Mapping
from itertools import zip_longest

from ltxchain.base.errors import warn
from ltxchain.script.fields import Fields, spelling
from ltxchain.script.sheets import Column, Frame, Notify, Sheet, read_sheet

_HINT = re.compile(r"sep=(.)\r?\n")  # Excel's own way to name the separator
_PROMPT = re.compile(r'(?:^|[,;\t])[ "]*prompt[ "]*(?:[,;\t]|\r|$)', re.IGNORECASE)  # as a whole cell
_MOST_LINES_ABOVE = 20


def shots_in(text: str) -> Fields:
    return {"shots": _sheet(_rows(text)[1], warn).rows}


def with_cells(text: str, changes: Mapping[int, Mapping[str, object]]) -> str:
    """`changes` maps a shot's index to its keys' new values. A column is added for a key that has none."""
    separator, rows = _rows(text)
    numbers = _sheet(rows, lambda _: None).numbers
    header = list(map(spelling, rows[0]))
    for key in dict.fromkeys(key for keys in changes.values() for key in keys):
        column = header.index(key) if key in header else max(map(len, rows))
        cells = {numbers[index]: keys[key] for index, keys in changes.items() if key in keys}
        for number, cell in (cells | ({} if key in header else {0: key})).items():
            rows[number] += [""] * (column + 1 - len(rows[number]))
            rows[number][column] = "" if cell is None else str(cell)
    written = io.StringIO()
    csv.writer(written, delimiter=separator, lineterminator="\r\n" if "\r\n" in text else "\n").writerows(rows)
    return _above_header(text) + written.getvalue()


def _above_header(text: str) -> str:
    """A list of shots often has the film's name or notes there."""
    above = ""
    for line in text.splitlines(keepends=True)[:_MOST_LINES_ABOVE]:
        if _PROMPT.search(line):
            if above.count('"') % 2 == 0:
                return above
            break  # The header itself began earlier, in a cell of several lines.
        above += line
    return hint[0] if (hint := _HINT.match(text)) else ""


def _rows(text: str) -> tuple[str, list[list[str]]]:
    """Where decimals have a comma, Excel separates with semicolons. The header shows which it is."""
    hint = _HINT.match(text)
    above = _above_header(text)
    skipped = len(above.splitlines()) - (1 if hint else 0)  # rows, as the spreadsheet counts them
    text = text.removeprefix(above).lstrip("\r\n")
    separator = hint[1] if hint else max(",;\t", key=re.split("[\r\n]", text, maxsplit=1)[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = list(reader) or [[]]
    except csv.Error as error:
        raise ValueError(f"{error} (line {skipped + reader.line_num}); check the quotes") from None
    for number, row in enumerate(rows, skipped + 1):
        if any(cell.strip() for cell in row[len(rows[0]) :]):
            raise ValueError(
                f"row {number} has more cells than the header; put text that holds {separator!r} in quotes"
            )
    return separator, rows


def _sheet(rows: list[list[str]], notice: Notify) -> Sheet:
    columns = [Column(name, cells) for name, *cells in zip_longest(*rows, fillvalue="")]
    return read_sheet(Frame(columns, len(rows) - 1), "shot", "script", notice)
