"""The rate of uploads by tensor size, pinned and pageable, and of a whole model's onload."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from benchmarks.harness import ours
from benchmarks.harness.bench import NOT_MEASURED, Bench, Figures
from benchmarks.harness.shapes import REAL, Clip
from benchmarks.harness.timing import Sample, timed
from ltxchain.memory.budget import GIB, MIB

_MOST_COPIES = 4096


def run(bench: Bench) -> Iterator[Figures]:
    yield {"warm_up": "one run of each variant", "sizes": NOT_MEASURED, "model": NOT_MEASURED}
    if not bench.has_bus:
        return
    largest, rows = MIB if bench.rehearsal else GIB, []
    pageable = torch.randint(256, (largest,), dtype=torch.uint8)
    hosts = {"pinned": pageable.pin_memory() if bench.device.is_cuda else pageable, "pageable": pageable}
    target = torch.empty_like(pageable, device=bench.device.torch)

    def upload(host: Tensor, size: int) -> Sample:
        pairs = list(zip(*(t[: size * _MOST_COPIES].split(size) for t in (target.zero_(), host)), strict=True))
        return timed(lambda: [there.copy_(here, non_blocking=True) for there, here in pairs][-1], bench.device)

    for size in (size for power in range(12, 31, 2) if (size := 2**power) <= largest):
        times = bench.alternate({name: partial(upload, host, size) for name, host in hosts.items()})
        total = min(largest, size * _MOST_COPIES)
        rates = {name: {"bytes_per_second": total / time["seconds"], **time} for name, time in times.items()}
        rows.append({"bytes": size, **rates})
    yield {"sizes": rows}

    shape = bench.shape(REAL)
    with bench.load(shape, residency="streamed") as pipe:
        with ours.boarded(pipe, bench.clip(Clip()), "denoise"):
            units = list(ours.placement_of(pipe).staged.values())
        tensors = [pair.host for unit in units for pair in unit.pairs]

        def onload() -> Tensor:
            for unit in units:  # one at a time, so that any card has room
                unit.onload(bench.device)
                table, key = unit.pairs[0].slots[0]
                arrived: Tensor = table[key]
                unit.offload()
            return arrived

        large = partial(upload, hosts["pinned"], largest)
        times = bench.alternate({"onload": partial(timed, onload, bench.device), "one_large_copy": large})
        total = sum(tensor.nbytes for tensor in tensors)
        rate = total / times["onload"]["seconds"]
        figures = {
            "weights": f"random, {shape.name}",
            "bytes": total,
            "pinned_bytes": sum(tensor.nbytes for tensor in tensors if tensor.is_pinned()),
            "bytes_per_second": rate,
            "share_of_large_copy": rate / (largest / times["one_large_copy"]["seconds"]),
        }
        yield {"model": figures | times}
