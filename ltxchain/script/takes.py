"""What is generated for each shot, apart from what is shown of it.

A take has an origin, a length from there, and a handle on each side. With no pinned extent, that follows from the shot.
With one, the take stays as it is for as long as it holds all that is shown, and an edit only moves the shot within it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from ltxchain.script.parts import Extent, Shot, Take, Transition
from ltxchain.script.tables import Table
from ltxchain.script.transitions import skipped_frames
from ltxchain.script.values import LATENT_FRAMES, MOST_SECONDS, shown_time


@dataclass
class _Draft:
    """A take whose end may still change, if a new shot carries on from it."""

    shot: Shot
    run: int
    extent: Extent
    slip: int  # frames from its origin to the first that is shown
    begin: int = 0  # of the frames that are generated for it
    origin: int = 0

    @property
    def stop(self) -> int:
        return max(self.begin, self.origin + self.extent.length + self.extent.tail)

    @property
    def unshown(self) -> int:
        """Frames of its length after the last that is shown. Below 0, the shot goes on past that length."""
        return self.extent.length - self.slip - self.shot.frames

    def take(self) -> Take:
        extent, first = self.extent, self.origin + self.slip
        stop = max(self.origin + extent.length + extent.tail, first + self.shot.frames)
        usable = range(min(self.origin - extent.head, first), stop)
        return Take(self.run, range(self.begin, self.stop), usable, self.origin, first - self.shot.start, extent)


class TakeList:
    """`scenes` has the shot that each `continues` names, and `transitions` the one into each shot."""

    def __init__(
        self,
        top: Table,
        tables: Sequence[Table],
        shots: Sequence[Shot],
        scenes: Mapping[int, int],
        transitions: Sequence[Transition | None],
    ) -> None:
        self._top = top
        self._tables = tables
        self._shots = shots
        self._fps: Fraction = top.get("fps")
        self._handles = math.ceil((top.get("handles") or 0) * self._fps)
        self._dissolves = [each if each and each.kind == "dissolve" else None for each in transitions]
        self._drafts: dict[int, _Draft] = {}
        self._latest: list[_Draft] = []  # of each run
        for index, shot in enumerate(shots):
            if shot.is_generated:
                self._add(index, index - 1 if shot.join == "continue" else scenes.get(index))
        self.takes = tuple(self._drafts[n].take() if n in self._drafts else None for n in range(len(shots)))
        self._check_total()
        for index, dissolve in enumerate(self._dissolves):
            if dissolve:
                self._check_handles(index, dissolve)

    def _add(self, index: int, scene: int | None) -> None:
        shot = self._shots[index]
        earlier = None if scene is None else self._latest[self._drafts[scene].run]
        is_seamless = shot.join == "continue"
        pinned = self._pinned(index, earlier)
        if earlier and is_seamless:
            self._end_before(earlier, shot, is_new=pinned is None)
        extent, slip = pinned or self._new(index)
        draft = _Draft(shot, earlier.run if earlier else len(self._latest), extent, slip)
        if earlier:
            self._place_after(earlier, draft)
            self._latest[draft.run] = draft
        else:
            draft.begin = self._top.get("overlap") if shot.video else 0
            draft.origin = draft.begin + extent.head
            self._latest.append(draft)
        self._drafts[index] = draft

    def _new(self, index: int) -> tuple[Extent, int]:
        """The extent that a shot calls for, and its slip."""
        shot = self._shots[index]
        follows_music = self._follows_music(shot)
        slip = 0 if follows_music and shot.join == "continue" else skipped_frames(shot, self._fps)
        head = self._handles if _has_head(shot) else 0
        if -slip > head or slip + shot.frames <= 0:
            self._report_skip(index, -slip)
            slip = 0
        at = shot.start - slip if follows_music else None
        # Nothing is shown before the soundtrack starts, so a handle there would be wasted.
        head = head if at is None else min(head, max(at, 0))
        return Extent(head, slip + shot.frames, self._tail(index), at), slip

    def _pinned(self, index: int, earlier: _Draft | None) -> tuple[Extent, int] | None:
        """The pinned extent, made longer if it must be, and the slip. None if the shot no longer starts in it."""
        shot = self._shots[index]
        if shot.extent is None:
            return None
        skip = skipped_frames(shot, self._fps)
        at = None
        if self._follows_music(shot):
            at = shot.start - skip if shot.extent.at is None else shot.extent.at
        extent = replace(shot.extent, head=shot.extent.head if _has_head(shot) else 0, at=at)
        slip: int | None = skip if at is None else shot.start - at
        if earlier and shot.join == "continue":
            slip = self._seamless_slip(earlier, shot, extent)
        into, out_of = self._dissolves[index : index + 2]
        # Where a shot carries on from another, each one's frames are the other's handle.
        head = self._handles if shot.join == "continue" else extent.head
        tail = max(self._handles, extent.tail) if self._is_continued(index) else extent.tail
        if slip is None or slip - (into.before if into else 0) < -head or slip + shot.frames <= 0:
            return None
        if slip + shot.frames + (out_of.after if out_of else 0) <= extent.length + tail:
            return extent, slip
        if slip - skip > (0 if shot.image or shot.video else self._handles):
            return None  # It has moved along the music, and would be a new take with its start hidden.
        return replace(extent, length=max(extent.length, slip + shot.frames), tail=self._tail(index)), slip

    def _seamless_slip(self, earlier: _Draft, shot: Shot, extent: Extent) -> int | None:
        """A shot that carries on never shows a frame again, and stays in step with a sound that is given."""
        if earlier.unshown and earlier.shot.audio and earlier.shot.fits_sound:
            return None  # Its line has been recorded again, which asks for no jump.
        least = -earlier.unshown
        skip = skipped_frames(shot, self._fps)
        if not self._is_driven(shot):
            # What the shot before has given up is shown first, if this one has grown.
            return max(least, skip or min(0, extent.length - shot.frames))
        slip = skip if extent.at is None else shot.start - extent.at
        share_music = extent.at is not None and earlier.extent.at is not None
        return slip if slip == least or (slip > least and not share_music) else None

    def _end_before(self, earlier: _Draft, shot: Shot, is_new: bool) -> None:
        """A new take goes on from the last frame that is shown. A line's first words cannot be in a handle."""
        if is_new and earlier.unshown:
            earlier.extent = replace(earlier.extent, length=earlier.extent.length - earlier.unshown, tail=0)
        elif shot.audio or earlier.shot.audio:
            earlier.extent = replace(earlier.extent, tail=0)

    def _place_after(self, earlier: _Draft, draft: _Draft) -> None:
        """After a handle, a take begins with a new latent, so the one before it is as it was when it ended the run."""
        draft.begin = earlier.stop + ((1 - earlier.stop) % LATENT_FRAMES if earlier.extent.tail else 0)
        if draft.shot.join != "continue" and (self._is_driven(earlier.shot) or self._is_driven(draft.shot)):
            # Each handle must be in step with its own shot's sound, so the two cannot share frames.
            draft.origin = draft.begin + draft.extent.head
        else:
            draft.origin = earlier.origin + earlier.extent.length
            draft.extent = replace(
                draft.extent, head=min(draft.extent.head, earlier.extent.head + earlier.extent.length)
            )

    def _tail(self, index: int) -> int:
        return 0 if self._is_continued(index) else self._handles

    def _is_continued(self, index: int) -> bool:
        return index + 1 < len(self._shots) and self._shots[index + 1].join == "continue"

    def _is_driven(self, shot: Shot) -> bool:
        return bool(shot.audio or self._top.get("audio"))

    def _follows_music(self, shot: Shot) -> bool:
        return bool(self._top.get("audio")) and not shot.audio

    def _report_skip(self, index: int, frames: int) -> None:
        shot = self._shots[index]
        if not _has_head(shot):
            problem = "skip is below 0, and this shot has no frames before its start; use 0 or more"
        elif frames >= shot.frames:
            problem = "skip leaves only the handle in view; bring it nearer to 0"
        else:
            problem = f"skip reaches {frames} frames before the take; set handles = {self._enough(frames)}"
        self._tables[index].report("skip", problem)

    def _check_handles(self, index: int, dissolve: Transition) -> None:
        cut = self._shots[index].start
        leaving, coming = self.takes[index - 1 : index + 1]
        lacks_tail = leaving and cut + dissolve.after + leaving.offset > leaving.usable.stop
        lacks_head = coming and cut - dissolve.before + coming.offset < coming.usable.start
        if not lacks_tail and not lacks_head:
            return
        head = dissolve.before - (cut + coming.offset - coming.origin) if coming else 0
        needed = max(dissolve.after if leaving else 0, head)
        remedy = f"set handles = {self._enough(needed)}" if needed > self._handles else "shorten the transition"
        self._tables[index].report(
            "join",
            f"the dissolve needs handles of {needed} frames ({shown_time(needed / self._fps)}), and shot "
            f"{index if lacks_tail else index + 1} has less; {remedy}, or set join = 'fade', which needs none",
        )

    def _check_total(self) -> None:
        seconds = Fraction(0)
        for index, draft in self._drafts.items():
            seconds += (draft.stop - draft.begin) / self._fps
            if seconds > 2 * MOST_SECONDS >= 2 * self._shots[-1].end / self._fps:
                key = "extent" if draft.shot.extent else "skip" if draft.shot.skip else None
                problem = "with their handles and what is skipped, the takes pass the limit of 8 hours; shorten those"
                self._tables[index].report(key, problem)
                return

    def _enough(self, frames: int) -> str:
        return f"{math.ceil(frames / self._fps * 100) / 100:g}"


def _has_head(shot: Shot) -> bool:
    return not (shot.image or shot.video or shot.join == "continue")
