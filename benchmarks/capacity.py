"""What fits on which card: the forecast for the real shapes and, on a GPU, one chunk under that cap."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from benchmarks.harness import ours
from benchmarks.harness.bench import NOT_MEASURED, Bench, Figures
from benchmarks.harness.random_model import PROMPT, write_model
from benchmarks.harness.shapes import REAL, Clip
from ltxchain import NotEnoughMemoryError, Pipeline
from ltxchain.memory.budget import GIB
from ltxchain.options import Options
from ltxchain.pipeline.forecast import forecast
from ltxchain.pipeline.studio import open_catalogue
from ltxchain.placement.machine import Machine
from ltxchain.track.track import one_shot

_CARDS = 8, 12, 16, 24  # GiB
_SIZES = (768, 512), (960, 960), (1280, 704), (1920, 1088)
_PRECISIONS = "bf16", "int8", "fp8", "nf4"
_RAM = 64 * GIB  # of the machine that the forecast is for


def run(bench: Bench) -> Iterator[Figures]:
    shape, rows = bench.shape(REAL), list[Figures]()
    catalogue = open_catalogue(Options(str(write_model(shape, bench.folder / "headers", headers_only=True))))
    clips = [replace(bench.clip(Clip(*size), Clip(*size)), chunks=1) for size in _SIZES]
    cases = list(product(clips, _CARDS))[: 1 if bench.rehearsal else None]
    yield {"weights": f"random, {shape.name}", "forecast_ram_bytes": _RAM, "warm_up": "one chunk before each row"}
    for precision in _PRECISIONS:
        pipe = bench.load(shape, precision) if bench.has_bus else None
        for clip, card in cases:
            options = Options(precision=precision, vram=card * GIB, ram=_RAM)
            machine = Machine.described(options, bench.device)
            plan = forecast(one_shot(PROMPT, **clip.fields), catalogue, machine, options, bench.device)
            row = {
                "card_gib": card,
                "size": clip.fields["size"],
                "precision": precision,
                "fits": plan.fits,
                "problem": plan.problem,
                "forecast_peak_bytes": plan.vram_bytes,
                "streamed_blocks": next(
                    phase["streamed_blocks"] for phase in plan.phases if phase["name"] == "denoise"
                ),
                "measured": _measure(bench, pipe, clip, card) if pipe and plan.fits else NOT_MEASURED,
            }
            rows.append(row)
            yield {"rows": rows}
        if pipe:
            pipe.close()


def _measure(bench: Bench, pipe: Pipeline, clip: Clip, card: int) -> object:
    bench.device.release()  # or the last row's cached memory would count as this one's
    ours.reconfigure(pipe, vram=card * GIB)
    try:
        return bench.alternate({"ours": lambda: ours.render(pipe, clip, bench.folder)})["ours"]
    except NotEnoughMemoryError as error:
        return str(error)
