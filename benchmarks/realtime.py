"""Seconds of finished video, with sound, for each second of waiting: already loaded, and with the whole card."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import ours
from benchmarks.harness.bench import Bench, Figures, setting
from benchmarks.harness.page import NOT_MEASURED
from benchmarks.harness.random_model import PROMPT
from benchmarks.harness.shapes import FPS, REAL, Clip


def run(bench: Bench) -> Iterator[Figures]:
    shape = bench.shape(REAL)
    clips = [Clip(768, 512)] if bench.quick or bench.rehearsal else [Clip(768, 512, chunks=8), Clip(chunks=8)]
    for precision in ("bf16",) if bench.rehearsal else ("bf16", "int8", "fp8"):
        if not bench.has_bus:
            yield {precision: NOT_MEASURED}
            continue
        with bench.load(shape, precision, vram=None) as pipe:
            embeds = pipe.encode(PROMPT, progress=False)
            rows = []
            for clip in (bench.clip(clip, clip) for clip in clips):
                render = partial(ours.render, pipe, clip, bench.folder, steps=bench.steps, connector_embeds=embeds)
                time = bench.alternate({"ours": render}, [partial(render, steps=1)], passes=int(bench.is_brief))
                figure = {"times_real_time": clip.frames / FPS / time["ours"]["seconds"]}
                rows.append(setting(shape, clip, "the same track, at one step a stage") | figure | time)
                yield {precision: rows}
