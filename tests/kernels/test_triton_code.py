"""The code that our Triton kernels compile to, at the real model's shapes, for each kind of card. No card is needed."""

import copy

import pytest
import torch

from benchmarks import traffic
from benchmarks.harness.random_model import write_model
from benchmarks.harness.shapes import SHALLOW, Clip
from ltxchain.kernels.precision import BF16, FP8, INT8
from ltxchain.model.video_codec import decode_stream
from ltxchain.placement.memory_plan import CODEC_BYTES
from ltxchain.placement.weights import Weights
from tests.support.checkpoints import checkpoint_of
from tests.support.triton_stand_ins import CARDS, compiled_for, needs_linux, our_kernels

pytestmark = [pytest.mark.slow, needs_linux]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return checkpoint_of(str(write_model(SHALLOW, tmp_path_factory.mktemp("model"), headers_only=True)))


@pytest.fixture(autouse=True)
def _private_triton_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("card", CARDS)
def test_every_kernel_suits_the_card(checkpoint, card):
    def work():
        for precision in (BF16, INT8, FP8) if card >= 89 else (BF16, INT8):
            network = Weights(checkpoint["transformer"], precision).network
            step = traffic.weightless_step(network, Clip())
            with traffic.as_on_a_card():
                step(network.transformer_blocks[:1], kernels=traffic.TUNED)
        latents = torch.empty(2, *Clip().grid, SHALLOW.codec_width, device="meta")
        list(
            decode_stream(
                copy.deepcopy(checkpoint["vae"].skeleton).to("meta", torch.bfloat16),
                [latents],
                CODEC_BYTES[0],
                "triton",
            )
        )

    variants = compiled_for(card, work)
    assert {variant.name for variant in variants} == our_kernels()
    assert [variant for variant in variants if variant.faults] == []


def test_the_tuned_step_keeps_to_its_counts(checkpoint):
    counted = traffic.count(Weights(checkpoint["transformer"], INT8).network, Clip(), traffic.TUNED)
    # No block can do without its 28 products, or without reading the tokens that its four branches add to.
    assert 48 * 4 * 14_400 * 4096 * 2 < counted.nbytes.total() < 105e9
    assert 48 * 28 < counted.launches < 4100


@pytest.mark.parametrize(
    ("tiling", "fault"), [((128, 128, 64, 2, 2), "spills"), ((64, 64, 256, 5, 4), "bytes of shared memory")]
)
def test_a_bad_tiling_is_found(tiling, fault, monkeypatch):
    from ltxchain.kernels import triton_layers

    monkeypatch.setattr(triton_layers, "_tiling", lambda *_: triton_layers.Tiling(*tiling))
    values = torch.empty(2048, 2048, dtype=torch.int8, device="meta")
    scales = torch.empty(2048, 1, device="meta")
    (variant,) = compiled_for(86, lambda: triton_layers.product(values, scales, values, scales, None, torch.bfloat16))
    assert fault in " ".join(variant.faults)


def test_a_product_with_no_tensor_instruction_is_found():
    import triton
    import triton.language as tl

    @triton.jit
    def square(x):
        at = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        tl.store(at, tl.dot(tl.load(at), tl.load(at), input_precision="ieee"))

    (variant,) = compiled_for(86, lambda: square[(1,)](torch.empty(16, 16, device="meta")))
    assert variant.faults == ["multiplies with no tensor instruction"]
