"""What the bus costs: a pinned onload against the link, and streamed steps against resident ones."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from benchmarks.harness import ours
from benchmarks.harness.bench import Bench, Figures, setting
from benchmarks.harness.page import NOT_MEASURED
from benchmarks.harness.shapes import SHALLOW, Clip
from benchmarks.harness.timing import Sample, ratio, timed
from ltxchain import Pipeline
from ltxchain.memory.budget import GIB, MIB
from ltxchain.tuning.transfer import link_ceiling

# All blocks are alike, and eight of them can be resident on a 12 GiB card.
_SHAPE = replace(SHALLOW, name="real widths, 8 blocks", layers=8)
_STEPS = 4  # in one sample, so that the blocks fetched ahead of the first weigh little
_MOST_COPIES = 4096


def run(bench: Bench) -> Iterator[Figures]:
    yield dict.fromkeys(("onload", "residency", "sizes"), NOT_MEASURED)
    if not bench.has_bus:
        return
    shape = bench.shape(_SHAPE, on_gpu=_SHAPE)
    clip = bench.clip(Clip())
    yield setting(shape, clip)
    pageable = torch.randint(256, (MIB if bench.rehearsal else GIB,), dtype=torch.uint8)
    pinned = pageable.pin_memory() if bench.device.is_cuda else pageable

    load = partial(bench.load, shape, vram=None, compile=False)
    with load(residency="streamed") as streamed, load(residency="resident") as resident:
        yield {"onload": _onload(bench, streamed, clip, pinned)}
        with load(residency="streamed", pin=False) as unpinned:
            pipes = {"resident": resident, "streamed": streamed, "streamed_pageable": unpinned}
            times = bench.alternate(
                {name: partial(ours.step, pipe, clip, count=_STEPS) for name, pipe in pipes.items()}
            )
        ratios = {f"{name}_over_resident": ratio(times[name], times["resident"]) for name in list(pipes)[1:]}
        yield {"residency": ratios | times}

    rows = []
    for size in (size for power in range(12, 31, 3) if (size := 2**power) <= len(pinned)):
        hosts = {"pinned": pinned[: size * _MOST_COPIES], "pageable": pageable[: size * _MOST_COPIES]}
        times = bench.alternate({name: partial(_upload, bench, host, size) for name, host in hosts.items()})
        rows.append(
            {"bytes": size} | {f"{name}_bytes_per_second": len(hosts[name]) / times[name]["seconds"] for name in hosts}
        )
    yield {"sizes": rows}


def _onload(bench: Bench, pipe: Pipeline, clip: Clip, pinned: Tensor) -> Figures:
    """Every tensor of the transformer, through the staging code, against one large copy."""
    units = ours.staged_units(pipe, clip)
    tensors = [pair.host for unit in units for pair in unit.pairs]

    def onload() -> Tensor:
        for unit in units:  # one at a time, so that any card has room
            unit.onload(bench.device)
            table, key = unit.pairs[0].slots[0]
            arrived: Tensor = table[key]
            unit.offload()
        return arrived

    large_copy = partial(_upload, bench, pinned, len(pinned))
    times = bench.alternate({"onload": partial(timed, onload, bench.device), "large_copy": large_copy}, passes=4)
    total = sum(tensor.nbytes for tensor in tensors)
    rate = total / times["onload"]["seconds"]
    large_rate = len(pinned) / times["large_copy"]["seconds"]
    ceiling, link = (bench.device.is_cuda and link_ceiling(bench.device)) or (None, None)
    return {
        "bytes": total,
        "pinned_bytes": sum(tensor.nbytes for tensor in tensors if tensor.is_pinned()),
        "bytes_per_second": rate,
        "large_copy_bytes_per_second": large_rate,
        "share_of_large_copy": rate / large_rate,
        "link": link,
        "share_of_link_ceiling": ceiling and rate / ceiling,
        **times,
    }


def _upload(bench: Bench, host: Tensor, size: int) -> Sample:
    """In copies of `size` bytes."""
    target = torch.zeros_like(host, device=bench.device.torch)
    pairs = list(zip(target.split(size), host.split(size), strict=True))
    return timed(lambda: [there.copy_(here, non_blocking=True) for there, here in pairs][-1], bench.device)
