"""From a script's tables of shots to shots on the timeline.

A wrong value reads as None, and the rules that need it are passed over, so one slip is one mistake.
"""

import math
from fractions import Fraction
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.script.files import Files
from ltxchain.script.names import folded
from ltxchain.script.parts import Join, Shot
from ltxchain.script.schema import DEFAULT_SECONDS, TABLES
from ltxchain.script.tables import Table, a_row
from ltxchain.script.values import LATENT_FRAMES, MOST_SECONDS, nearest_frame, shown_time


class ShotList:
    """In a flat track of one shot, `tables` holds only the top level itself."""

    def __init__(self, top: Table, tables: list[Table], files: Files) -> None:
        self.tables = tables
        self.placed: list[Shot] = []  # up to the first shot whose length is not known
        self.by_name: dict[str, int] = {}  # a folded name, and its shot's index
        self.names_known = True  # False once a name is wrong
        self._top = top
        self._files = files
        self._fps: Fraction | None = top.get("fps")
        self._elapsed = Fraction(0)  # the sum of the lengths that are known
        for index in range(len(tables)):
            self._add(index)

    @property
    def frames(self) -> int | None:
        """The track's length, if every shot has one."""
        return (self.placed[-1].end or None) if self.placed and len(self.placed) == len(self.tables) else None

    def _add(self, index: int) -> None:
        table = self.tables[index]
        prompt = table.require("prompt", "'A lighthouse in a storm'")
        join: Join | None = self._own(table, "join")
        join = "cut" if index == 0 else join
        image, video = self._opening(table, continues=join == "continue")
        name = self._name(index)
        seed = self._own(table, "seed")
        audio = self._own(table, "audio")
        negative_prompt = self._own(table, "negative_prompt")
        reference, strength = table.get("reference"), table.get("reference_strength")
        if strength and "reference_strength" in table and "reference" not in table:
            table.report("reference_strength", "reference_strength has no reference to apply to; add one, or remove it")
        if self._own(table, "start") and index == 0:
            table.report("start", "start must be 0 on the first shot; for a lead-in, put another shot before it")

        on_time = len(self.placed) == index
        seconds = self._length(index, self._elapsed if on_time else None)
        if seconds is None or self._fps is None:
            return
        start = nearest_frame(self._elapsed, self._fps)
        end = nearest_frame(self._elapsed + seconds, self._fps)
        self._check_length(index, seconds, end - start, continues=join == "continue")
        self._elapsed += seconds
        if on_time:
            source = self._length_key(index)
            shot = Shot(
                prompt=prompt or "",
                start=start,
                end=end,
                join=join or "cut",
                image=image,
                video=video,
                name=name,
                seed=index if seed is None else seed,
                audio=audio,
                negative_prompt=negative_prompt,
                reference=reference,
                reference_strength=strength,
                pinned=seed is not None,
                fits_sound=source is not None and source[1] == "audio",
            )
            self.placed.append(shot)

    def _own(self, table: Table, key: str) -> Any:
        """A key that the shot of a flat track does not have, or leaves to the track."""
        return TABLES["shot"][key].default if table is self._top else table.get(key)

    def _name(self, index: int) -> str | None:
        table = self.tables[index]
        name: str | None = self._own(table, "name")
        self.names_known &= name is not None or table is self._top or "name" not in table
        if name and (first := self.by_name.setdefault(folded(name), index)) != index:
            table.report("name", f"name {quote(name)} is also shot {first + 1}'s; give each shot its own")
        return name

    def _opening(self, table: Table, continues: bool) -> tuple[Path | None, Path | None]:
        """The image or the footage that a shot starts from."""
        image, video = table.get("image"), table.get("video")
        if image and video:
            table.report("video", "image and video are both given, and a shot starts from one; remove the other")
        if continues and image:
            table.report("image", "image cannot start a continuing shot; set join = 'cut', or use " + a_row("keyframe"))
        elif continues and video:
            table.report("video", "video cannot start a continuing shot; set join = 'cut'")
        return image, video

    def _length_key(self, index: int) -> tuple[Table, str] | None:
        """Where a shot's length comes from, in order of precedence."""
        table = self.tables[index]
        last = index == len(self.tables) - 1
        places = [(table, "frames"), (table, "seconds")]
        places += [] if last else [(self.tables[index + 1], "start")]
        places += [(table, "audio")]
        places += [(self._top, "audio")] if last else []
        return next(((place, key) for place, key in places if key in place), None)

    def _length(self, index: int, start: Fraction | None) -> Fraction | None:
        """A shot's exact length in seconds."""
        table = self.tables[index]
        seconds, frames = table.get("seconds"), table.get("frames")
        if seconds and frames:
            table.report("frames", "seconds and frames are both given; keep one")
            return None
        source = self._length_key(index)
        if source is None:
            if len(self.tables) == 1:
                return DEFAULT_SECONDS
            remedy = "" if table is self.tables[-1] else ", or give the next shot a start"
            table.report("seconds", f"its length is missing; add seconds or frames{remedy}")
            return None
        place, key = source
        if key == "audio":
            return self._rest_of_sound(place, table, Fraction(0) if place is table else start)
        if key == "start":
            return self._until_start(place, start)
        length: Fraction | None = frames / self._fps if frames and self._fps else seconds
        if length and start is not None and table is not self.tables[-1]:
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
        start = self.tables[index].get("start")
        if start is not None and self._fps and nearest_frame(start, self._fps) != nearest_frame(expected, self._fps):
            self.tables[index].report(
                "start",
                f"start is {shown_time(start)}, but shot {index} ends at {shown_time(expected)}; "
                f"remove this start, or the length of shot {index}",
            )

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

    def _check_length(self, index: int, seconds: Fraction, frames: int, continues: bool) -> None:
        assert self._fps is not None
        table = self.tables[index]
        place, key = self._length_key(index) or (table, "seconds")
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
