import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from ltxchain.base.errors import LtxchainError, LtxchainWarning
from ltxchain.kernels import library
from ltxchain.kernels.kernel_set import Kernels
from ltxchain.memory.device import Device
from ltxchain.tuning import races


def test_a_card_too_old_for_bf16_is_told_so(monkeypatch):
    def no_kernel(*_):
        raise RuntimeError("No available kernel. Aborting execution.")

    monkeypatch.setattr(races, "scaled_dot_product_attention", no_kernel)
    monkeypatch.setattr(Device, "lacks_bf16", True)
    with pytest.raises(LtxchainError, match=r"compute capability 8\.0"):
        races.attention_kernels(Device("cpu"), 2, 16, torch.bfloat16)


def drops_the_last_tile_of_keys(q, k, v):
    whole = k.shape[2] // 16 * 16
    return scaled_dot_product_attention(q, k[:, :, :whole], v[:, :, :whole])


def leaves_the_last_tile_of_queries(q, k, v):
    mixed = scaled_dot_product_attention(q, k, v)
    mixed[:, :, q.shape[2] // 16 * 16 :] = 0
    return mixed


def scales_for_one_width(q, k, v):
    return scaled_dot_product_attention(q, k, v, scale=16**-0.5)


@pytest.mark.parametrize("kernel", [drops_the_last_tile_of_keys, leaves_the_last_tile_of_queries, scales_for_one_width])
def test_a_kernel_that_is_wrong_only_for_ragged_or_narrow_calls_is_found(monkeypatch, kernel):
    assert races.attention_kernels(Device("cpu"), 3, 16, torch.bfloat16) == ["default"]
    monkeypatch.setattr(races, "scaled_dot_product_attention", kernel)
    with pytest.warns(LtxchainWarning, match="wrong results"), pytest.raises(LtxchainError, match="No attention"):
        races.attention_kernels(Device("cpu"), 3, 16, torch.bfloat16)


def test_int8_attention_takes_only_the_long_calls_and_every_head(monkeypatch):
    """The library has this kernel for CUDA alone, so an exact one stands in."""
    pytest.importorskip("comfy_kitchen")
    library.load()
    calls = []

    def stand_in(q, k, v, scale):
        calls.append(q.shape[1])
        return scaled_dot_product_attention(q, k, v, scale=scale)

    monkeypatch.setattr(torch.ops.comfy_kitchen, "int8_attention", stand_in)
    q, k, v = torch.randn(3, 1, 1030, 10, 4, generator=torch.Generator().manual_seed(0)).transpose(2, 3)
    expected = scaled_dot_product_attention(q, k, v)
    lossy = Kernels(attention="int8")
    lossy.mix(q, k[:, :, :1024], v[:, :, :1024])  # the text
    assert calls == []
    torch.testing.assert_close(lossy.mix(q, k, v), expected)
    assert calls == [8, 2]
