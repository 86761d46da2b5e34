"""Keyframes and retakes, placed by the track's time or by a shot's.

A shot's time counts from its take's origin, so that trimming the shot moves nothing within the take.
"""

from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

from ltxchain.script.parts import Anchor, Keyframe, Retake, Shot, Take
from ltxchain.script.shots import ShotList
from ltxchain.script.tables import Table
from ltxchain.script.values import MOST_SECONDS, nearest_frame, shown_time


class _Clock(NamedTuple):
    """What a table's times count in, as frames of the film."""

    frames: range
    end: int  # what "end" means
    name: str
    anchor: Anchor | None = None  # if it is a trimmed shot


def shot_at(shots: Sequence[Shot], frame: int) -> int:
    """The index of the shot that is seen then."""
    return bisect_right(shots, frame, key=lambda shot: shot.end)


class Marks:
    """`takes` is empty if a mistake has kept them from being worked out."""

    def __init__(self, shots: ShotList, takes: Sequence[Take | None], fps: Fraction | None) -> None:
        self._shots = shots
        self._takes = takes
        self._fps = fps

    def keyframes(self, tables: list[Table]) -> tuple[Keyframe, ...]:
        keyframes = []
        placed = self._shots.placed
        pictures = {  # for each shot's frames that have an image, the place that gives it
            (index, clock.frames.start): self._shots.tables[index].label or "the start image"
            for index, shot in enumerate(placed)
            if shot.image and (clock := self._shot_clock(index))
        }
        for table in tables:
            clock = self._clock(table)
            at = table.require("at", "6.5 or 'end'")
            image = table.require("image", "'pose.png'")
            strength = table.get("strength")
            if at is None or clock is None or self._fps is None:
                continue
            frame = clock.end - 1 if at == "end" else clock.frames.start + nearest_frame(at, self._fps)
            shown = at if at == "end" else shown_time(at)
            index = clock.anchor.shot if clock.anchor else shot_at(placed, frame)
            if frame >= clock.frames.stop:
                last = shown_time((len(clock.frames) - 1) / self._fps)
                table.report(
                    "at", f"at ({shown}) is past the end of {clock.name}; the last frame is at {last}, or at = 'end'"
                )
            elif self._shots.ungenerated_kind(index):
                table.report("at", f"at ({shown}) is in shot {index + 1}, which is not generated; move it")
            elif pictures.setdefault((index, frame), table.label) != table.label:
                table.report("at", f"at ({shown}) is frame {frame}, as is {pictures[index, frame]}; move one")
            else:
                is_seen = placed[index].start <= frame < placed[index].end
                keyframes.append(Keyframe(frame, image, strength, None if is_seen else clock.anchor))
        return tuple(sorted(keyframes, key=lambda keyframe: keyframe.frame))

    def retakes(self, tables: list[Table]) -> tuple[Retake, ...]:
        retakes = []
        retaken = 0  # frames, in all
        for table in tables:
            clock = self._clock(table)
            if "shot" in table:
                start = table.get("start") if "start" in table else Fraction(0)
                end: Fraction | Literal["end"] | None = table.get("end") if "end" in table else "end"
            else:
                start = table.require("start", "4")
                end = table.require("end", "7")
            seed, prompt, only = table.get("seed"), table.get("prompt"), table.get("only")
            if start is None or end is None or clock is None or self._fps is None:
                continue
            first = clock.frames.start + nearest_frame(start, self._fps)
            stop = clock.frames.start + nearest_frame(end, self._fps) if end != "end" else clock.frames.stop
            total = shown_time(len(clock.frames) / self._fps)
            most = MOST_SECONDS * self._fps + 1
            shown = total if end == "end" else shown_time(end)
            if stop <= first and end == "end":
                table.report("start", f"start ({shown_time(start)}) must be before the end of {clock.name} ({total})")
            elif stop <= first:
                table.report("end", f"end ({shown}) must be a frame or more after start ({shown_time(start)})")
            elif stop > clock.frames.stop:
                table.report("end", f"end ({shown}) is past the end of {clock.name}; use {total} or less")
            else:
                if end == "end" and clock.end > first:
                    stop = clock.end
                if retaken <= most < retaken + stop - first:
                    table.report("end", "it takes the retakes, added up, past the limit of 4 hours; remove some")
                retaken += stop - first
                retakes.append(Retake(first, stop, seed, prompt, only, clock.anchor))
        return tuple(retakes)

    def _clock(self, table: Table) -> _Clock | None:
        """None if it is not known."""
        shots = self._shots
        if "shot" not in table:
            return _Clock(range(shots.frames), shots.frames, "the track") if shots.frames else None
        index = shots.index_named(table, "shot")
        if index is not None and shots.ungenerated_kind(index):
            table.report("shot", f"shot {index + 1} is not generated; name one that has a prompt")
            return None
        return None if index is None or index >= len(shots.placed) else self._shot_clock(index)

    def _shot_clock(self, index: int) -> _Clock | None:
        shot = self._shots.placed[index]
        name = f"shot {index + 1}"
        take = self._takes[index] if self._takes else None
        if take is None:
            is_known = shot.frames and not shot.extent and not shot.skip
            return _Clock(range(shot.start, shot.end), shot.end, name) if is_known else None
        origin = take.origin - take.offset
        end = origin + take.length
        anchor = None if (origin, end) == (shot.start, shot.end) else Anchor(index, origin)
        return _Clock(range(origin, max(end, shot.end)), end, name, anchor)
