"""The text phase of a three-chunk track with a prompt of 150 tokens, against the peer."""

from collections.abc import Iterator

from benchmarks.harness import ours, timing
from benchmarks.harness.bench import Bench, Figures, setting
from benchmarks.harness.peer import Peer
from benchmarks.harness.shapes import SHALLOW, Clip


def run(bench: Bench) -> Iterator[Figures]:
    shape, clip = bench.shape(SHALLOW), Clip()
    peer = Peer(bench.model(shape), bench.device, bench.vram)

    def theirs() -> timing.Sample:
        with peer.working():
            return timing.timed(lambda: peer.encode(clip.chunks), bench.device)

    with bench.load(shape) as pipe:
        times = bench.alternate({"ours": lambda: timing.timed(lambda: ours.encode(pipe), bench.device), "peer": theirs})
    yield setting(shape, clip) | timing.versus(times)
