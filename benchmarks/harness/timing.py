"""How every time is taken and compared."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from ltxchain.media.frames import numbered_frames
from ltxchain.memory.device import Device
from ltxchain.memory.phase_timer import PhaseRow


class WrongOutputError(Exception):
    """What was timed did not do its work."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    phases: dict[str, float] = field(default_factory=dict)
    peaks: dict[str, int] = field(default_factory=dict)  # bytes


class Timing(TypedDict):
    seconds: float  # the median
    spread: float  # between the quartiles
    samples: list[float]
    phases: dict[str, float]  # medians
    outside_phases: float | None  # the largest share of a run's time that no phase covers
    peaks: dict[str, int]


Variant = Callable[[], Sample]  # sets itself up, and then times its work


def timed(work: Callable[[], Tensor], device: Device, count: int = 1) -> Sample:
    """`count` runs between two fences. The last output is checked afterwards."""
    device.fence()
    start = time.perf_counter()
    for _ in range(count):
        output = work()
    device.fence()
    seconds = time.perf_counter() - start
    check_tensor(output)
    return Sample(seconds)


def phased(seconds: float, rows: Iterable[PhaseRow]) -> Sample:
    """A render's sample, from its wall time and its fenced phases."""
    rows = list(rows)
    peak = max(row["peak_device_bytes"] for row in rows)
    return Sample(seconds, {row["name"]: row["seconds"] for row in rows}, {"device_bytes": peak} if peak else {})


def alternate(variants: Mapping[str, Variant], passes: int, warm_ups: Iterable[Variant]) -> dict[str, Timing]:
    """The warm-ups, which are left out, and then A B B A until each variant has `passes` samples."""
    for warm_up in warm_ups:
        warm_up()
    samples: dict[str, list[Sample]] = {name: [] for name in variants}
    for number in range(passes):
        for name in list(variants)[:: -1 if number % 2 else 1]:
            samples[name].append(variants[name]())
    return {name: summarise(taken) for name, taken in samples.items()}


def summarise(samples: Sequence[Sample]) -> Timing:
    seconds, first = [sample.seconds for sample in samples], samples[0]
    low, high = np.percentile(seconds, [25, 75])
    return Timing(
        seconds=median(seconds),
        spread=float(high - low),
        samples=seconds,
        phases={name: median(sample.phases.get(name, 0) for sample in samples) for name in first.phases},
        outside_phases=max(abs(1 - sum(s.phases.values()) / s.seconds) for s in samples) if first.phases else None,
        peaks={name: max(sample.peaks[name] for sample in samples) for name in first.peaks},
    )


def ratio(over: Timing, under: Timing) -> float:
    """Of the medians. A difference inside the spread is none, and gives exactly 1."""
    if abs(over["seconds"] - under["seconds"]) <= max(over["spread"], under["spread"]):
        return 1.0
    return over["seconds"] / under["seconds"]


def versus(times: Mapping[str, Timing]) -> dict[str, Any]:
    """Two timings, with how many times as fast the first is: in all, and in each phase that both have."""
    first, second = times.values()
    shared = [name for name in first["phases"] if name in second["phases"]]
    by_phase = {f"{name}_speedup": second["phases"][name] / first["phases"][name] for name in shared}
    return {"speedup": ratio(second, first), **by_phase, **times}


def check_tensor(output: Tensor) -> None:
    if not output.isfinite().all():
        raise WrongOutputError("The output is not finite.")
    if output.amin() == output.amax():
        raise WrongOutputError("The output is flat.")


def check_video(path: Path, frames: int) -> None:
    """It has its last frame, and neither that nor its first is flat."""
    ends = dict(numbered_frames(path, [0, frames - 1]))
    if len(ends) < 2:
        raise WrongOutputError(f"{path} has fewer than {frames} frames.")
    for pixels in ends.values():
        check_tensor(torch.tensor(pixels[..., 1]))
