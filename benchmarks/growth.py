"""Time and memory from 3 to 30 chunks, each render in a new process."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.harness import processes
from benchmarks.harness.bench import CARD_GIB, Bench, Figures, setting
from benchmarks.harness.random_model import PROMPT
from benchmarks.harness.shapes import NARROW, Clip


def run(bench: Bench) -> Iterator[Figures]:
    shape, clip = bench.shape(NARROW), bench.clip(Clip(192, 192, window=41, overlap=9), Clip(768, 512))
    counts = (1,) if bench.rehearsal else (3, 30) if bench.quick else (3, 10, 30)
    options: Figures = {"model": bench.model(shape), "device": bench.device.torch, "precision": bench.plain}
    options["vram"] = f"{CARD_GIB}GiB" if bench.device.is_cuda else None
    render = partial(processes.generate, PROMPT, bench.folder / "growth.mp4", **options)
    times = bench.alternate({str(n): partial(render, **replace(clip, chunks=n).fields) for n in counts}, warm_ups=[])
    rows = [
        {"chunks": n, "seconds_a_chunk": (time["phases"]["denoise"] + time["phases"]["decode"]) / n, **time}
        for n, time in zip(counts, times.values(), strict=True)
    ]
    shortest, longest = (times[str(n)]["peaks"] for n in (counts[0], counts[-1]))
    growth = {name: longest[name] / shortest[name] for name in shortest}
    yield setting(shape, clip, "none") | {"rows": rows, "longest_over_shortest": growth}
