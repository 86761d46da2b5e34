"""What users stored with a release opens whole in every later one. The files here are never written again."""

import os
import shutil

import av
import pytest

import ltxchain
from tests.support.checkpoints import DATA
from tests.support.outputs import phase_names, reused

FORMAT_1 = DATA / "format-1"
FORMAT_2 = DATA / "format-2"  # of the same script
FORMAT_3 = DATA / "format-3"  # likewise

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


@pytest.mark.filterwarnings("ignore:The picture")
def test_a_format_1_folder_serves_a_draft_and_an_edit(conformance_files, tmp_path):
    shutil.copytree(FORMAT_1 / "work", tmp_path / "w")
    track = ltxchain.Track.read(FORMAT_1 / "film.toml")
    edited = track.replace(retakes=[*track.retakes, {"start": 0, "end": 0.3}])
    with ltxchain.load(**conformance_files, device="cpu") as pipe:
        assert all(reused(pipe.render(track, tmp_path / "draft.mkv", work=tmp_path / "w", draft=True)))
        first, again = (pipe.render(edited, tmp_path / "a.mkv", work=tmp_path / "w") for _ in range(2))
    assert (reused(first), reused(again)) == ([True] * 3 + [False, True], [True] * 5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The picture")
def test_a_format_2_folder_holds_every_stage_and_every_piece(conformance_files, tmp_path, monkeypatch):
    monkeypatch.setattr(av, "__version__", "18.1.1")  # Pieces are keyed by the encoder that made them.
    monkeypatch.setitem(av.library_versions, "libavcodec", (62, 28, 103))
    shutil.copytree(FORMAT_2 / "work", tmp_path / "w")
    with ltxchain.load(**conformance_files, device="cpu") as pipe:
        video = pipe.render(FORMAT_1 / "film.toml", tmp_path / "a.mp4", work=tmp_path / "w")
    assert (video.precision, reused(video)) == ("fp32", [True] * 4)
    assert not {"text", "encode"} & set(phase_names(video))
    assert video.decoded_frames == 0


def test_format_1_embeddings_are_still_this_models(conformance_files, tmp_path):
    stored = ltxchain.ConnectorEmbeds.load(FORMAT_1 / "embeddings.safetensors")
    with ltxchain.load(**conformance_files, device="cpu", precision="fp32") as pipe:
        fresh = pipe.encode("A pier")
    assert (stored.prompt, stored.model) == (fresh.prompt, fresh.model)
    for old, new in ((stored.video, fresh.video), (stored.audio, fresh.audio)):
        assert (old - new).norm() / new.norm() < 0.05  # they were saved in bf16


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The picture")
def test_a_format_3_folder_holds_every_stage(conformance_files, tmp_path):
    shutil.copytree(FORMAT_2 / "work", tmp_path / "w", ignore=shutil.ignore_patterns("ltxchain.*"))
    shutil.copytree(FORMAT_3 / "work", tmp_path / "w", dirs_exist_ok=True)
    with ltxchain.load(**conformance_files, device="cpu", precision="fp32") as pipe:
        video = pipe.render(FORMAT_1 / "film.toml", tmp_path / "a.mp4", work=tmp_path / "w")
    assert reused(video) == [True] * 4
    assert not {"text", "encode"} & set(phase_names(video))


def test_a_format_1_tag_holds_its_script():
    assert ltxchain.info(FORMAT_2 / "clips/001-one.mp4").track["shots"][0]["prompt"]


def test_a_format_2_tag_finds_its_makers_script(monkeypatch):
    assert ltxchain.info(FORMAT_3 / "film.mp4").track is None
    monkeypatch.setenv("XDG_DATA_HOME", str(FORMAT_3 / "data"))
    assert [shot["prompt"] for shot in ltxchain.info(FORMAT_3 / "film.mp4").track["shots"]] == ["A pier"] * 2


def test_a_new_folder_is_not_searched_for_format_1(demo, tmp_path, monkeypatch):
    track = ltxchain.Track(shots=[{"prompt": "a red ball", "frames": 9}], size="64x64")
    monkeypatch.setattr("ltxchain.work.keys.Keys.could_be_format_1", True)
    monkeypatch.setattr("ltxchain.chain.chain.Chain._format_1", lambda *_: pytest.fail("It was searched."))
    demo.render(track, tmp_path / "a.mkv", progress=False)
    assert demo.plan(track, output=tmp_path / "a.mkv").shots[0]["new"] == 0
