"""R's values once they are in Python. Each shows itself in a message as it would be typed in R."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from ltxchain.rbridge.wording import call, deparse, vector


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


class Column(NamedTuple):
    name: str
    cells: list[Any]
    problem: str | None = None  # why its cells cannot be read, which matters only if the column is used


class Frame:
    """A data frame."""

    def __init__(self, columns: Iterable[Column], count: int) -> None:
        self.columns = list(columns)
        self.count = count  # of rows

    def __repr__(self) -> str:
        return "a data frame"
