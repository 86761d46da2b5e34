"""What users stored with a release opens whole in every later one. The files here are never written again."""

import os
import shutil

import pytest

import ltxchain
from tests.checkpoints import DATA
from tests.outputs import phase_names, reused

FORMAT_1 = DATA / "format-1"

pytestmark = pytest.mark.skipif(
    "LTXCHAIN_CONFORMANCE" in os.environ, reason="they were made with the bundled set's model"
)


@pytest.mark.filterwarnings("ignore:The picture")
def test_a_format_1_script_finds_all_of_its_work(conformance_files, tmp_path):
    shutil.copytree(FORMAT_1 / "work", tmp_path / "a.mkv.work")
    with ltxchain.load(**conformance_files, device="cpu") as pipe:
        video = pipe.render(FORMAT_1 / "film.toml", tmp_path / "a.mkv")
    assert (video.frames, video.precision, reused(video)) == (39, "bf16", [True] * 4)
    assert not {"text", "encode"} & set(phase_names(video))


def test_format_1_embeddings_are_still_this_models(conformance_files, tmp_path):
    stored = ltxchain.ConnectorEmbeds.load(FORMAT_1 / "embeddings.safetensors")
    with ltxchain.load(**conformance_files, device="cpu", precision="fp32") as pipe:
        fresh = pipe.encode("A pier")
    assert (stored.prompt, stored.model) == (fresh.prompt, fresh.model)
    for old, new in ((stored.video, fresh.video), (stored.audio, fresh.audio)):
        assert (old - new).norm() / new.norm() < 0.05  # they were saved in bf16
