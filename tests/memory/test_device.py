"""What a device makes of CUDA's answers, which are stood in for here."""

import re
import subprocess
from types import SimpleNamespace

import pytest
import torch

import ltxchain
from ltxchain.base.errors import LtxchainWarning
from ltxchain.kernels.precision import BF16, FP32
from ltxchain.memory.budget import GIB
from ltxchain.memory.builds import no_gpu_message
from ltxchain.memory.device import (
    Device,
    _try_expandable_segments,
    is_drivers_refusal,
    is_out_of_memory,
)
from ltxchain.memory.staging import HostMemory, Staged, StagingPair
from ltxchain.model import audio_codec

CU126 = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"
CU130 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120"


@pytest.fixture
def card(monkeypatch):
    device = Device("cpu")
    device.is_cuda = True
    event = SimpleNamespace(synchronize=lambda: None)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(record_event=lambda: event))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda _: None)
    return device


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("CUDA error: out of memory", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("Triton Error [CUDA]: out of memory", True),
        ("GET was unable to find an engine to execute this computation", True),
        ("sage_attn kernel launch failed: out of memory", True),
        ("CUDA INT8 rowwise convrot64 quantization failed: out of memory", True),
        ("cuBLAS handle creation error: 3", True),
        ("cuBLAS error: 13", False),
        ("CUDA kernel launch failed: invalid argument", False),
        ("out of resource: shared memory, Required: 147456, Hardware limit: 101376", False),
        ("DefaultCPUAllocator: can't allocate memory: you tried to allocate 4096 bytes", False),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_each_librarys_words_for_running_out(message, expected):
    assert is_out_of_memory(RuntimeError(message)) == expected


@pytest.mark.parametrize(("limit", "fraction"), [(None, 0.775), (5 * GIB, 0.5), (9 * GIB, 0.775)])
def test_the_allocator_is_never_allowed_more_than_the_card_can_spare(card, monkeypatch, limit, fraction):
    fractions = [1.0]
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (7 * GIB, 10 * GIB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: GIB)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=10 * GIB))
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda _: fractions[-1])
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", lambda value, _: fractions.append(value))
    with card.capped(limit):
        assert fractions[-1] == fraction
    assert fractions[-1] == 1


def test_frames_still_arrive_when_no_more_can_be_pinned(card):
    def frame(number):
        def to(_, non_blocking=False):
            if non_blocking and number > 0:
                raise RuntimeError("CUDA error: out of memory")
            return number

        return (SimpleNamespace(to=to),)

    with pytest.warns(LtxchainWarning, match="pin no more") as caught:
        assert list(card.download(map(frame, range(4)))) == [(0,), (1,), (2,), (3,)]
    assert len(caught) == 1


def answer_as_the_driver(monkeypatch, card, driver, capability):
    """`nvidia-smi` prints a line for each card, and fails on a field that it does not know."""
    fields = {"name": card, "driver_version": driver, "compute_cap": capability}

    def run(command, **_):
        if card is None:
            raise FileNotFoundError
        values = [fields[name] for name in command[1].removeprefix("--query-gpu=").split(",")]
        if None in values:
            raise subprocess.CalledProcessError(2, command)
        return SimpleNamespace(stdout=f"{', '.join(values)}\nanother card\n")

    monkeypatch.setattr(subprocess, "run", run)


@pytest.mark.parametrize(
    ("answer", "cuda", "words"),
    [
        ((None, None, None), "13.0", "No NVIDIA driver answers"),
        (("RTX 4090", "581.15", "8.9"), None, r"for the CPU alone.*RTX 4090, run `pip install.*/cu130`"),
        (("RTX 4090", "560.35.03", "8.9"), None, r"for the CPU alone.*RTX 4090, run .*/cu126`"),
        (("RTX 4090", "560.35.03", "8.9"), "13.0", r"driver 580.*has driver 560\. Update the driver, or.*/cu126`"),
        (("RTX 3090", "470.1", None), "13.0", r"has driver 470\. Update the driver\.$"),
        (("RTX 3090", "470.1", None), None, r"update the NVIDIA driver to 580 or later, and then .*/cu130`"),
        (("RTX 5090", "575.57", "12.0"), "13.0", r"has driver 575\. Update the driver\.$"),
        (("RTX 5090", "575.57", "12.0"), None, r"update the NVIDIA driver to 580 or later, and then .*/cu130`"),
        (("GTX 1080", "581.15", "6.1"), None, r"GTX 1080, run .*/cu126`"),
        (("GTX 1080", "560.35", "6.1"), "13.0", r"has driver 560\. To use the GTX 1080, run .*/cu126`"),
        (("RTX 4090", "581.15", "8.9"), "13.0", "CUDA_VISIBLE_DEVICES hides the RTX 4090 from"),
    ],
)
def test_each_reason_for_having_no_gpu_gets_its_own_remedy(monkeypatch, answer, cuda, words):
    answer_as_the_driver(monkeypatch, *answer)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert re.search(words, no_gpu_message())


@pytest.mark.parametrize(
    ("capability", "driver", "built_for", "words"),
    [
        ((12, 0), "575.57", CU126, r"no code for the card.* is 12\.0.*driver to 580 or later, and then .*/cu130`"),
        ((12, 0), "581.15", CU126, r"no code for the card.*To use the card, run .*/cu130`"),
        ((6, 1), "581.15", CU130, r"no code for the card.*To use the card, run .*/cu126`"),
        ((14, 0), "700.1", "sm_120", "no code for the card.*pytorch.org/get-started"),
        ((12, 1), "581.15", "sm_120a compute_90a compute_100f", "no code for the card"),
        ((12, 0), "581.15", CU130, None),
        ((8, 9), "560.35", CU126, None),
        ((14, 0), "700.1", CU130, None),
        ((11, 0), None, "gfx90a gfx1100", None),
    ],
)
def test_a_card_that_pytorch_has_no_code_for_is_refused_at_the_start(
    card, monkeypatch, capability, driver, built_for, words
):
    answer_as_the_driver(monkeypatch, "card", driver, None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built_for.split)
    monkeypatch.setattr("ltxchain.pipeline.model.Device", lambda *_: card)
    if words is None:
        assert card.build_problem is None
    else:
        with pytest.raises(ltxchain.LtxchainError, match=words):
            ltxchain.load("demo")


@pytest.mark.parametrize(("name", "expected"), [("NVIDIA GeForce RTX 5060 Ti", True), ("NVIDIA RTX A6000", False)])
def test_a_geforce_is_known_by_its_name(card, monkeypatch, name, expected):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: name)
    assert card.is_geforce == expected


def test_a_gpu_without_expandable_segments_goes_without(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("CUDA driver error: operation not supported")

    settings = []
    monkeypatch.setattr(torch._C, "_accelerator_setAllocatorSettings", settings.append)
    _try_expandable_segments(torch.device("cpu"))
    assert settings[-1] == "expandable_segments:True"
    monkeypatch.setattr(torch, "empty", refuse)
    with pytest.warns(LtxchainWarning, match="no expandable segments"):
        _try_expandable_segments(torch.device("cpu"))
    assert settings[-1] == "expandable_segments:False"


def test_only_fp32_goes_without_tf32(card):
    for precision, allowed in (BF16, True), (FP32, False):
        with card.arithmetic(precision):
            assert torch.backends.cudnn.allow_tf32 == allowed
        assert torch.backends.cudnn.allow_tf32


def test_the_vocoder_convolves_repeatably_and_the_callers_flags_come_back(monkeypatch):
    def vocoder(mel):
        seen.append((cudnn.enabled, cudnn.deterministic, cudnn.benchmark))
        return mel.flatten(2)

    cudnn = torch.backends.cudnn
    seen = []
    monkeypatch.setattr(cudnn, "benchmark", True)
    monkeypatch.setattr(audio_codec, "_vocoder_reach", lambda _: 1)
    monkeypatch.setattr(audio_codec, "_vae_reach", lambda _: 1)
    monkeypatch.setattr(audio_codec, "decode_mel", lambda *_: torch.zeros(1, 2, 1, 8))
    audio_codec.decode_block(SimpleNamespace(latents_mean=torch.zeros(1)), vocoder, torch.zeros, 1, 0)
    assert (seen, cudnn.deterministic, cudnn.benchmark) == ([(True, True, False)], False, True)


def test_after_the_drivers_refusal_pinned_weights_become_pageable(monkeypatch):
    assert is_drivers_refusal(RuntimeError("CUDA error: out of memory"))
    assert not is_drivers_refusal(torch.OutOfMemoryError("CUDA out of memory"))
    table = {"pinned": torch.arange(6.0).view(2, 3).T, "mapped": torch.ones(2)}
    pinned, mapped = table.values()
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda tensor: tensor is pinned)
    staged = Staged(StagingPair(host, [(table, key)]) for key, host in table.items())
    memory = HostMemory()
    with pytest.warns(LtxchainWarning, match="pageable from now on"):
        assert memory.stop_pinning([staged], Device("cpu"))
    staged.offload()
    moved = table["pinned"]
    assert moved is not pinned and torch.equal(moved, pinned) and moved.stride() == pinned.stride()
    assert table["mapped"] is mapped and memory.refused
    assert not memory.stop_pinning([staged], Device("cpu"))
