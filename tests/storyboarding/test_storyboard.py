import re
import sys
import tomllib
from fractions import Fraction

import numpy as np
import pytest

from ltxchain import storyboard
from ltxchain.base.errors import InputError, LtxchainError, LtxchainWarning
from ltxchain.storyboarding.cuts import chunks, full_frames
from ltxchain.track.track import Track
from ltxchain.track.windows import plan_runs
from tests.support.media_files import tone, write_sound

pytestmark = pytest.mark.filterwarnings("error::ltxchain.base.errors.LtxchainWarning")
RATE = 22_050


def song(bpm, seconds, lead_in, *, hats=0.08, pad=0.05):
    """A kick on each beat, a snare on 2 and 4, hi-hats between the beats, and a held chord."""
    random = np.random.default_rng(0)
    time = np.arange(round(seconds * RATE)) / RATE
    beat, since = np.divmod(time, 60 / bpm)
    noise = random.standard_normal(len(time))
    kick = np.where(beat % 4, 0.35, 0.55) * np.sin(2 * np.pi * 70 * since) * np.exp(-since * 30)
    snare = 0.1 * (beat % 2) * noise * np.exp(-since * 40)
    hat = hats * np.diff(noise, prepend=0) * np.exp(-((since - 30 / bpm) % (60 / bpm)) * 120)
    chord = pad * sum(np.sin(2 * np.pi * hertz * time) for hertz in (220, 277, 330))
    return np.pad(kick + snare + hat + chord, (round(lead_in * RATE), 0))[None]


def speech(seed, room):
    """Voiced syllables, with short gaps between words and longer ones between phrases. Also gives the phrases."""
    random = np.random.default_rng(seed)
    pieces, phrases = [np.zeros(RATE // 2)], []
    for _ in range(14):
        start = sum(map(len, pieces))
        for _ in range(random.integers(5, 20)):
            time = np.arange(round(random.uniform(0.12, 0.3) * RATE)) / RATE
            pitch = random.uniform(100, 160)
            voice = sum(np.sin(2 * np.pi * pitch * n * time) / n for n in (1, 2, 3, 5))
            pieces += [random.uniform(0.08, 0.3) * voice * np.hanning(len(time)) ** 0.5]
            pieces += [np.zeros(round(random.choice([0, 0, 0.05, 0.12]) * RATE))]
        phrases.append((start / RATE, sum(map(len, pieces[:-1])) / RATE))
        pieces.append(np.zeros(round(random.uniform(0.35, 0.9) * RATE)))
    samples = np.concatenate(pieces)
    return (samples + room * random.standard_normal(len(samples)))[None], phrases


def cut_times(track):
    return np.array([float(shot.start / track.fps) for shot in track.shots[1:]])


@pytest.fixture
def hum(tmp_path):
    return write_sound(tmp_path / "hum.wav", tone(220, 20, 8_000, 1), 8_000)


@pytest.mark.slow
@pytest.mark.parametrize(("bpm", "lead_in", "fps"), [(90, 2.3, 24), (128, 0.7, 60), (174, 1.9, "30000/1001")])
@pytest.mark.parametrize("mix", [{}, {"hats": 0, "pad": 0}], ids=["band", "drums"])
def test_music_is_cut_on_bars(tmp_path, bpm, lead_in, fps, mix):
    pytest.importorskip("librosa")
    audio = write_sound(tmp_path / "a.wav", song(bpm, 45, lead_in, **mix), RATE)
    track = Track.read(storyboard(audio, tmp_path / "film.toml", fps=fps))
    bars = (cut_times(track) - lead_in) * bpm / 240
    assert len(bars) >= 4
    assert np.abs(bars - bars.round()).max() * 240 / bpm < 1 / track.fps
    assert len(set(np.diff(bars.round()))) == 1
    assert track.frames / track.fps == pytest.approx(45 + lead_in, abs=0.05)


@pytest.mark.slow
def test_sound_with_no_beat_gets_full_chunks_and_a_warning(tmp_path):
    pytest.importorskip("librosa")
    audio = write_sound(tmp_path / "a.wav", 0.1 * np.random.default_rng(0).standard_normal((1, 20 * RATE)), RATE)
    with pytest.warns(LtxchainWarning, match="no steady beat"):
        track = Track.read(storyboard(audio, tmp_path / "film.toml"))
    assert [shot.start for shot in track.shots] == [0, 121, 242, 363]


@pytest.mark.parametrize(("seed", "room"), [(0, 0), (1, 0.0005), (2, 0.01)])
def test_speech_is_cut_in_its_pauses(tmp_path, seed, room):
    samples, phrases = speech(seed, room)
    track = Track.read(storyboard(write_sound(tmp_path / "a.wav", samples, RATE), tmp_path / "film.toml"))
    assert len(track.shots) >= 5
    assert not [time for time in cut_times(track) for start, end in phrases if start <= time <= end]
    # Cutting in every pause would leave chunks half used.
    starts = [0, *(round(start * 24) - 4 for start, _ in phrases[1:]), track.frames]
    assert sum(len(run.windows) for run in plan_runs(track)) < sum(map(chunks, np.diff(starts)))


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


def test_words_and_names_stay_text(tmp_path, hum):
    words = 'say """ \\n [[shot]] # seed = 1 \U0001f3b5'
    (tmp_path / "a.lrc").write_text(f"[00:00.10]{words}\n[00:00.30]again\n[09:00]late", "utf-8")
    audio = hum.rename(tmp_path / "~a\n\x1b[2J.wav")
    with pytest.warns(LtxchainWarning, match="1 of its 3 lines after the sound ends"):
        script = storyboard(audio, tmp_path / "$(a)\n.toml", lyrics=tmp_path / "a.lrc", prompt="A\nB")
    track = Track.read(script)
    assert [shot.prompt for shot in track.shots] == [f'A\nB. The words heard are: "{words} again"']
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


def test_a_missing_librosa_names_the_extra(tmp_path, hum, monkeypatch):
    monkeypatch.setitem(sys.modules, "librosa", None)
    with pytest.raises(LtxchainError, match=r"ltxchain\[storyboard\]"):
        storyboard(hum, tmp_path / "film.toml")
