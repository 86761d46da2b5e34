"""One version of a script as the studio understands it: its tables, and its track or its mistakes."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ltxchain.base.errors import InputError, collect_warnings
from ltxchain.base.files import Stamp, stamp_of
from ltxchain.script import values
from ltxchain.script.fields import walk_files
from ltxchain.script.reading import parse_script
from ltxchain.script.schema import TABLES
from ltxchain.studio.outline import Outline, Table
from ltxchain.track.track import Track, as_given, from_script_fields, lora_files_of
from ltxchain.work.films import digest


@dataclass(frozen=True)
class Reading:
    """Nothing changes its outline: an edit makes another."""

    script: Path
    model: str  # the mark of the one that renders it
    outline: Outline
    ids: list[str]
    track: Track | None  # None if there are mistakes
    mistakes: tuple[InputError, ...] = ()
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, script: Path, model: str, text: str, ids: list[str]) -> "Reading":
        """Raises if the text is not TOML that the studio can edit."""
        fields = parse_script(text.removeprefix("\ufeff"), Path(script.name))
        outline = Outline(text)
        warnings: list[str] = []
        try:
            with collect_warnings(warnings):
                return cls(script, model, outline, ids, from_script_fields(fields, script), (), warnings)
        except InputError as error:
            return cls(script, model, outline, ids, None, error.mistakes or (error,))

    @cached_property
    def media(self) -> dict[str, Path]:
        """The files that it names, by their names as they are written."""
        tables = [table for kind in TABLES for table in self.outline.rows(kind)]
        found = {}
        for name in (name for table in tables for name in _file_names(table)):
            with suppress(InputError):
                found[name] = values.path(name, self.script.parent)
        return found

    @cached_property
    def media_keys(self) -> dict[str, str]:
        """What the page calls each of them. A changed file gets another, so browsers may keep what they have."""
        return {name: digest([name, stamp]) for name, path in self.media.items() if (stamp := _stamp(path))}

    def stamps(self) -> dict[Path, Stamp | None]:
        """They differ when one of its files has come, gone or changed."""
        return {path: _stamp(path) for path in (*self.media.values(), *self._loras)}

    @cached_property
    def shot_marks(self) -> list[str]:
        """For each shot, a digest of what it shows. It does not follow the shot that it carries on from."""
        assert self.track is not None
        return [digest([mark, shot.seed]) for mark, shot in zip(self._unseeded_marks, self.track.shots, strict=True)]

    @cached_property
    def take_marks(self) -> list[str]:
        """For each shot, a digest of all that its takes have in common, with the shots that it carries on from."""
        assert self.track is not None
        marks = []
        runs: dict[int, str] = {}  # the digest of each, as far as it has come
        for unseeded, seeded, take in zip(self._unseeded_marks, self.shot_marks, self.track.takes, strict=True):
            marks.append(digest([unseeded, take and [str(take.extent), runs.get(take.run)]]))
            if take:
                runs[take.run] = digest([marks[-1], seeded])
        return marks

    @cached_property
    def _loras(self) -> set[Path]:
        return lora_files_of(self.track) if self.track else set()

    @cached_property
    def _unseeded_marks(self) -> list[str]:
        track = self.track
        assert track is not None
        settings = {
            key: value for key, value in as_given(track).items() if key not in ("shots", "keyframes", "retakes")
        }
        shared = digest([self.model, walk_files(settings, lambda path, _: f"{path} {_stamp(path)}")])
        ends = [shot.end for shot in track.shots]
        marks: list[list[object]] = [
            [_stamp(value) for value in vars(shot).values() if isinstance(value, Path)] for shot in track.shots
        ]
        for keyframe in track.keyframes:
            index = min(bisect_left(ends, keyframe.frame + 1), len(ends) - 1)
            within = replace(keyframe, frame=keyframe.frame - track.shots[index].start, anchor=None)
            marks[index] += [within, _stamp(keyframe.image)]
        for retake in track.retakes:
            for index in range(bisect_left(ends, retake.start + 1), min(bisect_left(ends, retake.end) + 1, len(ends))):
                start = track.shots[index].start
                marks[index].append(replace(retake, start=retake.start - start, end=retake.end - start, anchor=None))
        unplaced = {"start": 0, "end": 0, "name": None, "extent": None, "pinned": False, "fits_sound": False}
        return [
            digest([shared, repr(replace(shot, seed=0, **unplaced)), shot.frames, repr(own)])  # type: ignore[arg-type]
            for shot, own in zip(track.shots, marks, strict=True)
        ]

    @cached_property
    def mark(self) -> str:
        """A digest of the whole film, which comments and pins leave as it is."""
        assert self.track is not None
        return digest([self.shot_marks, repr(self.track.takes), [shot.name for shot in self.track.shots]])


def _file_names(table: Table) -> list[str]:
    keys = TABLES[table.kind]
    given = (value for name, value in table.fields.items() if name in keys and keys[name].file not in (None, "lora"))
    return [name for value in given for name in ([value] if isinstance(value, str) else value)]


def _stamp(path: Path) -> Stamp | None:
    try:
        return stamp_of(path)
    except (OSError, ValueError):
        return None
