"""Changing, saving and pinning a track, choosing its shots, and the warnings about it."""

import json
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ltxchain import InputError, Track
from ltxchain.track.advice import advice
from ltxchain.track.names import file_stems, select_shots
from ltxchain.track.pinning import film_record, match_shots, moved_shots, seeds_in_use, seeds_to_pin, write_pins
from ltxchain.track.track import media_of, one_shot, with_shot_seed
from ltxchain.track.windows import plan_runs
from tests.support.media_files import numbered, quadrants, tone, write_clip, write_image, write_sound
from tests.support.pace import taking_under

RATES = [12, 23.976, 24, 25, "2997/100", Fraction(100, 3), 59.94, 120]


@pytest.fixture(autouse=True)
def media(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image(Path("~a.png"), quadrants())
    write_sound(Path("song.wav"), tone(440, 2.01, 8_000, 1), 8_000)


def film(*prompts, **fields):
    shots = [{"seconds": 1} | (shot if isinstance(shot, dict) else {"prompt": shot}) for shot in prompts]
    return Track(shots=shots, **fields)


def full_track(fps):
    return Track(
        size=(96, 64),
        fps=fps,
        mix="song.wav",
        steps=12,
        guidance=2.5,
        negative_prompt="",
        scales={"stg": 0, "stg_blocks": [3, 1]},
        shots=[
            {"prompt": 'She says "hi"\\\n\x7f\x1b 🎬', "seconds": Fraction(4, 3), "image": "./~a.png"},
            {"prompt": "b", "frames": 31, "name": "verse", "seed": 2**63 - 1},
            {"prompt": "c", "audio": "song.wav", "reference": write_clip(Path("pose.mp4"), numbered(3))},
            {"prompt": "d", "join": "cut"},
            {"prompt": "e", "start": 9.1, "seconds": 1.1},
        ],
        keyframes=[{"shot": "verse", "at": "end", "image": "./~a.png"}, {"at": 0.77, "image": "./~a.png"}],
        retakes=[{"shot": 2, "seed": 0}, {"start": 0.3, "end": 7, "prompt": "f"}],
    )


@pytest.mark.parametrize("fps", RATES)
def test_a_track_comes_back_equal_by_every_route(fps):
    track = full_track(fps)
    parts = {"shots": track.shots, "keyframes": track.keyframes, "retakes": track.retakes, "scales": track.scales}
    Path("scripts").mkdir()
    assert track.replace() == track.replace(**parts) == track
    assert Track(**json.loads(json.dumps(track.to_dict()))) == Track(**track.to_dict() | parts) == track
    for name in ("a.toml", "a.json", "scripts/a.toml", "scripts/../b.toml"):
        assert Track.read(track.save(name)) == track
    assert 'mix = "../song.wav"' in Path("scripts/a.toml").read_text("utf-8")
    assert {path.name for path in media_of(track)} == {"~a.png", "song.wav", "pose.mp4"}


def test_a_flat_track_comes_back_equal():
    track = one_shot("a", audio="song.wav", seed=4, image="./~a.png", keyframes=[{"at": "end", "image": "./~a.png"}])
    assert Track(**track.to_dict()) == track


def test_another_rate_keeps_the_times():
    track = film("a", {"prompt": "b", "seconds": None, "frames": 48}, retakes=[{"start": 0.5, "end": 2}])
    for faster in (track.replace(fps=60), track.replace(fps=60, shots=track.shots, retakes=track.retakes)):
        assert [(part.start, part.end) for part in (*faster.shots, *faster.retakes)] == [(0, 60), (60, 180), (30, 120)]
    assert faster.replace(fps=None) == track


def test_shots_keep_their_seeds_and_keyframes_when_they_move():
    track = film("a", {"prompt": "b", "name": "b"}, keyframes=[{"shot": "b", "at": 0.5, "image": "./~a.png"}])
    longer = track.replace(shot=[{"prompt": "new", "seconds": 2, "seed": 9}, *track.shots])
    assert [shot.seed for shot in longer.shots] == [9, 0, 1]
    assert longer.keyframes[0].frame == track.keyframes[0].frame + 48
    other_take = with_shot_seed(track, 1, 7)
    assert [shot.seed for shot in other_take.replace().shots] == [shot.seed for shot in other_take.shots] == [0, 7]
    with pytest.raises(InputError, match="did you mean 'seed'"):
        track.replace(sede=1)


def test_settings_go_over_the_script_s():
    Path("film").mkdir()
    Path("film/a.toml").write_text("Seed = 1\nfps = 30\n[[shot]]\nprompt = 'a'\n")
    track = Track.read("film/a.toml", seed="5", size="64x32", fps=None, audio="song.wav")
    assert (track.seed, track.size, track.fps, track.frames) == (5, (64, 32), 30, 61)
    with pytest.raises(InputError, match=r"^size must be even"):
        Track.read("film/a.toml", size="65x32")


def test_pictures_and_sounds_from_python_are_saved_beside_the_script():
    pixels = quadrants()
    shots = [{"prompt": "a", "image": Image.fromarray(pixels), "audio": (np.zeros(16_000, np.float32), 8_000)}]
    track = Track(shots=shots, keyframes=[{"at": 1, "image": pixels[::-1]}])
    Path("film").mkdir()
    saved = Track.read(track.save("film/a.toml"))
    assert saved.frames == 48
    assert {path.parent for path in media_of(saved)} == {Path("film").resolve()}
    assert np.array_equal(Image.open(saved.shots[0].image), pixels)
    assert np.array_equal(Image.open(saved.keyframes[0].image), pixels[::-1])


def test_a_failed_save_leaves_the_old_script():
    before = film("a").save("a.toml").read_bytes()
    for track, name, message in [
        (film("a" * 2**20), "a.toml", "limit of 1 MB"),
        (film("b"), "gone/a.toml", "cannot be written"),
        (film("b"), "a.txt", "must end in .toml or .json"),
    ]:
        with pytest.raises(InputError, match=message):
            track.save(name)
    assert Path("a.toml").read_bytes() == before
    assert len(list(Path().iterdir())) == 3


def named(*names):
    return film(*({"prompt": "a", "name": name} for name in names))


@pytest.mark.parametrize(
    ("spec", "indexes"),
    [
        ("3-4", [2, 3]),
        (" 4, 1 ,1,", [0, 3]),
        ("CHORUS", [2]),
        (" All", [0, 1, 2, 3, 4]),
        ("pre-chorus", [1]),
        ("pre-chorus-4", [1, 2, 3]),
        ("go, go", [4]),
        (2, [1]),
        (range(1, 3), [0, 1]),
        (np.array([2.0, 5.0]), [1, 4]),
        (["chorus", 1, "4\N{EN DASH}5"], [0, 2, 3, 4]),
    ],
)
def test_shots_are_chosen_by_number_range_and_name(spec, indexes):
    assert select_shots(named(None, "pre-chorus", "chorus", None, "go, go"), spec) == indexes


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("0", "number from 1"),
        ("1-999999999", "from 1 to 2"),
        (range(1, 10**12), "no shot 3"),
        ("2-1", "runs backwards"),
        ("chrous", "did you mean 'chorus'"),
        ("\x1b[0m", r"named '\\x1b\[0m' \(there are \['chorus'\]\)"),
        (" , ", "names no shot"),
        (1.5, "not 1.5"),
        (True, "not True"),
    ],
)
def test_a_wrong_choice_of_shots_says_why(spec, message):
    with pytest.raises(InputError, match=message) as caught:
        select_shots(named(None, "chorus"), spec)
    assert caught.value.argument == "shots"


def test_names_become_safe_and_distinct_file_names():
    track = named("../a/b", "A b", None, "shot 3", "???", "con", "-rf $(x)", "नमस्ते", "é" * 100)
    assert file_stems(track) == ["a-b", "A-b-2", "shot-3", "shot-3-4", "shot-5", "con-6", "rf-x", "नमस्ते", "é" * 40]


STORM, STAIRS, LAMP = "A lighthouse in a storm", "The keeper climbs the stairs", "The lamp turns slowly"


@pytest.mark.parametrize(
    ("before", "after", "earlier"),
    [
        ([STORM, STAIRS], ["Gulls", STORM, STAIRS], [None, 0, 1]),
        ([STORM, STAIRS, LAMP], [LAMP, STORM], [2, 0]),
        ([STORM, STAIRS, LAMP], [STORM, "Gulls", LAMP], [0, 1, 2]),
        ([STORM, STAIRS, LAMP], [STORM, "Gulls", "The old keeper climbs the stairs", LAMP], [0, None, 1, 2]),
        ([STORM, STAIRS], [f"{STAIRS}, at night", f"{STORM}, at night"], [1, 0]),
        ([STORM, LAMP, STAIRS, LAMP], [STORM, STAIRS, LAMP], [0, 2, 3]),
        ([LAMP, LAMP, LAMP], [LAMP, STORM, LAMP, LAMP], [0, None, 1, 2]),
        ([{"prompt": STORM, "name": "a"}, STAIRS], [STAIRS, "Sea", {"prompt": "Gulls", "name": "A"}], [1, None, 0]),
        ([{"prompt": STORM, "name": "a"}], ["Gulls", {"prompt": STORM, "name": "b", "seconds": 3}], [None, 0]),
        (["暴风雨中的灯塔", "守塔人爬楼梯"], ["海鸥", "暴风雨中的老灯塔", "守塔人爬楼梯"], [None, 0, 1]),
    ],
)
def test_shots_are_matched_across_an_edit(before, after, earlier):
    assert match_shots(json.loads(json.dumps(film_record(film(*before)))), film(*after)) == earlier


def test_pinning_after_random_edits_gives_every_shot_its_take_back():
    chance = random.Random(0)
    words = [f"w{n}" for n in range(500)]
    for _ in range(40):
        shots = [{"prompt": " ".join(chance.sample(words, 8)), "seconds": 1} for _ in range(10)]
        record = film_record(Track(shots=shots))
        edited = chance.sample(list(enumerate(shots)), 10)
        edited = [(seed, shot | {"prompt": shot["prompt"] + chance.choice(["", " at night"])}) for seed, shot in edited]
        for _ in range(chance.randint(0, 2)):
            edited.insert(chance.randint(0, 10), (None, {"prompt": "new", "seconds": 1}))
        Path("a.json").write_text(json.dumps({"shots": [shot for _, shot in edited]}))
        moved = [index for index, (seed, _) in enumerate(edited) if seed not in (None, index)]
        assert moved_shots(record, Track.read("a.json")) == moved
        pin("a.json", record)
        track = Track.read("a.json")
        assert [shot.seed if shot.seed < 10 else None for shot in track.shots] == [seed for seed, _ in edited]
        assert len({shot.seed for shot in track.shots}) == len(edited)
        assert moved_shots(record, track) == pin("a.json", record) == []


def pin(script, record):
    track = Track.read(script)
    seeds = seeds_to_pin(track, record)
    write_pins(track, {index: {"seed": seed} for index, seed in seeds.items()})
    return list(seeds.items())


PINNED_TOML = """\
seed = 7   # the track's

[[shot]]  # A new opening.
  <seed = 3
  >prompt = '''Gulls
[[shot]]
'''
  seconds = 1

[[retake]]
shot = 1

# The storm.
[[ Shot ]]
<seed = 0
>prompt = "A lighthouse in a storm"
seconds = 1
[[shot]]
prompt = "The keeper climbs the stairs"
seconds = 1
seed = 2"""
PINNED_JSON = """\
{"scales": {"stg": 1}, "shot": [
  {<"seed": 3, >"prompt": "Gulls \\"{\\": [", "seconds": 1},
  {<
    "seed": 0,>
    "prompt": "A lighthouse in a storm",
    "seconds": 1.0
  },
  {"prompt": "The keeper climbs the stairs", "seconds": 1, "seed": 2}
], "retake": [{"shot": 1, "seed": null}]}
"""


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(("name", "marked"), [("a.toml", PINNED_TOML), ("a.json", PINNED_JSON)], ids=["toml", "json"])
def test_pinning_adds_the_missing_seeds_and_changes_nothing_else(name, marked, windows):
    """What pinning adds is marked <thus>."""
    marked = "\ufeff" + marked.replace("\n", "\r\n") if windows else marked
    pieces = marked.replace(">", "<").split("<")
    Path(name).write_bytes("".join(pieces[::2]).encode())
    assert pin(name, film_record(film(STORM, STAIRS))) == [(0, 3), (1, 0)]
    assert Path(name).read_bytes() == "".join(pieces).encode()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", '# kept\nshot = [\n  {prompt = "a", seconds = 1},  # kept\n  { prompt = "b", seconds = 1 },\n]\n'),
        ("a.json", '{"shots":[{"prompt":"a","seconds":1,"seed":null},{"prompt":"b","seconds":1}]}'),
    ],
)
def test_pinning_with_no_record_writes_the_positions(name, text):
    Path(name).write_text(text)
    before = Track.read(name)
    assert pin(name, None) == [(0, 0), (1, 1)]
    after = Track.read(name)
    assert after == before and all(shot.pinned for shot in after.shots)
    assert Path(name).read_text().count("# kept") == text.count("# kept")


def test_the_seeds_in_use_are_the_script_s_and_the_last_film_s():
    track = film("a", {"prompt": "b", "seed": 4})
    assert seeds_in_use(track, None) == {0, 4}
    assert seeds_in_use(track, film_record(film("a", "b", "c"))) == {0, 1, 2, 4}


def test_a_header_that_seeds_cannot_be_put_under_is_refused():
    text = '[["sho\\u0074"]]\nprompt = "a"\nseconds = 1\n[[shot]]\nprompt = "b"\nseconds = 1\n'
    Path("a.toml").write_text(text)
    with pytest.raises(InputError, match=r"plain \[\[shot"):
        pin("a.toml", None)
    assert Path("a.toml").read_text() == text


@pytest.mark.slow
def test_ten_thousand_edited_shots_are_pinned_in_seconds():
    prompts = [f"ball {n} of w{n} x{n}" for n in range(9_999)]
    record = film_record(film(*prompts))
    Path("a.toml").write_text("".join(f'[[shot]]\nprompt = "{p} too"\nseconds = 1\n' for p in ["new", *prompts]))
    with taking_under(10):
        assert [seed for _, seed in pin("a.toml", record)] == [9_999, *range(9_999)]


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        (
            {"shots": [{"prompt": "a", "frames": 2, "image": "./~a.png", "name": "x"}, {"prompt": "b", "frames": 9}]},
            "shot 1 ('x') is too short",
        ),
        ({"audio": "song.wav", "shots": [{"prompt": "a", "seconds": 1}]}, "audio 'song.wav' is much longer"),
        ({"mix": "song.wav"}, "mix 'song.wav' lasts 2.01 s of the track's 5 s"),
        ({"shots": [{"prompt": "a", "seconds": 1.5, "audio": "song.wav"}]}, "is cut off where shot 1 ends"),
        ({"retakes": [{"shot": 1}]}, "hides all of shot 1, which is then rendered twice; for another take"),
        ({"retakes": [{"start": 1, "end": 2}] * 2}, "retake 2 repeats retake 1"),
        ({"shots": [{"prompt": "a", "image": "./~a.png"}], "retakes": [{"start": 0, "end": 0.04}]}, "changes nothing"),
    ],
)
def test_a_track_that_is_probably_a_slip_brings_one_warning(fields, warning):
    track = Track(**{"shots": [{"prompt": "a"}]} | fields)
    (found,) = advice(track, plan_runs(track), (64, 64))
    assert warning in found


def test_an_ordinary_track_brings_no_warning_and_a_long_one_only_a_few():
    line = {"prompt": "b", "audio": "song.wav", "seconds": None}
    for track in (
        one_shot("a", audio="song.wav", mix="song.wav", retakes=[{"start": 0, "end": 2}]),
        film("a", "b", audio="song.wav"),
        film(line, line | {"seconds": 9}),
    ):
        assert advice(track, plan_runs(track), (64, 64)) == []
    track = film(*"a" * 30, retakes=[{"shot": n} for n in range(1, 31)])
    found = advice(track, plan_runs(track), (64, 64))
    assert len(found) == 10 and "20 more" in found[-1]
