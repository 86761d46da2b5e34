import re
import tomllib
from fractions import Fraction

import pytest

from ltxchain import storyboard
from ltxchain.base.errors import InputError, LtxchainWarning
from ltxchain.storyboarding.cuts import chunks, full_frames
from ltxchain.track.track import Track
from ltxchain.track.windows import plan_runs
from tests.support.media_files import tone, write_sound

pytestmark = pytest.mark.filterwarnings("error::ltxchain.base.errors.LtxchainWarning")


@pytest.fixture
def hum(tmp_path):
    return write_sound(tmp_path / "hum.wav", tone(220, 20, 8_000, 1), 8_000)


def test_the_cost_of_a_length_is_the_planners():
    for frames in (1, 120, 121, 122, 217, 218, 313, 314):
        [run] = plan_runs(Track(shots=[{"prompt": "a", "frames": frames}]))
        assert chunks(frames) == len(run.windows)
    assert [full_frames(count) for count in (1, 2, 3)] == [121, 217, 313]


CLEAN = "[00:02.00]Rise & shine\n[00:06.50]Café lights\n[00:11.00]Rise & shine\n"
SRT = "1\n00:00:02,000 --> 00:00:04,000\n<i>Rise</i> &\nshine\n\n2\n00:00:06,500 --> 00:00:09,000\n{\\an8}Café lights\n"
SRT += "\n\n3\n00:00:09,000 --> 00:00:10,000\n\n4\n00:00:11,000 --> 00:00:12,000\nRise & shine"
VTT = "WEBVTT - song\nKind: captions\n\nSTYLE\n::cue { color: red }\n\nfirst\n00:02.000 --> 00:04.000 align:start\n"
VTT += "<v Ann>Rise &amp; <00:00:03.000><c>shine</c>\n\nNOTE a remark\n\nsecond\n00:00:06.500 --> 00:00:09.000\n"
VTT += "Café lights\n\n00:11.000 --> 00:12.000\nRise &amp; shine\n"


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.lrc", CLEAN, "utf-8"),
        ("a.lrc", CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        ("a.txt", CLEAN.replace("\n", "\r"), "utf-16"),
        ("a.LRC", "[ti:Song]\n[length: 00:20]\n\n[00:00.00]\n" + CLEAN + "\n[00:15.00] \n", "utf-8"),
        ("a.lrc", " [00:11][00:02.000] Rise  & shine\n[0:06:50]<00:06.50> Café <00:07.00>lights", "utf-8"),
        ("a.lrc", "[offset:+500]\n[00:02.5] [00:11.5]Rise & shine\n[00:07.0]Café lights", "utf-8"),
        ("a.lrc", "[00:01][00:10]Rise & shine\n[00:05.5]Café lights\n[Offset: -1000]", "utf-8"),
        ("a.srt", SRT, "utf-8"),
        ("a.srt", SRT.replace("\n", "\r\n"), "utf-8-sig"),
        ("a.vtt", VTT, "utf-8"),
        ("a.vtt", VTT.replace("\n", "\r\n"), "utf-8-sig"),
    ],
)
def test_lyrics_as_people_save_them_give_the_same_shots(tmp_path, hum, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    track = Track.read(storyboard(hum, tmp_path / "film.toml", lyrics=tmp_path / name, prompt="A street."))
    assert [(shot.name, shot.start, shot.seed, shot.prompt) for shot in track.shots] == [
        ("intro", 0, 0, "A street."),
        ("line-1", 48, 1, 'A street. The words heard are: "Rise & shine"'),
        ("line-2", 156, 2, 'A street. The words heard are: "Café lights"'),
        ("line-3", 264, 3, 'A street. The words heard are: "Rise & shine"'),
    ]
    assert track.frames == 480


@pytest.fixture
def shots(tmp_path):
    """The name, the second and the words of each shot that lyrics give to 45 s of sound."""
    audio = write_sound(tmp_path / "long.wav", tone(220, 45, 8_000, 1), 8_000)

    def make(text, **arguments):
        (tmp_path / "a.txt").write_text(text, "utf-8")
        script = storyboard(audio, tmp_path / "film.toml", lyrics=tmp_path / "a.txt", prompt="A", **arguments)
        found = Track.read(script).shots
        return [(shot.name, round(shot.start / 24), shot.prompt.partition('"')[2][:-1]) for shot in found]

    return make


def test_a_long_break_gets_shots_with_no_words(shots):
    assert shots("00:13,0 --> 00:16,0\none\n\n00:42,0 --> 00:44,0\ntwo\nlines") == [
        ("intro", 0, ""),
        ("break-1", 5, ""),
        ("break-2", 10, ""),
        ("line-1", 13, "one"),
        *((f"break-{number}", 1 + 5 * number, "") for number in range(3, 8)),
        ("line-2", 42, "two lines"),
    ]


def test_a_timeline_that_starts_at_one_hour_names_its_offset(shots):
    text = "1\n01:00:02,000 --> 01:00:44,000\nit&#39;s one\n"
    with pytest.raises(InputError, match=r"start at 1:00:00.*`--lyrics-offset 3600`"):
        shots(text)
    assert shots(text, lyrics_offset="1:00:00") == [("intro", 0, ""), ("line-1", 2, "it's one")]


def test_a_line_with_25_000_times_gives_each_shot_its_words_once(shots):
    times = "".join(f"[00:{number * 40 / 25_000:06.3f}]" for number in range(25_000))
    assert [words for _, _, words in shots(times + "v1: la")] == ["la"] * 81


def test_words_and_names_stay_text(tmp_path, hum):
    words = 'say """ \\n [[shot]] # seed = 1 \U0001f3b5'
    (tmp_path / "a.lrc").write_text(f"[00:00.10]{words}\n[00:00.30]again\n[09:00]late", "utf-8")
    audio = hum.rename(tmp_path / "~a\n\x1b[2J.wav")
    with pytest.warns(LtxchainWarning, match="1 of its 3 lines after the sound ends"):
        script = storyboard(audio, tmp_path / "$(a)\n.toml", lyrics=tmp_path / "a.lrc", prompt="A\nB")
    track = Track.read(script)
    assert track.shots[0].prompt == f'A\nB. The words heard are: "{words} again"'
    assert track.audio.samefile(audio)
    assert not re.search(r"\x1b|\$\(", script.read_text("utf-8"))


def test_the_starter_wastes_no_chunk_and_is_never_overwritten(tmp_path):
    script = storyboard(output=tmp_path / "film.toml")
    track = Track.read(script)
    assert (track.frames, track.fps) == (363, Fraction(24))
    assert [len(run.windows) for run in plan_runs(track)] == [1, 1, 1]
    script.write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        storyboard(output=script)
    assert script.read_text() == "mine"


def test_the_song_is_found_from_the_scripts_folder(tmp_path, hum, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.lrc").write_text(CLEAN, "utf-8")
    (tmp_path / "films").mkdir()
    assert tomllib.loads(storyboard("hum.wav", lyrics="a.lrc").read_text("utf-8"))["audio"] == "hum.wav"
    assert Track.read(storyboard("hum.wav", "films/a.toml", lyrics="a.lrc")).audio.samefile(hum)


@pytest.mark.parametrize(
    ("arguments", "argument", "cause"),
    [
        ({"audio": "none.wav"}, "audio", "does not exist"),
        ({"output": "a.json"}, "output", r"must end in \.toml"),
        ({"output": "none/a.toml"}, "output", "folder that does not exist"),
        ({"fps": 0}, "fps", "from 1 to 120"),
        ({"cuts": "bars"}, "cuts", "'beats' or 'pauses'"),
        ({"lyrics": "plain.txt"}, "lyrics", "no timed words"),
        ({"lyrics": "old.lrc"}, "lyrics", "save it as UTF-8"),
        ({"lyrics": "old.lrc", "audio": None}, "lyrics", "need the song"),
        ({"bpm": 0}, "bpm", "from 20 to 400"),
        ({"bpm": float("nan")}, "bpm", "from 20 to 400"),
        ({"bars": 1.5}, "bars", "whole number"),
        ({"beats_per_bar": 1}, "beats_per_bar", "from 2 to 12"),
        ({"first_bar": "0:20"}, "first_bar", "before the sound ends, at 20 s"),
        ({"bars": 2, "cuts": "pauses"}, "bars", "no effect"),
        ({"bpm": 90, "lyrics": "old.lrc"}, "bpm", "lyrics place the cuts"),
        ({"first_bar": 0, "audio": None}, "first_bar", "no sound"),
        ({"lyrics_offset": 1}, "lyrics_offset", "no lyrics"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(tmp_path, hum, monkeypatch, arguments, argument, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.txt").write_text("Rise and shine")
    (tmp_path / "old.lrc").write_text(CLEAN, "cp1252")
    with pytest.raises(InputError, match=cause) as raised:
        storyboard(**{"audio": hum} | arguments)
    assert raised.value.argument == argument
    assert not list(tmp_path.glob("*.toml"))
