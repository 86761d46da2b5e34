"""From a script's keys to a track's attributes: defaults, times as frames, and the rules between keys.

A wrong value reads as None, and the rules that need it are passed over, so one slip is one mistake.
"""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path

from ltxchain.errors import InputError
from ltxchain.media.footage import check_footage
from ltxchain.media.images import check_image
from ltxchain.media.sound import check_sound, sound_seconds
from ltxchain.track import values
from ltxchain.track.parts import Join, Keyframe, Retake, Shot
from ltxchain.track.tables import KEYS, SETTINGS, Mistakes, Table

_MOST_ENTRIES = 10_000  # shots, and likewise keyframes and retakes
_DEFAULT_SECONDS = Fraction(5)
_PROBES = {"image": check_image, "video": check_footage, "audio": check_sound}
_SHARED_KEYS = (*SETTINGS, "keyframe", "keyframes", "retake", "retakes")
_SCRIPT_KEYS = (*_SHARED_KEYS, "shot", "shots")
_ONE_SHOT_KEYS = (*(key for key in KEYS["shot"] if key != "join"), *_SHARED_KEYS)


def resolve(
    fields: Mapping[str, object], folder: Path, *, script: str | None = None, flat: bool = False
) -> dict[str, object]:
    """A track's attributes. With `flat`, the keys of its only shot lie among the top-level ones."""
    mistakes = Mistakes()
    top = Table(fields, _ONE_SHOT_KEYS if flat else _SCRIPT_KEYS, "", mistakes)
    attributes = _Resolver(top, folder).attributes(flat)
    mistakes.raise_any(script)
    return attributes


class _Resolver:
    def __init__(self, top: Table, folder: Path) -> None:
        self.top, self.folder = top, folder
        self.probed: dict[tuple[str, Path], str | None] = {}  # (kind, file) -> what is wrong with it
        self.pictures: dict[int, str] = {}  # frame -> the place that gives it an image
        self.fps = top.get("fps", values.fps, Fraction(24))
        self.audio = top.get("audio", self.file("audio"))
        self.frames: int | None = None  # known once every shot has a length

    def attributes(self, flat: bool) -> dict[str, object]:
        top = self.top
        window, overlap = top.get("window", values.window, 121), top.get("overlap", values.overlap, 25)
        if window and overlap and overlap >= window:
            top.report(
                "overlap" if "overlap" in top else "window",
                f"overlap ({overlap}) must be less than window ({window}); "
                f"set overlap to {window - values.LATENT_FRAMES} or less, or use a longer window",
            )
        return {
            "size": top.get("size", values.size),
            "fps": self.fps,
            "seed": top.get("seed", values.seed, 0),
            "audio": self.audio,
            "window": window,
            "overlap": overlap,
            "stages": top.get("stages", values.stages, 2),
            "drift": top.get("drift", values.drift, 0.0),
            "shots": self.shots([top] if flat else top.tables("shot", _MOST_ENTRIES)),
            "frames": self.frames,
            "keyframes": self.keyframes(top.tables("keyframe", _MOST_ENTRIES) or []),
            "retakes": self.retakes(top.tables("retake", _MOST_ENTRIES) or []),
        }

    def shots(self, tables: list[Table] | None) -> tuple[Shot, ...]:
        if tables == []:
            self.top.report("shot", "there is no shot; add a [[shot]] with a prompt")
        if not tables:
            return ()
        shots = []
        elapsed, placed = Fraction(0), True  # `placed`: every length so far is known, so `elapsed` is true
        for table in tables:
            prompt = table.require("prompt", values.prompt, "'A lighthouse in a storm'")
            join: Join | None = table.get("join", values.join) if "join" in table else "continue"
            join = "cut" if table is tables[0] else join
            image, video = self.opening(table, continues=join == "continue")
            seconds = self.length(table, elapsed if placed else None, tables)
            if seconds is None or self.fps is None:
                placed = False
                continue
            start, end = _frame(elapsed, self.fps), _frame(elapsed + seconds, self.fps)
            key = "frames" if "frames" in table else "seconds" if "seconds" in table else "audio"
            if join == "continue" and end - start < values.LATENT_FRAMES:
                table.report(
                    key,
                    f"{key} gives it {end - start} of the {values.LATENT_FRAMES} frames that a continuing "
                    "shot needs; lengthen it, or set join = 'cut'",
                )
            elif end == start:
                table.report(key, f"{key} is less than one frame; use at least {float(1 / self.fps):.3g}")
            if elapsed <= values.MOST_SECONDS < elapsed + seconds and key != "audio":
                table.report(key, f"{key} takes the track to {_time(elapsed + seconds)}, past the limit of 4 hours")
            if image and placed:
                self.pictures[start] = table.place or "the start image"
            shots.append(Shot(prompt or "", start, end, join or "cut", image, video))
            elapsed += seconds
        self.frames = (shots[-1].end or None) if placed else None
        return tuple(shots)

    def opening(self, table: Table, continues: bool) -> tuple[Path | None, Path | None]:
        """The image or the footage that a shot starts from."""
        image, video = table.get("image", self.file("image")), table.get("video", self.file("video"))
        if "image" in table and "video" in table:
            table.report("video", "image and video are both given, and a shot starts from one; remove the other")
        if continues and "image" in table:
            table.report("image", "image cannot start a continuing shot; set join = 'cut', or use a [[keyframe]]")
        elif continues and "video" in table:
            table.report("video", "video cannot start a continuing shot; set join = 'cut'")
        return image, video

    def length(self, table: Table, start: Fraction | None, tables: list[Table]) -> Fraction | None:
        """A shot's exact length in seconds."""
        seconds, frames = table.get("seconds", values.length), table.get("frames", values.frames)
        if seconds and frames:
            table.report("frames", "seconds and frames are both given; keep one")
            return None
        if "seconds" in table or "frames" in table:
            return frames / self.fps if frames and self.fps else seconds
        if "audio" in self.top and table is tables[-1]:
            return None if start is None else self.rest_of_soundtrack(table, start)
        if len(tables) == 1:
            return _DEFAULT_SECONDS
        table.report("seconds", "its length is missing; add seconds or frames")
        return None

    def rest_of_soundtrack(self, table: Table, start: Fraction) -> Fraction | None:
        if self.audio is None or self.fps is None:
            return None
        try:
            seconds = sound_seconds(self.audio)
        except InputError as error:
            self.top.report("audio", f"audio {error}")
            return None
        frames = math.ceil(seconds * self.fps)
        if seconds > values.MOST_SECONDS:
            self.top.report("audio", f"audio lasts {_time(seconds)}, past the limit of 4 hours; give seconds")
        elif frames <= _frame(start, self.fps):
            table.report(
                "seconds",
                f"it starts at {_time(start)}, and the audio ends at {_time(seconds)}; "
                "give it seconds, or shorten the shots before it",
            )
        else:
            return frames / self.fps - start
        return None

    def keyframes(self, tables: list[Table]) -> tuple[Keyframe, ...]:
        keyframes = []
        for table in tables:
            at = table.require("at", values.time, "6.5")
            image = table.require("image", self.file("image"), "'pose.png'")
            strength = table.get("strength", values.strength, 1.0)
            if at is None or self.fps is None:
                continue
            frame = _frame(at, self.fps)
            if self.frames and frame >= self.frames:
                last = _time((self.frames - 1) / self.fps)
                table.report("at", f"at ({_time(at)}) is past the end; the last frame is at {last}")
            elif self.pictures.setdefault(frame, table.place) != table.place:
                table.report("at", f"at ({_time(at)}) is frame {frame}, as is {self.pictures[frame]}; move one")
            if image and strength:
                keyframes.append(Keyframe(frame, image, strength))
        return tuple(sorted(keyframes, key=lambda keyframe: keyframe.frame))

    def retakes(self, tables: list[Table]) -> tuple[Retake, ...]:
        placed = []
        for table in tables:
            start, end = table.require("start", values.time, "4"), table.require("end", values.time, "7")
            seed, prompt = table.get("seed", values.seed), table.get("prompt", values.prompt)
            if start is None or end is None or self.fps is None:
                continue
            retake = Retake(_frame(start, self.fps), _frame(end, self.fps), seed, prompt)
            if retake.end <= retake.start:
                table.report("end", f"end ({_time(end)}) must be a frame or more after start ({_time(start)})")
                continue
            if self.frames and retake.end > self.frames:
                total = _time(self.frames / self.fps)
                table.report("end", f"end ({_time(end)}) is past the end of the track; use {total} or less")
            placed.append((retake, table, end))
        reach, owner = 0, ""  # the furthest frame retaken so far, and by which retake
        for retake, table, end in sorted(placed, key=lambda entry: entry[0].start):
            if retake.start < reach:
                table.report("start", f"it overlaps {owner}; start it there or later, or merge the two")
            if retake.end > reach:
                reach, owner = retake.end, f"{table.place}, which ends at {_time(end)}"
        return tuple(retake for retake, _, _ in placed)

    def file(self, kind: str) -> Callable[[object], Path]:
        """A reader for the path of an image, a video or audio, which opens each distinct file once."""

        def read(value: object) -> Path:
            path = values.path(value, self.folder)
            if (kind, path) not in self.probed:
                try:
                    _PROBES[kind](path)
                    self.probed[kind, path] = None
                except InputError as error:
                    self.probed[kind, path] = str(error)
            if problem := self.probed[kind, path]:
                raise InputError(problem)
            return path

        return read


def _frame(seconds: Fraction, fps: Fraction) -> int:
    """The nearest frame. Halves go up: rounding them to even could change a shot given in frames."""
    return math.floor(seconds * fps + Fraction(1, 2))


def _time(seconds: Fraction) -> str:
    return f"{round(float(seconds), 3):.12g} s"
