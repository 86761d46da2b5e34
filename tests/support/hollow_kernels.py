"""A card's fused kernels on the weightless device. Their Python allocates what it does on a card, and nothing runs."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from benchmarks.harness.counting import triton_stubbed
from ltxchain.kernels import library


@contextmanager
def hollow_kernels(name):
    """Skips the test where those kernels are not installed."""
    if name == "triton":
        pytest.importorskip("triton")
        with triton_stubbed():
            yield
    else:
        with pytest.MonkeyPatch.context() as patch:
            if name == "library":
                _hollow_library(patch)
            yield


def _hollow_library(patch):
    """Its own CUDA backend, as on an RTX 50."""
    backend = pytest.importorskip("comfy_kitchen.backends.cuda")
    patch.setattr(library, "backend", lambda *_: "cuda")
    patch.setattr("comfy_kitchen.registry.get_implementation", lambda name, **_: getattr(backend, name))
    patch.setattr(backend, "_C", _EveryKernel())
    patch.setattr(backend, "_wrap_for_dlpack", lambda _: None)
    patch.setattr(backend, "_cuda_device_capability", lambda _: (12, 0))
    patch.setattr(backend, "_cuda_device_is_turing", lambda _: False)
    patch.setattr(backend, "_cuda_device_should_use_turing_kernels", lambda _: False)
    patch.setattr(backend, "_cuda_device_supports_cutlass_int8_dequant", lambda _: True)
    patch.setattr(backend, "_empty_cuda_tensors", {})
    patch.setattr(backend, "get_cublas_workspace", lambda: None)  # which is among the room that is set aside
    patch.setattr(torch.cuda, "current_stream", lambda _=None: SimpleNamespace(cuda_stream=0))


class _EveryKernel:
    """A mock would keep its arguments alive."""

    def __getattr__(self, _):
        return lambda *_, **__: True
