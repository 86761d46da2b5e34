"""What each idea is worth: the time without it, over the time with it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torch import Tensor

from benchmarks import decode
from benchmarks.harness import ours
from benchmarks.harness.bench import Bench, Figures, setting
from benchmarks.harness.peer import Peer
from benchmarks.harness.shapes import SHALLOW, Clip
from benchmarks.harness.timing import Sample, Variant, timed, versus
from ltxchain import Pipeline
from ltxchain.model import text


def run(bench: Bench) -> Iterator[Figures]:
    shape, clip = bench.shape(SHALLOW), bench.clip(decode.STRIP)
    yield setting(shape, clip)
    with bench.load(shape) as pipe:
        peer = Peer(bench.model(shape), bench.device, bench.vram)
        # With one window, only the tiles differ.
        yield {"streamed_decode": decode.against_peer(bench, pipe, peer, replace(clip, chunks=1))}
    with bench.load(shape) as pipe:
        yield from _text(bench, pipe, clip)


def _text(bench: Bench, pipe: Pipeline, clip: Clip) -> Iterator[Figures]:
    placement = ours.model_of(pipe).placement

    def connected_for_each_chunk() -> Tensor:
        context = ours.encode(pipe)
        for name in ("video_connector", "audio_connector") * (clip.chunks - 1):
            with ours.on_device(pipe, clip, name) as blocks:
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
