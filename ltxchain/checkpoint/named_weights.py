"""The weights that an option names, as a server and its clients compare them. It needs no torch."""

import os
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.base.paths import expand_home
from ltxchain.base.quoting import quote
from ltxchain.checkpoint.formats.digest import Digest
from ltxchain.options import OPTIONS

Weights = list[tuple[str, float]]  # files, folders or hub repos, each with its strength

WEIGHT_OPTIONS = [name for name, option in OPTIONS.items() if option.kind in ("model", "part", "lora", "loras")]


def weights_named(name: str, value: Any) -> Weights:
    """`value` is the option's, as `Options` holds it."""
    if not value:
        return []
    match OPTIONS[name].kind:
        case "model" | "part":
            return [(value, 1.0)]
        case "lora":
            return [value]
    return list(value)


def is_file_here(weights: str) -> bool:
    return os.path.isfile(expand_home(weights))  # noqa: PTH113 (`Path.is_file` raises for a name that is too long)


def digest_of(file: str, argument: str) -> str:
    """It is kept in the cache, so each version of a file is read once."""
    path = expand_home(file)
    return Digest(path, lambda problem: InputError(f"{argument} {quote(path)} {problem}", argument)).value()
