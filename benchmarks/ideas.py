"""What each idea is worth: the time without it, over the time with it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torch import Tensor

from benchmarks import decode
from benchmarks.harness import ours
from benchmarks.harness.bench import NOT_MEASURED, Bench, Figures, setting
from benchmarks.harness.random_model import PROMPT
from benchmarks.harness.shapes import SHALLOW, Clip, Shape
from benchmarks.harness.timing import Sample, Variant, ratio, timed, versus
from benchmarks.step import floor_seconds
from ltxchain import Pipeline
from ltxchain.model import text
from ltxchain.model.sampler import SIGMAS


def run(bench: Bench) -> Iterator[Figures]:
    shape, clip = bench.shape(SHALLOW), bench.clip(decode.STRIP)
    yield setting(shape, clip) | {"residency": NOT_MEASURED, "pinning": NOT_MEASURED}
    if bench.has_bus:
        yield {"residency": _residency(bench, shape, clip)}
        yield {"pinning": _pinning(bench, shape, clip)}
    with bench.load(shape) as pipe:
        # With one window, only the tiles differ.
        yield {"streamed_decode": decode.against_tiles(bench, pipe, shape, replace(clip, chunks=1))}
    with bench.load(shape) as pipe:
        yield from _text(bench, pipe, clip)


def _residency(bench: Bench, shape: Shape, clip: Clip) -> Figures | str:
    """One chunk, from saved embeddings to the file, with the whole card."""
    clip = replace(clip, chunks=1)
    with bench.load(shape, vram=None, residency="resident") as pipe:
        if problem := ours.shortfall(pipe, clip):
            return f"{NOT_MEASURED}: with all weights resident, it {problem}"
        embeds = pipe.encode(PROMPT, progress=False)

        def render(residency: str) -> Sample:
            ours.reconfigure(pipe, residency=residency)
            for visit in ("denoise", "decode"):  # so that what is to stay on the device is there already
                with ours.boarded(pipe, clip, visit):
                    pass
            return ours.render(pipe, clip, bench.folder, connector_embeds=embeds, stages=1)

        times = bench.alternate({name: partial(render, name) for name in ("resident", "cycled", "streamed")})
        return {
            **{f"{name}_over_resident": ratio(times[name], times["resident"]) for name in ("cycled", "streamed")},
            "denoise_floor_seconds": len(SIGMAS[0][1:]) * floor_seconds(bench, pipe, clip, bench.plain),
            **times,
        }


def _pinning(bench: Bench, shape: Shape, clip: Clip) -> Figures:
    """One step with every block streamed."""
    load = partial(bench.load, shape, residency="streamed")
    with load(pin=True) as pinned, load(pin=False) as pageable:
        figures = _worth(bench, pinned=partial(ours.step, pinned, clip), pageable=partial(ours.step, pageable, clip))
        return figures | {"floor_seconds": floor_seconds(bench, pinned, clip, bench.plain)}


def _text(bench: Bench, pipe: Pipeline, clip: Clip) -> Iterator[Figures]:
    placement = ours.placement_of(pipe)

    def connected_for_each_chunk() -> Tensor:
        context = ours.encode(pipe)
        for name in ("video_connector", "audio_connector") * (clip.chunks - 1):
            with ours.boarded(pipe, clip, name) as blocks:
                connector = getattr(placement.network("connectors"), name)
                (context,) = text.connect(connector, [connector.learnable_registers[None]], blocks)
        return context

    def reloaded() -> Sample:
        placement.close()  # the files are in the system's cache by now, so a cold disk would cost more
        return once()

    once = partial(timed, partial(ours.encode, pipe), bench.device)
    yield {"connectors": _worth(bench, reused=once, per_chunk=partial(timed, connected_for_each_chunk, bench.device))}
    yield {"gemma": _worth(bench, swapped=once, reloaded=reloaded)}


def _worth(bench: Bench, **variants: Variant) -> Figures:
    """The idea comes first, and then the way without it."""
    return versus(bench.alternate(variants))
