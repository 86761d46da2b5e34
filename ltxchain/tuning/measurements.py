"""What has been measured on each kind of card, kept in one file of the cache.

That is the rates that `doctor` found, the times of the kernels, and the checks that they passed.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache as cached
from importlib import metadata
from pathlib import Path

import torch
from filelock import FileLock

from ltxchain.base.errors import warn
from ltxchain.base.files import FileHeldError, replacing
from ltxchain.base.hashing import content_hash
from ltxchain.base.remedies import Command, Message
from ltxchain.checkpoint.cache_folder import cache_folder
from ltxchain.kernels.precision import BF16, INT8
from ltxchain.memory.builds import driver_version
from ltxchain.memory.device import Device

Figures = dict[str, float]
# Operations a second under the name of each precision and kind of attention; bytes under "pinned" and "pageable".
Rates = Figures

_RATES = "rates"
_PASSED = "passed"  # the error of each check, by a hash of what was checked and on what
_UNWRITABLE = OSError, FileHeldError  # The second is Windows, while another process reads the file.
_REMEDY = "Set LTXCHAIN_CACHE to a folder that can be written."


def load_rates(device_name: str) -> Rates:
    """Empty until the device has been measured."""
    return {name: rate for name, rate in _read(device_name).get(_RATES, {}).items() if rate > 0}


def int8_speedup(rates: Rates, linear: float, other: float) -> float | None:
    """How many times as fast as bf16 int8 does that arithmetic. None without their rates.

    `linear` is the operations in the layers that are quantised, and `other` the rest.
    """
    if not {BF16.name, INT8.name} <= rates.keys():
        return None
    return (linear + other) / rates[BF16.name] / (linear / rates[INT8.name] + other / rates[BF16.name])


def save_rates(device_name: str, rates: Rates) -> None:
    try:
        with _changing(device_name) as kept:
            kept[_RATES] = rates
    except _UNWRITABLE:
        warn(
            f"The rates could not be saved in {cache_folder()}. "
            + Message(Command("plan"))
            + f" needs them to give a time. {_REMEDY}"
        )


def measured_once(device: Device, subject: object, names: Sequence[str], measure: Callable[[], Figures]) -> Figures:
    """The figures of those names, as first measured on this kind of card with these versions of the libraries."""
    key = content_hash(_libraries(), subject, names)
    if (figures := _read(device.name).get(key, {})).keys() == set(names):
        return figures
    figures = measure()
    try:
        with _changing(device.name) as kept:
            if kept.get(key, {}).keys() != set(names):  # or else another process was first
                kept[key] = figures
    except _UNWRITABLE:
        warn(
            f"The choice of kernels cannot be kept in {cache_folder()}, so another run may round differently. {_REMEDY}"
        )
        return figures
    return kept[key]


def checked_once(device: Device, subject: object, tolerance: float, check: Callable[[], float]) -> float:
    """The error that `check` finds. One within `tolerance` is remembered for this very card and all its software.

    Any other device is checked every time, since its name does not say what it is.
    """
    if not device.is_cuda or (driver := _driver()) is None:
        return check()
    # Triton builds its launchers with the C compiler, which one container may have and the next lack.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    key = content_hash(device.uuid, driver, compiler, _libraries(), installed("ltxchain"), subject)
    remembered = _read(device.name).get(_PASSED, {}).get(key)
    if remembered is not None and remembered <= tolerance:
        return remembered
    error = check()
    if error <= tolerance:
        with suppress(*_UNWRITABLE), _changing(device.name) as kept:  # or else the next start checks again
            kept.setdefault(_PASSED, {})[key] = error
    return error


def forget_checks(device_name: str) -> None:
    """So that the next render checks its kernels again."""
    if _PASSED in _read(device_name):
        with suppress(*_UNWRITABLE), _changing(device_name) as kept:  # `save_rates` reports such a cache
            kept.pop(_PASSED, None)


def installed(package: str) -> str | None:
    """Its version."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


@cached
def _driver() -> str | None:
    """Asking starts a program, and the driver cannot change under a process that uses it."""
    return driver_version()


def _libraries() -> tuple[str | None, ...]:
    return str(torch.__version__), installed("comfy-kitchen"), installed("triton")


def _read(device_name: str) -> dict[str, Figures]:
    """It takes no lock, so that a read-only cache serves. A damaged file counts as empty."""
    try:
        kept = json.loads(_path(device_name).read_bytes())["figures"]
        return {key: {name: float(value) for name, value in figures.items()} for key, figures in kept.items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return {}


@contextmanager
def _changing(device_name: str) -> Iterator[dict[str, Figures]]:
    path = _path(device_name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        kept = _read(device_name)
        yield kept
        with replacing(path) as partial:
            partial.write_text(json.dumps({"device": device_name, "figures": kept}, indent=2))


def _path(device_name: str) -> Path:
    return cache_folder() / f"measured-{content_hash(device_name)[:8]}.json"
