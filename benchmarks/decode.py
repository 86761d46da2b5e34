"""The video decode of a three-chunk track as one stream, against the peer's, window by window: in tiles, and whole."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import ours, timing
from benchmarks.harness.bench import Bench, Figures, setting, unless_out_of_memory
from benchmarks.harness.peer import Peer
from benchmarks.harness.shapes import SHALLOW, Clip
from ltxchain import Pipeline
from ltxchain.track.windows import latent_of

# A strip of the real picture. The peer tiles it along one side only, and so wastes less than it does on a square.
STRIP = Clip(960, 64, window=41, overlap=9)


def run(bench: Bench) -> Iterator[Figures]:
    shape = bench.shape(SHALLOW)
    clip = bench.clip(STRIP)
    peer = Peer(bench.model(shape), bench.device, bench.vram)
    with bench.load(shape) as pipe:
        yield setting(shape, clip) | against_peer(bench, pipe, peer, clip)
        yield {"peer_untiled": unless_out_of_memory(partial(against_peer, bench, pipe, peer, clip, tiled=False))}


def against_peer(bench: Bench, pipe: Pipeline, peer: Peer, clip: Clip, tiled: bool = True) -> Figures:
    latents = ours.noise(latent_of(clip.frames), *clip.grid, ours.skeleton(pipe, "transformer").config.in_channels)
    sides = {"ours": partial(ours.decode, pipe, clip, latents), "peer": partial(peer.decode, clip, latents, tiled)}
    return timing.versus(bench.alternate(sides))
