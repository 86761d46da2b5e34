"""What to render. A `Track` that exists has been checked, so nothing below it checks again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Unpack

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.base.signatures import spelt_out
from ltxchain.options import FIXED_AT_LOAD
from ltxchain.script import values
from ltxchain.script.arguments import File, TrackKeys
from ltxchain.script.cast import CastReader
from ltxchain.script.fields import Fields, as_table, in_seconds, overridden, plain, walk_files
from ltxchain.script.files import Files, Locate
from ltxchain.script.parts import Keyframe, Member, Retake, Scales, Shot, Take, Transition
from ltxchain.script.reading import read_script
from ltxchain.script.resolve import resolve
from ltxchain.script.schema import DEFAULT_FPS, LISTS, TABLES, Key
from ltxchain.script.tables import Mistakes, Table
from ltxchain.script.writing import save_script


@dataclass(frozen=True, init=False, repr=False)
class Track:
    """A film to render: its shots, cast, soundtrack, keyframes and retakes.

    It takes the keys of a script, and `Track.read` takes the script itself:

        Track(size="960x960", shots=[{"prompt": "A lighthouse in a storm", "seconds": 12}])

    Any mistakes are raised together as one `InputError`. In the attributes, times have become
    frame numbers and paths are absolute.
    """

    size: tuple[int, int] | None  # width, height; None leaves it to the model
    fps: Fraction
    seed: int
    audio: Path | None
    mix: Path | None
    window: int
    overlap: int
    stages: int
    drift: float
    steps: int | None
    guidance: float | None
    negative_prompt: str | None
    identity_guidance: float | None
    style: str | None
    handles: Fraction  # seconds, as are the fades
    fade_in: Fraction | None
    fade_out: Fraction | None
    subtitles: Path | None
    font: Path | None
    options: Mapping[str, Any] = field(hash=False)  # the model and the LoRAs that it names, as `Options` holds them
    scales: Scales
    cast: tuple[Member, ...]
    frames: int
    shots: tuple[Shot, ...]
    takes: tuple[Take | None, ...]  # for each shot; None if it is not generated
    transitions: tuple[Transition | None, ...]  # into each shot, and then out of the last
    keyframes: tuple[Keyframe, ...]  # in order of time
    retakes: tuple[Retake, ...]  # in the script's order
    script: Path | None = field(compare=False)  # that it was read from, by which its film is known
    _fields: Fields = field(compare=False)  # the script's checked keys, with times exact and not yet frames

    @spelt_out
    def __init__(self, /, **keys: Unpack[TrackKeys]) -> None:
        vars(self).update(resolve(keys, Path()), script=None)

    @staticmethod
    def read(path: File, **overrides: object) -> "Track":
        """Read a .toml, .json or .csv script. The paths in it are relative to its folder.

        Other arguments take the place of the script's own keys, unless they are None: `Track.read(path, seed=3)`.
        """
        script = script_path(path)
        fields = read_script(script)
        changes = {name: value for name, value in overrides.items() if value is not None}
        if changes:
            fields = overridden(fields, _checked_overrides(changes))
        return _track(resolve(fields, script.parent, script=quote(Path(path))), script)

    def replace(self, /, **changes: object) -> "Track":
        """A track with these keys in place of this one's. None puts a key back to its default.

        Times stay as they are at another `fps`, and a keyframe or a retake that names its shot moves with it.
        """
        new_rate = "fps" in changes and _rate(changes["fps"]) != self.fps

        def table(part: object, kind: str) -> object:
            converted = as_table(part, kind, self.fps)
            if new_rate and isinstance(part, Shot) and isinstance(converted, dict):
                return in_seconds(converted, self.fps)
            return converted

        for name, value in changes.items():
            if name.removesuffix("s") in LISTS and isinstance(value, list | tuple):
                changes[name] = [table(part, name.removesuffix("s")) for part in value]
        fields = dict(self._fields)
        if new_rate:
            fields["shots"] = [in_seconds(shot, self.fps) for shot in fields["shots"]]
        return _track(resolve(overridden(fields, changes), Path()), self.script)

    def to_dict(self) -> dict[str, Any]:
        """The track's script as plain data, with every seed and with absolute paths. `Track(**that)` equals this."""
        rows = zip(self._fields["shots"], self.shots, strict=True)
        shots = [table | {"seed": shot.seed if shot.is_generated else None} for table, shot in rows]
        return plain(self._fields | {"shots": shots})

    def save(self, path: File) -> Path:
        """Write the track as a .toml or .json script, and return its path."""
        script = script_path(path)
        save_script(self.to_dict(), script)
        return script

    def __repr__(self) -> str:
        facts = [f"{float(self.frames / self.fps):g} s", f"{_count(self.frames, 'frame')} at {self.fps} fps"]
        if self.size:
            facts.append(f"{self.size[0]}x{self.size[1]}")
        parts = {"shot": self.shots, "keyframe": self.keyframes, "retake": self.retakes}
        facts += [_count(len(entries), noun) for noun, entries in parts.items() if entries]
        if self.audio:
            facts.append(f"audio {quote(self.audio.name)}")
        return f"<Track {quote(self.shots[0].caption)}: {', '.join(facts)}, seed {self.seed}>"


def one_shot(prompt: object, **fields: object) -> Track:
    """A track of one shot, whose keys are given beside the track's. Mistakes name the plain argument."""
    return _track(resolve({"prompt": prompt, **fields}, Path(), flat=True), None)


def with_shot_seed(track: Track, index: int, seed: int) -> Track:
    """The track with another take of one shot. No file is opened again."""
    shots = list(track.shots)
    shots[index] = replace(shots[index], seed=seed, pinned=True)
    tables = list(track._fields["shots"])
    tables[index] = tables[index] | {"seed": seed}
    return _track(vars(track) | {"shots": tuple(shots), "_fields": track._fields | {"shots": tables}}, track.script)


def with_changed_shots(track: Track, changes: Mapping[int, Mapping[str, object]]) -> Track:
    """The track with these keys in the shots of these indexes."""
    return track.replace(shots=[table | dict(changes.get(n, {})) for n, table in enumerate(track._fields["shots"])])


def as_given(track: Track) -> Fields:
    """As `to_dict`, but with only the seeds that were given, so that the other shots can still be pinned."""
    return plain(track._fields)


def from_given(fields: Fields, script: Path | None) -> Track:
    return _track(resolve(fields, Path()), script)


def from_script_fields(fields: Fields, script: Path, label: str | None = None) -> Track:
    """As `Track.read`, from what has been parsed of that script already. Mistakes name it only by `label`."""
    return _track(resolve(fields, script.parent, script=label), script)


def with_located_files(
    fields: Mapping[str, object],
    locate: Locate,
    *,
    script: Path | None = None,
    label: str | None = None,
    flat: bool = False,
) -> Track:
    """A track from a script that comes from elsewhere, and may name no file here.

    `locate` is given each file's name as it is written, and gives the file or raises an `InputError`. Nothing else is
    opened. `label` is what messages call the script.
    """
    return _track(resolve(fields, locate, script=label, flat=flat), script)


def media_of(track: Track) -> set[Path]:
    """Every file that the track reads, but for weights."""
    return {path for path, key in _files_of(track) if key.file != "lora"}


def lora_files_of(track: Track) -> set[Path]:
    """Those that apply shot by shot, and so are not loaded with the model."""
    loras = ((path, key) for path, key in _files_of(track) if key.file == "lora")
    return {path for path, key in loras if key.table == "cast" or key.name not in FIXED_AT_LOAD}


def _files_of(track: Track) -> list[tuple[Path, Key]]:
    found = []

    def note(path: Path, key: Key) -> Path:
        found.append((path, key))
        return path

    walk_files(as_given(track), note)
    return found


def script_path(path: File) -> Path:
    try:
        return values.path(path, Path())
    except InputError as error:
        raise InputError(f"script {error}", "script") from None


def _checked_overrides(changes: Fields) -> Fields:
    """Settings are checked here, so that the script is not blamed for them and their paths are the caller's."""
    mistakes = Mistakes()
    table = Table(changes, TABLES["track"], mistakes, Files(Path()), nested=("scales", "cast"))
    checked = {name: table.get(name) for name in TABLES["track"] if name in table}
    if "cast" in table:
        checked["cast"] = CastReader(table).members
    mistakes.raise_any(None)
    return overridden(changes, checked)


def _rate(fps: object) -> Fraction | None:
    """None if it is wrong, which resolving will report."""
    try:
        return DEFAULT_FPS if fps is None else values.fps(fps)
    except InputError:
        return None


def _track(attributes: dict[str, object], script: Path | None) -> Track:
    track = object.__new__(Track)
    vars(track).update(attributes, script=script)
    return track


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
