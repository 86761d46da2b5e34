"""One step of a chained window, in each precision and kernel: against the peer's, and against a bare product's floor.

The model has two blocks, which would make too much of the work outside them. So that work is also timed alone, and
the figures are for a step of 48 such blocks.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from torch.profiler import profile

from benchmarks.harness import ours
from benchmarks.harness.bench import NEEDS_BF16, Bench, Figures, setting
from benchmarks.harness.floor import floor
from benchmarks.harness.page import NOT_MEASURED
from benchmarks.harness.peer import Peer
from benchmarks.harness.shapes import REAL, SHALLOW, Clip
from benchmarks.harness.timing import Sample
from ltxchain import Pipeline

_CLIP = Clip(256, 256)
_GPU_STEPS = 8  # in one sample, so that the card's clock is that of a long render
_LISTED_OPERATORS = 8


def run(bench: Bench) -> Iterator[Figures]:
    shape = bench.shape(SHALLOW, on_gpu=SHALLOW)
    clip = bench.clip(_CLIP)
    depth = REAL.layers / shape.layers
    count = _GPU_STEPS if bench.device.is_cuda else 1
    yield setting(shape, clip) | {"steps_a_sample": count}

    def at_full_depth(step: Callable[..., Sample]) -> Figures:
        times = bench.alternate({"with_blocks": step, "without_blocks": partial(step, blocks=False)})
        outside = times["without_blocks"]["seconds"] / count
        inside = times["with_blocks"]["seconds"] / count - outside
        return {"seconds_for_48_blocks": outside + depth * inside, **times}

    peer = at_full_depth(partial(Peer(bench.model(shape), bench.device, vram=None).step, clip, count=count))
    yield {"peer": peer}

    for precision in (bench.plain, "int8", "fp8", "nf4"):
        if precision != bench.plain and not bench.has_8_bits:
            yield {precision: NEEDS_BF16}
            continue
        with bench.load(shape, precision, vram=None) as pipe:
            row: Figures = {"floor": floor(bench, ours.skeleton(pipe, "transformer"), clip, precision)}
            least = row["floor_seconds_for_48_blocks"] = depth * row["floor"]["seconds"]
            for kernel in _kernels(bench, precision):
                with ours.forcing(kernel):
                    if not ours.uses(pipe, clip, kernel):
                        row[kernel] = f"{NOT_MEASURED}: it is missing or wrong here"
                        continue
                    figures = at_full_depth(partial(ours.step, pipe, clip, count=count))
                    seconds = figures["seconds_for_48_blocks"]
                    row[kernel] = {"over_floor": seconds / least, "speedup": peer["seconds_for_48_blocks"] / seconds}
                    row[kernel] |= figures | ({} if bench.quick else {"profile": _profile(bench, pipe, clip)})
                row["best_over_floor"] = min(seconds / least, row.get("best_over_floor", seconds / least))
                yield {precision: row}
            yield {precision: row}


def _kernels(bench: Bench, precision: str) -> list[str]:
    """Compiling takes longer than all the rest, so a quick run compiles only the two usual precisions."""
    if not bench.device.is_cuda:
        return ["plain", "library"] if precision == "int8" else ["plain"]
    compiled = precision in ("bf16", "int8") or not bench.quick
    return ["plain", "triton", *["library"] * (precision == "int8"), *["compiled"] * compiled]


def _profile(bench: Bench, pipe: Pipeline, clip: Clip) -> dict[str, float]:
    """Seconds in each of the longest operators, or on a GPU the longest kernels, in one more step."""
    with ours.stepping(pipe, clip) as begin:
        step = begin()
        with profile() as profiler:
            step()
            bench.device.fence()
    own_time = "self_device_time_total" if bench.device.is_cuda else "self_cpu_time_total"
    kind = bench.device.torch.type.upper()
    operators = [operator for operator in profiler.key_averages() if operator.device_type.name == kind]
    seconds = Counter({operator.key[:80]: getattr(operator, own_time) / 1e6 for operator in operators})
    longest: dict[str, float] = dict(seconds.most_common(_LISTED_OPERATORS))
    return longest | {"others": seconds.total() - sum(longest.values())}
