"""Prompts travel only on request, and then only those that a file depends on."""

import stat
from pathlib import Path

import numpy as np
import pytest

from ltxchain import InputError, LtxchainWarning, Track, info
from ltxchain.demo import scenes
from ltxchain.output import private_scripts
from tests.support.media_files import tone, write_image, write_sound
from tests.support.outputs import GREEN, RED

pytestmark = [pytest.mark.usefixtures("two_steps"), pytest.mark.filterwarnings("ignore:The picture")]

SECRET = {"prompt": "SECRET ending", "frames": 9, "join": "cut"}
TRACK = Track(shots=[{"prompt": RED, "frames": 9}, SECRET], size="32x32", stages=1)


@pytest.fixture(autouse=True)
def _on_a_machine_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))


def test_by_default_the_script_stays_with_its_maker(demo, tmp_path, monkeypatch):
    for name in ("a.gif", "a.mp4"):
        demo.render(TRACK, name, work="w", clips="edit", preview="dailies", progress=False)
    demo.takes(TRACK, "takes", shot=1, n=1, work="w", progress=False)
    files = [Path("a.gif"), Path("a.mp4"), *(p for name in ("edit", "dailies", "takes") for p in Path(name).iterdir())]
    assert not [path for path in files if b"SECRET" in path.read_bytes() or b" ball " in path.read_bytes()]
    assert "SECRET" in info("a.gif").script and info("edit/002-shot-2.mp4").shots == [2]
    kept = private_scripts.folder()
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (kept, *kept.iterdir())} == {0}

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "elsewhere"))
    found = info("a.mp4")
    assert (found.model, found.track) == ("demo", None) and "stayed with its maker" in repr(found)
    with pytest.raises(InputError, match="--tags"):
        found.save_script("again.toml")


def test_no_tags_stores_nothing(demo):
    demo.render(TRACK, "a.mp4", tags=False, clips="edit", progress=False)
    assert not Path("home").exists()


def test_a_script_is_saved_as_utf8_and_replaces_nothing(demo):
    track = TRACK.replace(shots=[{"prompt": f"{RED} caf\u00e9", "frames": 9}])
    made = info(demo.render(track, "a.mp4", progress=False))
    assert Track.read(made.save_script("again.toml")) == track
    with pytest.raises(InputError, match="must be a new file"):
        made.save_script("again.toml")


def test_a_script_that_cannot_be_kept_or_embedded_costs_only_a_warning(demo, monkeypatch):
    Path("home").write_text("in the way")
    monkeypatch.setattr("ltxchain.output.tagging.MOST_TAG_BYTES", 100)
    with pytest.warns(LtxchainWarning):
        video = demo.render(TRACK, "a.mp4", tags=True, progress=False)
    assert [word for word in ("too long for tags", "cannot be kept") if word not in " ".join(video.warnings)] == []
    assert info(video).track is None


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:audio")
@pytest.mark.parametrize("has_song", [False, True])
def test_an_embedded_excerpt_holds_what_renders_it_and_no_more(demo, tmp_path, monkeypatch, has_song):
    picture = scenes.draw_frame("red", "black", (0.3, 0.3))
    shots = [SECRET, {"prompt": RED, "frames": 20, "join": "cut"}, {"prompt": GREEN, "frames": 260}]
    track = TRACK.replace(
        shots=[*shots, SECRET | {"join": "continue"}, SECRET],
        audio=write_sound(tmp_path / "song.wav", tone(301, 13)) if has_song else None,
        keyframes=[
            {"shot": 2, "at": 0.5, "image": write_image(tmp_path / "pose.png", picture)},
            {"shot": 5, "at": 0, "image": write_image(tmp_path / "SECRET.png", picture)},
        ],
        retakes=[{"start": 0.1, "end": 0.7, "seed": 3}, {"shot": 5, "start": 0.1, "prompt": "SECRET retake"}],
    )
    video = demo.render(track, "part.mkv", shots=2, tags=True, progress=False)
    assert b"SECRET" not in video.path.read_bytes() and not Path("home").exists()
    made = info(video)
    again = demo.render(made.save_script("again.toml"), "again.mkv", shots=made.shots, progress=False)
    assert np.array_equal(again.read_frames(), video.read_frames())


def test_a_clip_tells_nothing_of_the_shots_that_dissolve_into_it(demo):
    dissolve = {"frames": 9, "join": "dissolve", "transition": 0.2}
    shots = [{"title": "SECRET card", "frames": 9}, dissolve | {"prompt": RED}, dissolve | {"title": "SECRET end"}]
    video = demo.render(TRACK.replace(shots=shots, handles=0.2), "a.mkv", shots=2, clips="e", tags=True, progress=False)
    assert "SECRET card" in info(video).script
    assert b"SECRET" not in Path("e/002-shot-2.mkv").read_bytes() and RED in info("e/002-shot-2.mkv").script
