"""The worker's own R. Importing this starts it, which must come before numpy: conda's libR needs its own libstdc++."""

import os
from pathlib import Path
from typing import Any

from rpy2 import rinterface
from rpy2.rinterface_lib import embedded

from ltxchain.base.files import replacing

RObject = Any  # rpy2's classes are not typed

_given = dict(os.environ)
embedded.set_initoptions(("ltxchain", "--vanilla", "--no-echo"))
rinterface.initr()
# R's own library path would break the Pythons that torch starts in order to compile.
os.environ["LD_LIBRARY_PATH"] = _given.get("LD_LIBRARY_PATH", "")


_VECTORS = {
    bool: rinterface.BoolSexpVector,
    int: rinterface.IntSexpVector,
    float: rinterface.FloatSexpVector,
    str: rinterface.StrSexpVector,
}


def load(path: Path) -> Any:
    """R's lists and scalars, as dictionaries, lists and scalars."""
    return _from_r(_r("unserialize", _raw(path.read_bytes())))


def save(data: object, path: Path) -> None:
    """The file appears whole, since that is R's sign to read it. Version 2 leaves strings' bytes alone."""
    with replacing(path) as partial:
        # R cannot open a path that is marked as UTF-8 in the C locale.
        _r("saveRDS", _to_r(data), _r("rawToChar", _raw(os.fsencode(partial))), version=2, compress=False)


def collect_garbage() -> None:
    """The R in here cannot tell that a large result has been let go."""
    _r("gc", full=False)


def _from_r(x: RObject) -> Any:
    if x.typeof == rinterface.RTYPES.NILSXP:
        return None
    if x.typeof != rinterface.RTYPES.VECSXP:
        return x[0]
    items = list(map(_from_r, x))
    return dict(zip(x.do_slot("names"), items, strict=True)) if "names" in x.list_attrs() else items


def _to_r(data: Any) -> RObject:
    if data is None:
        return rinterface.NULL
    if isinstance(data, bytes):
        return _raw(data)
    if isinstance(data, dict):
        items = rinterface.ListSexpVector(list(map(_to_r, data.values())))
        items.do_slot_assign("names", rinterface.StrSexpVector(list(data)))
        return items
    if not isinstance(data, list):
        return _VECTORS[type(data)]([data])
    kinds = set(map(type, data))
    if len(kinds) == 1 and (vector := _VECTORS.get(*kinds)):  # A long column is much quicker as one vector.
        return vector(data)
    return rinterface.ListSexpVector(list(map(_to_r, data)))


def _raw(content: bytes) -> RObject:
    return rinterface.ByteSexpVector.from_memoryview(memoryview(content)) if content else _r("raw")


def _r(function: str, /, *arguments: object, **named: object) -> RObject:
    return rinterface.baseenv[function](*arguments, **named)
