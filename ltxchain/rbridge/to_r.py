"""Results as R objects: lists, data frames and conditions."""

import traceback
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.rbridge.embedded import RObject, native, r, rinterface
from ltxchain.rbridge.wording import in_r

# Where no value shows a vector's type, its name does. Other missing values are doubles.
_TEXTS = ("problem", "name", "warnings", "notices", "savings", "file")
_ROWS = ("chunks", "phases", "shots", "retakes", "loras")


def convert(value: object, name: str = "") -> RObject:
    """`name` is the value's key in its list."""
    if isinstance(value, rinterface.Sexp):
        return value
    if value is None:
        return rinterface.NULL
    if isinstance(value, Path):
        return native(value)
    if isinstance(value, bytes):
        return rinterface.ByteSexpVector.from_memoryview(memoryview(value))
    if isinstance(value, Mapping):
        return record(value)
    if isinstance(value, list) and (name in _ROWS if not value else isinstance(value[0], Mapping)):
        return data_frame(value)
    return _vector(value, name) if isinstance(value, list) else _vector([value], name)


def record(fields: Mapping[str, object], *classes: str) -> RObject:
    items = r("list", **{name: convert(value, name) for name, value in fields.items()})
    return r("oldClass<-", items, _strings(classes))


def data_frame(rows: Sequence[Mapping[str, Any]], columns: Iterable[str] = ()) -> RObject:
    """None is `NA`, as is a cell that its row lacks. `columns` are there even with no row. Lists make a list column."""
    names = dict.fromkeys([*columns, *(name for row in rows for name in row)])
    return r("list2DF", record({name: _vector([row.get(name) for row in rows], name) for name in names}))


def condition(error: Exception, **more: object) -> RObject:
    fields: dict[str, object] = {"message": in_r(str(error)), **more}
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


def _vector(values: list[Any], name: str) -> RObject:
    known = [value for value in values if value is not None]
    if any(isinstance(value, list) for value in known):
        return r("I", r("list", *(convert(value, name) for value in values)))
    if not known:
        absent = rinterface.BoolSexpVector([rinterface.NA_Logical] * len(values))
        return r("as.character" if name in _TEXTS else "as.double" if values else "as.integer", absent)
    if all(isinstance(value, Path) for value in values):
        return r("c", *map(native, values))
    if all(isinstance(value, bool) for value in known):
        return rinterface.BoolSexpVector([rinterface.NA_Logical if value is None else value for value in values])
    # A seed can be longer than a double holds, and text is read back as the same seed.
    if any(isinstance(value, str) for value in known) or (name == "seed" and max(known) > 2**53):
        return _strings(values)
    # Counts of bytes are doubles even when small, so that a column's type does not depend on the model.
    if not name.endswith("_bytes") and all(isinstance(value, int) and abs(value) < 2**31 for value in values):
        return rinterface.IntSexpVector(values)
    doubles = rinterface.FloatSexpVector([value or 0.0 for value in values])
    return r("is.na<-", doubles, rinterface.BoolSexpVector([value is None for value in values]))


def _strings(values: Sequence[object]) -> RObject:
    return rinterface.StrSexpVector(
        [None if value is None else str(value).encode(errors="backslashreplace").decode() for value in values]
    )
