"""Seconds of finished video, with sound, for each second of waiting: loaded, compiled, and with the whole card."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import ours
from benchmarks.harness.bench import NOT_MEASURED, Bench, Figures, setting
from benchmarks.harness.random_model import PROMPT
from benchmarks.harness.shapes import FPS, REAL, Clip


def run(bench: Bench) -> Iterator[Figures]:
    shape, chunks = bench.shape(REAL), 3 if bench.quick else 8
    clips = dict.fromkeys(bench.clip(clip, clip) for clip in (Clip(768, 512, chunks=chunks), Clip(chunks=chunks)))
    for precision in ("bf16", "fp8", "int8"):
        if not bench.has_bus:
            yield {precision: NOT_MEASURED}
            continue
        with bench.load(shape, precision, vram=None, compile=bench.device.is_cuda) as pipe:
            embeds, rows = pipe.encode(PROMPT, progress=False), []
            for clip in clips:
                time = bench.alternate(
                    {"ours": partial(ours.render, pipe, clip, bench.folder, connector_embeds=embeds)}
                )
                rows.append(
                    setting(shape, clip) | {"times_real_time": clip.frames / FPS / time["ours"]["seconds"]} | time
                )
                yield {precision: rows}
