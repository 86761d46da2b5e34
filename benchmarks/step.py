"""One step of a chained window: against the peer's, and against the floor that the matrix rate sets."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial

from torch.profiler import profile

from benchmarks.harness import ours, timing
from benchmarks.harness.bench import NEEDS_BF16, Bench, Figures, setting
from benchmarks.harness.peer import Peer
from benchmarks.harness.shapes import REAL, SHALLOW, Clip
from ltxchain import Pipeline
from ltxchain.memory.products import matrix_rate
from ltxchain.model import costs

_CLIP = Clip(256, 256)
_LISTED_OPERATORS = 8


def run(bench: Bench) -> Iterator[Figures]:
    shape, clip = bench.shape(SHALLOW), bench.clip(_CLIP)
    peer = Peer(bench.model(shape), bench.device, bench.vram)
    yield setting(shape, clip)

    def against_peer(pipe: Pipeline, precision: str) -> Figures:
        variants = {"ours": partial(ours.step, pipe, clip), "peer": partial(peer.step, clip)}
        times = bench.alternate(variants)
        floor = floor_seconds(bench, pipe, clip, precision)
        figures = timing.versus(times) | {
            "floor_seconds": floor,
            "over_floor": times["ours"]["seconds"] / floor,
            "profile": _profile(bench, pipe, clip),
        }
        if shape.layers < REAL.layers:
            # The peer's work outside the blocks is large, and few blocks would make too much of it.
            bare = bench.alternate({side: partial(variant, blocks=False) for side, variant in variants.items()})
            deep = {
                side: outside["seconds"] + (times[side]["seconds"] - outside["seconds"]) * REAL.layers / shape.layers
                for side, outside in bare.items()
            }
            figures |= {"without_blocks": bare, "speedup_scaled_to_48_blocks": deep["peer"] / deep["ours"]}
        return figures

    for precision in (bench.plain, "int8", "fp8") if bench.has_bus or not bench.quick else (bench.plain, "int8"):
        if precision != bench.plain and not bench.has_8_bits:
            yield {precision: NEEDS_BF16}
            continue
        with bench.load(shape, precision) as pipe:
            yield {precision: against_peer(pipe, precision)}
            if bench.device.is_cuda:
                yield {f"{precision}_compiled": against_peer(ours.reconfigure(pipe, compile=True), precision)}


def floor_seconds(bench: Bench, pipe: Pipeline, clip: Clip, precision: str) -> float:
    """The step's arithmetic, at the rate of one square layer on as many tokens, measured now."""
    model, tokens = ours.skeleton(pipe, "transformer"), clip.window_latents * math.prod(clip.grid)
    linear, other = costs.step_arithmetic(model, tokens, clip.window_audio)
    rate = partial(matrix_rate, device=bench.device, rows=tokens, width=model.config.cross_attention_dim)
    return linear / rate(precision) + other / rate(bench.plain)  # attention is never quantised


def _profile(bench: Bench, pipe: Pipeline, clip: Clip) -> dict[str, float]:
    """Seconds in each of the longest operators, in one more step."""
    with ours.stepping(pipe, clip) as begin:
        step = begin()
        with profile() as profiler:
            step()
            bench.device.fence()
    own_time = "self_device_time_total" if bench.device.is_cuda else "self_cpu_time_total"
    # An operator on the host is charged with the kernels that it launches.
    operators = [operator for operator in profiler.key_averages() if operator.device_type.name == "CPU"]
    seconds = Counter({operator.key: getattr(operator, own_time) / 1e6 for operator in operators})
    longest: dict[str, float] = dict(seconds.most_common(_LISTED_OPERATORS))
    return longest | {"others": seconds.total() - sum(longest.values())}
