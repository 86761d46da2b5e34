"""Candidates for one kind of kernel: each is checked on the device and timed, and they are ranked once for a card."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ltxchain.base.errors import warn
from ltxchain.memory.device import Device, is_out_of_memory
from ltxchain.tuning.measurements import checked_once, measured_once


class UnavailableError(Exception):
    """A candidate is not made for this device or this software. The message reads on after its name."""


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
    operations: int = 0  # in the work that `seconds` times, where a rate is wanted
    shapes: Sequence[tuple[int, int]] = ()  # that `error` tries, if they are not settled by `sizes`
    load: Callable[[str], None] = lambda _: None  # makes a candidate ready to run, whether or not it is checked again

    def case(self, name: str) -> tuple[object, ...]:
        """What a check of that candidate covers."""
        return self.kind, name, self.sizes, tuple(self.shapes)

    def check(self, name: str, afresh: bool = False) -> Entry:
        """Unless `afresh`, a check that this card has passed with this software is not run again."""
        check = partial(self.error, name)
        try:
            self.load(name)
            error = check() if afresh else checked_once(self.device, self.case(name), self.tolerance, check)
        except UnavailableError as reason:
            return Entry(name, problem=str(reason))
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

        A close race must not give other frames from run to run. A CPU is not timed, since nothing there is fused,
        and so the plain kernel is the fastest.
        """
        passed = {entry.name: entry for entry in entries if not entry.problem}
        if len(passed) < 2 or not self.device.is_cuda:
            return sorted(passed, key=lambda name: name != "plain")

        def measure() -> dict[str, float]:
            return {name: entry.seconds or self.seconds(name) for name, entry in passed.items()}

        times = measured_once(self.device, (self.kind, self.sizes), list(passed), measure)
        return sorted(times, key=times.__getitem__)

    def pass_over(self, entry: Entry) -> None:
        warn(f"The {entry.name} {self.kind} kernel {entry.problem}, so it is not used.")
