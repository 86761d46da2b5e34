"""A LoRA gives what a checkpoint with it merged in gives, however its tensors are named."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import ltxchain
from tests.checkpoints import DEMO, edited_demo
from tests.outputs import RED, SMALL, frames_of, reused

LAYERS = ["transformer_blocks.0.attn1.to_out.0", "transformer_blocks.1.ff.net.0.proj", "patchify_proj"]
RANK = 4


@pytest.fixture(scope="module")
def factors():
    weights, generator = load_file(DEMO), torch.Generator().manual_seed(0)
    shapes = {layer: weights[f"model.diffusion_model.{layer}.weight"].shape for layer in LAYERS}
    return {
        layer: (torch.randn(RANK, columns, generator=generator) / 8, torch.randn(rows, RANK, generator=generator) / 8)
        for layer, (rows, columns) in shapes.items()
    }


def write_lora(
    path, factors, down="diffusion_model.{}.lora_A.weight", up="diffusion_model.{}.lora_B.weight", alpha=None
):
    tensors = {}
    for layer, (a, b) in factors.items():
        layer = layer.replace(".", "_") if "unet" in down else layer
        layer = layer.replace("patchify_proj", "proj_in") if down.startswith("transformer.") else layer
        tensors |= {down.format(layer): a, up.format(layer): b * 2 if alpha else b}
        if alpha:
            tensors[alpha.format(layer)] = torch.tensor(RANK / 2)
    save_file(tensors, path)
    return path


def render(folder, model="demo", **options):
    return frames_of(ltxchain.txt2vid(RED, folder / "a.mkv", frames=9, **SMALL, model=model, device="cpu", **options))


def merged(folder, factors, strength, **options):
    def merge(tensors, _):
        for layer, (a, b) in factors.items():
            name = f"model.diffusion_model.{layer}.weight"
            tensors[name] = tensors[name].float().addmm(b, a, alpha=strength)

    return render(folder, edited_demo(folder / "merged", merge), **options)


@pytest.mark.parametrize(
    "names",
    [
        (),
        ("base_model.model.{}.lora_A.default.weight", "base_model.model.{}.lora_B.default.weight"),
        ("transformer.{}.lora_A.weight", "transformer.{}.lora_B.weight"),
        ("lora_unet_model_{}.lora_down.weight", "lora_unet_model_{}.lora_up.weight"),
        ("{}.lora_down.weight", "{}.lora_up.weight", "{}.alpha"),
        ("lora_unet_{}.lora_down.weight", "lora_unet_{}.lora_up.weight", "lora_unet_{}.alpha"),
    ],
)
def test_each_naming_gives_the_merged_result(tmp_path, factors, names):
    lora = write_lora(tmp_path / "l.safetensors", factors, *names)
    assert np.array_equal(render(tmp_path, lora=f"{lora}:0.5"), merged(tmp_path, factors, 0.5))


def test_an_alpha_in_the_header_counts(tmp_path, factors):
    tensors = load_file(write_lora(tmp_path / "l", factors))
    save_file(tensors, tmp_path / "l2", {"lora_adapter_metadata": f'{{"transformer.lora_alpha": {RANK / 2}}}'})
    assert np.array_equal(render(tmp_path, lora=tmp_path / "l2"), merged(tmp_path, factors, 0.5))


def test_several_are_fused_before_quantising(tmp_path, factors):
    loras = [(write_lora(tmp_path / layer, {layer: pair}), -0.5) for layer, pair in factors.items()]
    fused = render(tmp_path, lora=loras, precision="int8")
    assert np.array_equal(fused, merged(tmp_path, factors, -0.5, precision="int8"))
    assert not np.array_equal(fused, render(tmp_path, lora=loras[:1], precision="int8"))


def test_another_strength_is_rendered_again(tmp_path, factors):
    lora = write_lora(tmp_path / "l", factors)
    request = {"frames": 9, **SMALL, "model": "demo", "keep_work": True}
    videos = [
        ltxchain.txt2vid(RED, tmp_path / "a.mp4", **request, lora=given)
        for given in (None, lora, {lora: 0.5}, [lora], [lora, lora])
    ]
    assert [reused(video) for video in videos] == [[False], [False], [False], [True], [False]]


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"transformer_blocks.99.attn1.to_q.lora_A.weight": (4, 8)}, "match no layer, such as 'transformer_blocks.99"),
        ({f"{LAYERS[0]}.lora_A.weight": (4, 7), f"{LAYERS[0]}.lora_B.weight": (7, 4)}, r"has factors \(7, 4\)"),
        ({f"{LAYERS[0]}.lora_A.weight": (4, 7)}, "has factors"),
        ({f"{LAYERS[0]}.dora_scale": (4,)}, "is a DoRA"),
        ({}, "has no tensors"),
    ],
)
def test_a_lora_that_would_do_nothing_is_refused(tmp_path, tensors, message):
    save_file({name: torch.ones(shape) for name, shape in tensors.items()}, tmp_path / "l")
    with pytest.raises(ltxchain.InputError, match=message) as refusal:
        ltxchain.load("demo", lora=tmp_path / "l")
    assert refusal.value.argument == "lora"
