"""A whole track of three chunks, from the prompt to the file, against the peer."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import ours, timing
from benchmarks.harness.bench import NEEDS_BF16, NOT_MEASURED, Bench, Figures, setting
from benchmarks.harness.peer import Peer
from benchmarks.harness.shapes import NARROW, Clip
from ltxchain import Pipeline

_QUICK = Clip(576, 256, window=33, overlap=9)
_FULL = Clip(window=41, overlap=9)


def run(bench: Bench) -> Iterator[Figures]:
    shape, clip = bench.shape(NARROW), bench.clip(_QUICK if bench.quick else _FULL)
    peer, on_gpu = Peer(bench.model(shape), bench.device, bench.vram), bench.device.is_cuda
    warm_up = "one window and eight more frames of each variant, which also loads the weights"
    yield setting(shape, clip, f"{warm_up}; the whole track where ours is compiled")

    def against_peer(pipe: Pipeline, stages: int = 1, passes: int = 0) -> Figures:
        sides = {
            "ours": partial(ours.render, pipe, clip, bench.folder, stages=stages),
            "peer": partial(peer.render, clip, bench.folder, stages),
        }
        warm_ups = [partial(side, frames=clip.window + 8) for side in sides.values()]
        if ours.is_compiled(pipe):  # once for each shape, and the last window has one more audio latent
            warm_ups[0] = sides["ours"]
        return timing.versus(bench.alternate(sides, warm_ups, passes))

    with bench.load(shape) as pipe:
        # A CPU's times scatter more, and this is the figure that counts.
        yield against_peer(pipe, passes=0 if on_gpu else 4)
        yield {"two_stages": against_peer(pipe, stages=2)}
        yield {"compiled": against_peer(ours.reconfigure(pipe, compile=True)) if on_gpu else NOT_MEASURED}
    for precision in ("int8", "fp8"):  # the peer stays unquantised
        if not bench.has_8_bits:
            yield {precision: NEEDS_BF16}
            continue
        with bench.load(shape, precision, compile=on_gpu) as pipe:
            yield {precision: against_peer(pipe)}
