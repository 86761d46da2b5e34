"""Where a voice pauses, and whether a sound is speech at all."""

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
_LONGEST_BREATH = 12  # seconds. A speaker pauses at least this often, on average.
_SILENCE_DB = -80


@dataclass(frozen=True)
class Pauses:
    gaps: list[Stretch] = field(default_factory=list)  # Silence at either end is not one.
    phrases: list[Stretch] = field(default_factory=list)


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
    return Pauses(gaps, list(pairwise(edges))[::2])


def is_speech(pauses: Pauses) -> bool:
    """Speech comes in phrases with frequent pauses. Music seldom pauses, or else does between every two beats."""
    lengths = [end - start for start, end in pauses.phrases]
    return bool(pauses.gaps and np.median(lengths) > _SHORTEST_PHRASE and np.mean(lengths) < _LONGEST_BREATH)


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
