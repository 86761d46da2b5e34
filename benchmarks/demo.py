"""The bundled model in a new process: the wait for a first clip, and whether memory grows with length."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import processes
from benchmarks.harness.bench import Bench, Figures

PROMPT = "a red ball on a black background"


def run(bench: Bench) -> Iterator[Figures]:
    render = partial(processes.generate, PROMPT, bench.folder / "demo.mp4", model="demo", device=bench.device.torch)
    first, short, long = (1, 1, 2) if bench.rehearsal else (10, 12, 120)
    yield {"weights": "demo", "warm_up": "none"}
    yield bench.alternate({"first_clip": partial(render, seconds=first)}, warm_ups=[])
    peaks = {seconds: render(seconds=seconds).peaks["rss_bytes"] for seconds in (short, long)}
    yield {"peak_rss_bytes": {f"{seconds} s": peak for seconds, peak in peaks.items()}}
    yield {"long_over_short": peaks[long] / peaks[short]}
