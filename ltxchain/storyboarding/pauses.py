"""Where a voice pauses, which pauses end a sentence, and whether a sound is speech at all."""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ltxchain.media.sound import read_sound

Stretch = tuple[float, float]  # start and end, in seconds

_RATE = 16_000
_STEP = 320  # samples, or 20 ms
_SHORTEST_PAUSE = 0.25  # seconds. The gaps between words, and before a stop consonant, are shorter.
_SHORTEST_PHRASE = 0.7  # seconds. Drums with silence between them are shorter.
_LEAST_FILL = 0.6  # A run of drums is mostly silence, and a phrase is mostly voice.
_LONGEST_BREATH = 12  # seconds. A speaker pauses at least this often, on average.
_SILENCE_DB = -80
_DEAD_DB = -90  # Nothing that a microphone or a synthetic voice gives out is as quiet.
_USUAL_SENTENCE = 11  # seconds. A longer stretch of speech most likely holds the end of one.
_LONGEST_SENTENCE = 30  # seconds
_BLUR = 1.5 * _STEP / _RATE  # seconds, by which equal pauses may be measured apart
_FULL_STOP = 0.6  # seconds. A pause at a comma is seldom as long.


@dataclass(frozen=True)
class Pauses:
    gaps: list[Stretch] = field(default_factory=list)  # Silence at either end is not one.
    phrases: list[Stretch] = field(default_factory=list)
    dead: list[float] = field(default_factory=list)  # For each gap, its seconds of digital silence.
    fill: float = 0  # The share of the phrases that sounds.


def find_pauses(path: Path) -> Pauses:
    levels = _levels(path)
    audible = levels[levels > _SILENCE_DB]
    if audible.size == 0:
        return Pauses()
    voice, room = np.percentile(audible, [95, 5])
    # A pause is 35 dB under the voice, or as little as 15 dB in a noisy room. Digital silence means no room.
    is_noisy = np.mean(np.trim_zeros(levels > _SILENCE_DB)) > 0.97
    threshold = np.clip(room + 6, voice - 35, voice - 15) if is_noisy else voice - 35
    sounding = np.flatnonzero(levels > threshold) * _STEP / _RATE
    before = np.flatnonzero(np.diff(sounding) > _SHORTEST_PAUSE)
    gaps = [(float(sounding[index]) + _STEP / _RATE, float(sounding[index + 1])) for index in before]
    edges = [float(sounding[0]), *(time for gap in gaps for time in gap), float(sounding[-1])]
    steps = (np.reshape(gaps, (-1, 2)) * _RATE / _STEP).round().astype(int)
    dead = [float(np.sum(levels[start:end] < _DEAD_DB)) * _STEP / _RATE for start, end in steps]
    phrases = list(pairwise(edges))[::2]
    return Pauses(gaps, phrases, dead, len(sounding) / (np.diff(phrases).sum() * _RATE / _STEP + 1))


def sentence_ends(pauses: Pauses) -> list[Stretch]:
    """The gaps that are about as long as those that must end a sentence, for this speaker."""
    if not pauses.gaps:
        return []
    lengths = np.diff(pauses.gaps)[:, 0]
    # Where sentences were made or edited one by one, dead silence joins them. A comma may be longer, but has breath.
    joins = np.where(np.array(pauses.dead) > _SHORTEST_PAUSE, pauses.dead, 0)
    is_joined = pauses.phrases[-1][1] - pauses.phrases[0][0] < (np.count_nonzero(joins) + 1) * _LONGEST_BREATH
    marks = joins if is_joined and joins.any() else lengths
    needed = marks[_splits(pauses, marks, _USUAL_SENTENCE) or [int(marks.argmax())]]
    is_end = marks >= min(np.median(needed[needed > 0]) - _BLUR, _FULL_STOP)
    is_end[_splits(pauses, is_end * lengths.max() + lengths, _LONGEST_SENTENCE)] = True
    return [gap for gap, ends in zip(pauses.gaps, is_end, strict=True) if ends]


def _splits(pauses: Pauses, marks: NDArray[np.float64], longest: float) -> list[int]:
    """The gaps that split the speech into stretches of at most `longest` seconds, each at its most marked gap."""
    splits, stretches = [], [(0, len(marks))]  # the first and last phrase of each
    while stretches:
        first, last = stretches.pop()
        if first < last and pauses.phrases[last][1] - pauses.phrases[first][0] > longest:
            split = first + int(marks[first:last].argmax())
            splits.append(split)
            stretches += [(first, split), (split + 1, last)]
    return splits


def is_speech(pauses: Pauses) -> bool:
    """Speech comes in phrases with frequent pauses. Music seldom pauses, or else does between every two beats."""
    if not pauses.gaps or pauses.fill < _LEAST_FILL:
        return False
    lengths = [end - start for start, end in pauses.phrases]
    return bool(np.median(lengths) > _SHORTEST_PHRASE and np.mean(lengths) < _LONGEST_BREATH)


def _levels(path: Path) -> NDArray[np.float64]:
    """Decibels of full scale, for each step."""
    powers = [np.zeros(0)]
    rest = np.zeros(0, np.float32)
    for piece in read_sound(path, _RATE):
        rest = np.concatenate([rest, np.square(piece).mean(axis=0)])
        whole = len(rest) // _STEP * _STEP
        if whole >= _RATE:
            powers.append(rest[:whole].reshape(-1, _STEP).mean(axis=1))
            rest = rest[whole:]
    powers.append(rest[: len(rest) // _STEP * _STEP].reshape(-1, _STEP).mean(axis=1))
    return np.asarray(10 * np.log10(np.concatenate(powers) + 1e-12))
