"""R's values as Python's, from the plain data that R makes of them. Each shows itself as it would be typed in R.

`NULL` and `NA` arrive as None, which means "not given". R has already made files of its pictures and sounds, and has
given each file its whole path.
"""

import math
import os
from itertools import islice
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.rcalls.wording import call, deparse, vector
from ltxchain.script.sheets import Column, Frame

_MOST_ROWS = 2**20  # as in a spreadsheet


class Vector(list[Any]):
    def __repr__(self) -> str:
        return vector(self)


class Unnamed(list[Any]):
    def __repr__(self) -> str:
        return call("list", [deparse(item) for item in self[:10]])


class Named(dict[str, Any]):
    def __repr__(self) -> str:
        return call("list", [f"{name} = {deparse(item)}" for name, item in islice(self.items(), 10)])


class NotFinite(float):
    def __repr__(self) -> str:
        return deparse(float(self))


def arguments_of(data: object) -> dict[str, Any]:
    """Those that are given, from a named list. It may come from another machine, and have any shape."""
    try:
        return {name: given for name, given in _value(data).items() if given is not None}
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise InputError("The arguments are not as ltxchain's R package sends them.") from None


def several(given: Any) -> list[Any]:
    """R has no scalars, so a vector of one arrives as its element."""
    return list(given.values()) if isinstance(given, dict) else given if isinstance(given, list) else [given]


def _value(data: object) -> Any:
    match data:
        case None | bool() | int() | str():
            return data
        case {"number": str(digits)}:  # R's JSON would round it to 15 digits.
            return _as_typed(float(digits))
        case {"bytes": str(hexadecimal)}:  # a file's name that is not valid text
            return os.fsdecode(bytes.fromhex(hexadecimal))
        case {"vector": list(items)}:
            return Vector(map(_value, items))
        case {"list": list(items), "names": list(names)}:
            return Named(zip((str(_value(name)) for name in names), map(_value, items), strict=True))
        case {"list": list(items)}:
            return Unnamed(map(_value, items))
        case {"columns": list(columns), "count": int(count)} if 0 <= count <= _MOST_ROWS:
            return Frame([_column(column, count) for column in columns], count)
    raise ValueError


def _column(data: object, count: int) -> Column:
    match data:
        case {"name": name, "problem": str(problem)}:
            return Column(str(_value(name)), [], problem)
        case {"name": name, "cells": list(cells)} if len(cells) == count:
            return Column(str(_value(name)), list(map(_value, cells)))
    raise ValueError


def _as_typed(number: float) -> float:
    """R's 5 is a double, and a message should not call it 5.0."""
    if not math.isfinite(number):
        return NotFinite(number)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number
