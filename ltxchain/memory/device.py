"""Every call that depends on the kind of device. Only CUDA has pinning, streams and memory counters."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor

from ltxchain.base.errors import InputError, warn
from ltxchain.kernels.precision import Precision
from ltxchain.memory.budget import MIB, on_windows
from ltxchain.memory.builds import missing_code_message, no_gpu_message

DRIVER_BYTES = 256 * MIB  # of a card's free memory, left for the kernels and workspaces that the driver loads later
_ALLOCATOR_VARIABLES = {"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"}
# The driver and the libraries of kernels allocate behind PyTorch's back, and fail in their own words.
_OUT_OF_MEMORY = re.compile(
    r"""
      :\ out\ of\ memory                      # CUDA's own words, after whatever failed
    | CUDA_ERROR_OUT_OF_MEMORY | cudaErrorMemoryAllocation
    | _ALLOC_FAILED | _ALLOCATION_FAILED      # cuBLAS and cuDNN
    | cuBLAS\ [a-z ]*error:\ 3\b              # the same by its number, as comfy-kitchen gives it
    | unable\ to\ find\ an\ engine            # a convolution whose workspace did not fit
    """,
    re.VERBOSE,
)


def is_out_of_memory(error: BaseException) -> bool:
    """Of the device."""
    return isinstance(error, torch.OutOfMemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def is_drivers_refusal(error: BaseException) -> bool:
    """Whether the driver ran out, and not PyTorch's allocator. On Windows, too much pinned memory does that."""
    return is_out_of_memory(error) and not isinstance(error, torch.OutOfMemoryError)


class Device:
    """A torch device, and a count of the weights sent to it."""

    def __init__(self, name: str | None = None, local_rank: int = 0, allocates: bool = True) -> None:
        """A card's first allocation takes half a GiB for CUDA's context, which a plan must leave to the renderer."""
        self.torch = _resolve(name, local_rank, allocates)
        self.is_cuda = self.torch.type == "cuda"
        self.is_cpu = self.torch.type == "cpu"
        self.uploaded_bytes = 0
        self._pins_downloads = True
        # Expandable segments keep fragmentation down. They need the driver's virtual memory calls, which WSL may lack.
        native_linux = sys.platform == "linux" and not on_windows()
        if self.is_cuda and allocates and native_linux and not _ALLOCATOR_VARIABLES & os.environ.keys():
            _try_expandable_segments(self.torch)

    @property
    def name(self) -> str:
        if self.is_cuda:
            return torch.cuda.get_device_name(self.torch)
        return f"{self.torch.type} ({platform.machine()}, {torch.get_num_threads()} threads)"

    @property
    def uuid(self) -> str:
        """Of a CUDA device. Its index differs between CUDA and the driver's tools."""
        return str(torch.cuda.get_device_properties(self.torch).uuid)

    @property
    def is_geforce(self) -> bool:
        """Such a card sums bf16 products at half the rate, so int8 multiplies four times as fast, not twice."""
        return self.is_cuda and "GeForce" in self.name

    @property
    def build_problem(self) -> str | None:
        """What to tell the user if PyTorch sees the card, but has no code that runs on it."""
        if not self.is_cuda:
            return None
        capability = torch.cuda.get_device_capability(self.torch)
        return missing_code_message(self.name, capability, torch.cuda.get_arch_list())

    @property
    def lacks_bf16(self) -> bool:
        """Whether it is a card from before Ampere, for which PyTorch has no fused attention in bfloat16."""
        return self.is_cuda and torch.cuda.get_device_capability(self.torch) < (8, 0)

    @property
    def bf16_problem(self) -> str | None:
        """What to tell the user of such a card."""
        if not self.lacks_bf16:
            return None
        return (
            f"{self.name} has no attention kernel for bf16, which the quantised precisions use too. They need "
            "compute capability 8.0 (RTX 30 series) or later. Use such a card, or precision fp32."
        )

    @property
    def emulates_bf16(self) -> bool:
        """Whether bfloat16 is several times slower here than float32."""
        # oneDNN accepts bfloat16 on any AVX-512, also where it has to convert every value.
        converts = torch.cpu._is_avx512_supported() and not torch.cpu._is_avx512_bf16_supported()
        return self.is_cpu and (converts or not torch.ops.mkldnn._is_mkldnn_bf16_supported())

    def current(self) -> AbstractContextManager[object]:
        return torch.cuda.device(self.torch) if self.is_cuda else nullcontext()

    @contextmanager
    def arithmetic(self, precision: Precision) -> Iterator[None]:
        """fp32 is the reference for the others, so its convolutions keep all their bits. cuDNN's default is TF32."""
        if not self.is_cuda or precision.dtype != torch.float32:
            yield
            return
        before = torch.backends.cudnn.allow_tf32
        torch.backends.cudnn.allow_tf32 = False
        try:
            yield
        finally:
            torch.backends.cudnn.allow_tf32 = before

    def fence(self) -> None:
        if self.is_cuda:
            torch.cuda.synchronize(self.torch)

    def free_bytes(self) -> int | None:
        """What this process could use, or None where the device does not say."""
        if not self.is_cuda:
            return None
        cached = torch.cuda.memory_reserved(self.torch) - torch.cuda.memory_allocated(self.torch)
        return torch.cuda.mem_get_info(self.torch)[0] + cached

    def take_peak_bytes(self) -> int:
        """The most that was reserved since the last call; 0 where the device does not count."""
        if not self.is_cuda:
            return 0
        peak = torch.cuda.max_memory_reserved(self.torch)
        torch.cuda.reset_peak_memory_stats(self.torch)
        return peak

    @contextmanager
    def capped(self, limit: int | None) -> Iterator[None]:
        """Make the allocator refuse to reserve more than `limit` bytes, or than the card can spare.

        Windows would otherwise spill into RAM without a word, and the allocator would never flush its cache.
        """
        if not self.is_cuda:
            yield
            return
        present = torch.cuda.mem_get_info(self.torch)[0] + torch.cuda.memory_reserved(self.torch)
        limit = min(present - DRIVER_BYTES, present if limit is None else limit)
        before = torch.cuda.get_per_process_memory_fraction(self.torch)
        total = torch.cuda.get_device_properties(self.torch).total_memory
        torch.cuda.set_per_process_memory_fraction(min(before, max(limit, 0) / total), self.torch)
        try:
            yield
        finally:
            torch.cuda.set_per_process_memory_fraction(before, self.torch)

    def empty_cache(self) -> None:
        """Hand unused device memory back to the driver. Growing the pool again is slow."""
        if self.is_cuda:
            self.fence()
            torch.cuda.empty_cache()

    def release(self) -> None:
        """Give back the cached device and pinned memory."""
        if not self.is_cuda:
            return
        self.empty_cache()
        if hasattr(torch.accelerator, "empty_host_cache"):
            torch.accelerator.empty_host_cache()
        else:
            torch._C._host_emptyCache()

    def download(self, groups: Iterable[tuple[Tensor, ...]]) -> Iterator[tuple[Tensor, ...]]:
        """Each group on the host. On CUDA the next is already being computed when one is handed over."""
        if not self.is_cuda:
            yield from (tuple(tensor.cpu() for tensor in group) for group in groups)
            return
        in_flight = []
        for group in groups:
            copies = tuple(map(self._start_download, group))
            in_flight.append((copies, torch.cuda.current_stream(self.torch).record_event()))
            if len(in_flight) == 2:
                copies, arrived = in_flight.pop(0)
                arrived.synchronize()
                yield copies
        self.fence()
        yield from (copies for copies, _ in in_flight)

    def copy_lane(self) -> "CopyLane":
        return CudaCopyLane(self.torch) if self.is_cuda else CopyLane()

    def _start_download(self, tensor: Tensor) -> Tensor:
        """A non-blocking copy lands in pinned memory, of which the weights may have taken the last."""
        if self._pins_downloads:
            try:
                return tensor.to("cpu", non_blocking=True)
            except RuntimeError as error:
                if not is_drivers_refusal(error):
                    raise
            self._pins_downloads = False
            warn("The system will pin no more memory, so frames leave the device a little more slowly.")
        return tensor.to("cpu")


class CopyLane:
    """Orders copies into numbered slots against the computing that reads them. Here, all runs in order."""

    def writing(self, slot: int) -> AbstractContextManager[None]:
        return nullcontext()

    def reading(self, slot: int) -> AbstractContextManager[None]:
        return nullcontext()

    def drain(self) -> None:
        pass


class CudaCopyLane(CopyLane):
    """Copies run on a stream of their own. Make the lane after the slots."""

    def __init__(self, device: torch.device) -> None:
        self._compute, self._copy = torch.cuda.current_stream(device), torch.cuda.Stream(device)
        self._ready: dict[int, torch.cuda.Event] = {}
        self._free: dict[int, torch.cuda.Event] = {}
        # The slots' memory may have belonged to work that is still queued.
        self._copy.wait_stream(self._compute)

    @contextmanager
    def writing(self, slot: int) -> Iterator[None]:
        if slot in self._free:
            self._copy.wait_event(self._free[slot])
        with torch.cuda.stream(self._copy):
            yield
        self._ready[slot] = self._copy.record_event()

    @contextmanager
    def reading(self, slot: int) -> Iterator[None]:
        self._compute.wait_event(self._ready[slot])
        try:
            yield
        finally:
            self._free[slot] = self._compute.record_event()

    def drain(self) -> None:
        self._copy.synchronize()


def _try_expandable_segments(device: torch.device) -> None:
    """Some virtual GPUs lack the calls too, and say so only at the first allocation."""
    torch._C._accelerator_setAllocatorSettings("expandable_segments:True")
    try:
        torch.empty(1, device=device)
    except RuntimeError as error:
        if is_out_of_memory(error):  # a full card, which planning will report
            return
        torch._C._accelerator_setAllocatorSettings("expandable_segments:False")
        warn(
            "This GPU has no expandable segments, so its memory fragments more, and a tight plan may have to stream "
            "more blocks. Set PYTORCH_ALLOC_CONF=expandable_segments:False to go without this notice."
        )


def _resolve(name: str | None, local_rank: int, allocates: bool) -> torch.device:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    try:
        device = torch.device(name or ("cuda" if gpus else "cpu"))
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", local_rank)
        if device.type == "meta" or (device.type == "cuda" and device.index >= gpus):
            raise RuntimeError("no such device")
        return torch.empty(0, device=device).device if allocates or device.type != "cuda" else device
    except (RuntimeError, AssertionError, ImportError) as error:
        why = " " + no_gpu_message() if not gpus and (name or "").startswith("cuda") else ""
        raise InputError(
            f"device {name or f'cuda:{local_rank}'!r:.40} cannot be used: PyTorch {torch.__version__} sees "
            f"{gpus} CUDA device(s). Use 'cpu', or 'cuda:N' for one of those." + why,
            "device",
        ) from error
