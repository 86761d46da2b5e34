import inspect
import json
import pickle
import subprocess
import sys
import tomllib
from dataclasses import FrozenInstanceError
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from ltxchain.base.errors import InputError, Place
from ltxchain.script.parts import Scales
from ltxchain.script.resolve import resolve
from ltxchain.script.schema import LISTS, TABLES
from ltxchain.track.track import Keyframe, Retake, Shot, Track, one_shot
from tests.support.media_files import numbered, quadrants, tone, write_clip, write_image, write_sound
from tests.support.pace import taking_under

SCRIPT = """\
size = "960x544"
fps = 24
seed = 7
audio = "song.wav"

[[shot]]
prompt = '''
 Un café
sous la pluie '''
seconds = 1
image = "é.png"

[[shot]]
prompt = "The stairs"
frames = 8

[[shot]]
prompt = "The lamp"
join = "cut"
video = "clip.mp4"

[[keyframe]]
at = "0:01.5"
image = "é.png"
strength = 0.8

[[retake]]
start = 0.5
end = 1.0
seed = 11
"""


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media").resolve()
    write_image(folder / "é.png", quadrants())
    write_clip(folder / "clip.mp4", numbered(3))
    write_sound(folder / "song.wav", tone(440, 2.01, 8_000, 1), 8_000)
    return folder


@pytest.fixture(autouse=True)
def beside_the_media(media, monkeypatch):
    monkeypatch.chdir(media)


def shot(**fields):
    return {"prompt": "a ball", "seconds": 2} | fields


def read(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Track.read(name)


def test_a_script_resolves_to_frames_and_paths_beside_it(media, tmp_path, monkeypatch):
    (media / "story.toml").write_text(SCRIPT, "utf-8")
    monkeypatch.chdir(tmp_path)
    track = Track.read(media / "story.toml")
    assert (track.size, track.fps, track.seed, track.audio) == ((960, 544), 24, 7, media / "song.wav")
    assert track.frames == 49  # 2.01 s is 48.24 frames, and none of the song is lost.
    assert track.shots == (
        Shot("Un café\nsous la pluie", 0, 24, "cut", media / "é.png", None),
        Shot("The stairs", 24, 32, "continue", None, None, seed=1),
        Shot("The lamp", 32, 49, "cut", None, media / "clip.mp4", seed=2),
    )
    assert track.keyframes == (Keyframe(36, media / "é.png", 0.8),)
    assert track.retakes == (Retake(12, 24, 11, None),)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", "\ufeff" + SCRIPT.replace("\n", "\r\n")),
        ("a.TOML", SCRIPT.replace("= 24", "= 24.0").replace("= 8", "= 8.0").replace("= 1\n", "= 1.0\n")),
        ("a.toml", SCRIPT.replace('"960x544"', "[960, 544]").replace('"0:01.5"', "00:00:01.5")),
        ("a.toml", SCRIPT.replace("960x544", "960 \u00d7 544").replace("]]", "s]]")),
        ("a.toml", SCRIPT.replace("[[shot]]", "[[Shot]]", 2).replace("prompt", "Prompt").replace('"cut"', '"CUT"')),
        ("a.toml", SCRIPT.replace("= 1\n", '= "1s"\n').replace("= 0.5", '= "0,5"').replace("0:01.5", "00:00:01,500")),
        ("a.json", "\ufeff" + json.dumps(tomllib.loads(SCRIPT) | {"window": None}, ensure_ascii=False)),
    ],
    ids=["bom-crlf", "floats", "pair-and-time", "plurals", "capitals", "units-and-commas", "json"],
)
def test_scripts_read_the_same_however_they_are_saved(name, text):
    assert read(name, text) == Track(**tomllib.loads(SCRIPT))


def test_the_worked_example():
    track = Track.read(Path(__file__).parents[2] / "docs/examples/story.toml")
    assert [(shot.start, shot.join) for shot in track.shots] == [(0, "cut"), (96, "continue"), (192, "cut")]


def test_defaults():
    track = one_shot("a ball", seconds=None, size=None, seed=None)
    assert (track.size, track.fps, track.seed, track.frames) == (None, 24, 0, 120)
    assert (track.window, track.overlap, track.stages, track.drift) == (121, 25, 2, 0)
    assert track == Track(shots=[{"prompt": "a ball"}])


def test_a_track_is_an_immutable_value():
    track = one_shot("a ball", size=(np.int64(64), 48.0), seed=2**63 - 1, retakes=[{"start": 0, "end": 5}])
    with pytest.raises(FrozenInstanceError):
        track.seed = 1
    assert {pickle.loads(pickle.dumps(track))} == {track}
    assert repr(track) == f"<Track 'a ball': 5 s, 120 frames at 24 fps, 64x48, 1 shot, 1 retake, seed {2**63 - 1}>"


@pytest.mark.parametrize(
    ("given", "rate"),
    [
        (23.976, "24000/1001"),
        ("23.98", "24000/1001"),
        (29.97, "30000/1001"),
        (30000 / 1001, "30000/1001"),
        ("30000/1001", "30000/1001"),
        (59.94, "60000/1001"),
        (12.5, "25/2"),
        (100 / 3, "100/3"),
        ("2997/100", "2997/100"),
    ],
)
def test_rates_are_exact(given, rate):
    assert one_shot("a", fps=given).fps == Fraction(rate)


@pytest.mark.parametrize(
    ("given", "frames"),
    [
        ("1:06.5", 1596),
        ("1:06,5", 1596),
        ("4,5", 108),
        ("0,500", 12),
        ("5 sec", 120),
        ("1/3", 8),
        ("1:00:01", 86_424),
        ("2.5", 60),
        (14_400, 345_600),
    ],
)
def test_times(given, frames):
    assert one_shot("a", seconds=given).frames == frames


@pytest.mark.slow
def test_ten_thousand_shots_neither_drift_nor_take_long():
    with taking_under(5):
        track = Track(fps=29.97, shots=[shot(seconds=1.1, join="cut", image="é.png")] * 10_000)
    assert track.frames == round(11_000 * Fraction(30000, 1001))
    assert [shot.start for shot in track.shots[1:]] == [shot.end for shot in track.shots[:-1]]


def test_a_shot_in_frames_keeps_them_after_a_half_frame():
    last = Track(fps=25, shots=[shot(seconds=0.5), shot(seconds=None, frames=9)]).shots[1]
    assert last.end - last.start == 9


def test_a_given_length_overrides_the_soundtrack_and_home_is_expanded(media, monkeypatch):
    monkeypatch.setenv("HOME", str(media))
    track = one_shot("a", audio="~/song.wav", seconds=9)
    assert (track.frames, track.audio) == (216, media / "song.wav")


BAD_ARGUMENTS = {
    "prompt": ["", " \n", None, 5, "\udcff"],
    "seconds": [0, -1, 0.01, 14_401, True, float("nan"), float("inf"), "1e999999999", "1:75", "1,500", 10**5000],
    "frames": [0, 1.5, 345_601, "many"],
    "size": ["0x0", "4098x64", "65x64", "64", "8x8x8", 64, [64], [64, True], "9" * 5000 + "x2"],
    "fps": [0, 0.5, 121, "1/0", "1e999999999", False],
    "seed": [-1, 2**63, 0.5, [1]],
    "window": [9, 120, 489, 25],
    "overlap": [0, 24, 121],
    "stages": [0, 3, True],
    "drift": [-0.1, 1.1],
    "steps": [1, 2.5],
    "guidance": [0.5, "high"],
    "negative_prompt": [5],
    "scales": [3, [1]],
    "mix": ["é.png", (np.zeros(9), 0)],
    "reference": ["é.png"],
    "reference_strength": [0, 0.5],
    "image": [np.zeros(3), "gone.png", "song.wav", ".", "", 5, "a\0", "file:///é.png", "x" * 5000, "~nobody-here/a"],
    "video": ["song.wav", "é.png"],
    "audio": ["clip.mp4", "concat:song.wav|song.wav"],
    "keyframes": ["é.png", {"at": 1}, [1]],
}


@pytest.mark.parametrize(("key", "n"), [(key, n) for key, bad in BAD_ARGUMENTS.items() for n in range(len(bad))])
def test_a_bad_argument_gets_one_short_line_that_names_it(key, n):
    with pytest.raises(InputError) as caught:
        one_shot(**{"prompt": "a", key: BAD_ARGUMENTS[key][n]})
    message = str(caught.value)
    assert caught.value.argument == key
    assert key in message and "shot 1" not in message
    assert message.isprintable() and len(message) < 350


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shots": []}, "there is no shot"),
        ({"shots": [shot()] * 10_001}, "10,001 entries, and the limit is 10,000"),
        ({"shots": shot()}, "two brackets"),
        ({"shot": [shot()]}, "both shot and shots"),
        ({"sede": 1}, "unknown key 'sede'; did you mean 'seed'"),
        ({"self": 1}, "unknown key 'self'"),
        ({"prompt": "a"}, "move it into a"),
        ({"shots": [{"promt": "a"}]}, "shot 1: unknown key 'promt'; did you mean 'prompt'"),
        ({"shots": [shot(), {"prompt": "a", "duration": 1}]}, "shot 2: .* did you mean 'seconds'"),
        ({"shots": [shot(fps=30)]}, "shot 1: .* move it to the top"),
        ({"shots": [shot(frames=9)]}, "shot 1: seconds and frames"),
        ({"shots": [shot(), shot(seconds=None)]}, "shot 2: its length is missing"),
        ({"shots": [shot(), shot(seconds=7 / 24)]}, "shot 2: .* 7 of the 8 frames"),
        (
            {"shots": [shot(), shot(join="wipe", image="é.png")]},
            "shot 2: join must be 'continue', 'cut', 'dissolve' or 'fade'",
        ),
        ({"shots": [shot(), shot(image="é.png")]}, "shot 2: image .* 'cut', or use a ..keyframe"),
        ({"shots": [shot(), shot(video="clip.mp4")]}, "shot 2: video cannot"),
        ({"shots": [shot(image="é.png", video="clip.mp4")]}, "shot 1: image and video"),
        ({"shots": [shot(seconds=8000)] * 3}, "shot 2: .* 16000 s, past the limit of 4 hours"),
        ({"audio": "song.wav", "shots": [shot(seconds=3), shot(seconds=None)]}, "audio ends at 2.01 s"),
        ({"keyframes": [{"at": 2, "image": "é.png"}]}, "keyframe 1: .* last frame is at 1.958 s"),
        ({"keyframes": [{"at": 1}]}, "keyframe 1: image is missing"),
        ({"keyframes": [{"at": 1, "image": "é.png", "strength": 0}]}, "keyframe 1: strength"),
        ({"keyframes": [{"at": at, "image": "é.png"} for at in (1, 1.01)]}, "keyframe 2: .* as is keyframe 1"),
        ({"shots": [shot(image="é.png")], "keyframes": [{"at": 0, "image": "é.png"}]}, "as is shot 1"),
        ({"retakes": [{"start": 1, "end": 1}]}, "retake 1: end .* after start"),
        ({"retakes": [{"start": 1, "end": 3}]}, "retake 1: .* use 2 s or less"),
        ({"shots": [shot(), shot(end_image="é.png")]}, "shot 2: unknown key 'end_image'.* at = 'end'"),
        ({"shots": [shot(), shot(imgae="é.png")]}, "shot 2: .* did you mean 'image'"),
        ({"shots": [shot(Prompt="b")]}, "shot 1: prompt is given twice"),
        ({"shots": [shot(seconds="1,500")]}, "could mean 1500 or 1.500"),
        ({"shots": [shot(name="Café"), shot(name="cafe\u0301")]}, "shot 2: name .* is also shot 1's"),
        ({"shots": [shot(name="3-4")]}, "taken for a shot's number"),
        ({"shots": [shot(name="a\nb")], "retakes": [{"shot": "ab"}]}, "name must be one line"),
        ({"shots": [shot(start=1)]}, "shot 1: start must be 0"),
        ({"shots": [shot(), shot(start=3)]}, "shot 2: start is 3 s, but shot 1 ends at 2 s"),
        ({"shots": [shot(), shot(seconds=None), shot(start=1)]}, "shot 3: start .* after that of the shot before"),
        ({"shots": [shot(), shot(seconds=None), shot(start=2.1)]}, "shot 2: the start of shot 3 gives it 2 of the 8"),
        ({"shots": [shot(seconds=None), shot(start="soon")]}, "shot 2: start must be a time"),
        ({"shots": [shot(), shot(seconds=None, audio="gone.wav")]}, "shot 2: audio .* does not exist"),
        ({"shots": [shot(name="intro")], "retakes": [{"shot": "intor"}]}, "retake 1: .* did you mean 'intro'"),
        ({"retakes": [{"shot": 2}]}, "retake 1: shot is 2, and the last is 1"),
        ({"retakes": [{"shot": 0}]}, "its number from 1"),
        ({"retakes": [{"shot": 1, "start": 2}]}, "retake 1: start .* before the end of shot 1"),
        ({"shots": [shot()] * 2, "retakes": [{"shot": 1, "end": 3}]}, "past the end of shot 1; use 2 s or less"),
        ({"shots": [shot()] * 2, "keyframes": [{"shot": 1, "at": 2, "image": "é.png"}]}, "of shot 1; .* at = 'end'"),
        ({"shots": [shot(seconds=8000)], "retakes": [{"shot": 1}] * 3}, "retake 2: .* added up, past the limit"),
        ({"stg": 1}, "move it into the table of scales"),
        ({"scales": {"rescale": 2}}, "scales: rescale must be a number from 0 to 1"),
        ({"scales": {"stg_blocks": [1, -1]}}, "scales: stg_blocks must be a list"),
    ],
)
def test_one_slip_is_one_mistake_with_its_place(fields, message):
    with pytest.raises(InputError, match=message) as caught:
        Track(**{"shots": [shot()]} | fields)
    assert "\n" not in str(caught.value)


def test_keyframes_and_retakes_count_from_their_shot_and_retakes_may_overlap():
    track = Track(
        shots=[shot(), shot(name="Chorus", seed=12), shot()],
        keyframes=[
            {"shot": "chorus", "at": "end", "image": "é.png"},
            {"shot": 2, "at": 0.5, "image": "é.png"},
            {"at": "END", "image": "é.png"},
        ],
        retakes=[{"shot": "chorus"}, {"shot": "3", "start": 1}, {"start": 1, "end": "end"}],
    )
    assert [(shot.name, shot.seed) for shot in track.shots] == [(None, 0), ("Chorus", 12), (None, 2)]
    assert [keyframe.frame for keyframe in track.keyframes] == [60, 95, 143]
    assert track.retakes == (Retake(48, 96), Retake(120, 144), Retake(24, 144))


def test_a_shot_lasts_its_length_or_until_the_next_start_or_as_long_as_its_sound():
    shots = [
        {"prompt": "a", "start": 0, "audio": "song.wav"},
        {"prompt": "b", "start": 3, "audio": "song.wav"},
        {"prompt": "c", "seconds": 1, "audio": "song.wav"},
        {"prompt": "d", "start": 6.04, "audio": "song.wav"},
    ]
    assert [shot.end for shot in Track(audio="song.wav", shots=shots).shots] == [72, 121, 145, 194]


def test_a_flat_track_keeps_the_seed_and_the_sound_for_itself(media):
    track = one_shot("a", seed=5, audio="song.wav", negative_prompt="blur", reference="clip.mp4", scales={"stg": "0"})
    assert track.shots == (Shot("a", 0, 49, "cut", reference=media / "clip.mp4"),)
    assert (track.seed, track.audio, track.negative_prompt) == (5, media / "song.wav", "blur")
    assert track.scales == Scales(stg=0)


def test_a_prompt_may_look_like_any_syntax():
    prompt = "Tick. Tock. " * 40 + "\n[[Shot]]\n" + "a." * 40 + " # ''x"
    script = f"# {'a.' * 40}a '\n[[shot]]\nprompt = '''{prompt}'''\nseconds = 1\n"
    script += f"[[shot]]\nprompt = {json.dumps(prompt)}\nseconds = 1\n"
    assert [shot.prompt for shot in read("a.toml", script).shots] == [prompt, prompt]


def test_mistakes_carry_their_places_as_data():
    with pytest.raises(InputError) as caught:
        Track(fps=0, shots=[shot(), {"promt": "a", "seconds": 1}], keyframe=[{"at": 1}])
    rate, prompt, image = caught.value.mistakes
    assert (rate.place, image.place) == (Place(None, None, "fps"), Place("keyframe", 1, "image"))
    assert (prompt.place, prompt.suggestion) == (Place("shot", 2, "promt"), "prompt")
    assert str(prompt) == f"shot 2: {prompt.problem}"
    with pytest.raises(InputError) as caught:
        read("a.toml", SCRIPT.replace("frames = 8", "frames = 0"))
    assert caught.value.place == Place("shot", 2, "frames")
    assert caught.value.problem.startswith("frames must be")


def test_only_a_relative_path_needs_the_working_directory(media, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert one_shot("a", image=media / "é.png").frames == 120
    for attempt in (lambda: one_shot("a", image="é.png"), lambda: Track.read("a.toml")):
        with pytest.raises(InputError, match="working directory has been removed"):
            attempt()


def test_fields_can_be_checked_without_their_media():
    fields = {"audio": "gone.wav", "shots": [shot(image="gone.png"), shot(seconds=None)]}
    resolve(fields, None)
    with pytest.raises(InputError, match="shot 1: seed must be"):
        resolve(fields | {"shots": [shot(seed=-1)]}, None)


def test_the_signature_and_the_manual_have_every_declared_key():
    lists = [*LISTS, *(f"{name}s" for name in LISTS)]
    assert set(inspect.signature(Track).parameters) == {*TABLES["track"], *lists, "scales", "cast"}
    manual = "".join((Path(__file__).parents[2] / "docs" / page).read_text() for page in ("scripts.md", "guidance.md"))
    assert [name for keys in TABLES.values() for name in keys if f"`{name}`" not in manual] == []


def test_the_keys_load_no_media_library():
    code = (
        "import sys, ltxchain.script.schema, ltxchain.script.arguments; print({'av', 'PIL', 'numpy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).strip() == b"set()"


def test_all_mistakes_come_together():
    script = SCRIPT.replace("seed = 7", "seed = -7").replace("clip", "clap").replace("0:01.5", "1:01.5")
    with pytest.raises(InputError) as caught:
        read("a.toml", script + "[[retake]]\nstart = 0\nend = 0\n")
    heading, *lines = str(caught.value).splitlines()
    assert heading == "'a.toml' has 4 mistakes:"
    assert [line.split()[:2] for line in lines] == [
        ["seed", "must"],
        ["shot", "3:"],
        ["keyframe", "1:"],
        ["retake", "2:"],
    ]
    assert caught.value.argument == "seed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "seed: 1", "must end in .toml, .json or .csv"),
        ("a.toml", "", "is empty"),
        ("a.toml", "#" * (2**20 + 1), "limit of 1 MB"),
        ("a.toml", SCRIPT.encode("cp1252"), r"not UTF-8 \(line 8\)"),
        ("a.toml", SCRIPT.encode("utf-16"), "not UTF-8"),
        ("a.toml", "seed = 1\nsize = 960x960\n", "line 2.* in quotes"),
        ("a.toml", 'audio = "C:\\Users\\a.wav"\n', "with / in place of"),
        ("a.toml", "audio = \u201ca.wav\u201d\n", "straight quotes"),
        ("a.toml", "seed =\u00a07\n", "no-break space"),
        ("a.toml", 'prompt = "She says "hello""\n', "holds quotes in triple quotes"),
        ("a.toml", "prompt = 'It's late'\n", "holds quotes in triple quotes"),
        ("a.toml", 'prompt = "A ball\nthat bounces"\n', "several lines in triple quotes"),
        ("a.toml", "```toml\nseed = 1\n```\n", "remove the lines of ```"),
        ("a.toml", "seed = 1\rfps = 25\r", "LF or CRLF"),
        ("a.toml", "seconds = 5s\n", "plain number"),
        ("a.toml", "seconds = 4,5\n", "decimals with a point"),
        ("a.toml", "[shot]\nprompt = 'a'\n[shot]\n", "two brackets"),
        ("a.toml", '[[shot]]\nprompt = "a"\nimage = "C:\\temp\\new.png"', "shot 1: image .* with / in place of"),
        ("a.toml", "a" + '."b c"' * 100_000 + " = 1", "nested too deeply"),
        ("a.toml", '"\\' * 400_000, "not valid TOML"),
        ("a.json", '{"prompt": "She says "hello""}', "write a quote within text as"),
        ("a.toml", "seed = 1\nseed = 2\n", "line 2"),
        ("a.toml", "seed = " + "9" * 9999, "thousands of digits"),
        ("a.toml", "a" + ".a" * 400_000 + " = 1", "nested too deeply"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '{"seed": 1, "seed": 2}', "'seed' is given 2 times"),
        ("a.json", '{"seed": 1,\n}', "line 2.* comma"),
        ("a.json", "[]", "one object"),
        ("a.json", '{"shot": [{"prompt": "a", "seconds": 1e999999999}]}', "shot 1: seconds must be a time"),
        ("a.json", json.dumps({f"k{n}": 1 for n in range(50_000)}), "and 49,801 more"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_file_that_is_no_script_is_refused_with_its_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)
