"""The memory that one step of a chained window allocates beyond its weights and inputs, against the peer's."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.profiler import profile

from benchmarks.harness import ours
from benchmarks.harness.bench import NEEDS_BF16, Bench, Figures, setting
from benchmarks.harness.peer import Peer
from benchmarks.harness.shapes import SHALLOW, Clip
from benchmarks.harness.timing import check_tensor
from ltxchain.memory.device import Device


def run(bench: Bench) -> Iterator[Figures]:
    # The peak does not depend on depth. With few blocks all stay on the device, and no weight counts as an activation.
    shape, clip = bench.shape(SHALLOW, on_gpu=SHALLOW), bench.clip(Clip(384, 384))
    yield setting(shape, clip, "none")
    with Peer(bench.model(shape), bench.device, vram=None).stepping(clip) as step:
        peer = peak_bytes(step, bench.device)
    yield {"peer_bytes": peer}
    for precision in (bench.plain, "int8"):
        if precision != bench.plain and not bench.has_8_bits:
            yield {precision: NEEDS_BF16}
            continue
        with bench.load(shape, precision, vram=None) as pipe, ours.stepping(pipe, clip) as begin:
            # With the rotary tables, which the peer makes in every step.
            peak = peak_bytes(lambda: begin()(), bench.device)
        yield {precision: {"bytes": peak, "share_of_peer": peak / peer}}


def peak_bytes(work: Callable[[], Tensor], device: Device) -> int:
    """The most that PyTorch's allocator held for `work` at once."""
    if device.is_cuda:
        torch.cuda.reset_peak_memory_stats(device.torch)
        before = torch.cuda.memory_allocated(device.torch)
        output = work()
        peak = torch.cuda.max_memory_allocated(device.torch) - before
    else:
        profiler: Any = profile(profile_memory=True)
        with profiler:
            output = work()
        events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
        peak = max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))
    check_tensor(output)
    return peak
