import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from ltxchain.model import cpu_attention


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.015)])
def test_products_in_pieces_equal_fused_attention(dtype, tolerance, monkeypatch):
    monkeypatch.setattr(cpu_attention, "_SCORES", 7 * 40)  # the last piece is short
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(2, n, 3, 64, generator=generator).to(dtype).transpose(1, 2) for n in (30, 40, 40)]
    inputs[0] *= 4  # sharp attention, where rounding the scores costs most
    expected = scaled_dot_product_attention(*(x.float() for x in inputs))
    assert (cpu_attention.by_products(*inputs) - expected).norm() / expected.norm() <= tolerance


def test_only_large_bfloat16_attention_uses_them(monkeypatch):
    monkeypatch.setattr(cpu_attention, "SUITS_THIS_CPU", True)
    keys = torch.empty(1, 1, 1024, 128, dtype=torch.bfloat16)
    assert cpu_attention.is_faster(keys)
    assert not any(map(cpu_attention.is_faster, (keys.float(), keys[:, :, :126], keys[..., :32], keys.to("meta"))))
