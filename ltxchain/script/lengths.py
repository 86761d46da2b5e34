"""How long each shot lasts: as it says, until the next one starts, or until a file ends."""

import math
from fractions import Fraction

from ltxchain.base.errors import InputError
from ltxchain.script.files import Files
from ltxchain.script.schema import DEFAULT_SECONDS
from ltxchain.script.tables import Table
from ltxchain.script.values import LATENT_FRAMES, MOST_SECONDS, nearest_frame, shown_time


class Lengths:
    """Lengths are added exactly, and only then go to the nearest frame."""

    def __init__(self, top: Table, tables: list[Table], files: Files) -> None:
        self._top = top
        self._tables = tables
        self._files = files
        self._fps: Fraction | None = top.get("fps")
        self._elapsed = Fraction(0)  # the sum of the lengths that are known
        self._is_on_time = True  # until a length is not known

    def place(self, index: int, continues: bool) -> range | None:
        """The next shot's frames. None if its length is not known, or that of one before it."""
        seconds = self._seconds(index, self._elapsed if self._is_on_time else None)
        if seconds is None or self._fps is None:
            self._is_on_time = False
            return None
        frames = range(nearest_frame(self._elapsed, self._fps), nearest_frame(self._elapsed + seconds, self._fps))
        self._check(index, seconds, len(frames), continues)
        self._elapsed += seconds
        return frames if self._is_on_time else None

    def key(self, index: int) -> tuple[Table, str] | None:
        """Where a shot's length comes from, in order of precedence."""
        table = self._tables[index]
        last = index == len(self._tables) - 1
        places = [(table, "frames"), (table, "seconds")]
        places += [] if last else [(self._tables[index + 1], "start")]
        places += [(table, "audio"), (table, "footage")]
        places += [(self._top, "audio")] if last else []
        return next(((place, key) for place, key in places if key in place), None)

    def _seconds(self, index: int, start: Fraction | None) -> Fraction | None:
        """A shot's exact length in seconds."""
        table = self._tables[index]
        seconds, frames = table.get("seconds"), table.get("frames")
        if seconds and frames:
            table.report("frames", "seconds and frames are both given; keep one")
            return None
        source = self.key(index)
        if source is None:
            if len(self._tables) == 1:
                return DEFAULT_SECONDS
            remedy = "" if table is self._tables[-1] else ", or give the next shot a start"
            table.report("seconds", f"its length is missing; add seconds or frames{remedy}")
            return None
        place, key = source
        if key == "footage":
            return self._after_skip(table, self.footage_frames(table))
        if key == "audio":
            return self._own_sound(table) if place is table else self._rest_of_sound(place, table, start)
        if key == "start":
            return self._until_start(place, start)
        length: Fraction | None = frames / self._fps if frames and self._fps else seconds
        if length and start is not None and table is not self._tables[-1]:
            self._check_start(index + 1, start + length)
        return length

    def _until_start(self, following: Table, start: Fraction | None) -> Fraction | None:
        end: Fraction | None = following.get("start")
        if end is None or start is None:
            return None
        if end <= start:
            following.report(
                "start", f"start ({shown_time(end)}) must be after that of the shot before ({shown_time(start)})"
            )
            return None
        return end - start

    def _check_start(self, index: int, expected: Fraction) -> None:
        """A start may repeat what the length before it says, but not contradict it."""
        start = self._tables[index].get("start")
        if start is not None and self._fps and nearest_frame(start, self._fps) != nearest_frame(expected, self._fps):
            self._tables[index].report(
                "start",
                f"start is {shown_time(start)}, but shot {index} ends at {shown_time(expected)}; "
                f"remove this start, or the length of shot {index}",
            )

    def footage_frames(self, table: Table) -> int | None:
        footage = table.get("footage")
        try:
            return self._files.frames(footage, self._fps) if footage and self._fps else None
        except InputError as error:
            table.checked["footage"] = None  # so that it is reported once
            table.report("footage", f"footage {error}")
            return None

    def _own_sound(self, table: Table) -> Fraction | None:
        """A take's sound is skipped with its picture."""
        seconds = self._rest_of_sound(table, table, Fraction(0))
        if seconds is None or self._fps is None:
            return None
        frames = nearest_frame(seconds + (table.get("pause") or 0), self._fps)
        return frames / self._fps if "footage" in table else self._after_skip(table, frames)

    def _after_skip(self, table: Table, frames: int | None) -> Fraction | None:
        if frames is None or self._fps is None:
            return None
        skipped = nearest_frame(table.get("skip") or Fraction(0), self._fps)
        if skipped >= frames:
            whole = f"its {'footage' if 'footage' in table else 'audio'} ({shown_time(frames / self._fps)})"
            table.report("skip", f"skip ({shown_time(skipped / self._fps)}) leaves nothing of {whole}; skip less")
            return None
        return (frames - skipped) / self._fps

    def _rest_of_sound(self, owner: Table, table: Table, start: Fraction | None) -> Fraction | None:
        """From `start` seconds into the owner's audio to the first whole frame after its end."""
        audio = owner.get("audio")
        if audio is None or start is None or self._fps is None:
            return None
        try:
            seconds = self._files.seconds(audio)
        except InputError as error:
            owner.report("audio", f"audio {error}")
            return None
        if seconds is None:
            return None
        frames = math.ceil(seconds * self._fps)
        if seconds > MOST_SECONDS:
            owner.report("audio", "audio lasts longer than the limit of 4 hours; give seconds")
        elif frames <= nearest_frame(start, self._fps):
            table.report(
                "seconds",
                f"it starts at {shown_time(start)}, and the audio ends at {shown_time(seconds)}; "
                "give it seconds, or shorten the shots before it",
            )
        else:
            return frames / self._fps - start
        return None

    def _check(self, index: int, seconds: Fraction, frames: int, continues: bool) -> None:
        assert self._fps is not None
        table = self._tables[index]
        place, key = self.key(index) or (table, "seconds")
        cause = f"the start of shot {index + 2}" if key == "start" else key
        if continues and frames < LATENT_FRAMES:
            table.report(
                key,
                f"{cause} gives it {frames} of the {LATENT_FRAMES} frames that a continuing "
                "shot needs; lengthen it, or set join = 'cut'",
            )
        elif frames == 0:
            table.report(key, f"{cause} gives it less than one frame; use at least {float(1 / self._fps):.3g} s")
        total = self._elapsed + seconds
        # A soundtrack within the limit may pass it by the rounding to a whole frame.
        if self._elapsed <= MOST_SECONDS < total and (place, key) != (self._top, "audio"):
            table.report(key, f"{cause} takes the track to {shown_time(total)}, past the limit of 4 hours")
