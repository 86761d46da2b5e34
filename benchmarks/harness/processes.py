"""The command line in a process of its own, as users run it."""

import json
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness.timing import Sample, check_video, phased

_POLL_SECONDS = 0.05


def run_command(arguments: Sequence[object], environment: Mapping[str, str] | None = None) -> tuple[Any, float, int]:
    """What `python -m ARGUMENTS` printed as JSON, its wall time, and its peak resident memory."""
    command, peak = [sys.executable, "-m", *map(str, arguments), "--json", "--quiet"], 0
    start = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        while True:
            # Polled, since the system's own peak for a child starts from that of its parent.
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            with suppress(subprocess.TimeoutExpired):
                printed, _ = process.communicate(timeout=_POLL_SECONDS)
                break
    seconds = time.perf_counter() - start
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return json.loads(printed), seconds, peak


def generate(prompt: str, output: Path, *switches: str, module: str = "ltxchain", **flags: object) -> Sample:
    """With the time outside the render, which is Python's imports and exit, as the phase `start`."""
    given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    video, seconds, peak = run_command([*module.split(), "generate", prompt, "-o", output, *switches, *given])
    check_video(output, video["frames"])
    sample = phased(seconds, video["phases"])
    phases = {"start": seconds - sum(sample.phases.values())} | sample.phases
    return Sample(seconds, phases, sample.peaks | {"rss_bytes": peak})
