"""The beats of a song, as librosa tracks them, from the first bar on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ltxchain.base.errors import LtxchainError
from ltxchain.base.remedies import Install, Message, Setting
from ltxchain.media.sound import read_sound

Curve = NDArray[np.float32]  # a value for each step

BEATS_PER_BAR = 4

_RATE = 16_000
_STEP = 160  # samples, or 10 ms
_WINDOW = 512  # samples
_STEPS_PER_SECOND = _RATE // _STEP
_BLOCK_STEPS = 6_000  # A minute is analysed at a time, so memory hardly grows with the song.
_BANDS = 48
_BASS_BANDS = 3
_LONGEST_LAG = 8 * _STEPS_PER_SECOND
# librosa leans toward 120 BPM, so it may count three half-beats as one. These are tried beside its answer.
_TEMPO_RATIOS = (3 / 2, 2 / 3, 4 / 3, 3 / 4)
_TEMPOS = (60, 200)
_CLEARLY_BETTER = 1.1
_LEAST_PULSE = 0.15  # Of the onsets' autocorrelation, a second or more apart.


@dataclass(frozen=True)
class Beats:
    times: list[float]  # in seconds. The first starts a bar.

    @property
    def bpm(self) -> float:
        return 60 * (len(self.times) - 1) / (self.times[-1] - self.times[0])


def find_beats(path: Path) -> Beats | None:
    """None if the sound has no steady pulse, or under two bars of one."""
    try:
        import librosa
    except ImportError:
        raise LtxchainError(
            Message(
                "finding the beats of music needs librosa; run ", Install("storyboard"), ", or give ", Setting("lyrics")
            )
        ) from None
    onsets, bass = _onsets(librosa, path)
    likeness = librosa.autocorrelate(onsets - onsets.mean(), max_size=_LONGEST_LAG)
    if likeness[_STEPS_PER_SECOND:].max(initial=0) <= _LEAST_PULSE * likeness[0]:
        return None
    steps = _tracked(librosa, onsets)
    if len(steps) < 2 * BEATS_PER_BAR:
        return None
    # The tracker counts on through silence at either end.
    strength = _near(onsets, steps)
    heard = np.flatnonzero(strength >= 0.25 * np.median(strength))
    steps = steps[heard[0] : heard[-1] + 1]
    if len(steps) < 2 * BEATS_PER_BAR:
        return None
    # A bar starts on the first beat, unless another place in it has clearly more bass.
    weights = [float(_near(bass, steps[place::BEATS_PER_BAR]).mean()) for place in range(BEATS_PER_BAR)]
    first = next(place for place, weight in enumerate(weights) if weight * _CLEARLY_BETTER >= max(weights))
    return Beats((steps[first:] / _STEPS_PER_SECOND).tolist())


def _tracked(librosa: Any, onsets: Curve) -> NDArray[np.int64]:
    """The steps of the beats, at the tempo whose beats fall on the strongest onsets."""
    clock = {"sr": _RATE, "hop_length": _STEP}
    blocks = np.array_split(onsets, -(-len(onsets) // _BLOCK_STEPS))
    tempogram = sum(
        librosa.feature.tempogram(onset_envelope=block, win_length=_LONGEST_LAG, **clock).sum(axis=1)
        for block in blocks
    )
    [tempo] = librosa.feature.tempo(tg=np.asarray(tempogram / len(onsets))[:, None], **clock)

    def track(bpm: float) -> tuple[NDArray[np.int64], float]:
        _, steps = librosa.beat.beat_track(onset_envelope=onsets, bpm=bpm, trim=False, **clock)
        # The weaker beats tell, since a wrong tempo still hits every second or third one.
        return steps, float(np.percentile(_near(onsets, steps), 35)) if len(steps) else 0.0

    bpm = float(tempo)
    steps, strength = track(bpm)
    for other in (tempo * ratio for ratio in _TEMPO_RATIOS if _TEMPOS[0] <= tempo * ratio <= _TEMPOS[1]):
        other_steps, other_strength = track(other)
        if other_strength > _CLEARLY_BETTER * strength:
            bpm, steps, strength = other, other_steps, other_strength
    # At half the true tempo the tracker can follow beats 2 and 4, and so miss the start of every bar.
    if 2 * bpm <= _TEMPOS[1]:
        doubled_steps, doubled_strength = track(2 * bpm)
        if doubled_strength > strength / 2:
            return doubled_steps
    return steps


def _near(curve: Curve, steps: NDArray[np.int64]) -> Curve:
    """The curve's sum over the 50 ms about each step."""
    return np.asarray(curve[np.clip(steps[:, None] + np.arange(-2, 3), 0, len(curve) - 1)].sum(axis=1))


def _onsets(librosa: Any, path: Path) -> tuple[Curve, Curve]:
    """How sharply the sound rises at each step: in all bands, and in the bass."""
    overall, bass = [], []
    for block in _blocks(path):
        spectrum = librosa.feature.melspectrogram(
            y=block, sr=_RATE, n_fft=_WINDOW, hop_length=_STEP, n_mels=_BANDS, center=False
        )
        # In decibels, a faint hi-hat between the beats would outweigh the drum on them.
        rise = np.maximum(np.diff(np.sqrt(spectrum), axis=1), 0)
        overall.append(rise.sum(axis=0))
        bass.append(rise[:_BASS_BANDS].sum(axis=0))
    return np.concatenate(overall), np.concatenate(bass)


def _blocks(path: Path) -> Iterator[Curve]:
    """Mono sound, in blocks that share one window, so that step n compares windows about n - 1 and n."""
    pieces = [np.zeros(_WINDOW // 2 + _STEP, np.float32)]
    held = len(pieces[0])
    length = _BLOCK_STEPS * _STEP
    for piece in read_sound(path, _RATE):
        pieces.append(piece.mean(axis=0))
        held += piece.shape[1]
        if held >= length + _WINDOW:
            samples = np.concatenate(pieces)
            yield samples[: length + _WINDOW]
            pieces = [samples[length:]]
            held -= length
    yield np.concatenate([*pieces, np.zeros(_WINDOW, np.float32)])
