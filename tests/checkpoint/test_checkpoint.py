"""Opening checkpoints: the real names and configs, and files that are not what they should be."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch
from safetensors.torch import load_file, save_file

import ltxchain
from ltxchain.checkpoint.skeletons import translate
from tests.support.checkpoints import DEMO, REAL, checkpoint_of, edited_demo, read_table
from tests.support.outputs import RED

A_WEIGHT = "model.diffusion_model.transformer_blocks.1.attn1.to_q.weight"


@pytest.fixture(scope="module")
def real(real_files):
    return checkpoint_of(**{name: str(path) for name, path in real_files.items()})


def test_every_real_tensor_has_its_place_on_meta(real):
    rows = read_table(REAL / "model-tensors.tsv.gz")
    assert len(rows) == 5947
    placed = {
        (stored.name, component, name)
        for component in {row["component"] for row in rows}
        for name, stored in real[component].tensors.items()
    }
    assert placed == {(row["official_name"], row["component"], row["diffusers_name"]) for row in rows}
    for component, billions in {"transformer": 18.99, "connectors": 3.17, "upsampler": 0.50, "gemma": 11.77}.items():
        parameters = list(real[component].skeleton.parameters())
        assert all(parameter.is_meta for parameter in parameters)
        assert round(sum(parameter.numel() for parameter in parameters) / 1e9, 2) == billions


def test_translated_configs_agree_with_diffusers(real):
    for name, expected in json.loads((REAL / "diffusers-configs.json").read_text()).items():
        component = name.removeprefix("latent_")
        assert translate(component, real[component].files[0]) == expected


def test_buffers_that_are_in_no_file_are_real(real):
    for component, count in (("gemma", 5), ("vocoder", 1)):
        computed = [b for name, b in real[component].skeleton.named_buffers() if name not in real[component].tensors]
        assert len(computed) == count and not any(buffer.is_meta for buffer in computed)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tensors, _: tensors.pop(A_WEIGHT), f"lacks the tensor {A_WEIGHT}"),
        (lambda tensors, _: tensors.update({"vae.extra": torch.ones(1)}), "does not use, such as 'vae.extra'"),
        (lambda tensors, _: tensors.update({A_WEIGHT: torch.ones(3, 5)}), rf"{A_WEIGHT} as \(3, 5\), where"),
        (lambda tensors, _: tensors.update({A_WEIGHT: tensors[A_WEIGHT].to(torch.int8)}), "as torch.int8"),
        (lambda _, metadata: metadata.update(model_version="2.0.0"), "is LTX version '2.0.0'"),
        (lambda _, metadata: metadata.clear(), "is not an LTX-2.3 checkpoint"),
        (lambda _, metadata: metadata.update(config="[1"), "is not an LTX-2.3 checkpoint"),
    ],
)
def test_a_wrong_checkpoint_is_refused_in_one_line(tmp_path, edit, message):
    with pytest.raises(ltxchain.InputError, match=message) as refusal:
        ltxchain.load(edited_demo(tmp_path / "m.safetensors", edit))
    assert refusal.value.argument == "model" and "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("kept", "message"), [(0, "not a safetensors file"), (5000, "cut short"), (-1, "is truncated: it has")]
)
def test_a_truncated_checkpoint_is_refused(tmp_path, kept, message):
    (tmp_path / "m.safetensors").write_bytes(DEMO.read_bytes()[:kept])
    with pytest.raises(ltxchain.InputError, match=message):
        ltxchain.load(tmp_path / "m.safetensors")


def test_a_dev_checkpoint_is_refused_by_name(tmp_path):
    with pytest.raises(ltxchain.InputError, match="is a dev checkpoint"):
        ltxchain.load(shutil.copy(DEMO, tmp_path / "ltx-2.3-22b-dev.safetensors"))


@pytest.mark.parametrize("name", ["nothing.safetensors", "models/nothing.safetensors", "/", "ltx2"])
def test_a_mistyped_model_is_not_looked_for_on_the_hub(name):
    with pytest.raises(ltxchain.InputError, match="is not a file"):
        ltxchain.load(name)


@pytest.mark.slow
def test_parts_of_another_model_are_refused(conformance_files, real_files, tmp_path):
    for argument, given, message in [
        ("upsampler", conformance_files["upsampler"], "does not go with the model"),
        ("upsampler", DEMO, "is not an LTX-2.3 upsampler"),
        ("text_encoder", real_files["text_encoder"], "layers of width"),
        ("text_encoder", tmp_path, "has no readable"),
    ]:
        with pytest.raises(ltxchain.InputError, match=message) as refusal:
            ltxchain.txt2vid(RED, tmp_path / "a.mp4", model="demo", **{argument: given})
        assert refusal.value.argument == argument
    assert not list(tmp_path.iterdir())


def test_gemma_reads_the_same_when_sharded_under_newer_names(demo, tmp_path):
    folder = shutil.copytree(DEMO.parent / "gemma", tmp_path / "gemma", ignore=shutil.ignore_patterns("*.safetensors"))
    tensors = {
        name.replace("language_model.model.", "model.language_model."): tensor
        for name, tensor in load_file(DEMO.parent / "gemma" / "model.safetensors").items()
    } | {"model.vision_tower.x": torch.ones(1)}
    shard_of = {name: f"{number % 2}.safetensors" for number, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        save_file({name: tensors[name] for name in tensors if shard_of[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    with ltxchain.load("demo", text_encoder=folder, device="cpu") as sharded:
        assert torch.equal(sharded.encode(RED).video, demo.encode(RED).video)


def test_the_fingerprint_tells_fine_tunes_apart_and_ignores_the_path(tmp_path):
    def fingerprint(name, edit):
        return checkpoint_of(str(edited_demo(tmp_path / name, edit))).file.fingerprint

    plain = fingerprint("a", lambda *_: None)
    assert plain == fingerprint("b", lambda *_: None)
    assert plain != fingerprint("c", lambda tensors, _: tensors[A_WEIGHT].mul_(1.01))


def test_opening_in_two_threads_changes_nothing_that_another_thread_sees():
    def shared_state():
        layer = torch.nn.Linear(1, 1, device="meta")  # which draws no random number
        hooks = type(layer).register_parameter, torch.nn.init.kaiming_uniform_, torch.empty
        return hooks, torch.nn.LayerNorm(1).weight.device, torch.get_default_dtype(), torch.get_rng_state().tolist()

    def open_all():
        return checkpoint_of("demo")["gemma"], shared["gemma"], shared["upsampler"]

    shared, before = checkpoint_of("demo"), shared_state()
    with ThreadPoolExecutor(2) as pool:
        openings = [pool.submit(open_all) for _ in range(2)]
        while wait(openings, timeout=0.001).not_done:
            assert shared_state() == before
    first, second = (opening.result() for opening in openings)
    assert first[1] is second[1] and first[2] is second[2] and shared_state() == before
