"""R's values as Python's. `NULL` and `NA` become None, which means "not given" to everything below."""

import math
import os
from collections import Counter
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.rbridge.containers import Named, NotFinite, Unnamed, Vector
from ltxchain.rbridge.embedded import RObject, native, r, rinterface
from ltxchain.rbridge.pictures import write_picture
from ltxchain.rbridge.sounds import write_sound
from ltxchain.script.fields import spelling
from ltxchain.script.sheets import Column, Frame

_VECTORS = ("logical", "integer", "double", "character")
_NAMED_NUMBERS = ("lora", "distilled_lora", "ic_lora", "scales")


class Reader:
    """Pictures, sounds and embeddings that R holds in memory become files."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._files = 0
        self._sample_rate: object = None
        self._has_samples = False

    def arguments(self, given: RObject) -> dict[str, Any]:
        """A named list. A mistake anywhere inside an argument is blamed on that argument."""
        arguments = {}
        # The rate is read first, since samples anywhere in the call need it.
        for name, value in sorted(zip(_names(given), given, strict=True), key=lambda pair: pair[0] != "sample_rate"):
            if not name:
                raise InputError("every argument in ... needs a name, as in seconds = 5", "...")
            if name in arguments:
                raise InputError(f"{name} is given twice; keep one", name)
            try:
                arguments[name] = self._value(value, name)
            except InputError as error:
                raise InputError(f"{name} {error}", name) from None
            self._sample_rate = arguments.get("sample_rate")
        if arguments.pop("sample_rate", None) is not None and not self._has_samples:
            raise InputError("sample_rate is for sound that is given as numbers; leave it out", "sample_rate")
        return arguments

    def _value(self, x: RObject, key: str) -> Any:
        if isinstance(x, rinterface.LangSexpVector | rinterface.SexpSymbol):  # rpy2 would evaluate it
            raise InputError("cannot be a formula or other R code; give its value")
        kind, classes = r("typeof", x)[0], list(r("class", x))
        if kind == "NULL":
            return None
        if "ltxchain_video" in classes:
            return self._value(r("[[", x, "path"), key)
        if "ltxchain_embeds" in classes or "ltxchain_png" in classes:
            path = self._new_file(".png" if "ltxchain_png" in classes else ".safetensors")
            r("writeBin", r("[[", x, "bytes"), native(path))
            return path
        if "data.frame" in classes:
            return self._frame(x)
        if key in ("audio", "mix") and kind in ("integer", "double") and len(x) > 1 and "factor" not in classes:
            self._has_samples = True
            return write_sound(x, self._sample_rate)
        if key == "image" and kind != "list" and r("is.array", x)[0] and len(r("dim", x)) > 1:
            return write_picture(x, self._new_file(".png"))
        if kind == "list" and any(names := _names(x)):
            return _table(names, [self._value(item, spelling(name)) for name, item in zip(names, x, strict=True)])
        items = self._items(x, key)
        # Elsewhere names are only labels, such as sapply() leaves on its results.
        if key in _NAMED_NUMBERS and kind in ("integer", "double") and any(names := _names(x)):
            return _table(names, items)
        if key == "size" and _names(x) == ["height", "width"]:
            return items[::-1]
        if kind == "list":
            return Unnamed(items)
        return items[0] if len(items) == 1 else Vector(items)

    def _items(self, x: RObject, key: str) -> list[Any]:
        kind, classes = r("typeof", x)[0], [name for name in r("oldClass", x) or () if name != "AsIs"]
        if kind == "list":
            return [self._value(item, key) for item in x]
        if "factor" in classes:
            return _texts(r("as.character", x))
        if kind == "character":
            return _texts(x)
        if "difftime" in classes:
            x = r("as.double", x, units="secs")
        elif kind not in _VECTORS or classes:  # A date, say, is stored as a number that means something else.
            raise InputError(f"cannot be of class {r('class', x)[0]!r}; give text or a plain number")
        absent = [na and not nan for na, nan in zip(r("is.na", x), r("is.nan", x), strict=True)]
        return [None if gone else _as_typed(item) for item, gone in zip(x, absent, strict=True)]

    def _frame(self, frame: RObject) -> Frame:
        count = r("nrow", frame)[0]
        return Frame([self._column(*pair, count) for pair in zip(_names(frame), frame, strict=True)], count)

    def _column(self, name: str, column: RObject, count: int) -> Column:
        try:
            cells = self._items(column, spelling(name))
        except InputError as error:
            return Column(name, [], str(error))
        if len(cells) != count or r("is.data.frame", column)[0]:
            return Column(name, [], "is itself a table; put arrays in a list column, as in I(list(image))")
        return Column(name, cells)

    def _new_file(self, suffix: str) -> Path:
        self._files += 1
        return self._scratch / f"{self._files}{suffix}"


def _as_typed(item: object) -> object:
    """R's 5 is a double, and a message should not call it 5.0."""
    if isinstance(item, float) and not math.isfinite(item):
        return NotFinite(item)
    return int(item) if isinstance(item, float) and item.is_integer() and abs(item) <= 2**53 else item


def _names(x: RObject) -> list[str]:
    names = r("names", x)
    return [name or "" for name in _texts(names)] if names else [""] * len(x)


def _table(names: list[str], values: list[Any]) -> dict[str, Any]:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"has {count} entries named {name!r}; give each its own name")
    return Named(zip(names, values, strict=True))


def _texts(strings: RObject) -> list[str | None]:
    """Unmarked strings are in the locale's encoding, which this process shares. In the C locale, that is UTF-8."""
    texts: list[str | None] = []
    for number, (mark, absent) in enumerate(zip(r("Encoding", strings), r("is.na", strings), strict=True), 1):
        data = bytes(iter(r("as.integer", r("charToRaw", r(".subset2", strings, number)))))
        codec = {"UTF-8": "utf-8", "latin1": "cp1252"}.get(mark)
        texts.append(None if absent else data.decode(codec, "surrogateescape") if codec else os.fsdecode(data))
    return texts
