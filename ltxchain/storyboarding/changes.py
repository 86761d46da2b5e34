"""How much music changes at each moment. Chords and sections change on beats, and most of all on bar lines.

Time is counted in ticks, twelve to a beat, so that both straight and swung notes fall on one.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ltxchain.storyboarding.hearing import SLICES_PER_SECOND, Curve

TICKS = 12  # in a beat


def in_ticks(slices: Curve, ticks: Curve) -> Curve:
    """[tick, band]: the mean of the slices from each tick, in seconds, to the next."""
    totals = np.cumsum(np.pad(slices, ((1, 0), (0, 0))), axis=0, dtype=np.float64)
    edges = np.append(ticks, 2 * ticks[-1] - ticks[-2]) * SLICES_PER_SECOND
    reached = np.stack([np.interp(edges, np.arange(len(totals)), band) for band in totals.T], axis=1)
    return np.asarray(np.diff(reached, axis=0) / np.diff(edges)[:, None], np.float32)


def chord_change(harmony: Curve, beats: int) -> Curve:
    """How unlike the notes of this many beats before and after each tick are, however loud."""
    before, after = _sides(harmony, beats * TICKS)
    return np.asarray(np.square(_directions(after) - _directions(before)).sum(axis=1))


def sound_change(timbre: Curve, beats: int) -> Curve:
    """How unlike the sound of this many beats before and after each tick is, as a share of the song's usual sound."""
    before, after = _sides(timbre, beats * TICKS)
    return np.asarray(np.square(after - before).sum(axis=1) / _usual_power(timbre))


def departure(bands: Curve, bar: int) -> Curve:
    """How sharply the music stops repeating what it played 1, 2 or 4 bars of `bar` beats before."""
    notes = _sides(bands, TICKS // 4)[1]
    earlier = (np.roll(notes, bars * bar * TICKS, axis=0) for bars in (1, 2, 4))
    newness = np.min([np.linalg.norm(notes - played, axis=1) for played in earlier], axis=0)
    before, after = _sides(newness[:, None], 2 * TICKS)
    return np.asarray(np.maximum(after - before, 0)[:, 0] ** 2 / _usual_power(bands))


def arrival(bands: Curve, bar: int) -> Curve:
    """How sharply the music starts on what it will repeat, as after a drummer's fill."""
    return np.roll(departure(bands[::-1], bar)[::-1], 1)


def peaks(change: Curve, reach: int) -> Curve:
    """Zero, except where the change is the greatest within `reach` places."""
    greatest = sliding_window_view(np.pad(change, reach), 2 * reach + 1).max(axis=1)
    return np.where(change == greatest, change, 0)


def _sides(bands: Curve, span: int) -> tuple[Curve, Curve]:
    """The mean of the `span` ticks before each tick, and of as many from it on. Beyond either end is silence."""
    totals = np.cumsum(np.pad(bands, ((span + 1, span - 1), (0, 0))), axis=0, dtype=np.float64)
    means = ((totals[span:] - totals[:-span]) / span).astype(np.float32)
    return means[: len(bands)], means[span:]


def _usual_power(bands: Curve) -> float:
    return float(np.square(bands.mean(axis=0)).sum() + 1e-9)


def _directions(bands: Curve) -> Curve:
    lengths = np.linalg.norm(bands, axis=1, keepdims=True)
    return np.asarray(bands / (lengths + 0.1 * lengths.mean() + 1e-9))  # Near silence has no direction.
