import pytest

from tests.support.media_files import numbered, quadrants, tone, write_clip, write_image, write_sound


@pytest.fixture(scope="session")
def _props(tmp_path_factory):
    folder = tmp_path_factory.mktemp("props").resolve()
    for name in ("a.png", "b.png"):
        write_image(folder / name, quadrants())
    write_clip(folder / "drone.mp4", numbered(48))
    for name, seconds in {"song.wav": 9, "line.wav": 1, "long.wav": 12, "blip.wav": 0.2}.items():
        write_sound(folder / name, tone(440, seconds, 8_000, 1), 8_000)
    write_sound(folder / "hush.wav", 0 * tone(440, 1, 8_000, 1), 8_000)
    (folder / "words.lrc").write_text("[00:00.50] Hello\n")
    (folder / "tower.safetensors").write_text("Only the loader reads this.")
    return folder


@pytest.fixture
def props(_props, tmp_path, monkeypatch):
    """A working directory with pictures, sounds, 2 s of footage, subtitles and a LoRA's file."""
    for file in _props.iterdir():
        (tmp_path / file.name).hardlink_to(file)
    monkeypatch.chdir(tmp_path)
    return tmp_path.resolve()
