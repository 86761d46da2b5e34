import pytest
import torch

from ltxchain.errors import LtxchainError, LtxchainWarning
from ltxchain.memory.device import Device
from ltxchain.model import kernels


def test_the_first_race_on_a_card_settles_the_order():
    assert kernels._ranked({"cudnn": 1.01, "flash": 1.0}, "one-card") == ["flash", "cudnn"]
    assert kernels._ranked({"cudnn": 1.0, "flash": 1.01}, "one-card") == ["flash", "cudnn"]
    assert kernels._ranked({"cudnn": 1.0, "flash": 1.01}, "another") == ["cudnn", "flash"]


def test_a_cache_that_cannot_be_written_does_not_stop_the_render(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.warns(LtxchainWarning, match="Set LTXCHAIN_CACHE"):
        assert kernels._ranked({"cudnn": 1.01, "flash": 1.0}, "one-card") == ["flash", "cudnn"]


def test_a_card_too_old_for_bf16_is_told_so(monkeypatch):
    def no_kernel(*_):
        raise RuntimeError("No available kernel. Aborting execution.")

    monkeypatch.setattr(kernels, "scaled_dot_product_attention", no_kernel)
    monkeypatch.setattr(Device, "lacks_bf16", True)
    with pytest.raises(LtxchainError, match=r"compute capability 8\.0"):
        kernels.attention_kernels(Device("cpu"), 2, 16, torch.bfloat16)
