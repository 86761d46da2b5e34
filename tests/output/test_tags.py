"""What a file says of how it was made."""

import json
import subprocess
import sys
import tomllib
from fractions import Fraction

import pytest
from PIL import Image

from ltxchain import InputError, Track
from ltxchain.media.joining import join_pieces
from ltxchain.media.writer import VideoWriter
from ltxchain.output.tags import Info, embedded_tag, info, with_base_names
from tests.support.media_files import numbered

CODES = "\x1b[2J \x9b2J \u202e"


def made(track, **changes):
    facts = {"version": "1.0", "model": "demo", "loras": [], "precision": "fp32", "options": {}}
    return Info(
        **facts | {"draft": False, "shots": None, "track": with_base_names(track.to_dict(), (64, 48))} | changes
    )


def tagged(folder, text):
    with VideoWriter(folder / "piece.mp4", (64, 48), Fraction(24)) as piece:
        piece.write(numbered(1))
    join_pieces(folder / "film.mp4", ".mp4", [folder / "piece.mp4"], Fraction(24), [], 48_000, tags=text)
    return folder / "film.mp4"


def edited(**changes):
    return json.dumps(json.loads(embedded_tag(made(Track(shots=[{"prompt": "a ball"}])))) | changes)


def test_the_script_comes_back_with_every_seed_and_with_base_names(tmp_path):
    images = [tmp_path / "private" / name for name in ("pose.png", "other/Pose.png", "~me.png")]
    for image in images:
        image.parent.mkdir(exist_ok=True)
        Image.new("RGB", (8, 8)).save(image)
    track = Track(
        fps="24000/1001",
        shots=[
            {"prompt": 'say "hi"\n\\', "seconds": 1.3, "image": images[0]},
            {"prompt": "b", "frames": 20, "seed": 7},
        ],
        keyframes=[{"at": 0.5 + number / 4, "image": image} for number, image in enumerate(images)],
    )
    path = tagged(tmp_path, embedded_tag(made(track, loras=[{"file": "my style.safetensors", "strength": 0.5}])))
    assert b"private" not in path.read_bytes()

    script = info(path).script
    assert script.splitlines()[0].endswith("--model demo --precision fp32 --lora 'my style.safetensors:0.5'")
    fields = tomllib.loads(script)
    assert [shot["seed"] for shot in fields["shot"]] == [0, 7] and fields["size"] == "64x48"
    names = [keyframe["image"] for keyframe in fields["keyframe"]]
    assert names == ["pose.png", "Pose-2.png", "./~me.png"] and fields["shot"][0]["image"] == "pose.png"

    for name in names:
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    (tmp_path / "again.toml").write_text(script)
    again = Track.read(tmp_path / "again.toml")
    assert [(shot.prompt, shot.end) for shot in again.shots] == [(shot.prompt, shot.end) for shot in track.shots]
    assert again.fps == track.fps


def test_tags_are_shown_as_text(tmp_path):
    track = Track(shots=[{"prompt": f"a {CODES} ball"}])
    found = info(tagged(tmp_path, embedded_tag(made(track, model=f"{CODES}\nseed = 5", options={"recipe": CODES}))))
    assert all(line.isprintable() for text in (repr(found), found.script) for line in text.split("\n"))
    fields = tomllib.loads(found.script)
    assert fields["shot"][0]["prompt"] == track.shots[0].prompt and fields.get("seed", 0) == 0
    assert json.loads(json.dumps(found.to_dict()))["model"] == f"{CODES}\nseed = 5"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "has no tags"),
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "not a table"),
        (edited(format=3), "format is 3.*upgrade"),
        (edited(model=["a"]), "model cannot be"),
        (edited(loras=[{"file": "a"}]), "loras cannot be"),
        (edited(shots=[2]), "shots cannot be"),
        (edited(track={"fps": 0, "shots": [{"prompt": "a"}]}), "their script: fps must be"),
        (edited(track={"shots": [{"prompt": "a", "image": "/home/me/a.png"}]}), "only a file's base name"),
        (edited(track={"Shot": [{"prompt": "a", "Image": "../a.png"}]}), "only a file's base name"),
        (edited(track={"audio": "~/a.wav", "shots": [{"prompt": "a"}]}), "only a file's base name"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_wrong_tags_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        info(tagged(tmp_path, text))


def test_reading_tags_needs_no_torch(tmp_path):
    code = "import sys; from ltxchain.output.tags import info; info(sys.argv[1]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, tagged(tmp_path, edited())], check=True)
