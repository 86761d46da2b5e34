"""Candidates for one kind of kernel: each is checked on the device and timed, and they are ranked once for a card."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import metadata

import torch
from filelock import FileLock

from ltxchain.checkpoint import cache
from ltxchain.checkpoint.tensor_file import content_hash
from ltxchain.errors import warn
from ltxchain.memory.device import Device, is_out_of_memory


@dataclass(frozen=True)
class Entry:
    """How one candidate did. `problem` reads on after its name."""

    name: str
    error: float | None = None  # relative; None where it gave no result
    seconds: float | None = None
    problem: str | None = None

    @property
    def is_wrong(self) -> bool:
        """As against missing, or not made for this card."""
        return self.problem is not None and self.error is not None


@dataclass(frozen=True)
class Race:
    kind: str  # for messages, such as "int8 layer"
    device: Device
    candidates: Sequence[str]
    sizes: tuple[object, ...]  # what the times depend on, beside the card and the libraries
    tolerance: float
    error: Callable[[str], float]
    seconds: Callable[[str], float]

    def check(self, name: str) -> Entry:
        try:
            error = self.error(name)
        except ModuleNotFoundError as missing:
            package = (missing.name or "a package").partition(".")[0].replace("_", "-")
            return Entry(name, problem=f"needs {package}, which is not installed")
        except Exception as failure:  # compilers and other projects' kernels fail with errors of every type
            if is_out_of_memory(failure):
                raise
            cause = (str(failure).strip() or type(failure).__name__).partition("\n")[0].rstrip(".")
            return Entry(name, problem=f"fails on {self.device.name} ({cause:.200})")
        if error <= self.tolerance:
            return Entry(name, error)
        size = f"off by {error:.1%}, where {self.tolerance:.0%} is allowed" if math.isfinite(error) else "not finite"
        return Entry(name, error, problem=f"gives wrong results on {self.device.name} ({size})")

    def timed(self, entry: Entry) -> Entry:
        return entry if entry.problem else replace(entry, seconds=self.seconds(entry.name))

    def ranked(self, entries: Sequence[Entry]) -> list[str]:
        """Those that passed, by the times first measured on this card.

        A close race must not give other frames from run to run. A CPU is for trying things out, so it keeps the
        candidates' own order, and runs the code that a card most likely would.
        """
        passed = {entry.name: entry for entry in entries if not entry.problem}
        if len(passed) < 2 or not self.device.is_cuda:
            return list(passed)

        def measure() -> dict[str, float]:
            return {name: entry.seconds or self.seconds(name) for name, entry in passed.items()}

        times = measured_once(self.device, (self.kind, self.sizes), list(passed), measure)
        return sorted(times, key=times.__getitem__)

    def pass_over(self, entry: Entry) -> None:
        warn(f"The {entry.name} {self.kind} kernel {entry.problem}, so it is not used.")


def measured_once(
    device: Device, subject: object, names: Sequence[str], measure: Callable[[], dict[str, float]]
) -> dict[str, float]:
    """The figures of those names, as first measured on this kind of card with these versions of the libraries."""
    key = content_hash(device.name, torch.__version__, installed("comfy-kitchen"), installed("triton"), subject, names)
    path = cache.folder() / f"race-{key}.json"

    def read() -> dict[str, float] | None:
        try:
            kept = json.loads(path.read_bytes())
            return {name: float(kept[name]) for name in names}
        except (OSError, ValueError, KeyError, TypeError):
            return None

    if kept := read():  # with no lock, so that a read-only cache serves
        return kept
    figures = measure()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if kept := read():  # another process was first
                return kept
            path.write_text(json.dumps(figures))
    except OSError:
        warn(
            f"The choice of kernels cannot be kept in {cache.folder()}, so another run may round differently. "
            "Set LTXCHAIN_CACHE to a folder that can be written."
        )
    return figures


def installed(package: str) -> str | None:
    """Its version."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
