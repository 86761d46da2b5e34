"""Results as plain data from which R builds its lists, vectors, data frames and conditions."""

import math
import os
import traceback
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.media.images import Pixels
from ltxchain.rcalls.wording import in_r

# Where no value shows a vector's type, its name does. Other missing values are doubles.
_TEXTS = ("problem", "name", "prompt", "state", "speaker", "cast", "loras", "warnings", "notices", "savings", "file")
_ROWS = ("chunks", "phases", "shots", "retakes")


class RValue(dict[str, Any]):
    """It has a `type` and its `values`, and may have R's attributes `names`, `class` and `dim`."""


def convert(value: object, name: str = "") -> RValue | None:
    """`name` is the value's key in its list."""
    if value is None or isinstance(value, RValue):
        return value
    if isinstance(value, bytes):
        return RValue(type="raw", values=value)
    if isinstance(value, Mapping):
        return record(value)
    if isinstance(value, list) and (name in _ROWS if not value else isinstance(value[0], Mapping)):
        return data_frame(value)
    return _vector(value, name) if isinstance(value, list) else _vector([value], name)


def record(fields: Mapping[str, object], *classes: str) -> RValue:
    values = [convert(value, name) for name, value in fields.items()]
    return RValue({"type": "list", "values": values, "names": list(fields), "class": list(classes)})


def unnamed(items: Iterable[object]) -> RValue:
    return RValue(type="list", values=list(map(convert, items)))


def data_frame(rows: Sequence[Mapping[str, Any]], columns: Iterable[str] = ()) -> RValue:
    """None is `NA`, as is a cell that its row lacks. `columns` are there even with no row. Lists make a list column."""
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    return RValue(type="frame", values=[_vector([row.get(name) for row in rows], name) for name in names], names=names)


def pixel_array(pixels: Pixels) -> RValue:
    """[H, W, 3] or [n, H, W, 3] as a raw array of [H, W, 3] or [H, W, 3, n]: an eighth of what doubles take."""
    ordered = np.moveaxis(pixels, 0, -1) if pixels.ndim == 4 else pixels
    return RValue(type="raw", values=ordered.tobytes(order="F"), dim=list(ordered.shape))


def condition(error: Exception) -> RValue:
    fields: dict[str, object] = {"message": in_r(str(error))}
    classes = ["ltxchain_error", "error", "condition"]
    if isinstance(error, InputError):
        fields["argument"] = error.argument
        fields["suggestion"] = error.suggestion
        if error.place and error.place.row:
            fields |= {"row": error.place.row, "column": error.place.key}
        return record(fields, "ltxchain_input_error", *classes)
    if isinstance(error, MemoryError):
        fields["message"] = fields["message"] or "The worker ran out of RAM. Ask for less, or close other programs."
        return record(fields, "ltxchain_memory_error", *classes)
    if not isinstance(error, LtxchainError):
        fields["message"] = f"Python raised {type(error).__name__}: {fields['message']}\nSee the error's `traceback`."
        fields["traceback"] = "".join(traceback.format_exception(error))
    return record(fields, *classes)


def _vector(values: list[Any], name: str) -> RValue:
    known = [value for value in values if value is not None]
    if any(isinstance(value, list) for value in known):
        return RValue({"type": "list", "values": [convert(value, name) for value in values], "class": ["AsIs"]})
    if not known:
        return RValue(type="character" if name in _TEXTS else "double" if values else "integer", values=values)
    if all(isinstance(value, PurePath) for value in values):  # as the file system's own bytes, which may not be text
        return RValue(type="path", values=[os.fsencode(path.as_posix()) for path in values])
    if all(isinstance(value, bool) for value in known):
        return RValue(type="logical", values=values)
    # A seed can be longer than a double holds, and text is read back as the same seed.
    if any(isinstance(value, str) for value in known) or (name.endswith("seed") and max(known) > 2**53):
        return RValue(type="character", values=[None if value is None else _text(value) for value in values])
    # Counts of bytes are doubles even when small, so that a column's type does not depend on the model.
    if not name.endswith("_bytes") and all(isinstance(value, int) and abs(value) < 2**31 for value in values):
        return RValue(type="integer", values=values)
    doubles = [float(value) if value is not None and math.isfinite(value) else None for value in values]
    return RValue(type="double", values=doubles)


def _text(value: object) -> str:
    return str.__str__(str(value)).encode(errors="backslashreplace").decode()
