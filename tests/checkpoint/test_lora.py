"""A LoRA gives what a checkpoint with it merged in gives, however its tensors are named."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import ltxchain
from ltxchain.base.hashing import content_hash
from ltxchain.checkpoint.formats.stored import CPU
from ltxchain.checkpoint.lora import LoraFile
from tests.support.checkpoints import DEMO, checkpoint_of, edited_demo
from tests.support.outputs import RED, SMALL, frames_of, reused

LAYERS = ["transformer_blocks.0.attn1.to_out.0", "transformer_blocks.1.ff.net.0.proj", "patchify_proj"]
RANK = 4

pytestmark = pytest.mark.usefixtures("two_steps")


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
        layer = layer.replace(".", "_") if down.startswith(("lora_unet", "lycoris")) else layer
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_an_alpha_in_the_header_counts(tmp_path, factors):
    tensors = load_file(write_lora(tmp_path / "l", factors))
    save_file(tensors, tmp_path / "l2", {"lora_adapter_metadata": f'{{"transformer.lora_alpha": {RANK / 2}}}'})
    assert np.array_equal(render(tmp_path, lora=tmp_path / "l2"), merged(tmp_path, factors, 0.5))


@pytest.mark.slow
def test_several_are_fused_before_quantising(tmp_path, factors):
    loras = [(write_lora(tmp_path / layer, {layer: pair}), -0.5) for layer, pair in factors.items()]
    fused = render(tmp_path, lora=loras, precision="int8")
    assert np.array_equal(fused, merged(tmp_path, factors, -0.5, precision="int8"))
    assert not np.array_equal(fused, render(tmp_path, lora=loras[:1], precision="int8"))


@pytest.mark.slow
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
        ({f"{LAYERS[0]}.lora_magnitude_vector.weight": (4,)}, "is a DoRA.* Get a plain LoRA"),
        ({f"{LAYERS[0]}.hada_w1_a": (4, 4)}, "is a LoHa.* Get a plain LoRA"),
        ({"text_encoders.gemma3_12b.transformer.model.layers.0.mlp.up_proj.lora_up.weight": (4, 4)}, "for Gemma"),
        ({"base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight": (4, 4)}, "for Gemma"),
        ({f"{LAYERS[0]}.weight": (4, 4)}, "no part of a LoRA"),
        ({f"{LAYERS[0]}.lokr_w1": (4, 4), f"{LAYERS[0]}.lokr_w2": (4, 4)}, r"has factors \(4, 4\) and"),
        ({f"{LAYERS[0]}.diff_b": (5,)}, r"has factors \(5,\)"),
        ({"caption_projection.linear_1.diff": (4, 4)}, "match no layer"),
        ({}, "has no tensors"),
    ],
)
def test_a_lora_that_would_do_nothing_is_refused(tmp_path, tensors, message):
    save_file({name: torch.ones(shape) for name, shape in tensors.items()}, tmp_path / "l")
    with pytest.raises(ltxchain.InputError, match=message) as refusal:
        ltxchain.load("demo", lora=tmp_path / "l")
    assert refusal.value.argument == "lora"


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def opened(path, tensors, strength=1.0, metadata=None):
    save_file(tensors, path, metadata)
    return LoraFile(path, strength)


def change_of(component, name):
    """What the LoRAs add to a tensor, read in two slabs."""
    stored, read = component.tensors[name], component.row_reader(name, CPU)
    return torch.cat([read(0, 21), read(21, stored.shape[0])]) - stored.read()


@pytest.fixture(scope="module")
def checkpoint():
    return checkpoint_of("demo")


OUTER, INNER = randn(4, 8), randn(32, 16)
FACTORS = {"lokr_w2_a": randn(32, 2), "lokr_w2_b": randn(2, 16)}


@pytest.mark.parametrize(
    ("roles", "name", "expected"),
    [
        ({"lokr_w1": OUTER, "lokr_w2": INNER, "alpha": torch.tensor(1e10)}, "to_q.weight", torch.kron(OUTER, INNER)),
        (
            {"lokr_w1": OUTER, **FACTORS, "alpha": torch.tensor(6.0)},
            "to_q.weight",
            3 * torch.kron(OUTER, randn(32, 2) @ randn(2, 16)),
        ),
        (
            {"lokr_w1_a": randn(4, 3), "lokr_w1_b": randn(3, 8), "lokr_w2": INNER, "alpha": torch.tensor(6.0)},
            "to_q.weight",
            2 * torch.kron(randn(4, 3) @ randn(3, 8), INNER),
        ),
        ({"diff": randn(128, 128), "diff_b": randn(128)}, "to_q.weight", randn(128, 128)),
        ({"lora_up": randn(128, 2), "lora_down": randn(2, 128), "diff_b": randn(128)}, "to_q.bias", randn(128)),
        ({"diff": randn(128)}, "norm_q.weight", randn(128)),
    ],
)
def test_lokr_and_differences_add_what_they_stand_for(tmp_path, checkpoint, roles, name, expected):
    module = "diffusion_model.transformer_blocks.1.attn1." + ("q_norm" if "norm" in name else "to_q")
    lora = opened(tmp_path / "l", {f"{module}.{role}": tensor for role, tensor in roles.items()}, strength=-0.5)
    changed = checkpoint["transformer"].with_loras([lora])
    lora.refuse_unmatched()
    torch.testing.assert_close(change_of(changed, f"transformer_blocks.1.attn1.{name}"), -0.5 * expected)


@pytest.mark.parametrize(
    "name",
    [
        "lycoris_{}.lora_ROLE.weight",
        "lycoris_model_diffusion_model_{}.lora_ROLE.weight",
        "transformer.{}.lora.ROLE.weight",
        "unet.{}_lora.ROLE.weight",
        "diffusion_model.{}.lora_linear_layer.ROLE.weight",
    ],
)
def test_rarer_namings_change_the_same_layers(tmp_path, checkpoint, factors, name):
    lora = LoraFile(write_lora(tmp_path / "l", factors, *(name.replace("ROLE", role) for role in ("down", "up"))), 1.0)
    changed = checkpoint["transformer"].with_loras([lora])
    lora.refuse_unmatched()
    assert len(changed.adapters) == len(LAYERS)
    for layer, (down, up) in factors.items():
        torch.testing.assert_close(change_of(changed, f"{layer.replace('patchify_proj', 'proj_in')}.weight"), up @ down)


@pytest.mark.parametrize(("argument", "role"), [("distilled_lora", "distilled"), ("ic_lora", "reference")])
def test_a_stages_lora_leaves_the_connectors_alone_and_says_so(tmp_path, checkpoint, factors, argument, role):
    text = {
        f"{name}.transformer_1d_blocks.0.attn1.to_q": (torch.ones(RANK, width), torch.ones(width, RANK))
        for name, width in {"video_embeddings_connector": 128, "audio_embeddings_connector": 64}.items()
    }

    def load(layers):
        return checkpoint_of("demo", recipe="guided", **{argument: str(write_lora(tmp_path / "l", layers))})

    with pytest.warns(ltxchain.LtxchainWarning, match="4 of the 10 tensors .* are for the text connectors"):
        loaded = load(factors | text)
    assert len(loaded.transformer_with((role,)).adapters) == len(LAYERS)
    assert loaded.embeddings_fingerprint == checkpoint.embeddings_fingerprint
    with pytest.raises(ltxchain.InputError, match=r"changes only the text connectors.* --lora"):
        load(text)


@pytest.mark.parametrize("argument", ["lora", "ic_lora", "distilled_lora"])
@pytest.mark.parametrize("metadata", [{"hdr_transform": "logc3"}, {"use_hdr_transform": "True"}])
def test_an_hdr_lora_is_refused_however_it_is_given(tmp_path, factors, argument, metadata):
    path = tmp_path / "hdr"
    save_file(load_file(write_lora(tmp_path / "l", factors)), path, metadata)
    with pytest.raises(ltxchain.InputError, match=r"is an HDR LoRA.*hdr_transform.* log picture"):
        ltxchain.load("demo", recipe="guided", device="cpu", **{argument: path})


def test_a_lora_that_states_no_hdr_is_taken(tmp_path, checkpoint, factors):
    tensors = load_file(write_lora(tmp_path / "l", factors))
    lora = opened(tmp_path / "plain", tensors, metadata={"hdr_transform": "", "use_hdr_transform": "False"})
    assert len(checkpoint["transformer"].with_loras([lora]).adapters) == len(LAYERS)


@pytest.mark.parametrize(("written", "connector"), [("", "video"), ("audio_", "audio")])
def test_musubis_names_reach_the_connectors(tmp_path, checkpoint, written, connector):
    name = f"{connector}_connector.transformer_blocks.0.attn1.to_q.weight"
    width = checkpoint["connectors"].tensors[name].shape[0]
    module = f"lora_unet_{written}embeddings_connector_transformer_1d_blocks_0_attn1_to_q"
    factors = {f"{module}.lora_up.weight": randn(width, 2), f"{module}.lora_down.weight": randn(2, width)}
    changed = checkpoint["connectors"].with_loras([opened(tmp_path / "l", factors)])
    assert list(changed.adapters) == [name]
    torch.testing.assert_close(change_of(changed, name), randn(width, 2) @ randn(2, width))


def test_a_lora_for_ltx_2_0_loads_what_fits_and_counts_the_rest(tmp_path, factors):
    older = {
        "caption_projection.linear_1": (3840, 128),
        "audio_caption_projection.linear_2": (64, 64),
        "text_embedding_projection.aggregate_embed": (224, 3840),
        "video_embeddings_connector.transformer_1d_blocks.0.attn1.to_q": (3840, 3840),
    }
    misfits = {layer: (torch.ones(RANK, ins), torch.ones(outs, RANK)) for layer, (ins, outs) in older.items()}
    path = write_lora(tmp_path / "l", factors | misfits)
    with pytest.warns(ltxchain.LtxchainWarning, match="for LTX-2.0. 8 of its 14 tensors"):
        loaded = checkpoint_of("demo", loras=[(str(path), 1.0)])
    assert (len(loaded["transformer"].adapters), len(loaded["connectors"].adapters)) == (3, 0)


def test_a_stages_loras_come_after_the_users_and_share_the_skeleton(tmp_path, factors):
    path = write_lora(tmp_path / "l", factors)
    base = checkpoint_of("demo", loras=[(str(path), 0.5)])["transformer"]
    stage = base.with_loras([LoraFile(path, 2.0)])
    name = f"{LAYERS[0]}.weight"
    assert stage.skeleton is base.skeleton and stage.fingerprint != base.fingerprint
    torch.testing.assert_close(change_of(stage, name), 5 * change_of(base, name))
    # Stored keys hold this hash, so its recipe cannot change.
    adapters = sorted((name, [(LoraFile(path, 1).file.fingerprint, 0.5)]) for name in base.adapters)
    assert base.fingerprint == content_hash([base.files[0].fingerprint], adapters)


def test_an_ic_lora_states_the_size_of_its_reference(tmp_path):
    def factor(**metadata):
        stated = {f"reference_{key}_factor": value for key, value in metadata.items()}
        return opened(tmp_path / "l", {"a.diff": torch.ones(1)}, metadata=stated or None).reference_downscale_factor

    assert (factor(), factor(downscale="2", temporal_scale="1"), factor(downscale="2.0")) == (1, 2, 2)
    with pytest.raises(ltxchain.InputError, match="reference_temporal_scale_factor of 2"):
        factor(downscale="2", temporal_scale="2")
    with pytest.raises(ltxchain.InputError, match=r"reference_downscale_factor '0\.5'"):
        factor(downscale="0.5")
