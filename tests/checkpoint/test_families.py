"""LTX-2.5's real names, the published files as a plan sees them, and which recipe a model's files call for."""

import json
import shutil

import pytest
import torch
from safetensors.torch import save_file

import ltxchain
from ltxchain.checkpoint import downloads
from ltxchain.checkpoint.families import FP8_MODEL, LTX_2_3, LTX_2_5, family_of
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.published import described
from ltxchain.checkpoint.skeletons import translate
from ltxchain.recipe import ANCESTRAL
from tests.support.checkpoints import DEMO, REAL, REAL_25, checkpoint_of, read_table, write_real_headers_25

COMPONENTS = "transformer", "connectors", "vae", "audio_vae", "vocoder", "upsampler", "gemma"
WEIGHT = "transformer_blocks.1.attn1.to_q.weight"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_real_headers_25(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def real(files):
    return checkpoint_of(str(files["model"]))


@pytest.fixture(autouse=True)
def _nothing_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


def write_lora(path, **metadata):
    module = f"diffusion_model.{WEIGHT.removesuffix('.weight')}"
    save_file(
        {f"{module}.lora_A.weight": torch.ones(1, 128), f"{module}.lora_B.weight": torch.ones(128, 1)}, path, metadata
    )
    return str(path)


@pytest.mark.slow
def test_every_real_tensor_of_2_5_has_its_place_on_meta(real, files):
    rows = [row for row in read_table(REAL_25 / "tensors.tsv.gz") if row["component"] not in ("unused", "tokenizer")]
    placed = {(stored.name, key) for name in COMPONENTS for key, stored in real[name].tensors.items()}
    assert placed == {(row["official_name"], row["diffusers_name"]) for row in rows}
    for name, billions in {"transformer": 18.99, "connectors": 3.17, "gemma": 11.91}.items():
        parameters = list(real[name].skeleton.parameters())
        assert all(parameter.is_meta for parameter in parameters)
        assert round(sum(parameter.numel() for parameter in parameters) / 1e9, 2) == billions
    computed = [buffer for name, buffer in real["gemma"].skeleton.named_buffers() if name not in real["gemma"].tensors]
    assert len(computed) == 5 and not any(buffer.is_meta for buffer in computed)
    assert {file.path for file in real.files_for(COMPONENTS)} == set(files.values())
    assert (real.family.recipe, real.family.image_crf, real.guided) == (ANCESTRAL, 18, False)


@pytest.mark.slow
def test_the_config_of_2_5_agrees_with_diffusers(real):
    expected = json.loads((REAL_25 / "diffusers-configs.json").read_text())["transformer"]
    config = translate("transformer", real.file)
    assert config.items() <= expected.items()
    assert {key: real["transformer"].skeleton.config[key] for key in expected} == expected


@pytest.mark.slow
def test_2_5_refuses_another_gemma_with_the_file_to_get(files, real_files, tmp_path):
    stock = tmp_path / "gemma4.safetensors"
    config = json.loads((REAL_25 / "gemma-config.json").read_text())
    del config["gemma_version"]
    save_file(
        {"model.layers.0.pre_feedforward_layernorm.weight": torch.ones(1)}, stock, {"gemma_config": json.dumps(config)}
    )
    for given, problem in [(real_files["text_encoder"], "is a Gemma 3 model"), (stock, "is not the fine-tune")]:
        with pytest.raises(ltxchain.InputError, match=f"{problem}.*{LTX_2_5.text_encoder}"):
            checkpoint_of(str(files["model"]), str(given))


@pytest.mark.slow
def test_the_files_that_a_plan_assumes_are_the_real_ones():
    def listed(file):
        return {(name, tensor.shape, tensor.dtype.itemsize) for name, tensor in file.stored.items()}

    def expected(rows):
        sizes = {"F32": 4, "BF16": 2, "U8": 1}
        return {(row["official_name"], tuple(map(int, row["shape"].split("x"))), sizes[row["dtype"]]) for row in rows}

    def opened(file):
        return TensorFile(described(file), "model")

    rows = read_table(REAL_25 / "tensors.tsv.gz")
    assert listed(opened(LTX_2_3.model)) == expected(read_table(REAL / "model-tensors.tsv.gz"))
    assert listed(opened(LTX_2_5.model)) == expected(row for row in rows if row["file"] == "transformer")
    assert opened(LTX_2_5.distilled_lora).nbytes == 2 * 4_449_681_408
    for file, gigabytes in {FP8_MODEL: 29.5, LTX_2_5.text_encoder: 26.2, LTX_2_5.video_vae: 1.45}.items():
        assert opened(file).nbytes / 1e9 == pytest.approx(gigabytes, rel=0.003)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "gigabytes"), [("ltx-2.3", 71.5), ("ltx-2.5-dev", 79.9)])
def test_a_named_model_opens_for_a_plan_with_no_network(name, gigabytes):
    checkpoint = checkpoint_of(name, planning=True)
    assert checkpoint.guided == name.endswith("-dev") and not checkpoint.can_tokenize_offline
    files = checkpoint.files_for(COMPONENTS, ["distilled"] * checkpoint.guided)
    assert downloads.missing(files) == files
    assert round(sum(file.nbytes for file in files) / 1e9, 1) == gigabytes
    if checkpoint.guided:
        assert len(checkpoint.transformer_with(("distilled",)).adapters) == 1660


def test_a_dev_file_is_guided_only_when_asked(tmp_path):
    dev = str(shutil.copy(DEMO, tmp_path / "ltx-2.3-22b-dev-fp8.safetensors"))
    lora = write_lora(tmp_path / "distilled-lora.safetensors")
    with pytest.raises(ltxchain.InputError, match=r"is a dev checkpoint.*--recipe guided"):
        checkpoint_of(dev)
    assert not checkpoint_of(dev, loras=[(lora, 0.5)]).guided
    assert checkpoint_of(dev, distilled_lora=lora).guided
    guided = checkpoint_of(dev, recipe="guided")
    assert guided.guided
    with pytest.raises(ltxchain.InputError, match="Give one with --distilled-lora"):
        guided.transformer_with(("distilled",))


@pytest.mark.parametrize(
    "name",
    [
        "finetune_dev_fp8mixed",
        "ltx-2.3-22b-dev (1)",
        "ltx-2.3-22b-dev copy",
        "dev",
        "LTX 2.3 DEV",
        "ltx2322bdev",
        "myFinetuneDevV2",
        "ltx23_devfp8",
        "ltx-2.3-undistilled",
        "ltx-2.3-dev-non-distilled",
    ],
)
def test_a_dev_file_is_known_however_its_name_is_written(tmp_path, name):
    with pytest.raises(ltxchain.InputError, match=r"is a dev checkpoint.*--recipe guided.*--recipe distilled"):
        checkpoint_of(str(shutil.copy(DEMO, tmp_path / f"{name}.safetensors")))


@pytest.mark.parametrize(
    "name", ["ltx_DEVIL", "medvedev-developed", "dev/model", "dev_with_distilled", "grade-distilled"]
)
def test_other_names_are_distilled_models(tmp_path, name):
    (tmp_path / "dev").mkdir()
    assert not checkpoint_of(str(shutil.copy(DEMO, tmp_path / f"{name}.safetensors"))).guided


def test_a_version_is_read_whatever_follows_its_number(tmp_path):
    def family(version):
        save_file({"a": torch.ones(1)}, tmp_path / "f", {"model_version": version})
        return family_of(TensorFile(tmp_path / "f", "model"))

    assert all(family(version) is LTX_2_3 for version in ("2.3", "2.3-rc1", "2.3rc1", "2.3.0-rc1", "v2.3", "2.3+mine"))
    assert family("2.5-rc2") is LTX_2_5
    for version in ("2.30", "2.0-rc1", "12.3", "rc1"):
        with pytest.raises(ltxchain.InputError, match=f"is LTX version '{version}', which is not supported"):
            family(version)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("ltx-2.3", {"recipe": "guided"}, "is a distilled model.*'ltx-2.3-dev'"),
        ("ltx-2.3-dev", {"recipe": "distilled"}, "is a dev checkpoint"),
        ("demo", {"distilled_lora": "any.safetensors"}, "is for stage 2 of the guided recipe"),
    ],
)
def test_a_recipe_that_would_spoil_the_film_is_refused(model, options, message):
    with pytest.raises(ltxchain.InputError, match=message):
        checkpoint_of(model, planning=True, **options)


def test_each_stage_has_its_own_loras_on_one_skeleton(tmp_path):
    style, distilled = (write_lora(tmp_path / name, name=name) for name in ("style", "distilled"))
    control = write_lora(tmp_path / "control", reference_downscale_factor="2")
    checkpoint = checkpoint_of(
        "demo", loras=[(style, 1.0)], recipe="guided", distilled_lora=distilled, ic_lora=(control, 0.5)
    )
    stages = [checkpoint.transformer_with(roles) for roles in ((), ("reference",), ("distilled",))]
    assert [[(a.file.name, a.strength) for a in stage.adapters[WEIGHT]] for stage in stages] == [
        [("style", 1)],
        [("style", 1), ("control", 0.5)],
        [("style", 1), ("distilled", 1)],
    ]
    assert stages[0] is checkpoint["transformer"] and stages[0].skeleton is stages[1].skeleton
    assert len({stage.fingerprint for stage in stages}) == 3 and checkpoint.reference_factor == 2
    assert [file.name for file in checkpoint.files_for(["transformer"], ["reference"])] == [
        DEMO.name,
        "style",
        "control",
    ]


@pytest.mark.slow
def test_three_minutes_of_2_5_fit_a_16_gib_card_by_an_offline_plan():
    assert ltxchain.plan(model="ltx-2.5", seconds=180, size="960x960", vram="16GiB", ram="32GiB").fits


@pytest.mark.slow
def test_a_plan_for_a_real_model_says_when_there_is_no_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    (notice,) = ltxchain.plan(seconds=1).notices
    assert "needs a CUDA GPU, and none was found" in notice
    assert ltxchain.plan(seconds=1, vram="16GiB").notices == []
