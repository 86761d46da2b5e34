"""The worker's own R. Importing this starts it, which must come before numpy: conda's libR needs its own libstdc++."""

import os
from pathlib import Path
from typing import Any

from rpy2 import rinterface
from rpy2.rinterface_lib import embedded

from ltxchain.base.files import replacing

__all__ = ["RObject", "load", "native", "r", "rinterface", "save"]

RObject = Any  # rpy2's classes are not typed

_given = dict(os.environ)
embedded.set_initoptions(("ltxchain", "--vanilla", "--no-echo"))
rinterface.initr()
# R's own library path would break the Pythons that torch starts in order to compile.
os.environ["LD_LIBRARY_PATH"] = _given.get("LD_LIBRARY_PATH", "")


def r(function: str, /, *arguments: object, **named: object) -> RObject:
    """Call a function of base R, or "package::function"."""
    package, _, name = function.rpartition("::")
    found = rinterface.baseenv["getExportedValue"](package, name) if package else rinterface.baseenv[name]
    return found(*arguments, **named)


def load(path: Path) -> RObject:
    return r("unserialize", rinterface.ByteSexpVector.from_memoryview(memoryview(path.read_bytes())))


def save(value: RObject, path: Path) -> None:
    """The file appears whole, since that is R's sign to read it. Version 2 leaves strings' bytes alone."""
    with replacing(path) as partial:
        r("saveRDS", value, native(partial), version=2, compress=False)


def native(path: Path) -> RObject:
    """A path as the file system's own bytes. R cannot open one that is marked as UTF-8 in the C locale."""
    return r("rawToChar", rinterface.ByteSexpVector.from_memoryview(memoryview(os.fsencode(path))))
