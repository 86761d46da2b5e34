"""Messages as an R user reads them: arguments for flags, R's functions for commands, and R's own values."""

import math
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from ltxchain.base.quoting import printable, quote
from ltxchain.base.remedies import Command, Install, Message, Phrase, Remedy, Setting, for_tables

_MOST_SHOWN = 6  # elements of a vector
_FUNCTIONS = {"doctor": "doctor", "plan": "plan_track", "pin": "pin_seeds", "studio": "open_studio"}
_OWN_FILE = re.compile(r"'[^'\n]*[/\\](picture|sound|animation)-[0-9a-f]{32}\.\w+'")  # that R made of an object


def in_r(message: str) -> str:
    return printable(_OWN_FILE.sub(r"the \1", Message(message).spelt(_spelling)))


def _spelling(part: Remedy | Phrase) -> str:
    match part:
        case Setting(name, None):
            return f"`{name}`"
        case Setting(name, str(value)):
            return f"`{name} = {value if value.replace('.', '').isdecimal() else quote_text(value)}`"
        case Setting(name, value):
            return f"`{name} = {deparse(value)}`"
        case Command("pin", work=str(work)):
            return f"`pin_seeds(track, work = {quote_text(work)})`"
        case Command(name):
            return f"`{_FUNCTIONS[name]}()`" if name in _FUNCTIONS else str(part)
        case Install(extra, index):
            argument = f"extras = {quote_text(extra)}" if extra else f"torch_index = {quote_text(str(index))}"
            return f"`install_ltxchain(source, {argument})`"
        case Phrase():
            return part.in_r or part.usual


def quote_text(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"'))


def deparse(value: Any) -> str:
    """As it would be typed in R, shortened."""
    if value is None:
        return "NA"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    return quote(value)


def vector(values: Sequence[Any]) -> str:
    if len(values) == 1:
        return deparse(values[0])
    is_whole = bool(values) and all(type(value) is int for value in values)
    if is_whole and list(values) == list(range(values[0], values[0] + len(values))):
        return f"{values[0]}:{values[-1]}"
    return call("c", [deparse(value) for value in islice(values, _MOST_SHOWN + 1)])


def call(function: str, arguments: Sequence[str]) -> str:
    return f"{function}({', '.join([*arguments[:_MOST_SHOWN], *['...'] * (len(arguments) > _MOST_SHOWN)])})"


def cell_lines(noun: str, header: str | None, problems: dict[int, str]) -> str:
    """One line for a column, from the problem of each of its wrong rows."""
    (first, problem), *rest = problems.items()
    alike = [first, *(number for number, other in rest if other == problem)]
    others = [number for number, other in rest if other != problem]
    where = _rows(noun, alike) if header is None else f"column `{header}`, {_rows(noun, alike)}"
    also = f" (see also {_rows(noun, others)})" if others else ""
    return f"{where}: " + for_tables(problem) + also


def _rows(noun: str, numbers: list[int]) -> str:
    return f"{noun}{'s' if len(numbers) > 1 else ''} {vector(numbers)}"
