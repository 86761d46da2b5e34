"""Whether the model and the LoRAs that a script names are the ones that were loaded."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ltxchain.base.errors import InputError, Place
from ltxchain.base.quoting import quote
from ltxchain.checkpoint import locations
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.named_weights import Weights, weights_named
from ltxchain.options import FIXED_AT_LOAD, Options


def refuse_other_weights(loaded: Options, script_options: Mapping[str, Any]) -> None:
    for name in FIXED_AT_LOAD:
        if name not in script_options or name in loaded.overriding:
            continue
        wanted, held = weights_named(name, script_options[name]), weights_named(name, getattr(loaded, name))
        if [strength for _, strength in wanted] != [strength for _, strength in held] or not all(
            _are_same(one, other, name) for (one, _), (other, _) in zip(wanted, held, strict=True)
        ):
            raise InputError(
                f"The script's {name} is {_listed(wanted)}, and the one that is loaded is {_listed(held)}. "
                f"Load the script's, or take {name} out of the script.",
                name,
                place=Place(None, None, name),
            )


def _are_same(one: str, other: str, argument: str) -> bool:
    """A copy counts as its original. That of a file on the hub is known by its name, so that nothing is fetched."""
    if one == other:
        return True
    first, second = (
        locations.find_model(name) if argument == "model" else locations.find_file(name, argument)
        for name in (one, other)
    )
    if isinstance(first, Path) and isinstance(second, Path):
        return first.samefile(second) or _is_copy(TensorFile(first, argument), TensorFile(second, argument))
    if isinstance(first, Path) or isinstance(second, Path):
        return PurePosixPath(first.name).name == PurePosixPath(second.name).name
    return first == second


def _is_copy(one: TensorFile, other: TensorFile) -> bool:
    """Fingerprints tell most files apart at once, but not a damaged copy from a good one."""
    return one.fingerprint == other.fingerprint and one.digest.value() == other.digest.value()


def _listed(files: Weights) -> str:
    named = (quote(file) if strength == 1 else f"{quote(file)} at {strength:g}" for file, strength in files)
    return " with ".join(named) or "none"
