"""Our Triton kernels against PyTorch's operators, on a card."""

import pytest
import torch

from ltxchain.memory import in_use, products
from ltxchain.memory.device import Device
from ltxchain.memory.precision import BF16, FP8, INT8
from ltxchain.model import kernels

pytestmark = pytest.mark.gpu
pytest.importorskip("triton")


@pytest.fixture(params=[INT8, FP8], ids=["int8", "fp8"])
def precision(request):
    if request.param is FP8 and not FP8.layer.multiplies_on(torch.device("cuda")):
        pytest.skip("this card does not multiply in fp8")
    return request.param


@pytest.mark.parametrize("large_tiles", [False, True])
@pytest.mark.parametrize("shape", [(768, 400), (16384, 4096)])  # a padded row with a ragged tile, and the widest layer
def test_a_layer_loses_no_more_than_the_plain_one(precision, shape, large_tiles, monkeypatch):
    from ltxchain.memory import triton_layers

    device = Device("cuda")
    if large_tiles and not triton_layers._has_large_tiles(device.torch):
        pytest.skip("this card has too little shared memory")
    monkeypatch.setattr(triton_layers, "_has_large_tiles", lambda _: large_tiles)
    plain = products.product_error(precision, *shape, device)
    with in_use.using(layers="triton"):
        assert products.product_error(precision, *shape, device) <= 1.1 * plain


def test_a_token_of_zeros_gives_the_bias_and_the_input_is_left_alone(precision):
    layer = products.random_layer(precision, 256, 256)[0].cuda()
    x = products.random_tokens(Device("cuda"), torch.bfloat16, 2, 3, 512)[..., ::2]
    x[1, 2] = 0
    before = x.clone()
    with in_use.using(layers="triton"):
        assert torch.equal(layer(x)[1, 2], layer.bias)
    assert torch.equal(x, before)


@pytest.mark.parametrize(("heads", "head_width"), [(32, 128), (3, 24)])
def test_the_norms_lose_no_more_than_the_plain_ones(heads, head_width):
    race = kernels.norm_race(Device("cuda"), BF16, heads, head_width, with_library=False)
    assert race.error("triton") <= race.error("plain")
