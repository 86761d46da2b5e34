"""From a pulse to bar lines: where in it the beat falls, which beat starts a bar, and where sections start.

No single clue is right in every song, so several vote.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ltxchain.storyboarding import changes
from ltxchain.storyboarding.changes import TICKS
from ltxchain.storyboarding.hearing import STEPS_PER_SECOND, Curve, Heard
from ltxchain.storyboarding.pulse import Pulse, levelled

_PASSAGE = 48  # beats: whole bars of three or four
_CLEAR_LEAD = 2.5  # standard errors, by which the first beat must outvote every other
_CLEARLY_THREE = 0.05  # How much more of the votes bars of three beats must explain than bars of four.
# What a bar of another length costs, in votes. A tracker slips more often than a band drops a beat.
_ODD_BAR, _SLIP = 16, 8
_FAINT_CHANGE, _FAINT_TURN = 0.01, 0.001  # Between how much a clue varies in a loop and in a played song.
_SECTION_BARS = 4  # Sections are at least this long.
_LEAST_SECTION_CHANGE = 0.01  # as `sound_change` counts
_SILENCE = 0.2  # of the usual loudness, which is a square root of the amplitude


@dataclass(frozen=True)
class Bars:
    times: Curve  # The bar lines, in seconds: at least one. The first may lie just before the sound.
    sections: Curve  # For each, how much the sound changes if it starts a section, and otherwise 0.
    beats: int  # in a bar
    bpm: float
    is_steady: bool
    is_clear: bool  # Whether the clues agree on the first beat.


def find_bars(heard: Heard, pulse: Pulse, first_bar: float | None = None, beats: int | None = None) -> Bars:
    """With `first_bar`, in seconds, the bars are counted from there. `beats` are those of a bar, if they are known."""
    times = pulse.times
    if first_bar is None:
        times = _shifted(times, _beat_within(heard, times))
    elif pulse.is_steady:
        times = _shifted(times, np.interp(first_bar, times, np.arange(len(times))) % 1)
    else:
        times = _shifted(times, round(4 * float(np.interp(first_bar, times, np.arange(len(times))))) % 4 / 4)
    ticks = _ticks(times)
    timbre, harmony = changes.in_ticks(heard.timbre, ticks), changes.in_ticks(heard.harmony, ticks)
    bass = _at(levelled(heard.rises[:, 0]), ticks)
    is_sounding = _sounding(timbre)
    votes = {bar: _votes(timbre, harmony, bass, is_sounding, bar) for bar in ([beats] if beats else [3, 4])}
    if beats is None:
        beats = 3 if _explained(votes[3], 3) > max(_explained(votes[4], 4), 0) + _CLEARLY_THREE else 4
    if first_bar is None:
        # Most songs start on a bar line, which settles it where the votes are within a standard error.
        opening = (np.arange(len(times)) == is_sounding.argmax()) * min(np.sqrt(2 * len(times) / beats), _SLIP - 1)
        places = _places(votes[beats] + opening, beats, _ODD_BAR if pulse.is_steady else _SLIP)
        lines = np.flatnonzero((places == 0) & is_sounding)
        lines = lines if len(lines) else np.flatnonzero(is_sounding)[:1]  # The sound is shorter than a bar.
        is_clear = _lead(votes[beats][is_sounding], places[is_sounding], beats) >= _CLEAR_LEAD
    else:
        lines, is_clear = np.arange(np.abs(times - first_bar).argmin(), len(times), beats), True
    sections = _sections(timbre, lines, beats, is_sounding)
    bpm = 60 * (len(times) - 1) / float(times[-1] - times[0])
    return Bars(times[lines], sections, beats, bpm, pulse.is_steady, is_clear)


def _beat_within(heard: Heard, times: Curve) -> float:
    """How far from one of these times to the next the beat falls. The loudest notes are often between the beats."""
    ticks = _ticks(times)
    timbre, harmony = changes.in_ticks(heard.timbre, ticks), changes.in_ticks(heard.harmony, ticks)
    onsets = levelled(heard.onsets)
    chords, sound = changes.chord_change(harmony, 4), changes.sound_change(timbre, 4)
    inner = _inner(_sounding(timbre), 4)
    clues = [(2.0, _at(onsets, ticks)), (_trust(chords[::TICKS][inner]), chords)]
    for change in (chords, sound):
        summits: Curve = np.convolve(np.sqrt(changes.peaks(change, 4 * TICKS)), np.ones(3), "same")
        clues.append((_trust(change[::TICKS][inner]), summits))
    best = np.argmax(sum(weight * _standard(clue.reshape(-1, TICKS)[inner].mean(axis=0)) for weight, clue in clues))
    # Changes are blurred in time, and the onsets near them are not.
    near = (best + np.linspace(-1.5, 1.5, 25)) / TICKS % 1
    return float(max(near, key=lambda share: _at(onsets, _shifted(times, share)).sum()))


def _votes(timbre: Curve, harmony: Curve, bass: Curve, is_sounding: NDArray[np.bool], bar: int) -> Curve:
    """For each beat, how much it sounds like the start of a bar of `bar` beats."""
    inner = _inner(is_sounding, bar)
    clues = [(1.0, bass[::TICKS])]
    for beats in (1, bar):
        chords = changes.chord_change(harmony, beats)[::TICKS]
        clues.append((2 * _trust(chords[inner]), chords))
    for find, bands in product((changes.departure, changes.arrival), (timbre, harmony)):
        turns = find(bands, bar)[::TICKS]
        clues.append((_trust(turns[inner], _FAINT_TURN), turns))
    sound = changes.sound_change(timbre, bar)[::TICKS]
    clues.append((2 * _trust(sound[inner]), np.sqrt(changes.peaks(sound, bar))))
    votes = np.zeros(len(inner))
    votes[inner] = _standard(np.sum([weight * _standard(clue[inner]) for weight, clue in clues], axis=0))
    return votes


def _trust(change: Curve, faint: float = _FAINT_CHANGE) -> float:
    """From 0 to 1. Where a loop repeats or one chord is held, what seems to change is noise, and gets no vote."""
    return float(change.var() / (change.var() + faint**2))


def _explained(votes: Curve, bar: int) -> float:
    """The share of the votes' variance that comes back with every bar, beyond what chance gives."""
    passages = np.pad(votes, (0, -len(votes) % _PASSAGE)).reshape(-1, _PASSAGE // bar, bar)
    return float(passages.mean(axis=1).var(axis=1).mean() - (bar - 1) / min(_PASSAGE, len(votes)))


def _places(votes: Curve, bar: int, odd_bar: float) -> NDArray[np.intp]:
    """Each beat's place in its bar, from 0: the count that puts the most votes on bar lines, by Viterbi's method."""
    phases = np.arange(bar)
    totals, came_from = np.zeros(bar), []
    for beat, vote in enumerate(votes):
        came_from.append(np.where(totals >= totals.max() - odd_bar, phases, totals.argmax()))
        totals = np.maximum(totals, totals.max() - odd_bar) + vote * (phases == beat % bar)
    path = [totals.argmax()]
    for before in came_from[:0:-1]:
        path.append(before[path[-1]])
    return np.asarray((np.arange(len(votes)) - path[::-1]) % bar)


def _lead(votes: Curve, places: NDArray[np.intp], bar: int) -> float:
    """By how many standard errors the first beat outvotes its nearest rival."""
    first, *others = (votes[places == place] for place in range(bar))
    if min(map(len, (first, *others))) < 2:
        return 0
    return min(
        float((first.mean() - rival.mean()) / np.sqrt(first.var() / len(first) + rival.var() / len(rival) + 1e-9))
        for rival in others
    )


def _sections(timbre: Curve, lines: NDArray[np.intp], bar: int, is_sounding: NDArray[np.bool]) -> Curve:
    change = np.mean([changes.sound_change(timbre, bars * bar)[lines * TICKS] for bars in (2, _SECTION_BARS)], axis=0)
    # The silence before and after a song is not a section of it.
    first, last = np.flatnonzero(is_sounding)[[0, -1]]
    change[(lines < first + _SECTION_BARS * bar) | (lines > last + 1 - _SECTION_BARS * bar)] = 0
    change[change < max(_LEAST_SECTION_CHANGE, 1.5 * np.median(change))] = 0
    return changes.peaks(change, _SECTION_BARS - 1)


def _sounding(timbre: Curve) -> NDArray[np.bool]:
    """For each beat, whether it lies between the song's first sound and its last."""
    loudness = timbre.sum(axis=1).reshape(-1, TICKS)[:, : TICKS // 2].mean(axis=1)
    is_loud = loudness >= _SILENCE * np.percentile(loudness, 75)
    return np.asarray(np.maximum.accumulate(is_loud) & np.maximum.accumulate(is_loud[::-1])[::-1])


def _inner(is_sounding: NDArray[np.bool], margin: int) -> NDArray[np.bool]:
    """The beats away from either end, where a file that was cut anywhere would seem to change the most."""
    first, last = np.flatnonzero(is_sounding)[[0, -1]]
    margin = min(margin, (last - first) // 4)
    beats = np.arange(len(is_sounding))
    return np.asarray((beats >= first + margin) & (beats <= last - margin))


def _shifted(times: Curve, share: float) -> Curve:
    """Each time, moved this share of the way to the next."""
    return times + share * np.diff(times, append=2 * times[-1] - times[-2])


def _ticks(times: Curve) -> Curve:
    return np.stack([_shifted(times, tick / TICKS) for tick in range(TICKS)], axis=1).ravel()


def _at(curve: Curve, seconds: Curve) -> Curve:
    return np.asarray(np.interp(seconds * STEPS_PER_SECOND, np.arange(len(curve)), curve, left=0, right=0))


def _standard(clue: Curve) -> Curve:
    return np.asarray((clue - clue.mean()) / (clue.std() + 1e-9))
