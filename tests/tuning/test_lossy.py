"""NVFP4 layers and sparse attention: their arithmetic, their checks, their keys and their price."""

import re
import sys
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

import ltxchain
from ltxchain.base.errors import InputError
from ltxchain.kernels import library
from ltxchain.kernels.nvfp4 import Nvfp4Linear
from ltxchain.kernels.precision import NVFP4
from ltxchain.kernels.quantised import Int8Linear
from ltxchain.memory.device import Device
from ltxchain.pipeline import forecast
from ltxchain.placement.weights import Weights
from ltxchain.tuning import lossy_races
from tests.support.checkpoints import checkpoint_of, edited_demo
from tests.support.outputs import RED, frames_of, reused
from tests.support.quantised_files import PREFIX, encode, quantise

kitchen = pytest.importorskip("comfy_kitchen")

pytestmark = pytest.mark.usefixtures("two_steps")

CPU = Device("cpu")
CLIP = {"model": "demo", "device": "cpu", "size": "64x64", "frames": 9}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path / "cache"))


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def error(got, expected):
    return float((got.float() - expected).norm() / expected.norm())


def decibels(frames, reference):
    return 10 * np.log10(255**2 / np.mean((frames.astype(float) - reference) ** 2))


def nvfp4_layer(weight, bias):
    layer = Nvfp4Linear(weight.shape[1], len(weight), True, torch.bfloat16)
    for name, tensor in layer.quantise_whole(lambda start, stop: weight[start:stop]).items():
        assert (tensor.shape, tensor.dtype) == (getattr(layer, name).shape, getattr(layer, name).dtype)
        setattr(layer, name, tensor)
    layer.bias = bias.bfloat16()
    return layer


def test_a_weight_that_is_quantised_in_bands_equals_the_librarys_whole_one():
    weight = randn(304, 96).bfloat16().float()
    layer = nvfp4_layer(weight, randn(304))
    for name, theirs in encode("nvfp4", weight)[0].items():
        assert torch.equal(getattr(layer, name).float(), theirs.float()), name


@pytest.mark.parametrize("shape", [(1,), (2, 3, 40)])
def test_an_nvfp4_layer_loses_what_its_format_must(shape):
    weight, bias, x = randn(256, 512), randn(256), randn(*shape, 512).bfloat16()
    layer, before = nvfp4_layer(weight, bias), x.clone()
    assert 0.11 < error(layer(x), x.float() @ weight.T + bias) < 0.16
    assert torch.equal(x, before)
    assert (layer(torch.zeros_like(x)) == layer.bias).all()


def test_the_product_for_a_card_meets_the_librarys_own_rules(monkeypatch):
    """The library's CUDA wrapper runs as far as its kernel, which is given tensors on the host here."""
    from comfy_kitchen.backends import cuda

    layer, calls = nvfp4_layer(randn(272, 96), randn(272)), []
    x = randn(150, 96).bfloat16()
    expected = layer(x)

    def kernel(weight, weight_scales, x, x_scales, out, _code, bias, _workspace, _accumulate, alpha, _stream):
        left, right = (
            kitchen.dequantize_nvfp4(values, torch.ones(()), scales.view(torch.float8_e4m3fn), torch.float32)
            for values, scales in ((x, x_scales), (weight, weight_scales))
        )
        calls.append(out.copy_(alpha * left @ right.T + bias))

    monkeypatch.setattr(cuda, "_C", SimpleNamespace(cublas_gemm_blockwise_fp4=kernel), raising=False)
    monkeypatch.setattr(cuda, "_wrap_for_dlpack", lambda tensor: tensor)
    monkeypatch.setattr(cuda, "get_cublas_workspace", lambda: None)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=0))
    monkeypatch.setattr(kitchen.backends.eager, "scaled_mm_nvfp4", cuda.scaled_mm_nvfp4)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert error(layer(x), expected.float()) < 0.005
    assert len(calls) == 1


@pytest.mark.parametrize(
    "break_it",
    [
        lambda x, w, bias: (x, w, None),
        lambda x, w, bias: (x._replace(values=x.values << 4 | x.values >> 4), w, bias),
        lambda x, w, bias: (x, w._replace(group_scales=w.group_scales.roll(128, 0)), bias),
        lambda x, w, bias: (x._replace(scale=x.scale * 1.05), w, bias),
    ],
    ids=["no bias", "halves swapped", "tiles out of order", "a twentieth too large"],
)
def test_the_nvfp4_check_finds_faults_smaller_than_the_formats_own_loss(monkeypatch, break_it):
    race, real = lossy_races.nvfp4_race(CPU, [(256, 512)], 256), library.nvfp4_product
    assert race.check("nvfp4").error < 0.005
    monkeypatch.setattr(library, "nvfp4_product", lambda *arguments: real(*break_it(*arguments)))
    assert race.check("nvfp4").is_wrong


def in_8_bits(x):
    scale = x.abs().amax(dim=(1, 3), keepdim=True).float() / 127
    return ((x / scale).round() * scale).to(x.dtype)


@pytest.mark.parametrize("head_width", [32, 128])
@pytest.mark.parametrize(
    ("change", "is_right"),
    [
        ({}, True),
        ({"rounded": True}, True),  # as on a card
        ({"tail": False}, False),
        ({"tau": 100.0}, False),  # it takes no block but the neighbours
    ],
    ids=str,
)
def test_the_sparse_check_allows_rounding_and_finds_wrong_routing(monkeypatch, head_width, change, is_right):
    real = kitchen.backends.eager.sol_attn

    def kernel(q, k, v, **settings):
        inputs = map(in_8_bits, (q, k, v)) if "rounded" in change else (q, k, v)
        return real(*inputs, **{name: change.get(name, value) for name, value in settings.items()})

    monkeypatch.setattr(kitchen.backends.eager, "sol_attn", kernel)
    entry = lossy_races.sparse_attention_race(CPU, 2, head_width, torch.bfloat16).check("sparse")
    assert entry.error < 0.03 if is_right else entry.is_wrong


def test_sparse_attention_that_skips_nothing_is_exact_in_every_head():
    q, k, v = randn(3, 1, 300, 10, 32).transpose(2, 3)
    expected = scaled_dot_product_attention(q, k, v)
    assert error(library.sparse_attention(q.clone(), k, v, -100.0), expected) < 1e-5
    assert error(library.sparse_attention(q.clone(), k, v, 1.0), expected) > 0.1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"attention": "int8"}, "int8 attention kernel needs a CUDA GPU. Use `--attention exact`"),
        ({"attention": "sparse"}, "sparse attention kernel needs comfy-kitchen.*`--attention exact`"),
        ({"precision": "nvfp4"}, "nvfp4 layer kernel needs comfy-kitchen.*`--precision int8`"),
    ],
)
def test_plan_and_render_both_refuse_a_lossy_kernel_that_does_not_work(tmp_path, monkeypatch, options, words):
    monkeypatch.setitem(sys.modules, "comfy_kitchen", None)
    monkeypatch.setattr(Weights, "stage", None)
    with pytest.raises(InputError, match=words):
        ltxchain.plan(**CLIP, **options)
    with pytest.raises(InputError, match=words) as caught:
        ltxchain.txt2vid(RED, tmp_path / "a.mkv", **CLIP, **options, progress=False)
    assert caught.value.argument in options
    assert ltxchain.plan(model="demo", vram="16GiB", **options).fits or torch.cuda.is_available()


@pytest.mark.parametrize(
    ("race", "words"),
    [
        (lambda card: lossy_races.nvfp4_race(card, [(64, 64)], 64), "needs an RTX 50.*which RTX 4090 is not"),
        (lambda card: lossy_races.sparse_attention_race(card, 2, 128, torch.float32), "does not take fp32"),
        (
            lambda card: lossy_races.sparse_attention_race(card, 2, 128, torch.bfloat16),
            "needs comfy-kitchen's CUDA code",
        ),
    ],
)
def test_a_card_is_refused_where_the_library_would_fall_back(monkeypatch, race, words):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 9))
    monkeypatch.setattr(library, "backend", lambda *_: "eager")
    race = race(SimpleNamespace(name="RTX 4090", is_cuda=True, is_cpu=False, torch=torch.device("cuda")))
    assert re.search(words, race.check(*race.candidates).problem)


@pytest.mark.slow
def test_an_nvfp4_file_is_taken_as_it_is_but_for_the_sound(tmp_path):
    stored = {}

    def as_published(tensors, metadata):
        def in_block(number):
            return lambda name, tensor: f".transformer_blocks.{number}." in name and is_layer(name, tensor)

        def is_layer(name, tensor):
            return name.endswith(".weight") and tensor.dim() == 2

        for number, form in (1, "fp8"), (2, "nvfp4"), (3, "nvfp4"):  # the first stays in bf16
            quantise(tensors, metadata, form, chosen=in_block(number))
        for name in [name for name in tensors if re.search(r"blocks\.3\..*\.weight_scale$", name)]:
            tensors[name] = tensors[name].view(torch.uint8)  # as some files have them
        stored.update(tensors)

    path = edited_demo(tmp_path / "nvfp4.safetensors", as_published)
    with ltxchain.load(path, device="cpu", precision="nvfp4") as pipe:
        video = pipe.txt2vid(RED, tmp_path / "a.mkv", size="64x64", frames=9, progress=False)
        blocks = pipe._model.placement.network("transformer").transformer_blocks
        kinds = [(type(block.attn1.to_q), type(block.audio_ff.net[2])) for block in blocks]
        assert kinds == [(torch.nn.Linear,) * 2, (Int8Linear,) * 2, *[(Nvfp4Linear, Int8Linear)] * 2]
        for number, key in product((2, 3), ("weight", "weight_scale", "weight_scale_2")):
            ours = getattr(blocks[number].attn1.to_q, key)
            theirs = stored[f"{PREFIX}transformer_blocks.{number}.attn1.to_q.{key}"]
            assert torch.equal(ours.flatten().view(torch.uint8), theirs.flatten().view(torch.uint8))
    reference = ltxchain.txt2vid(RED, tmp_path / "b.mkv", **CLIP | {"model": path}, precision="fp32", progress=False)
    assert decibels(frames_of(video), frames_of(reference)) >= 25
    assert ltxchain.plan(model=path, vram="16GiB").precision == "int8"


def test_no_layer_that_the_sound_passes_through_is_in_4_bits():
    block = Weights(checkpoint_of("demo")["transformer"], NVFP4).network.transformer_blocks[0]
    kinds = {Nvfp4Linear: set(), Int8Linear: set()}
    for name, layer in block.named_modules():
        kinds.get(type(layer), set()).add(name.partition(".")[0])
    assert kinds[Nvfp4Linear] == {"attn1", "attn2", "ff"}
    assert kinds[Int8Linear] == {"audio_attn1", "audio_attn2", "audio_ff", "audio_to_video_attn", "video_to_audio_attn"}


@pytest.mark.slow
def test_any_file_renders_in_nvfp4_under_keys_of_its_own(tmp_path):
    def render(precision):
        return ltxchain.txt2vid(RED, tmp_path / "a.mkv", **CLIP, precision=precision, keep_work=True, progress=False)

    reference = frames_of(render("int8"))
    video = render("nvfp4")
    assert (video.precision, reused(video)) == ("nvfp4", [False])
    assert decibels(frames_of(video), reference) >= 25
    assert reused(render("nvfp4")) == reused(render("int8")) == [True]


@pytest.mark.slow
def test_sparse_attention_redoes_only_stage_2_and_spares_the_first_block(tmp_path, monkeypatch, whole_recipe):
    monkeypatch.setattr(
        "ltxchain.kernels.kernel_set.LOSSY_FROM_TOKENS", 65
    )  # so that a small picture will do, in both stages
    track = ltxchain.Track(shots=[{"prompt": RED, "frames": 33}], size="256x256")
    options, work = {"model": "demo", "device": "cpu", "precision": "fp32"}, tmp_path / "work"
    calls, real = [], library.sparse_attention

    def counted(queries, keys, values, threshold):
        calls.append((queries.shape[2], threshold))
        return real(queries, keys, values, threshold)

    def render(name, **more):
        with ltxchain.load(**options, **more) as pipe:
            return pipe.render(track, tmp_path / name, work=work, progress=False)

    exact = frames_of(render("exact.mkv"))
    plan = ltxchain.plan(track, **options, work=work, attention="sparse")
    assert [shot["why"] for shot in plan.shots] == ["refines the draft"]
    assert "saves no time here" in plan.notices[-1]

    monkeypatch.setattr(library, "sparse_attention", counted)
    sparse = frames_of(render("sparse.mkv", attention="sparse", residency="streamed"))
    assert calls[1:] == [(320, threshold) for threshold in (1.0, 1.25, 1.5) for _ in range(3)]  # after the check
    assert 25 <= decibels(sparse, exact) < 99
    for name in "exact", "sparse":
        assert [shot["new"] for shot in ltxchain.plan(track, **options, work=work, attention=name).shots] == [0]


@pytest.mark.slow
def test_a_plan_says_what_each_would_save(real_files, monkeypatch, whole_recipe):
    def plan(size="960x960", **options):
        job = {"size": size, "frames": 121, "vram": "15GiB", "ram": "28GiB", "precision": "int8"}
        return ltxchain.plan(**real_files, **job | options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    nvfp4, int8, sparse = plan().savings
    assert re.search(r"nvfp4.*do 6\d% of the denoising in 4 bits on an RTX 50, and stream \d+ blocks in place", nvfp4)
    assert re.search(r"int8.*do 2\d% of", int8) and re.search(r"sparse.*skip up to 19% of", sparse)
    assert not any("sparse" in sentence for sentence in plan("768x512").savings)

    rates = {"bf16": 44e12, "int8": 150e12, "nvfp4": 300e12, "exact_attention": 40e12, "sparse_attention": 160e12}
    timing = forecast.Timing
    monkeypatch.setattr(forecast, "Timing", lambda host, steps, _: timing(host, steps, rates))
    now = plan()
    asked = {"nvfp4": plan(precision="nvfp4"), "sparse": plan(attention="sparse")}
    for sentence, (name, then) in zip(now.savings, asked.items(), strict=True):  # int8 attention has no rate
        assert re.search(f"{name}.*save about {now.expected_seconds - then.expected_seconds:.0f} s", sentence)
    # Three steps, in 47 blocks, at four times the rate.
    saved = 3 * 47 * 4 * 14_400**2 * 4096 / 44e12 * 3 / 4
    assert now.expected_seconds - asked["sparse"].expected_seconds == pytest.approx(saved)
