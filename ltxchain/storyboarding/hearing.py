"""What is measured of a song: where notes start, and what sound and harmony lie between."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ltxchain.media.sound import read_sound

Curve = NDArray[np.floating]

STEPS_PER_SECOND = 100
SLICES_PER_SECOND = 25

_RATE = 16_000
_STEP = _RATE // STEPS_PER_SECOND  # samples
_SLICE = _RATE // SLICES_PER_SECOND  # samples
_SHORT_WINDOW = 512  # samples: sharp in time, for onsets
_LONG_WINDOW = 2_048  # samples: sharp in pitch, for harmony
_BLOCK = 20 * _RATE  # Samples that are analysed at a time, so memory hardly grows with the song.
_MARGIN = _LONG_WINDOW // 2
_BAND_STARTS = np.unique(np.geomspace(1, 230, 36).round().astype(int))  # in bins of the short window
_REGISTER_STARTS = np.searchsorted(_BAND_STARTS * _RATE / _SHORT_WINDOW, [0, 140, 500, 2_500])
_HARMONY_HERTZ = (60, 1_500)


@dataclass(frozen=True)
class Heard:
    rises: Curve  # [step, register]: how sharply the sound rises in the bass, low middle, high middle and treble
    timbre: Curve  # [slice, band]: loudness
    harmony: Curve  # [slice, 12]: the strength of each note of the octave

    @property
    def seconds(self) -> float:
        return len(self.rises) / STEPS_PER_SECOND

    @property
    def onsets(self) -> Curve:
        return np.asarray(self.rises.sum(axis=1))


def hear(path: Path) -> Heard:
    hertz = np.fft.rfftfreq(_LONG_WINDOW, 1 / _RATE)
    pitched = np.flatnonzero((hertz > _HARMONY_HERTZ[0]) & (hertz < _HARMONY_HERTZ[1]))
    note_of_bin = np.eye(12, dtype=np.float32)[np.round(12 * np.log2(hertz[pitched] / 440)).astype(int) % 12]
    rises, timbre, harmony = [], [], []
    for block in _blocks(path):
        length = len(block) - 2 * _MARGIN
        power = _power(block, _SHORT_WINDOW, range(-_STEP, length, _STEP))
        # In decibels, a faint hi-hat between the beats would outweigh the drum on them.
        bands = np.add.reduceat(power, _BAND_STARTS, axis=1) ** 0.25
        rises.append(np.add.reduceat(np.maximum(np.diff(bands, axis=0), 0), _REGISTER_STARTS, axis=1))
        timbre.append(bands[1:].reshape(-1, _SLICE // _STEP, bands.shape[1]).mean(axis=1))
        power = _power(block, _LONG_WINDOW, range(_SLICE // 2, length, _SLICE))
        harmony.append(np.sqrt(power[:, pitched] @ note_of_bin))
    return Heard(np.concatenate(rises), np.concatenate(timbre), np.concatenate(harmony))


def _power(block: Curve, window: int, centres: range) -> Curve:
    frames = sliding_window_view(block, window)[np.array(centres) + _MARGIN - window // 2]
    return np.asarray(np.abs(np.fft.rfft(frames * np.hanning(window).astype(np.float32))) ** 2, np.float32)


def _blocks(path: Path) -> Iterator[Curve]:
    """Mono sound in whole slices, with a margin on either side of each block."""
    pieces = [np.zeros(_MARGIN, np.float32)]
    held = _MARGIN
    for piece in read_sound(path, _RATE):
        pieces.append(piece.mean(axis=0))
        held += piece.shape[1]
        while held > _BLOCK + 2 * _MARGIN:
            samples = np.concatenate(pieces)
            yield samples[: _BLOCK + 2 * _MARGIN]
            pieces = [samples[_BLOCK:]]
            held -= _BLOCK
    yield np.concatenate([*pieces, np.zeros(_MARGIN + _SLICE - (held - _MARGIN) % _SLICE, np.float32)])
