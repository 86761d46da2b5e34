"""From a script's keys to a track's attributes: defaults, times as frames, and the rules between keys.

A wrong value reads as None, and the rules that need it are passed over, so one slip is one mistake.
"""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Literal

from ltxchain.script.fields import Fields
from ltxchain.script.files import Files
from ltxchain.script.names import folded, no_such_name
from ltxchain.script.parts import Keyframe, Retake, Scales
from ltxchain.script.schema import LISTS, ONE_SHOT, TABLES
from ltxchain.script.shots import ShotList
from ltxchain.script.tables import Mistakes, Table, a_row
from ltxchain.script.values import LATENT_FRAMES, MOST_SECONDS, nearest_frame, shown_time


def resolve(
    fields: Mapping[str, object], folder: Path | None, *, script: str | None = None, flat: bool = False
) -> dict[str, object]:
    """A track's attributes. With `flat`, the keys of its only shot lie among the top-level ones."""
    mistakes = Mistakes()
    files = Files(folder)
    if flat:
        top = Table(fields, ONE_SHOT, mistakes, files, nested=("keyframe", "retake", "scales"))
    else:
        top = Table(fields, TABLES["track"], mistakes, files, nested=(*LISTS, "scales"))
    attributes = _attributes(top, files, flat)
    mistakes.raise_any(script)
    return attributes


def _attributes(top: Table, files: Files, flat: bool) -> dict[str, object]:
    settings = {name: top.get(name) for name in TABLES["track"]}
    window, overlap, fps = settings["window"], settings["overlap"], settings["fps"]
    if window and overlap and overlap >= window:
        top.report(
            "overlap" if "overlap" in top else "window",
            f"overlap ({overlap}) must be less than window ({window}); "
            f"set overlap to {window - LATENT_FRAMES} or less, or use a longer window",
        )
    scales_table = top.table("scales")
    scales = Scales(**{name: scales_table.get(name) for name in TABLES["scales"]})

    shot_tables = [top] if flat else top.rows("shot", fps)
    if shot_tables == []:
        top.report("shot", "there is no shot; add " + a_row("shot") + " with a prompt")
    shots = ShotList(top, shot_tables or [], files)
    timeline = _Timeline(shots, fps)
    keyframe_tables = top.rows("keyframe", fps) or []
    keyframes = timeline.keyframes(keyframe_tables)
    retake_tables = top.rows("retake", fps) or []
    retakes = timeline.retakes(retake_tables)

    lone_shot = {name: value for name, value in top.checked.items() if name not in settings}
    checked: Fields = settings | {
        "scales": scales.given,
        "shots": [lone_shot] if flat else [table.checked for table in shots.tables],
        "keyframes": [table.checked for table in keyframe_tables],
        "retakes": [table.checked for table in retake_tables],
    }
    return settings | {
        "scales": scales,
        "frames": shots.frames,
        "shots": tuple(shots.placed),
        "keyframes": keyframes,
        "retakes": retakes,
        "_fields": checked,
    }


class _Timeline:
    """Places keyframes and retakes, by the track's time or by a shot's."""

    def __init__(self, shots: ShotList, fps: Fraction | None) -> None:
        self._shots = shots
        self._fps = fps
        self._unknown_names = 0

    def keyframes(self, tables: list[Table]) -> tuple[Keyframe, ...]:
        keyframes = []
        pictures = {  # for each frame that has an image, the place that gives it
            shot.start: table.label or "the start image"
            for shot, table in zip(self._shots.placed, self._shots.tables, strict=False)
            if shot.image
        }
        for table in tables:
            frames, whole = self._frames(table)
            at = table.require("at", "6.5 or 'end'")
            image = table.require("image", "'pose.png'")
            strength = table.get("strength")
            if at is None or frames is None or self._fps is None:
                continue
            frame = frames[-1] if at == "end" else frames.start + nearest_frame(at, self._fps)
            shown = at if at == "end" else shown_time(at)
            if frame >= frames.stop:
                last = shown_time((len(frames) - 1) / self._fps)
                table.report(
                    "at", f"at ({shown}) is past the end of {whole}; the last frame is at {last}, or at = 'end'"
                )
            elif pictures.setdefault(frame, table.label) != table.label:
                table.report("at", f"at ({shown}) is frame {frame}, as is {pictures[frame]}; move one")
            keyframes.append(Keyframe(frame, image, strength))
        return tuple(sorted(keyframes, key=lambda keyframe: keyframe.frame))

    def retakes(self, tables: list[Table]) -> tuple[Retake, ...]:
        retakes = []
        retaken = 0  # frames, in all
        for table in tables:
            frames, whole = self._frames(table)
            if "shot" in table:
                start = table.get("start") if "start" in table else Fraction(0)
                end: Fraction | Literal["end"] | None = table.get("end") if "end" in table else "end"
            else:
                start = table.require("start", "4")
                end = table.require("end", "7")
            seed, prompt = table.get("seed"), table.get("prompt")
            if start is None or end is None or frames is None or self._fps is None:
                continue
            first = frames.start + nearest_frame(start, self._fps)
            stop = frames.stop if end == "end" else frames.start + nearest_frame(end, self._fps)
            total = shown_time(len(frames) / self._fps)
            most = MOST_SECONDS * self._fps + 1
            shown = total if end == "end" else shown_time(end)
            if stop <= first and end == "end":
                table.report("start", f"start ({shown_time(start)}) must be before the end of {whole} ({total})")
            elif stop <= first:
                table.report("end", f"end ({shown}) must be a frame or more after start ({shown_time(start)})")
            elif stop > frames.stop:
                table.report("end", f"end ({shown}) is past the end of {whole}; use {total} or less")
            else:
                if retaken <= most < retaken + stop - first:
                    table.report("end", "it takes the retakes, added up, past the limit of 4 hours; remove some")
                retaken += stop - first
                retakes.append(Retake(first, stop, seed, prompt))
        return tuple(retakes)

    def _frames(self, table: Table) -> tuple[range | None, str]:
        """The frames that a table's times count in, if they are known, and what to call them."""
        if "shot" not in table:
            return range(self._shots.frames) if self._shots.frames else None, "the track"
        index = self._index(table)
        if index is None or index >= len(self._shots.placed):
            return None, ""
        shot = self._shots.placed[index]
        return range(shot.start, shot.end) or None, f"shot {index + 1}"

    def _index(self, table: Table) -> int | None:
        shot: str | int | None = table.get("shot")
        shots = self._shots
        if shot is None or not shots.tables:
            return None
        if isinstance(shot, int):
            if shot > len(shots.tables):
                table.report("shot", f"shot is {shot}, and the last is {len(shots.tables)}; shots count from 1")
            return shot - 1
        if folded(shot) not in shots.by_name and shots.names_known:
            # A search among thousands of names is slow, so only the first few mistakes get one.
            self._unknown_names += 1
            searched = shots.tables if self._unknown_names <= 10 else []
            names = [name for other in searched if (name := other.checked.get("name"))]
            problem, meant = no_such_name(shot, names)
            table.report("shot", problem, meant)
        return shots.by_name.get(folded(shot))
