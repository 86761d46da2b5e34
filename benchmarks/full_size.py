"""`ltxchain generate` with the whole model in int8: a chained track in a new process, first with an empty cache."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import ltxchain
from benchmarks.harness import processes
from benchmarks.harness.bench import CARD_GIB, Bench, Figures, setting
from benchmarks.harness.first_step import NOTE_VARIABLE
from benchmarks.harness.float32_products import HAS_INT8_KERNEL
from benchmarks.harness.random_model import PROMPT
from benchmarks.harness.shapes import REAL, Clip
from benchmarks.harness.timing import summarise

_CPU_CLIP = Clip(64, 64, window=17, overlap=9)
_CPU_RAM = "14GiB"  # most weights stay on disk


def run(bench: Bench) -> Iterator[Figures]:
    shape = bench.shape(REAL)
    clip = replace(bench.clip(_CPU_CLIP), chunks=2)
    options: dict[str, Any] = {"model": bench.model(shape), "device": str(bench.device.torch), "precision": "int8"}
    options |= {"vram": f"{CARD_GIB}GiB"} if bench.device.is_cuda else {"ram": _CPU_RAM}
    # A step takes two cores about a minute. So a quick run there has one stage, and one step a chunk.
    is_short = bench.quick and bench.device.is_cpu and not bench.rehearsal
    options |= {"stages": 1} if is_short else {}
    plan = ltxchain.plan(**options, **clip.fields)
    is_widened = bench.device.emulates_bf16
    widened = "bf16" if HAS_INT8_KERNEL else "int8 and bf16"
    yield setting(shape, clip, "none") | {
        "products": f"{widened} in float32, for want of kernels on this CPU" if is_widened else "in int8 and bf16",
        "steps_a_chunk": 1 if is_short else 11,
        "forecast": {"ram_bytes": plan.ram_bytes, "vram_bytes": plan.vram_bytes, "pinned_bytes": plan.pinned_bytes},
    }

    shutil.rmtree(bench.cache, ignore_errors=True)  # so that the first start hashes, quantises, and ranks the kernels
    module = "benchmarks.harness.float32_products" if is_widened else "ltxchain"
    module = f"benchmarks.harness.one_step {module}" if is_short else module
    module = f"benchmarks.harness.first_step {module}"
    note = bench.folder / "first_step"
    environment = {NOTE_VARIABLE: str(note)}
    if bench.device.is_cpu:  # which would choose the plain layer, and no card does
        environment["LTXCHAIN_KERNELS"] = "library"
    work = bench.folder / "full_size.work"
    peak = 0
    for start in ("first_start", "later_start"):
        shutil.rmtree(work, ignore_errors=True)
        output = bench.folder / "full_size.mp4"
        note.unlink(missing_ok=True)
        began = time.time()
        with patch.dict(os.environ, environment):
            sample = processes.generate(
                PROMPT, output, "--keep-work", module=module, work=work, **options, **clip.fields
            )
        figures = {"seconds_to_first_step": float(note.read_text()) - began, **summarise([sample])}
        (choices,) = json.loads((work / "ltxchain.json").read_bytes())["choices"].values()
        peak = max(peak, sample.peaks["rss_without_files_bytes"])  # the forecast leaves mapped weights out too
        yield {start: {"choices": choices, **figures}, "rss_over_forecast": peak / plan.ram_bytes}
