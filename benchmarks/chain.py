"""A whole track of three chunks, from the prompt to the file, against the peer."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import ours, timing
from benchmarks.harness.bench import NEEDS_BF16, Bench, Figures, setting, unless_out_of_memory
from benchmarks.harness.floor import floor
from benchmarks.harness.peer import Peer
from benchmarks.harness.shapes import NARROW, Clip
from benchmarks.harness.timing import Timing
from ltxchain import Pipeline
from ltxchain.recipe import DISTILLED

_QUICK = Clip(576, 256, window=33, overlap=9)
_FULL = Clip(window=41, overlap=9)
_WARM_UP = "one step a stage, which also loads the weights: ours on the whole track, the peer on its first two clips"


def run(bench: Bench) -> Iterator[Figures]:
    shape = bench.shape(NARROW)
    clip = bench.clip(_QUICK if bench.quick else _FULL)
    race = _Race(bench, Peer(bench.model(shape), bench.device, bench.vram), clip)
    yield setting(shape, clip, _WARM_UP)

    def untiled(pipe: Pipeline) -> Figures:
        return {"peer_untiled": unless_out_of_memory(partial(race.against_peer, pipe, bench.plain, tiled=False))}

    with bench.load(shape) as pipe:
        yield race.against_peer(pipe, bench.plain)
        if not bench.is_brief:
            yield untiled(pipe)
            yield {"two_stages": race.against_peer(pipe, bench.plain, stages=2)}
    for precision in ("int8", "fp8"):  # the peer stays unquantised
        if not bench.has_8_bits:
            yield {precision: NEEDS_BF16}
            continue
        with bench.load(shape, precision) as quantised:
            yield {precision: race.against_peer(quantised, precision)}
        if bench.is_brief and precision == "int8":  # after the rows with targets; our side is timed already
            yield untiled(pipe)


class _Race:
    """In a brief run each variant is timed once, and every row that has the variant shares that time."""

    def __init__(self, bench: Bench, peer: Peer, clip: Clip) -> None:
        self._bench = bench
        self._peer = peer
        self._clip = clip
        self._times: dict[tuple[object, ...], Timing] = {}
        self._notes: dict[tuple[object, ...], Figures] = {}

    def against_peer(self, pipe: Pipeline, precision: str, stages: int = 1, tiled: bool = True) -> Figures:
        bench = self._bench
        clip = self._clip
        mine = partial(ours.render, pipe, clip, bench.folder, stages=stages, steps=bench.steps)
        theirs = partial(self._peer.render, clip, bench.folder, stages, tiled, steps=bench.steps)
        warm_ups = {"ours": partial(mine, steps=1), "peer": partial(theirs, frames=clip.window + 8, steps=1)}
        keys = {"ours": ("ours", precision, stages), "peer": ("peer", tiled, stages)}
        sides = {"ours": mine, "peer": theirs}
        due = {name: side for name, side in sides.items() if not (bench.is_brief and keys[name] in self._times)}
        # A CPU's times scatter more, so the first row takes four samples even when quick.
        passes = 1 if bench.is_brief else 2 if bench.quick and self._times else 4
        times = bench.alternate(due, [warm_ups[name] for name in due], passes)
        self._times |= {keys[name]: time for name, time in times.items()}
        if "ours" in due and stages == 1:
            steps = clip.chunks * DISTILLED.stages[0].steps
            step_floor = floor(bench, ours.skeleton(pipe, "transformer"), clip, precision)
            self._notes[keys["ours"]] = {
                "kernels": ours.kernels(pipe, clip).to_record(),
                "step_floor": step_floor,
                "denoise_over_floor": times["ours"]["phases"]["denoise"] / steps / step_floor["seconds"],
            }
        return timing.versus({name: self._times[key] for name, key in keys.items()}) | self._notes.get(keys["ours"], {})
