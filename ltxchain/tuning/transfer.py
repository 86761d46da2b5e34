"""Measures uploads through the staging code, and how much memory the system will pin."""

import subprocess
import time
import warnings
from dataclasses import dataclass

import torch

from ltxchain.base.errors import LtxchainWarning
from ltxchain.base.remedies import setting
from ltxchain.memory.budget import GIB, MIB, spare_ram
from ltxchain.memory.device import Device
from ltxchain.memory.staging import HostMemory, Staged, StagingPair
from ltxchain.tuning.products import fenced_seconds

_TENSOR_BYTES = 32 * MIB  # one of the transformer's attention matrices
_TENSORS = 8
# Pinning takes about 0.6 s a GB, and a system that stops short nearly always does so far below this.
_LARGEST_PROBE = 16 * GIB
_LANE_RATES = {1: 250e6, 2: 500e6, 3: 985e6, 4: 1969e6, 5: 3938e6, 6: 7563e6}  # bytes a second, by PCIe generation


@dataclass(frozen=True)
class Upload:
    rate: float  # bytes a second
    is_pinned: bool  # as PyTorch reports it
    host_share: float  # of the copy's time, for which the host was held up


@dataclass(frozen=True)
class Pinning:
    nbytes: int
    seconds: float
    refused: bool  # otherwise the probe stopped by choice, and more may be possible


def measure_upload(device: Device, pin: bool) -> Upload:
    memory, like = HostMemory(), torch.empty(_TENSOR_BYTES, dtype=torch.uint8, device="meta")
    with warnings.catch_warnings(action="ignore", category=LtxchainWarning):
        # Filled, since untouched pages are all one page, which the cache would hold.
        table = {str(number): memory.empty_like(like, pin).fill_(number + 1) for number in range(_TENSORS)}
    staged = Staged(StagingPair(host, [(table, key)]) for key, host in table.items())
    held_up = []

    def visit() -> None:
        start = time.perf_counter()
        staged.onload(device)
        held_up.append(time.perf_counter() - start)
        staged.offload()

    seconds = fenced_seconds(visit, device, repeats=9)
    is_pinned = all(pair.host.is_pinned() for pair in staged.pairs)
    return Upload(_TENSORS * _TENSOR_BYTES / seconds, is_pinned, min(held_up) / seconds)


def probe_pinning() -> Pinning:
    """Pin until the system refuses. Pinned pages cannot be reclaimed, so half of the spare RAM is never touched."""
    memory, like = HostMemory(), torch.empty(_TENSOR_BYTES, dtype=torch.uint8, device="meta")
    spare, held, seconds = spare_ram(), [], 0.0
    with warnings.catch_warnings(action="ignore", category=LtxchainWarning):
        while not memory.refused and memory.pinned_bytes + _TENSOR_BYTES <= min(spare // 2, _LARGEST_PROBE):
            if spare_ram() - _TENSOR_BYTES < spare // 2:  # another program is growing too
                break
            start = time.perf_counter()
            held.append(memory.empty_like(like, pin=True))
            seconds += time.perf_counter() - start
    return Pinning(memory.pinned_bytes, seconds, memory.refused)


def link_ceiling(device: Device) -> tuple[float, str] | None:
    """The PCIe link's bytes a second and its name, if the driver says. An idle link narrows, so ask after a copy."""
    query = "--query-gpu=pcie.link.gen.max,pcie.link.width.current"
    command = ["nvidia-smi", f"--id=GPU-{device.uuid}", query, "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
        generation, lanes = map(int, answer.split(","))
        return _LANE_RATES[generation] * lanes, f"PCIe {generation}.0 x{lanes}"
    except (OSError, subprocess.SubprocessError, ValueError, KeyError):
        return None


def judge(pinned: Upload, pageable: Upload) -> tuple[bool, str]:
    """Whether staging is really page-locked. The driver can queue a copy only from such memory."""
    if not pinned.is_pinned:
        return False, "Staging is not page-locked: the system refused to pin. Uploads will hold up the host."
    speed = f"{pinned.rate / 1e9:.1f} GB/s against {pageable.rate / 1e9:.1f} GB/s from pageable memory"
    if pinned.host_share > 0.5:
        return False, (
            f"Staging does not behave as page-locked: the host waited for {min(pinned.host_share, 1):.0%} of each "
            f"copy, at {speed}. Unset CUDA_LAUNCH_BLOCKING, or update the driver."
        )
    if pinned.rate < 0.9 * pageable.rate:
        return False, f"Staging is pinned, but slower for it: {speed}. Close other programs, or use " + setting(
            "pin", False
        ) + "."
    return True, f"Staging is page-locked: copies run behind the host, at {speed}."
