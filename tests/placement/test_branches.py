"""LoRAs that run beside the weights: what they compute, where they are, and which files they come from."""

import pytest
import torch
from safetensors.torch import load_file, save_file

import ltxchain
from ltxchain.checkpoint import downloads
from ltxchain.checkpoint.families import LTX_2_3, LTX_2_5
from ltxchain.checkpoint.locations import DEMO_IC_LORA
from ltxchain.demo import configs
from ltxchain.model import costs, transformer
from ltxchain.model.window import latent_spans
from ltxchain.placement.needs import Demand, StageExtras
from ltxchain.recipe import Stage
from ltxchain.track.windows import Geometry
from tests.support import second_device
from tests.support.checkpoints import DEMO, checkpoint_of, formula

FRAMES, AUDIO_LATENTS, RANK = 3, 9, 4
# Of layers that share an input, only some have a branch. One layer is outside the blocks, and one has both LoRAs.
LAYERS = {
    "one": ["transformer_blocks.0.attn1.to_k", "transformer_blocks.1.ff.net.2", "patchify_proj"],
    "two": [
        "transformer_blocks.0.attn1.to_k",
        "transformer_blocks.2.attn1.to_gate_logits",
        "transformer_blocks.2.attn2.to_out.0",
        "transformer_blocks.3.ff.net.0.proj",
        "transformer_blocks.3.audio_to_video_attn.to_v",
        "transformer_blocks.3.audio_attn1.to_q",
    ],
}
STRENGTHS = {"one": 1.0, "two": -0.7}


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LTXCHAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "cache"


def write_lora(path, layers, **metadata):
    weights, tensors = load_file(DEMO), {}
    for layer in layers:
        outputs, inputs = weights[f"model.diffusion_model.{layer}.weight"].shape
        tensors[f"{layer}.lora_A.weight"] = formula(f"{path.name}{layer}A", (RANK, inputs), std=0.2)
        tensors[f"{layer}.lora_B.weight"] = formula(f"{path.name}{layer}B", (outputs, RANK), std=0.2)
        tensors[f"{layer}.alpha"] = torch.tensor(2.0 if "attn1" in layer else float(RANK))
    save_file(tensors, path, metadata)
    return str(path)


@pytest.fixture(scope="module")
def loras(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loras")
    return [(write_lora(folder / f"{name}.safetensors", LAYERS[name]), STRENGTHS[name]) for name in LAYERS]


def velocities(pipe, *combinations):
    """Of one step with each combination of LoRAs in turn, under one memory plan."""
    placement, device = pipe._model.placement, pipe._model.device.torch
    chosen = [pipe._model.checkpoint.branches.chosen(together, {}) for together in combinations]
    extras = (StageExtras(branches=frozenset(chosen)),)
    plan = placement.plan_for(Demand(Geometry((64, 64), (1,)), FRAMES, AUDIO_LATENTS, prompts=0, extras=extras))

    def step(blocks):
        model = placement.network("transformer")
        picture, sound = (
            formula("text", (1, 2, width)).to(device, plan.precision.dtype)
            for width in (configs.VIDEO_WIDTH, configs.AUDIO_WIDTH)
        )
        seconds = transformer.video_seconds(latent_spans(0, FRAMES), 24)[None]
        layouts = (
            transformer.video_layout(model, picture, torch.ones(1, FRAMES), seconds, 2, 2),
            transformer.audio_layout(model, sound, torch.ones(1, AUDIO_LATENTS)),
        )
        tokens = formula("v", (1, FRAMES, 4, 16)).to(device), formula("a", (1, AUDIO_LATENTS, 1, 16)).to(device)
        (result,) = transformer.velocity(model, tokens, (torch.full((1,), 0.725).to(device),) * 2, layouts, blocks)
        return torch.cat([part.cpu().flatten() for part in result])

    with placement.following(plan):
        return [placement.run("denoise", step, branches=branches) for branches in chosen]


def error(got, expected):
    return float((got - expected).norm() / expected.norm())


@pytest.fixture(scope="module")
def exact(loras):
    with ltxchain.load("demo", device="cpu", precision="fp32", lora=loras) as pipe:
        return velocities(pipe, [])[0]


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8", "fp8", "nf4", "nvfp4"])
def test_a_branch_is_the_fused_weights_within_rounding_and_adds_nothing_to_the_cache(
    loras, exact, precision, cache_folder
):
    with ltxchain.load("demo", device="cpu", precision=precision) as pipe:
        (before,) = velocities(pipe, [])
        cached = set(cache_folder.rglob("*"))
        branched, after = velocities(pipe, loras, [])
        assert set(cache_folder.rglob("*")) == cached
    with ltxchain.load("demo", device="cpu", precision=precision, lora=loras) as pipe:
        rounding = max(error(velocities(pipe, [])[0], exact), 1e-6)
    assert error(branched, exact) < 1.5 * rounding < error(before, exact) / 2
    assert torch.equal(before, after)


@pytest.fixture(scope="module")
def on_the_cpu(loras):
    combinations = loras, loras[:1], [], loras
    with ltxchain.load("demo", device="cpu", precision="fp32") as pipe:
        return combinations, velocities(pipe, *combinations)


@pytest.mark.parametrize("residency", ["resident", "cycled", "streamed"])
def test_residency_changes_no_branch_and_none_stays_on_the_device(on_the_cpu, residency):
    combinations, expected = on_the_cpu
    ledger = second_device.new_ledger()
    with ltxchain.load("demo", device=second_device.NAME, precision="fp32", residency=residency) as pipe:
        velocities(pipe, [])
        without = ledger.live
        torch.testing.assert_close(velocities(pipe, *combinations), expected)
        assert ledger.live == without


@pytest.mark.slow
def test_the_published_loras_have_their_real_sizes_and_add_under_8_percent_to_a_step():
    checkpoint = checkpoint_of("ltx-2.3", planning=True)
    both = checkpoint.branches.chosen(["sheet", "voice"], {})
    files = [lora.file for lora in both]
    assert [str(file.location) for file in downloads.missing(files)] == [
        str(LTX_2_3.sheet_lora),
        str(LTX_2_3.voice_lora),
    ]
    assert [file.nbytes for file in files] == pytest.approx([1_308_778_338, 1_157_884_304], rel=1e-3)

    layers = checkpoint.branches.layers(both)
    assert {layer.rank for layer in layers.values()} == {128}
    for tokens in (16 * 12 * 8, 16 * 15 * 15, 2 * 16 * 30 * 30):
        step = checkpoint["transformer"].skeleton, Stage(1, (1.0, 0.0)), tokens, 126
        assert 1.01 < sum(costs.stage_arithmetic(*step, branches=layers)) / sum(costs.stage_arithmetic(*step)) < 1.08


@pytest.mark.slow
def test_ltx_2_5_has_a_sheet_lora_and_says_that_it_has_none_for_a_voice():
    branches = checkpoint_of("ltx-2.5", planning=True).branches
    assert str(branches.chosen(["sheet"], {})[0].file.location) == str(LTX_2_5.sheet_lora)
    with pytest.raises(ltxchain.InputError, match=r"no voice LoRA is known for LTX-2.5.*--voice-lora.*--model ltx-2.3"):
        branches.chosen(["voice"], {})


def test_an_option_wins_over_the_script_and_that_over_the_models_own(loras):
    def names(checkpoint, **script):
        return [lora.file.name for lora in checkpoint.branches.chosen(["sheet", "voice"], script)]

    assert names(checkpoint_of("demo")) == ["sheet-lora.safetensors", "voice-lora.safetensors"]
    script = {"sheet_lora": loras[0], "voice_lora": loras[0]}
    assert names(checkpoint_of("demo", voice_lora=loras[1]), **script) == ["one.safetensors", "two.safetensors"]


def test_a_lora_that_is_trained_anew_under_its_name_is_read_anew(tmp_path):
    with ltxchain.load("demo", device="cpu", precision="fp32") as pipe:
        first, second = (
            velocities(pipe, [(write_lora(tmp_path / "mara.safetensors", layers), 1.0)])[0]
            for layers in LAYERS.values()
        )
    assert error(first, second) > 0.01


def test_files_that_cannot_be_a_branch_are_refused_by_their_headers(tmp_path):
    difference = tmp_path / "difference.safetensors"
    save_file({"patchify_proj.diff": torch.ones(128, 16)}, difference)
    for argument, file, problem in [
        ("voice_lora", difference, "only a plain LoRA can be for some shots alone. Give it as --lora"),
        ("sheet_lora", write_lora(tmp_path / "a", LAYERS["one"], reference_downscale_factor="2"), "needs 1"),
        ("detail_lora", DEMO_IC_LORA, "reference_downscale_factor of 1, where detail_lora needs 2"),
        ("sheet_lora", DEMO, "no part of a LoRA"),
    ]:
        with pytest.raises(ltxchain.InputError, match=problem) as refusal:
            ltxchain.load("demo", **{argument: file})
        assert refusal.value.argument == argument
