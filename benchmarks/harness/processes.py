"""The command line in a process of its own, as users run it."""

import json
import re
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


def run_command(
    arguments: Sequence[object], environment: Mapping[str, str] | None = None
) -> tuple[Any, float, dict[str, int]]:
    """What `python -m ARGUMENTS` printed as JSON, its wall time, and the peaks of its resident memory."""
    command = [sys.executable, "-m", *map(str, arguments), "--json", "--quiet"]
    peak = own_peak = 0
    start = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        while True:
            # Polled, since the system's own peak for a child starts from that of its parent.
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                mapped = _mapped_bytes(process.pid)
                resident = process.memory_info().rss
                peak, own_peak = max(peak, resident), max(own_peak, resident - mapped)
            with suppress(subprocess.TimeoutExpired):
                printed, _ = process.communicate(timeout=_POLL_SECONDS)
                break
    seconds = time.perf_counter() - start
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return json.loads(printed), seconds, {"rss_bytes": peak, "rss_without_files_bytes": own_peak}


def _mapped_bytes(pid: int) -> int:
    """Resident pages of files, which the system takes back when it needs the room. Only Linux tells them apart."""
    found = sys.platform == "linux" and re.search(r"RssFile:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def generate(prompt: str, output: Path, *switches: str, module: str = "ltxchain", **flags: object) -> Sample:
    """With the time outside the render, which is Python's imports and exit, as the phase `start`."""
    given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    video, seconds, peaks = run_command([*module.split(), "generate", prompt, "-o", output, *switches, *given])
    check_video(output, video["frames"])
    sample = phased(seconds, video["phases"])
    phases = {"start": seconds - sum(sample.phases.values())} | sample.phases
    return Sample(seconds, phases, sample.peaks | peaks)
