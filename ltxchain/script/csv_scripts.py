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


def shots_in(text: str) -> Fields:
    return {"shots": _sheet(_rows(text)[1], warn).rows}


def with_seeds(text: str, seeds: Mapping[int, int]) -> str:
    """`seeds` maps a shot's index to its seed. A column is added for them if there is none."""
    separator, rows = _rows(text)
    numbers = _sheet(rows, lambda _: None).numbers
    header = list(map(spelling, rows[0]))
    column = header.index("seed") if "seed" in header else max(map(len, rows))
    cells = {numbers[index]: str(seed) for index, seed in seeds.items()} | ({} if "seed" in header else {0: "seed"})
    for number, cell in cells.items():
        rows[number] += [""] * (column + 1 - len(rows[number]))
        rows[number][column] = cell
    written = io.StringIO()
    csv.writer(written, delimiter=separator, lineterminator="\r\n" if "\r\n" in text else "\n").writerows(rows)
    return (hint[0] if (hint := _HINT.match(text)) else "") + written.getvalue()


def _rows(text: str) -> tuple[str, list[list[str]]]:
    """Where decimals have a comma, Excel separates with semicolons. The header shows which it is."""
    hint = _HINT.match(text)
    text = text[hint.end() if hint else 0 :].lstrip("\r\n")
    separator = hint[1] if hint else max(",;\t", key=re.split("[\r\n]", text, maxsplit=1)[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = list(reader) or [[]]
    except csv.Error as error:
        raise ValueError(f"{error} (line {reader.line_num}); check the quotes") from None
    for number, row in enumerate(rows, 1):
        if any(cell.strip() for cell in row[len(rows[0]) :]):
            raise ValueError(
                f"row {number} has more cells than the header; put text that holds {separator!r} in quotes"
            )
    return separator, rows


def _sheet(rows: list[list[str]], notice: Notify) -> Sheet:
    columns = [Column(name, cells) for name, *cells in zip_longest(*rows, fillvalue="")]
    return read_sheet(Frame(columns, len(rows) - 1), "shot", "script", notice)
