"""The shots of an outline that is being edited, with the rules that keep their takes, lengths and links."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, pairwise

from ltxchain.base.errors import InputError
from ltxchain.script import values
from ltxchain.script.names import folded
from ltxchain.script.schema import DEFAULT_SECONDS
from ltxchain.server.answers import Refusal
from ltxchain.studio.outline import Outline, Table
from ltxchain.studio.reading import Reading
from ltxchain.track.pinning import FilmRecord, match_shots, pins_for
from ltxchain.track.track import Track

_LINKS = ("shot", "continues"), ("keyframe", "shot"), ("retake", "shot")  # keys that name a shot


@dataclass(frozen=True)
class Rendered:
    """Which takes there are to keep."""

    record: FilmRecord | None = None  # of the film that was last asked for
    shots: Collection[str] = ()  # the ids of those that the work folder holds


class ShotList:
    """`track` is the script's from before the edit, so its rows are those of `tables` only until one moves."""

    def __init__(self, reading: Reading, rendered: Rendered) -> None:
        self.outline = Outline(str(reading.outline))
        self.ids = dict(zip(self.tables, reading.ids, strict=True))
        self._track = reading.track
        self._rendered = rendered

    @property
    def tables(self) -> list[Table]:
        return self.outline.rows("shot")

    @property
    def track(self) -> Track:
        if self._track is None:
            raise InputError("That needs to know where the shots fall. Mend the script's mistakes first.")
        return self._track

    def find(self, id: str) -> Table:
        for table in (table for table, own in self.ids.items() if own == id):
            return table
        raise Refusal(409, "That shot is no longer in the script.", "gone")

    def number(self, table: Table) -> int:
        return self.tables.index(table) + 1

    def unused_seed(self, kind: str = "shot") -> int:
        used = {str(table.get("seed")) for table in self.outline.rows(kind)}
        if kind == "retake":
            used.add(str(self.outline.top.get("seed") or 0))
        elif self._rendered.record:
            used |= {str(shot["seed"]) for shot in self._rendered.record["shots"]}
        return next(seed for seed in count() if str(seed) not in used)

    def pin(self) -> None:
        """Every shot gets its seed. Only one that has a take gets its extent, which would bind it to that length."""
        tables = self.tables
        if self._track is None:  # Its lengths are not known, and a seed that is not given is the shot's position.
            for seed, table in enumerate(table for table in tables if "prompt" in table):
                if "seed" not in table:
                    table.set("seed", seed)
            return
        record = self._rendered.record
        matches = match_shots(record, self._track) if record else [None] * len(tables)
        for index, pin in pins_for(self._track, record).items():
            table, earlier = tables[index], matches[index]
            was = record["shots"][earlier] if record and earlier is not None else {}
            has_take = self.ids[table] in self._rendered.shots or was.get("prompt") == self._track.shots[index].prompt
            if "seed" in pin:
                table.set("seed", pin["seed"])
            # A length that is being typed may be far too long on its way, so a take grows only once it is asked for.
            if "extent" in pin and has_take and ("extent" not in table or pin["extent"] == was.get("extent")):
                table.set("extent", pin["extent"])

    def set_length(self, table: Table, frames: int, in_place_of: tuple[str, ...] = ()) -> None:
        """In seconds where those are exact, unless it is in frames already."""
        seconds = frames / self.track.fps
        if "frames" not in table and (1000 * seconds).denominator == 1:
            table.set("seconds", plain_number(seconds), in_place_of)
        else:
            table.set("frames", frames, ("seconds", *in_place_of))

    def spell_out_starts(self, last_too: bool = False) -> None:
        """Lengths take the place of `start`, which holds only while the shots before it stay as they are."""
        tables = self.tables
        ends_at_start = [*("start" in table for table in tables[1:]), last_too and "start" in tables[-1]]
        for index, table in enumerate(tables):
            if ends_at_start[index] and not _has_length(table):
                self.set_length(table, self.track.shots[index].frames, ("start",))
            table.remove("start")

    @contextmanager
    def rearranging(self) -> Iterator[None]:
        """Whatever happens to their order, each shot keeps its take, its length and its cut."""
        self.pin()
        tables = self.tables
        self.spell_out_starts(last_too=bool(tables))
        if self._track:
            for table, shot in zip(tables, self._track.shots, strict=True):
                follows_place = not (_has_length(table) or "audio" in table or "footage" in table)
                may_round_otherwise = "extent" in table and self._is_between_frames(table)
                if follows_place or may_round_otherwise:
                    self.set_length(table, shot.frames)
        elif len(tables) == 1 and not _has_length(tables[0]) and "audio" not in self.outline.top:
            tables[0].set("seconds", int(DEFAULT_SECONDS))
        after_cuts = set(tables) - self._continuing()
        with self.relinking():
            yield
        for table in after_cuts & self._continuing():
            table.set("join", "cut")

    @contextmanager
    def relinking(self) -> Iterator[None]:
        """Keys that name a shot follow it to its new number or name. Its keyframes and retakes go with it."""
        places = [(table, key) for kind, key in _LINKS for table in self.outline.rows(kind) if key in table]
        before = self._labels()
        links = [(table, key, before.get(_label(table, key))) for table, key in places]
        yield
        after = self._labels()
        numbers = {table: number for number, table in enumerate(self.tables, 1)}
        for table, key, shot in links:
            if shot is None or after.get(_label(table, key)) is shot:
                continue
            if shot in numbers:
                is_named = not _label(table, key).isdecimal() and after.get(_label(shot, "name")) is shot
                table.set(key, shot.get("name") if is_named else numbers[shot])
            elif table.kind == "shot":
                table.remove(key)
            else:
                self.outline.remove(table)

    def _labels(self) -> dict[str, Table]:
        """Each shot under its number and its name. Of two with one name, the first has it."""
        tables = self.tables
        named = {_label(table, "name"): table for table in reversed(tables) if _label(table, "name")}
        return named | {str(number): table for number, table in enumerate(tables, 1)}

    def _continuing(self) -> set[Table]:
        tables = self.tables
        return {table for earlier, table in pairwise(tables) if carries_on(table, earlier)}

    def _is_between_frames(self, table: Table) -> bool:
        with suppress(InputError):
            return (values.length(table.get("seconds")) * self.track.fps).denominator != 1
        return False


def carries_on(table: Table, earlier: Table) -> bool:
    is_possible = "prompt" in table and "prompt" in earlier and "continues" not in table
    return is_possible and _label(table, "join") in ("", "continue")


def plain_number(seconds: Fraction) -> int | float:
    """A millisecond is under half a frame at any rate."""
    return int(seconds) if seconds.denominator == 1 else round(float(seconds), 3)


def _has_length(table: Table) -> bool:
    return "seconds" in table or "frames" in table


def _label(table: Table, key: str) -> str:
    return folded(str(table.get(key)).strip())
