"""A script that renders a few of a film's shots to the same frames, and tells nothing of the rest."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ltxchain.chain.pieces import Piece
from ltxchain.chain.workload import Workload
from ltxchain.script.fields import Fields, as_table, plain
from ltxchain.script.marks import shot_at
from ltxchain.script.values import LATENT_FRAMES
from ltxchain.track.casting import Caster
from ltxchain.track.run_marks import keyframe_shot
from ltxchain.track.track import Track, as_given
from ltxchain.track.windows import Run, Window, run_up_frames

_LEFT_OUT = "(left out)"
_GOES_ON = 128  # frames after the last shot that is needed, which is more than a decoder is fed past it
_TIMING = "frames", "join", "continues", "skip", "extent"


def excerpt(workload: Workload, pieces: Sequence[Piece]) -> tuple[Fields, list[int]]:
    """The script, and the numbers from 1 that the pieces' shots have in it."""
    behind = workload.windows_behind(pieces)
    windows = [workload.window(place) for places in behind.values() for place in places]
    transitions = not all(piece.is_plain for piece in pieces)
    return script_for(workload.track, workload.runs, {piece.shot for piece in pieces}, windows, transitions)


def script_for(
    track: Track, runs: Sequence[Run], shown: Collection[int], windows: Sequence[Window], transitions: bool = True
) -> tuple[Fields, list[int]]:
    """For these shots, which depend on these windows. A clip or a take shows no `transitions`, and so no neighbour."""
    writer = _Excerpt(track, runs, shown, windows, transitions)
    return writer.fields, [writer.numbers[index] for index in sorted(shown)]


class _Excerpt:
    """Where time matters, an empty shot stands for those that are left out.

    That is before a shot under a soundtrack, across a fade, and after a shot whose run goes on.
    """

    def __init__(
        self, track: Track, runs: Sequence[Run], shown: Collection[int], windows: Sequence[Window], transitions: bool
    ) -> None:
        self._track = track
        self._blended = shown if transitions else ()  # shots whose dissolves and fades are seen
        self._whole = set(shown)
        self._blank: set[int] = set()  # shots that keep only their timing
        self._reach: dict[int, int] = {}  # by run, the timeline's frame before which a keyframe matters
        self._choose(runs, windows)
        self.numbers: dict[int, int] = {}  # each shot's in the excerpt, from 1
        self._shifts: dict[int, int] = {}  # from each shot's frames in the film to those in the excerpt
        self._shots: list[Fields] = []
        self._length = 0
        for index in sorted(self._whole | self._blank):
            self._add(index)
        retakes = sorted({window.retake_number for window in windows if window.retake_number is not None})
        tables = {"shots": self._shots, "keyframes": self._keyframes(), "retakes": self._retakes(retakes)}
        self.fields = self._settings(retakes) | plain(tables)

    def _choose(self, runs: Sequence[Run], windows: Sequence[Window]) -> None:
        track = self._track
        for cut in {cut for index in self._blended for cut in (index, index + 1)}:
            if (transition := track.transitions[cut]) and transition.kind == "dissolve":
                self._whole |= {cut - 1, cut}
        needed = sorted(self._whole | {window.shot for window in windows})
        for run, last in {take.run: index for index in needed if (take := track.takes[index])}.items():
            takes = {index: take for index in runs[run].shots if (take := track.takes[index])}
            end = takes[last].frames.stop
            self._whole |= {index for index in takes if index <= last}
            self._blank |= {n for n, take in takes.items() if n > last and take.frames.start < end + _GOES_ON}
            # A keyframe just after a join moves that join.
            self._reach[run] = end + LATENT_FRAMES + run_up_frames(track.fps)

    def _add(self, index: int) -> None:
        track = self._track
        shot = track.shots[index]
        if (track.audio or track.mix) and shot.start > self._length:
            self._fill(shot.start - self._length)
        elif index in self._blended and shot.join == "fade" and index and index - 1 not in self.numbers:
            self._fill(track.shots[index - 1].frames)
        self.numbers[index] = len(self._shots) + 1
        self._shifts[index] = self._length - shot.start
        self._shots.append(self._table(index))
        self._length += shot.frames
        following = track.shots[index + 1 : index + 2]
        is_left_out = index + 1 not in self._whole and index + 1 not in self._blank
        if index in self._blended and is_left_out and following and following[0].join == "fade":
            self._fill(following[0].frames, join="fade", transition=following[0].transition)

    def _fill(self, frames: int, **keys: object) -> None:
        self._shots.append({"prompt": _LEFT_OUT, "frames": frames, "join": "cut", **keys})
        self._length += frames

    def _table(self, index: int) -> Fields:
        track = self._track
        shot, take = track.shots[index], track.takes[index]
        table = as_table(shot, "shot", track.fps)
        assert isinstance(table, dict)
        is_edited = bool(track.handles or shot.extent or shot.skip or shot.continues)
        if take and is_edited:
            table["extent"] = take.extent
        if take and shot.continues:
            scene = (n for n in reversed(self.numbers) if n < index and (own := track.takes[n]) and own.run == take.run)
            table["continues"] = self.numbers[next(scene)]
        if index in self._blank:
            # Whether a shot has sound of its own decides where an edited take lies.
            kept = (*_TIMING, "transition", "audio") if is_edited else _TIMING
            table = {"prompt": _LEFT_OUT} | {key: table[key] for key in kept}
        if shot.join != "continue" and index not in self._blended and index - 1 not in self._blended:
            table |= {"join": "cut", "transition": None}
        return table

    def _keyframes(self) -> list[object]:
        track = self._track
        tables = []
        for keyframe in track.keyframes:
            index = keyframe_shot(track, keyframe)
            take = track.takes[index]
            if take and index in self.numbers and keyframe.frame + take.offset < self._reach[take.run]:
                moved = keyframe if keyframe.anchor else replace(keyframe, frame=keyframe.frame + self._shifts[index])
                tables.append(self._renumbered(as_table(moved, "keyframe", track.fps)))
        return tables

    def _retakes(self, numbers: Sequence[int]) -> list[object]:
        track = self._track
        parts = []
        for retake in (track.retakes[number] for number in numbers):
            if retake.anchor:
                parts.append(retake)
                continue
            stretches: list[range] = []
            for index in range(shot_at(track.shots, retake.start), shot_at(track.shots, retake.end - 1) + 1):
                if (shift := self._shifts.get(index)) is not None:
                    shot = track.shots[index]
                    start, stop = max(retake.start, shot.start) + shift, min(retake.end, shot.end) + shift
                    joined = stretches.pop().start if stretches and stretches[-1].stop == start else start
                    stretches.append(range(joined, stop))
            parts += [replace(retake, start=frames.start, end=frames.stop) for frames in stretches]
        return [self._renumbered(as_table(part, "retake", track.fps)) for part in parts]

    def _renumbered(self, table: object) -> object:
        assert isinstance(table, Mapping)
        return {**table, "shot": self.numbers[table["shot"] - 1]} if "shot" in table else table

    def _settings(self, retakes: Sequence[int]) -> Fields:
        track = self._track
        shots = [track.shots[index] for index in self._whole]
        caster = Caster(track)
        castings = [caster.wanted(shot) for shot in shots]
        castings += [caster.wanted(shots[0], track.retakes[number].prompt) for number in retakes]
        named = {member.name for each in castings for member in (*each.members, each.speaker) if member}
        settings = as_given(track)
        cast = {name: member for name, member in settings.get("cast", {}).items() if name in named}
        keeps = {
            "fade_in": 0 in self._blended,
            "fade_out": len(track.shots) - 1 in self._blended,
            "font": any(shot.title for shot in shots),
        } | dict.fromkeys(("subtitles", "cast", "shots", "keyframes", "retakes"), False)
        settings = {name: value for name, value in settings.items() if keeps.get(name, True)}
        # With no cast at all, "@@" would be read in another way.
        return settings | ({"cast": cast or {"nobody": {}}} if track.cast else {})
