"""What a device makes of CUDA's answers, which are stood in for here."""

from types import SimpleNamespace

import pytest
import torch

from ltxchain.errors import LtxchainWarning
from ltxchain.memory.budget import GIB
from ltxchain.memory.device import Device, is_out_of_memory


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
