import sys
import warnings

import numpy as np
import pytest

from ltxchain import storyboard
from ltxchain.base.errors import InputError, LtxchainError, LtxchainWarning
from ltxchain.storyboarding.cuts import chunks
from ltxchain.track.track import Track
from ltxchain.track.windows import plan_runs
from tests.support.media_files import write_sound
from tests.support.songs import RATE, band, loop, speech

pytestmark = pytest.mark.filterwarnings("error::ltxchain.base.errors.LtxchainWarning")
NOISE = 0.1 * np.random.default_rng(0).standard_normal((1, 20 * RATE))


class Board:
    def __init__(self, script):
        self.text, self.track = script.read_text("utf-8"), Track.read(script)
        self.names = [shot.name for shot in self.track.shots]
        self.cuts = np.array([float(shot.start / self.track.fps) for shot in self.track.shots[1:]])

    def bars(self, lines):
        """Which of these bar lines the cuts are on. Each must be within a frame of one."""
        misses = np.abs(self.cuts[:, None] - lines)
        assert len(self.cuts) >= 3
        assert misses.min(axis=1).max() < 1 / self.track.fps
        return misses.argmin(axis=1).tolist()


@pytest.fixture
def board(tmp_path):
    def make(samples, **arguments):
        (tmp_path / "film.toml").unlink(missing_ok=True)
        return Board(storyboard(write_sound(tmp_path / "a.wav", samples, RATE), tmp_path / "film.toml", **arguments))

    return make


def steady(bpm, count):
    return np.arange(count) * 60 / bpm


@pytest.mark.parametrize(("bpm", "lead_in", "fps"), [(90, 2.3, 24), (128, 0.7, 60), (174, 1.9, "30000/1001")])
@pytest.mark.parametrize("mix", [{}, {"hats": 0, "pad": 0}], ids=["band", "drums"])
def test_a_loop_is_cut_evenly_on_its_bars(board, bpm, lead_in, fps, mix):
    # Hi-hats at 90 BPM sound like beats at 180, where two of the four beats are equally likely to start a bar.
    warnings.filterwarnings("ignore" if bpm == 90 else "error", ".*where its bars start")
    made = board(loop(bpm, 45, lead_in, **mix), fps=fps)
    assert len(set(np.diff(made.bars(lead_in + steady(bpm / 4, 50))))) == 1
    assert made.track.frames / made.track.fps == pytest.approx(45 + lead_in, abs=0.05)


@pytest.mark.parametrize(("bpm", "bar", "first_place"), [(97.3, 4, 1), (133.7, 4, 2), (151, 4, 3), (140, 3, 1)])
def test_chords_give_the_bar_of_a_song_that_starts_within_one(board, monkeypatch, bpm, bar, first_place):
    monkeypatch.setitem(sys.modules, "librosa.beat", None)
    beats, places = steady(bpm, 100), (np.arange(100) + first_place) % bar
    made = board(band(beats, places))
    made.bars(beats[places == 0])
    assert f"bars of {bar} beats" in made.text
    assert float(made.text.split("Tempo: ")[1].split()[0]) == pytest.approx(bpm, abs=0.05)
    assert "fairly sure" in made.text
    assert not [name for name in made.names if "bar" in name]


def test_a_band_that_stops_between_its_phrases_is_not_taken_for_speech(board):
    samples = loop(120, 32, pad=0.1) * (np.arange(32 * RATE) % (4 * RATE) < 3.5 * RATE)
    warnings.filterwarnings("ignore", ".*where its bars start")
    board(samples).bars(steady(30, 17))


def test_a_section_starts_a_shot_and_the_count(board):
    beats = steady(120, 4 * 25 + 1)
    made = board(band(beats, np.arange(len(beats)) % 4, chorus=range(7, 16)))
    assert made.bars(beats[::4]) == [2, 4, 6, 7, 9, 11, 13, 15, 16, 18, 20, 22, 24]


def test_a_bar_of_two_beats_moves_no_later_cut_off_its_line(board):
    places = np.array([0, 1, 2, 3] * 20 + [0, 1] + [0, 1, 2, 3] * 20)
    beats = steady(140, len(places))
    board(band(beats, places)).bars(beats[places == 0])


def drifting():
    beats = np.cumsum([0, *60 / np.linspace(112, 124, 100)])
    return loop_at(beats), beats[::4]


def loop_at(beats):
    """A loop at 120 BPM, played faster and slower so that its beats fall at these times."""
    played = np.interp(np.arange(round(beats[-1] * RATE)) / RATE, beats, steady(120, len(beats)))
    return loop(120, len(beats) / 2, hats=0.03, pad=0)[:, (played * RATE).astype(int)]


@pytest.mark.slow
def test_a_tempo_that_drifts_is_followed(board):
    pytest.importorskip("librosa")
    samples, lines = drifting()
    made = board(samples)
    made.bars(lines)
    assert "not steady" in made.text
    assert board(samples, first_bar=lines[1], bars=4).bars(lines) == [1, 5, 9, 13, 17, 21]


def test_a_missing_librosa_names_the_extra(board, monkeypatch):
    monkeypatch.setitem(sys.modules, "librosa.beat", None)
    with pytest.raises(LtxchainError, match=r"ltxchain\[storyboard\].*--bpm"):
        board(drifting()[0])


def test_clicks_that_are_all_alike_start_a_bar_with_the_first_and_are_called_a_guess(board):
    beats = 0.9 + steady(128, 64)
    clicks = np.zeros((1, 32 * RATE))
    clicks[0, (beats[:, None] * RATE).astype(int) + np.arange(200)] = np.sin(np.arange(200) / 3) / 2
    with pytest.warns(LtxchainWarning, match="where its bars start.*--first-bar"):
        made = board(clicks)
    made.bars(beats[::4])
    assert float(made.text.split("a guess. One is at ")[1].split()[0]) == pytest.approx(0.9, abs=0.02)


def test_what_is_given_is_obeyed_and_names_the_shots(board):
    made = board(NOISE, bpm="100", first_bar="0:02.5", bars=2)
    assert made.bars(2.5 + steady(25, 10)) == [0, 2, 4, 6]
    assert made.names == ["intro", "bar-1", "bar-3", "bar-5", "bar-7"]
    assert board(NOISE, bpm=200, first_bar=0, bars=1).names[:3] == ["bar-1", "bar-2", "bar-3"]


def test_bars_of_three_that_were_only_heard_are_cut_where_bars_of_four_would_be_too(board):
    beats = steady(140, 100)
    waltz = band(beats, np.arange(100) % 3)
    with pytest.warns(LtxchainWarning, match="bars of 3 beats, but may have bars of 4.*--beats-per-bar"):
        made = board(waltz, bpm=140, first_bar=0)
    assert made.bars(beats[::12]) == [1, 2, 3, 4, 5, 6, 7]
    assert not [name for name in made.names if "bar" in name]
    for count in (3, 4):
        made = board(waltz, bpm=140, first_bar=0, beats_per_bar=count)
        assert made.names[1:] == [f"bar-{line + 1}" for line in made.bars(beats[::count])]


@pytest.mark.parametrize("bar", [5, 7])
def test_an_odd_bar_is_found_once_its_beats_are_given(board, bar):
    beats, places = steady(140, 100), (np.arange(100) + 2) % bar
    board(band(beats, places), beats_per_bar=bar).bars(beats[places == 0])


def test_each_hint_works_alone(board):
    samples, beats = loop(128, 30), steady(128, 64)
    board(samples, first_bar=beats[1]).bars(beats[1::4])
    assert board(samples, bars=3).bars(beats[::4]) == [3, 6, 9, 12, 15]
    assert "Tempo: 128 BPM, as given" in board(samples, bpm=128).text


def test_a_given_tempo_that_the_song_does_not_keep_is_questioned(board):
    samples = loop(128, 30)
    with pytest.warns(LtxchainWarning, match=r"sounds like 12[78]\.\d\d BPM"):
        board(samples, bpm=127, first_bar=0).bars(steady(127 / 4, 20))
    board(samples, bpm=64, first_bar=0)


@pytest.mark.parametrize(
    "hints", [{}, {"bpm": 20}, {"bpm": 400, "bars": 64, "beats_per_bar": 12}, {"bpm": 90, "first_bar": 0.01}]
)
@pytest.mark.parametrize("samples", [NOISE[:, :800], NOISE[:, :RATE], 0 * NOISE[:, :RATE]], ids=["blip", "1s", "hush"])
def test_a_sound_shorter_than_a_bar_is_one_shot(board, samples, hints):
    warnings.simplefilter("ignore", LtxchainWarning)
    assert len(board(samples, **hints).names) == 1


def test_sound_with_no_beat_gets_full_chunks_and_a_warning(board):
    with pytest.warns(LtxchainWarning, match="no steady beat"):
        assert [shot.start for shot in board(NOISE).track.shots] == [0, 121, 242, 363]
    with pytest.raises(InputError, match=r"no steady beat.*--bpm"):
        board(NOISE, bars=4)


def sentences(comma):
    return [[4.2, comma, 2.5], [1.2], [2], [3, comma, 1.4, comma, 4, comma, 4], [1.1], [4.4, comma, 3], [2.5], [3]]


@pytest.mark.parametrize(
    ("comma", "gaps", "noise"),
    [
        (0.3, [0.4] * 8, {}),
        (0.3, [0.4] * 8, {"room": 0.01}),
        (0.55, [0.4] * 8, {"breath": 0.001}),
        (0.45, [1.6, 0.7, 0.8, 0.9, 2, 0.7, 1.1, 1], {"room": 0.0005}),
    ],
    ids=["synthesised", "in a noisy room", "commas longer than stops", "read aloud"],
)
def test_speech_is_cut_between_sentences(board, comma, gaps, noise):
    samples, spans = speech(sentences(comma), gaps, **noise)
    made = board(samples)
    assert len(made.cuts) >= 4
    assert not [time for time in made.cuts for start, end in spans if start <= time <= end]
    # Cutting after every sentence would leave chunks half used.
    starts = [0, *(round(start * 24) - 4 for start, _ in spans[1:]), made.track.frames]
    assert sum(len(run.windows) for run in plan_runs(made.track)) < sum(map(chunks, np.diff(starts)))


def test_a_sentence_of_over_30_s_is_cut_at_its_longest_pause(board):
    samples, spans = speech([[3]] * 8 + [[8, 0.3, 8, 0.5, 8, 0.3, 8]], [0.4] * 9, breath=0.001)
    [cut] = [time - spans[-1][0] for time in board(samples).cuts if time > spans[-1][0]]
    assert 16.3 < cut < 16.8
