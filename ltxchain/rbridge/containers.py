"""R's values once they are in Python. Each shows itself in a message as it would be typed in R."""

from itertools import islice
from typing import Any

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
