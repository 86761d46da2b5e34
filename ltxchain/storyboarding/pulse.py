"""The pulse of a song: one steady grid if it was played to a click, and otherwise what librosa tracks."""

from dataclasses import dataclass

import numpy as np

from ltxchain.base.errors import LtxchainError
from ltxchain.base.remedies import Install, Message, Setting
from ltxchain.storyboarding.hearing import STEPS_PER_SECOND, Curve, Heard

_TEMPOS = np.geomspace(60, 200, 4_000)
_USUAL_TEMPO = 125
_TEMPO_SPREAD = 1.2  # octaves
_LEAST_PULSE = 0.1  # Of the onsets' autocorrelation, a second or more apart.
_STRONG_BEAT = 0.35  # The same, a beat apart. Speech reaches about 0.2, and most songs 0.5.
_LEAST_SECONDS = 4
_PHASES = 48  # places in a beat
_PASSAGE = 16  # beats
_LEAST_FIT = 0.8  # The share of a song that must keep to a grid.
_RATIOS = (1, 2, 3, 1 / 2, 1 / 3, 3 / 2, 2 / 3, 4 / 3, 3 / 4)
_MOST_DRIFT = 0.07  # seconds, by the song's end


@dataclass(frozen=True)
class Pulse:
    times: Curve  # Seconds, a beat apart, all through the sound. They may all lie between the beats.
    is_steady: bool


def find_pulse(heard: Heard) -> Pulse | None:
    """None if the sound has none."""
    if (tempos := _tempos(heard)) is None:
        return None
    steady, local = tempos
    return grid(heard, steady) if _keeps_to(heard, steady) else _tracked(levelled(heard.onsets), local)


def has_strong_beat(heard: Heard) -> bool:
    """Whether its onsets come back after a beat's time more surely than a speaker's ever do."""
    lags = _likeness(levelled(heard.onsets))[STEPS_PER_SECOND // 4 : STEPS_PER_SECOND * 6 // 5]
    return heard.seconds >= _LEAST_SECONDS and bool(lags.max() > _STRONG_BEAT)


def grid(heard: Heard, bpm: float) -> Pulse:
    """The grid of this tempo that falls on the strongest onsets. It starts before the sound, and ends after it."""
    phase = _folded(levelled(heard.onsets), bpm).sum(axis=0).argmax() / _PHASES
    return Pulse(np.arange(phase - 2, heard.seconds * bpm / 60 + 1) * 60 / bpm, is_steady=True)


def tempo_instead_of(heard: Heard, bpm: float) -> float | None:
    """The steady tempo that is heard, if a grid at `bpm` would drift off it."""
    if (tempos := _tempos(heard)) is None or not _keeps_to(heard, tempos[0]):
        return None
    # Players may count any simple multiple of what is heard.
    drift = min(abs(tempos[0] * ratio / bpm - 1) for ratio in _RATIOS) * heard.seconds
    return tempos[0] if drift > _MOST_DRIFT else None


def _tempos(heard: Heard) -> tuple[float, float] | None:
    """The tempo of the best steady grid, and that of a few beats at a time. None if the sound has no pulse."""
    if heard.seconds < _LEAST_SECONDS:
        return None
    onsets = levelled(heard.onsets)
    likeness = _likeness(onsets)
    if likeness[STEPS_PER_SECOND : 8 * STEPS_PER_SECOND].max() <= _LEAST_PULSE:
        return None
    likeness = likeness + np.mean([_likeness(levelled(register)) for register in heard.rises.T], axis=0)
    return _exact_tempo(onsets, _tempo(likeness, (1, 2, 4, 8, 16, 32))), _tempo(likeness, (1, 2, 4))


def _keeps_to(heard: Heard, bpm: float) -> bool:
    """Whether most passages have their onsets where the others do in the beat. Clear passages count for more."""
    passages = _folded(levelled(heard.onsets), bpm)
    others = passages.sum(axis=0) - passages
    agreement = np.fft.irfft(np.fft.rfft(passages) * np.fft.rfft(others).conj())  # [passage, shift]
    fits = agreement[:, [-1, 0, 1]].max(axis=1) >= 0.6 * agreement.max(axis=1)
    return bool(np.average(fits, weights=passages.std(axis=1) + 1e-9) >= _LEAST_FIT)


def _folded(onsets: Curve, bpm: float) -> Curve:
    """[passage, place in the beat]: the onsets of each passage's beats, laid over one another."""
    beat = 60 * STEPS_PER_SECOND / bpm
    passages = int(len(onsets) / beat / _PASSAGE) + 1
    steps = np.arange(passages * _PASSAGE * _PHASES) * beat / _PHASES
    laid = np.interp(steps, np.arange(len(onsets)), onsets, right=0).reshape(passages, _PASSAGE, _PHASES).sum(axis=1)
    return np.asarray(laid - laid.mean(axis=1, keepdims=True))


def levelled(onsets: Curve) -> Curve:
    """Onsets against their surroundings, so that a quiet verse counts beside a loud chorus."""
    level = _smoothed(onsets, 2 * STEPS_PER_SECOND + 1)
    return np.asarray((_smoothed(onsets, 5) - level) / (level + 0.3 * level.mean() + 1e-9))


def _smoothed(curve: Curve, steps: int) -> Curve:
    window = np.hanning(steps)
    return np.convolve(np.pad(curve, steps // 2, "reflect"), window / window.sum(), "valid")


def _likeness(onsets: Curve) -> Curve:
    """The autocorrelation for each lag in steps."""
    length = 1 << (2 * len(onsets)).bit_length()
    likeness = np.fft.irfft(np.abs(np.fft.rfft(onsets, length)) ** 2)[: len(onsets)]
    return np.asarray(likeness / (likeness[0] + 1e-9))


def _tempo(likeness: Curve, spans: tuple[int, ...]) -> float:
    """The tempo at which the music most repeats after these numbers of beats."""
    lags = np.outer(spans, 60 * STEPS_PER_SECOND / _TEMPOS)
    repeats = np.interp(lags, np.arange(len(likeness)), likeness, right=0).sum(axis=0)
    usualness = np.exp(-0.5 * (np.log2(_TEMPOS / _USUAL_TEMPO) / _TEMPO_SPREAD) ** 2)
    return float(_TEMPOS[(repeats * usualness).argmax()])


def _exact_tempo(onsets: Curve, near: float) -> float:
    """From the spectrum of the whole song's onsets, since an error of 0.05 BPM adds up to 0.1 s in 4 minutes."""
    length = 1 << (8 * len(onsets)).bit_length()
    spectrum = np.abs(np.fft.rfft(onsets.astype(np.float32), length))
    bins_per_bpm = length / STEPS_PER_SECOND / 60
    tempos = np.arange(0.99 * near, 1.01 * near, 1 / (8 * bins_per_bpm))
    bins = np.outer((1, 2, 3, 4, 6, 8), tempos * bins_per_bpm).round().astype(int)
    return float(tempos[(spectrum[bins] ** 2).sum(axis=0).argmax()])


def _tracked(onsets: Curve, bpm: float) -> Pulse | None:
    try:
        from librosa.beat import beat_track
    except ImportError:
        raise LtxchainError(
            Message(
                "following music whose tempo varies needs librosa; run ",
                Install("storyboard"),
                ", or give ",
                Setting("bpm"),
                " or ",
                Setting("lyrics"),
            )
        ) from None
    _, steps = beat_track(onset_envelope=np.maximum(onsets, 0), bpm=bpm, trim=False, sr=STEPS_PER_SECOND, hop_length=1)
    if len(steps) < 8:
        return None
    # A beat before the first gives room to move them all later.
    return Pulse(np.insert(steps, 0, 2 * steps[0] - steps[1]) / STEPS_PER_SECOND, is_steady=False)
