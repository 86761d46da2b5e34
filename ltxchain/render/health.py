"""Measures each chunk in the delivered frames, and warns of those that look wrong.

All figures are in 8-bit levels, but for `jump`, which is a ratio.
"""

from collections.abc import Sequence
from typing import SupportsFloat, TypedDict

import numpy as np

from ltxchain.errors import warn
from ltxchain.render.chain import Chunk
from ltxchain.render.decode import Frames
from ltxchain.track.track import Track

_SAMPLED_SIDE = 64  # pixels along the shorter side, at least
_FLAT, _FROZEN, _JUMP, _DRIFT = 1.0, 0.05, 3.0, 32.0
_STILL = 1.0  # added to both sides of `jump`, so that noise in a still scene is no jump
_LISTED = 8  # ranges named in one warning


class ChunkRow(TypedDict):
    start: int
    end: int
    reused: bool
    shot: int
    retake: bool
    contrast: float
    motion: float
    jump: float
    drift: float


class Health:
    def __init__(self, track: Track) -> None:
        self._track, self._seen = track, 0
        self._colour = np.zeros((track.frames, 3), np.float32)
        self._contrast, self._change = np.zeros((2, track.frames), np.float32)
        self._previous: np.ndarray | None = None

    def watch(self, frames: Frames) -> None:
        step = max(1, min(frames.shape[1:3]) // _SAMPLED_SIDE)
        sampled = frames[:, ::step, ::step].reshape(len(frames), -1, 3).transpose(0, 2, 1).astype(np.float32, order="C")
        here = slice(self._seen, self._seen + len(frames))
        self._colour[here], self._contrast[here] = sampled.mean(axis=2), sampled.std(axis=2).max(axis=1)
        before = sampled[:1] if self._previous is None else self._previous
        self._change[here] = np.abs(np.diff(sampled, axis=0, prepend=before)).mean(axis=(1, 2))
        self._previous, self._seen = sampled[-1:], here.stop

    def report(self, chunks: Sequence[Chunk]) -> list[ChunkRow]:
        first_colours: dict[int, np.ndarray] = {}
        rows, cuts = [], {shot.start for shot in self._track.shots if shot.join == "cut"}
        suspects: dict[str, list[range]] = {}
        for chunk in chunks:
            window, shot = chunk.window, self._track.shots[chunk.window.shot]
            start, end = window.frames.start, window.frames.stop
            colour = self._colour[start:end].mean(axis=0)
            # A retake that holds its tail has a join there too.
            joins = [start] * (start not in cuts)
            joins += [end] * (window.video.seen.stop > window.video.generated.stop)
            row = ChunkRow(
                start=start,
                end=end,
                reused=chunk.reused,
                shot=window.shot + 1,
                retake=window.retake,
                contrast=_rounded(np.median(self._contrast[start:end])),
                motion=_rounded(self._change[start + 1 : end].sum() / max(1, end - start - 1)),
                jump=max(map(self._jump, joins), default=1.0),
                drift=_rounded(np.abs(colour - first_colours.setdefault(window.shot, colour)).max()),
            )
            rows.append(row)
            # A new prompt may well change the picture at once.
            same_prompt = window.prompt == shot.prompt
            faults = {
                "is flat": row["contrast"] < _FLAT,
                "is frozen": row["contrast"] >= _FLAT and row["motion"] < _FROZEN and end - start > 8,
                "jumps at a join": row["jump"] > _JUMP and window.index > 0 and same_prompt,
                "has drifted in colour": row["drift"] > _DRIFT and same_prompt,
            }
            for fault in (fault for fault, found in faults.items() if found):
                frames = window.frames
                if fault == "jumps at a join":
                    worst = max(joins, key=self._jump)
                    frames = range(max(worst - 8, 0), min(worst + 8, self._track.frames))
                suspects.setdefault(fault, []).append(frames)
        for fault, ranges in suspects.items():
            warn(f"The picture {fault} {self._times(ranges)}. A retake of that range renders it again.")
        return rows

    def _jump(self, frame: int) -> float:
        """The change into this frame, over the usual change at the latent boundaries around it."""
        others = [at for at in range(frame - 32, frame + 33, 8) if at != frame and 0 < at < self._track.frames]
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
