"""What fits on which card: the forecast for the real shapes and, on a GPU, one chunk under that cap."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import ltxchain
from benchmarks.harness import ours
from benchmarks.harness.bench import Bench, Figures, unless_out_of_memory
from benchmarks.harness.page import NOT_MEASURED
from benchmarks.harness.shapes import REAL, Clip
from ltxchain.memory.budget import GIB
from ltxchain.options import Options

_CARDS = 8, 12, 16, 24  # GiB
_SIZES = (768, 512), (960, 960), (1280, 704), (1920, 1088)
_PRECISIONS = "bf16", "int8", "fp8", "nf4"
_RAM = 64 * GIB  # of the machine that the forecast is for


def run(bench: Bench) -> Iterator[Figures]:
    shape = bench.shape(REAL)
    headers = str(bench.headers(shape))
    clips = [replace(bench.clip(Clip(*size), Clip(*size)), chunks=1) for size in _SIZES]
    cases = 1 if bench.rehearsal else None
    rows = []
    yield {"weights": f"random, {shape.name}", "forecast_ram_bytes": _RAM, "warm_up": "one chunk before each row"}
    for precision, card in list(product(_PRECISIONS, _CARDS))[:cases]:
        described = ltxchain.Pipeline(
            Options(headers, precision=precision, vram=card * GIB, ram=_RAM), planning=True, once=True
        )
        pipe = bench.load(shape, precision, vram=card * GIB) if bench.has_bus else None
        for clip in clips[:cases]:
            plan = described.plan(**clip.fields)
            denoise = next(phase for phase in plan.phases if phase["name"] == "denoise")
            row: Figures = {
                "card_gib": card,
                "size": clip.fields["size"],
                "precision": precision,
                "fits": plan.fits,
                "problem": plan.problem,
                "forecast_peak_bytes": plan.vram_bytes,
                "streamed_blocks": denoise["streamed_blocks"],
                "measured": NOT_MEASURED,
            }
            if pipe and plan.fits:
                row["measured"] = unless_out_of_memory(partial(_measure, bench, pipe, clip))
            rows.append(row)
            yield {"rows": rows}
        if pipe:
            pipe.close()


def _measure(bench: Bench, pipe: ltxchain.Pipeline, clip: Clip) -> Figures:
    bench.device.release()  # or the last row's cached memory would count as this one's
    return dict(bench.alternate({"ours": partial(ours.render, pipe, clip, bench.folder, bench.steps)})["ours"])
