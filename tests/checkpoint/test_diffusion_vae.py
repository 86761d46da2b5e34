"""LTX-2.5's diffusion VAE and the files of its detailed recipe: their real names, and which are found or fetched."""

import os

import pytest

import ltxchain
from ltxchain.checkpoint import downloads
from ltxchain.checkpoint.families import LTX_2_5
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.published import described
from ltxchain.work.sources import Sources
from tests.support.checkpoints import REAL_25, checkpoint_of, read_table, write_real_headers_25

pytestmark = pytest.mark.slow

CONV, DIFFUSION = LTX_2_5.video_vae.name, LTX_2_5.diffusion_vae.name


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_real_headers_25(folder)
    return folder


@pytest.fixture(autouse=True)
def _nothing_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture(scope="module")
def both(folder):
    return checkpoint_of(str(folder / LTX_2_5.model.name))


@pytest.fixture(scope="module")
def only_diffusion(folder, tmp_path_factory):
    """As Lightricks' quick start leaves a folder."""
    other = tmp_path_factory.mktemp("quick-start")
    for path in folder.glob("*/*"):
        if path != folder / CONV:
            (other / path.parent.name).mkdir(exist_ok=True)
            os.link(path, other / path.relative_to(folder))
    return checkpoint_of(str(other / LTX_2_5.model.name))


def test_every_real_tensor_has_its_place_on_meta(only_diffusion):
    rows = read_table(REAL_25 / "diffusion-vae-tensors.tsv.gz")
    halves = [only_diffusion[name] for name in ("vae", "diffusion_decoder")]
    assert len(rows) == 396
    assert {stored.name for half in halves for stored in half.tensors.values()} == {r["official_name"] for r in rows}
    for half in halves:
        assert half.skeleton.state_dict().keys() == half.tensors.keys()
        assert all(parameter.is_meta for parameter in half.skeleton.parameters())
    assumed = TensorFile(described(LTX_2_5.diffusion_vae), "diffusion_vae")
    assert {name.removeprefix("vae."): "x".join(map(str, t.shape)) for name, t in assumed.stored.items()} == {
        row["official_name"]: row["shape"] for row in rows
    }


def test_with_both_files_the_convolutional_one_is_the_default_and_decodes_drafts(both, folder):
    assert [both[name].files[0].path for name in ("vae", "diffusion_decoder")] == [folder / CONV, folder / DIFFUSION]
    assert [both.decoder_for(name) for name in (None, "conv", "diffusion")] == ["conv", "conv", "diffusion"]
    assert both.decoder_for("diffusion", draft=True) == "conv"


def test_with_only_the_diffusion_file_it_decodes_everything(only_diffusion):
    assert only_diffusion.decoder_for(None) == only_diffusion.decoder_for(None, draft=True) == "diffusion"
    assert not downloads.missing(only_diffusion.files_for(["vae", "diffusion_decoder"]))
    with pytest.raises(ltxchain.InputError, match=f"has only the diffusion decoder.*--video-vae {LTX_2_5.video_vae}"):
        only_diffusion.decoder_for("conv")


def test_a_folder_that_was_begun_with_one_vae_keeps_its_keys_with_the_other(both, only_diffusion, tmp_path):
    def key(checkpoint, work):
        work.mkdir(exist_ok=True)
        sources = Sources(work)
        sources.record(checkpoint, checkpoint["vae"].files, encodes_prompts=False, at_once=False)
        return sources.encoder_key(checkpoint)

    first = key(both, tmp_path / "a")
    assert first == both["vae"].fingerprint == key(only_diffusion, tmp_path / "a") == key(both, tmp_path / "a")
    assert first != key(only_diffusion, tmp_path / "b") == key(both, tmp_path / "b")


def test_the_published_model_fetches_only_the_vae_that_it_needs():
    checkpoint = checkpoint_of("ltx-2.5", planning=True, decoder="diffusion", recipe="detailed")
    (file,) = downloads.missing(checkpoint.files_for(["vae", "diffusion_decoder"]))
    assert str(file.location) == str(LTX_2_5.diffusion_vae)
    (detail,) = checkpoint.branches.chosen(["detail"], {})
    assert checkpoint.is_detailed(None) and not checkpoint.is_detailed("distilled")
    assert (str(detail.file.location), detail.strength) == (str(LTX_2_5.detail_lora), 0.5)


@pytest.mark.parametrize(
    ("model", "options", "problem"),
    [
        ("demo", {"decoder": "diffusion"}, "diffusion decoder is LTX-2.5's, and 'model.safetensors' is LTX-2.3"),
        ("ltx-2.3", {"recipe": "detailed"}, "detailed recipe is for LTX-2.5, and .* is LTX-2.3.*--model ltx-2.5"),
        ("ltx-2.5-dev", {"recipe": "detailed"}, "is a dev checkpoint, and the detailed recipe is for a distilled one"),
        ("ltx-2.5", {"recipe": "detailed", "ic_lora": "demo"}, "cannot go with an IC-LoRA"),
    ],
)
def test_what_cannot_go_with_them_is_refused_by_name_with_no_network(model, options, problem):
    with pytest.raises(ltxchain.InputError, match=problem):
        checkpoint_of(model, planning=True, **options)
