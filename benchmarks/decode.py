"""The video decode of a three-chunk track as one stream, against the peer's tiles, window by window."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import ours, timing
from benchmarks.harness.bench import Bench, Figures, setting
from benchmarks.harness.peer import Peer
from benchmarks.harness.shapes import SHALLOW, Clip, Shape
from ltxchain import Pipeline
from ltxchain.track.windows import latent_of

# A strip of the real picture. The peer tiles it along one side only, and so wastes less than it does on a square.
STRIP = Clip(960, 64, window=41, overlap=9)


def run(bench: Bench) -> Iterator[Figures]:
    shape, clip = bench.shape(SHALLOW), bench.clip(STRIP)
    with bench.load(shape) as pipe:
        yield setting(shape, clip) | against_tiles(bench, pipe, shape, clip)


def against_tiles(bench: Bench, pipe: Pipeline, shape: Shape, clip: Clip) -> Figures:
    peer = Peer(bench.model(shape), bench.device, bench.vram)
    latents = ours.noise(latent_of(clip.frames), *clip.grid, shape.codec_width)
    sides = {"ours": partial(ours.decode, pipe, clip, latents), "peer": partial(peer.decode, clip, latents)}
    return timing.versus(bench.alternate(sides))
