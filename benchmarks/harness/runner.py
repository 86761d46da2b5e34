"""Runs a benchmark by name, and says where its figures come from."""

import os
import platform
import re
import subprocess
import time
import warnings
from collections.abc import Iterator
from importlib import import_module, metadata
from pathlib import Path
from unittest.mock import patch

import psutil
import torch

from benchmarks.harness.bench import Bench, Figures
from ltxchain import LtxchainWarning


def results(name: str, bench: Bench) -> Iterator[Figures]:
    """The result so far, each time that it grows. Only the last is `complete`."""
    result: Figures = {"benchmark": name, "quick": bench.quick, "rehearsal": bench.rehearsal, "complete": False}
    result |= _provenance(bench)
    module, start = import_module(f"benchmarks.{name}"), time.perf_counter()
    with (
        patch.dict(os.environ, LTXCHAIN_CACHE=str(bench.cache)),  # random weights are not the user's
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", LtxchainWarning)
        for figures in module.run(bench):
            # A render that ran out of memory, or was not compiled after all, says so here.
            said = [str(warning.message) for warning in caught if warning.category is LtxchainWarning]
            result |= figures | {"warnings": list(dict.fromkeys(said)), "took_seconds": time.perf_counter() - start}
            yield result
    yield result | {"complete": True}


def _provenance(bench: Bench) -> Figures:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    packages = "ltxchain", "torch", "triton", "comfy-kitchen", "diffusers", "transformers"
    return {
        "hardware": {
            "device": bench.device.name,
            "cpu": model[1] if model else platform.processor(),
            "threads": torch.get_num_threads(),
            "ram_bytes": psutil.virtual_memory().total,
            "system": platform.system(),
        },
        "versions": {"python": platform.python_version(), "cuda": torch.version.cuda}
        | {package: _version(package) for package in packages},
        "commit": _commit(),
        "plain_precision": bench.plain,
    }


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _commit() -> str | None:
    """None outside a repository."""
    command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
