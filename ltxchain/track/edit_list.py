"""Which frames of which source are seen when. It is pure arithmetic on the track, and reaches no chunk's key.

A source is a run's timeline, footage at the film's rate, or a title or a still, whose frames count from its cut.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from ltxchain.script.parts import Transition
from ltxchain.script.transitions import skipped_frames
from ltxchain.track.track import Track

_WHOLE = Fraction(1)


@dataclass(frozen=True)
class Heard:
    file: Path
    origin: int  # the source's frame at which the file starts


@dataclass(frozen=True)
class Edit:
    """One shot's place in the film."""

    shot: int
    shown: range  # of the film, from cut to cut
    run: int | None  # None if it is not generated
    offset: int  # added to a frame of the film, it gives the source's
    usable: range  # of the source: what is shown, its handles, and what has been trimmed
    into: Transition | None
    out_of: Transition | None
    sound: Heard | None  # its own audio, or else the track's

    def source_frames(self, frames: range) -> range:
        return range(frames.start + self.offset, frames.stop + self.offset)


@dataclass(frozen=True)
class Layer:
    shot: int
    run: int | None
    frames: range  # of its source
    gains: tuple[Fraction, Fraction]  # where its first frame starts and where its last ends, with a line between


@dataclass(frozen=True)
class Segment:
    """A stretch of one shot, in which the same sources are seen. What their gains leave of 1 is black."""

    shot: int
    frames: range  # of the film
    layers: tuple[Layer, ...]  # two in a dissolve, with the one that leaves first


def edits(track: Track) -> list[Edit]:
    return [_edit(track, index) for index in range(len(track.shots))]


def segments(track: Track) -> list[Segment]:
    """The film from end to end, split at each cut and at each end of a transition."""
    listed = edits(track)
    return [segment for edit in listed for segment in _segments(edit, listed) if segment.frames]


def _edit(track: Track, index: int) -> Edit:
    shot, take = track.shots[index], track.takes[index]
    into, out_of = track.transitions[index : index + 2]
    if take:
        offset, origin, usable = take.offset, take.origin, take.usable
    else:
        origin = skipped_frames(shot, track.fps)
        offset = origin - shot.start
        handles = math.ceil(track.handles * track.fps)
        head = max(handles, into.before if into and into.kind == "dissolve" else 0)
        tail = max(handles, out_of.after if out_of and out_of.kind == "dissolve" else 0)
        usable = range(origin - head, origin + shot.frames + tail)
        if shot.footage_frames:
            usable = range(max(usable.start, 0), min(usable.stop, shot.footage_frames))
    sound = Heard(shot.audio, origin) if shot.audio else Heard(track.audio, offset) if track.audio else None
    return Edit(index, range(shot.start, shot.end), take.run if take else None, offset, usable, into, out_of, sound)


def _segments(edit: Edit, listed: list[Edit]) -> Iterator[Segment]:
    into, out_of, shown = edit.into, edit.out_of, edit.shown
    start = shown.start + (into.after if into else 0)
    stop = shown.stop - (out_of.before if out_of else 0)
    if into:
        frames = range(shown.start, start)
        if into.kind == "fade":
            yield Segment(edit.shot, frames, (_layer(edit, frames, Fraction(0), _WHOLE),))
        else:
            yield Segment(edit.shot, frames, _mixed(listed[edit.shot - 1], edit, frames, _at_cut(into), _WHOLE))
    yield Segment(edit.shot, range(start, stop), (_layer(edit, range(start, stop), _WHOLE, _WHOLE),))
    if out_of:
        frames = range(stop, shown.stop)
        if out_of.kind == "fade":
            yield Segment(edit.shot, frames, (_layer(edit, frames, _WHOLE, Fraction(0)),))
        else:
            yield Segment(edit.shot, frames, _mixed(edit, listed[edit.shot + 1], frames, Fraction(0), _at_cut(out_of)))


def _at_cut(dissolve: Transition) -> Fraction:
    """How far it has gone there."""
    return Fraction(dissolve.before, dissolve.before + dissolve.after)


def _mixed(leaving: Edit, coming: Edit, frames: range, first: Fraction, last: Fraction) -> tuple[Layer, Layer]:
    return _layer(leaving, frames, 1 - first, 1 - last), _layer(coming, frames, first, last)


def _layer(edit: Edit, frames: range, first: Fraction, last: Fraction) -> Layer:
    return Layer(edit.shot, edit.run, edit.source_frames(frames), (first, last))
