"""Quantised layers, the files that hold them, and the check of their kernels."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import ltxchain
from ltxchain.base.errors import LtxchainError, LtxchainWarning
from ltxchain.checkpoint import cache
from ltxchain.kernels import quantised
from ltxchain.kernels.precision import INT8, PRECISIONS
from ltxchain.kernels.quantised import Fp8Linear, Int8Linear, Int8WeightLinear, Nf4Linear, QuantisedLinear
from ltxchain.memory.device import Device
from ltxchain.placement.weights import Weights
from ltxchain.tuning import products
from tests.support.checkpoints import edited_demo
from tests.support.outputs import RED, colours, frames_of, reused, same

SHOT = {"frames": 9, "progress": False}
# What each format loses on normal values, as a share of the product.
LOSSES = {"int8": (0.005, 0.02), "int8-weights": (0.004, 0.012), "fp8": (0.02, 0.045), "nf4": (0.08, 0.11)}

pytestmark = pytest.mark.usefixtures("two_steps")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def render(tmp_path_factory):
    def render(model="demo", **options):
        output = tmp_path_factory.mktemp("render") / "out.mkv"
        return ltxchain.txt2vid(RED, output, model=model, device="cpu", size="64x64", **SHOT, **options)

    return render


def filled(precision, weight, bias=None):
    layer = PRECISIONS[precision].layer(weight.shape[1], weight.shape[0], bias is not None, torch.bfloat16)
    layer.weight, layer.weight_scale = layer.quantise(weight.clone())
    layer.bias = None if bias is None else bias.bfloat16()
    return layer


def error(got, expected):
    return float((got.float() - expected).norm() / expected.norm())


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize("shape", [(1,), (2, 3, 40)])
@pytest.mark.parametrize("precision", LOSSES)
def test_a_layer_loses_what_its_format_must_and_leaves_its_input_alone(precision, shape):
    weight, bias, x = randn(256, 512), randn(256), randn(*shape, 512).bfloat16()
    before, (least, most) = x.clone(), LOSSES[precision]
    assert least < error(filled(precision, weight, bias)(x), x.float() @ weight.T + bias) < most
    assert torch.equal(x, before)


@pytest.mark.parametrize("precision", LOSSES)
def test_rows_of_zeros_give_the_bias(precision):
    weight, bias, x = randn(32, 64), randn(32), randn(20, 64).bfloat16()
    weight[3], x[5] = 0, 0
    result = filled(precision, weight, bias)(x)
    assert torch.equal(result[5], bias.bfloat16()) and (result[:, 3] == bias[3].bfloat16()).all()


def test_no_activation_rounds_past_the_range_of_its_format(monkeypatch):
    """At every mantissa of a token's largest value, since neither format is clamped."""
    monkeypatch.setattr(quantised, "_multiplies_fp8", lambda _: True)
    peaks = torch.arange(128, 256.0)[:, None]
    x = (peaks * torch.eye(16)[0]).bfloat16()
    for precision, least in ("int8", 126), ("fp8", 448):
        values = filled(precision, randn(16, 16)).prepare(x).values.float()
        assert (values[:, 0] >= least).all()


def test_int8_keeps_small_channels_beside_an_outlier():
    weight, x = randn(64, 1024), randn(32, 1024)
    weight[:, 7], x[:, 7] = 0, 100  # plain scaling by token would round the others in steps of 0.8
    assert error(filled("int8", weight)(x.bfloat16()), x @ weight.T) < 0.1


def test_the_fp8_product_of_newer_cards_agrees_with_the_unpacked_one(monkeypatch):
    weight, bias, x = randn(256, 512), randn(256), randn(2, 20, 512).bfloat16()
    layer = filled("fp8", weight, bias)
    unpacked = layer(x).float()
    monkeypatch.setattr(quantised, "_multiplies_fp8", lambda _: True)
    assert 0.01 < error(layer(x), unpacked) < 0.035


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "precision", "component", "kind"),
    [
        ("precision", "int8", "transformer", Int8Linear),
        ("precision", "fp8", "transformer", Fp8Linear),
        ("precision", "nf4", "transformer", Nf4Linear),
        ("text_precision", "int8", "gemma", Int8WeightLinear),
        ("text_precision", "nf4", "gemma", Nf4Linear),
    ],
)
def test_each_precision_quantises_the_blocks_and_still_shows_the_prompt(
    tmp_path, whole_recipe, option, precision, component, kind
):
    with ltxchain.load("demo", device="cpu", **{option: precision}) as pipe:
        video = pipe.txt2vid(RED, tmp_path / "out.mkv", **SHOT)
        network = pipe._model.placement.network(component)
        blocks = network.layers if component == "gemma" else network.transformer_blocks
        kinds = [
            type(layer)
            for name, layer in blocks.named_modules()
            if isinstance(layer, torch.nn.Linear | QuantisedLinear) and "gate_logits" not in name
        ]
    assert set(kinds) == {kind}
    assert np.mean(colours(frames_of(video)) == "red") > 0.7


@pytest.mark.slow
def test_a_second_start_quantises_nothing(render, cache_folder, monkeypatch):
    first = render(precision="int8", text_precision="nf4")
    assert sorted(path.name.split("-")[0] for path in cache_folder.glob("*.safetensors")) == ["gemma", "transformer"]
    monkeypatch.setattr("ltxchain.checkpoint.component.Component.row_reader", None)
    monkeypatch.setattr(cache, "FileLock", None)  # so the folder may be read-only
    assert same(render(precision="int8", text_precision="nf4"), first)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-100])


def drop_a_tensor(path):
    save_file({name: tensor.clone() for name, tensor in list(load_file(path).items())[1:]}, path)


@pytest.mark.slow
@pytest.mark.parametrize("damage", [cut_short, drop_a_tensor])
def test_a_damaged_cache_is_made_again(render, cache_folder, damage):
    first = render(precision="int8")
    damage(*cache_folder.glob("*.safetensors"))
    with pytest.warns(LtxchainWarning, match="damaged"):
        assert same(render(precision="int8"), first)


def test_an_interrupted_conversion_leaves_no_file(render, cache_folder):
    def interrupt(label, done, _):
        if label.startswith("Preparing") and done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ltxchain.txt2vid(RED, cache_folder.parent / "a.mkv", model="demo", precision="int8", progress=interrupt)
    assert not list(cache_folder.glob("*.safetensors*"))


def test_a_cache_that_cannot_be_written_says_where_to_put_it(render, cache_folder):
    cache_folder.write_text("a file, where a folder should be")
    with pytest.raises(LtxchainError, match="set LTXCHAIN_CACHE"):
        render(precision="int8")


@pytest.mark.slow
def test_lightricks_fp8_layout_is_used_as_it_is(tmp_path, render, cache_folder):
    def is_quantised(name, tensor):  # the first block stays in bf16, as some of theirs do
        large = tensor.dim() == 2 and name.endswith(".weight") and "gate_logits" not in name
        return large and ".transformer_blocks." in name and ".transformer_blocks.0." not in name

    def quantise(tensors, _, scaled_back=False):
        for name in [name for name, tensor in tensors.items() if is_quantised(name, tensor)]:
            # A power of two, so that the true weights are exact in bf16.
            scale = (tensors[name].float().abs().max() / 448).log2().ceil().exp2()
            tensors[name] = (tensors[name].float() / scale).to(torch.float8_e4m3fn)
            if scaled_back:
                tensors[name] = tensors[name].float() * scale
            else:
                tensors |= {f"{name}_scale": scale, name.replace(".weight", ".input_scale"): torch.tensor(0.01)}

    published = edited_demo(tmp_path / "fp8.safetensors", quantise)
    plain = edited_demo(tmp_path / "plain.safetensors", lambda *file: quantise(*file, scaled_back=True))
    expected = render(plain, precision="bf16")
    assert same(render(published, precision="fp8"), expected)
    assert same(render(published, precision="bf16"), expected)
    assert not list(cache_folder.glob("*.safetensors"))
    assert ltxchain.plan(model=published, vram="16GiB").precision == "fp8"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda a, b: torch.zeros(len(a), b.shape[1], dtype=torch.int32), r"is wrong on cpu.*off by 9\d.\d%"),
        (lambda a, b: torch.full((len(a), b.shape[1]), torch.nan), r"is wrong on cpu.*off by nan%"),
        (lambda a, b: a @ b.T.float(), r"fails on cpu"),
    ],
)
@pytest.mark.filterwarnings("ignore:The .* int8 layer kernel")
def test_a_wrong_kernel_is_refused_before_any_weight_is_loaded(render, monkeypatch, kernel, message):
    monkeypatch.setattr(torch, "_int_mm", kernel)
    monkeypatch.setattr(Weights, "stage", None)
    with pytest.raises(LtxchainError, match=f"The int8 kernel {message}.*Choose another precision"):
        render(precision="int8")


def test_a_wrong_text_kernel_is_refused(render, monkeypatch):
    monkeypatch.setattr(Nf4Linear, "forward", lambda layer, x: x.new_ones(len(x), layer.out_features))
    with pytest.raises(LtxchainError, match="The nf4 kernel is wrong"):
        render(text_precision="nf4")


def test_the_check_sees_a_kernel_that_is_wrong_only_in_its_last_columns(monkeypatch):
    product = torch._int_mm
    monkeypatch.setattr(torch, "_int_mm", lambda a, b: product(a, b).index_fill_(1, torch.arange(960, 1024), 0))
    assert products.product_error(INT8, 256, 1024, Device("cpu")) > products.tolerance(INT8)


@pytest.mark.slow
def test_a_pipeline_changes_precision_to_resume_what_auto_chose(tmp_path):
    short = {"size": "64x64", "window": 17, "overlap": 9, "progress": False, "keep_work": True}
    with ltxchain.load("demo", device="cpu", precision="nf4") as pipe:
        pipe.txt2vid(RED, tmp_path / "begun.mkv", frames=25, **short)
        expected = pipe.txt2vid(RED, tmp_path / "whole.mkv", frames=33, **short)
    # As if `auto` had chosen it, on a smaller machine.
    manifest = tmp_path / "begun.mkv.work/ltxchain.json"
    manifest.write_text(manifest.read_text().replace(" in nf4", "").replace('"asked": "nf4"', '"asked": "auto"'))
    with ltxchain.load("demo", device="cpu") as pipe:
        other = pipe.txt2vid(RED, tmp_path / "other.mkv", frames=9, **short)
        resumed = pipe.txt2vid(RED, tmp_path / "begun.mkv", frames=33, **short)
        held = {loaded.weights.precision.name for loaded in pipe._model.placement.host.loaded.values()}
    assert (other.precision != "nf4", resumed.precision, reused(resumed)[0]) == (True, "nf4", True)
    assert same(resumed, expected)
    assert held == {"nf4", "bf16"}
