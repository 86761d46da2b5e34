"""Measures each chunk in the delivered frames, and warns of those that look wrong.

All figures are in 8-bit levels, but for `jump`, which is a ratio.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, SupportsFloat, TypedDict

import numpy as np

from ltxchain.base.errors import warn
from ltxchain.output.figures import Figures, change_between
from ltxchain.track.edit_list import edits
from ltxchain.track.track import Track
from ltxchain.track.windows import Window

_FLAT = 1.0
_FROZEN = 0.05
_JUMP = 3.0
_DRIFT = 32.0
_STILL = 1.0  # added to both sides of `jump`, so that noise in a still scene is no jump
_LISTED = 8  # ranges named in one warning


class Chunk(NamedTuple):
    """A window of a finished render."""

    window: Window
    reused_stages: int
    reused: bool  # in every stage


class ChunkRow(TypedDict):
    """The figures are None for a chunk that is seen only in a transition, or not at all, such as a handle."""

    start: int
    end: int
    reused: bool
    shot: int
    retake: bool
    contrast: float | None
    motion: float | None
    jump: float | None
    drift: float | None
    reused_stages: int
    faults: str  # that were warned of, such as "is flat and jumps at a join"; empty if there are none


class Health:
    def __init__(self, track: Track) -> None:
        """What is not added stays NaN: frames that are not delivered or not generated, and those of transitions."""
        self._track = track
        listed = edits(track)
        self._cuts = {b.shown.start for a, b in pairwise(listed) if (a.run, a.offset) != (b.run, b.offset)}
        self._colour = np.full((track.frames, 3), np.nan, np.float32)
        self._contrast = np.full(track.frames, np.nan, np.float32)
        self._change = np.full(track.frames, np.nan, np.float32)
        self._previous: tuple[int, Figures] | None = None  # the latest figures, and where they stop

    def add(self, start: int, figures: Figures) -> None:
        """The figures of the film's frames from `start` on. They come in order."""
        stop = start + len(figures.contrast)
        self._colour[start:stop] = figures.colour
        self._contrast[start:stop] = figures.contrast
        self._change[start + 1 : stop] = figures.change[1:]
        if self._previous and self._previous[0] == start:
            self._change[start] = change_between(self._previous[1], figures)
        self._previous = stop, figures

    def report(self, chunks: Sequence[Chunk]) -> list[ChunkRow]:
        first_colours: dict[int, np.ndarray] = {}
        suspects: dict[str, list[range]] = {}
        rows = []
        for chunk in chunks:
            window = chunk.window
            row = ChunkRow(
                start=window.frames.start,
                end=window.frames.stop,
                reused=chunk.reused,
                shot=window.shot + 1,
                retake=window.retake,
                contrast=None,
                motion=None,
                jump=None,
                drift=None,
                reused_stages=chunk.reused_stages,
                faults="",
            )
            rows.append(row)
            frames = np.arange(window.frames.start, window.frames.stop)
            frames = frames[~np.isnan(self._contrast[frames])]
            if not len(frames):
                continue

            colour = self._colour[frames].mean(axis=0)
            worst_join = max(self._joins(window), key=self._jump, default=None)
            row["contrast"] = contrast = _rounded(np.median(self._contrast[frames]))
            row["motion"] = motion = _rounded(np.nansum(self._change[frames[1:]]) / max(1, len(frames) - 1))
            row["jump"] = jump = 1.0 if worst_join is None else self._jump(worst_join)
            row["drift"] = drift = _rounded(np.abs(colour - first_colours.setdefault(window.shot, colour)).max())

            # A new prompt may well change the picture at once.
            reworded = None if window.retake_number is None else self._track.retakes[window.retake_number].prompt
            same_prompt = reworded in (None, self._track.shots[window.shot].prompt)
            faults: dict[str, range] = {}
            if contrast < _FLAT:
                faults["is flat"] = window.frames
            elif motion < _FROZEN and len(frames) > 8:
                faults["is frozen"] = window.frames
            if worst_join is not None and jump > _JUMP and window.index > 0 and same_prompt:
                faults["jumps at a join"] = range(max(worst_join - 8, 0), min(worst_join + 8, self._track.frames))
            if drift > _DRIFT and same_prompt:
                faults["has drifted in colour"] = window.frames
            row["faults"] = " and ".join(faults)
            for fault, where in faults.items():
                suspects.setdefault(fault, []).append(where)
        for fault, ranges in suspects.items():
            warn(f"The picture {fault} {self._times(ranges)}. A retake of that range renders it again.")
        return rows

    def _joins(self, window: Window) -> list[int]:
        """Those that were delivered. A retake that holds its tail has a join there too."""
        joins = [window.frames.start]
        if window.retake and window.video.seen.stop > window.video.generated.stop:
            joins.append(window.frames.stop)
        return [frame for frame in joins if frame not in self._cuts and self._has_change(frame)]

    def _has_change(self, frame: int) -> bool:
        return 0 < frame < self._track.frames and not np.isnan(self._change[frame])

    def _jump(self, frame: int) -> float:
        """The change into this frame, over the usual change at the latent boundaries around it."""
        others = [at for at in range(frame - 32, frame + 33, 8) if at != frame and self._has_change(at)]
        usual = np.median(self._change[others]) if others else self._change[frame]
        return _rounded((self._change[frame] + _STILL) / (usual + _STILL))

    def _times(self, ranges: list[range]) -> str:
        merged: list[range] = []
        for frames in sorted(ranges, key=lambda frames: frames.start):
            if merged and frames.start <= merged[-1].stop:
                merged[-1] = range(merged[-1].start, max(merged[-1].stop, frames.stop))
            else:
                merged.append(frames)
        fps = float(self._track.fps)
        listed = ", ".join(
            f"from {frames.start / fps:.2f} s to {frames.stop / fps:.2f} s" for frames in merged[:_LISTED]
        )
        return listed + (f", and in {len(merged) - _LISTED} more places" if len(merged) > _LISTED else "")


def _rounded(figure: SupportsFloat) -> float:
    return round(float(figure), 3)
