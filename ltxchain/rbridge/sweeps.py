"""Several videos from one call: a list of tracks, or a data frame with a row for each video."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError, Place
from ltxchain.destinations import made_folder
from ltxchain.options import Options
from ltxchain.rbridge.reading import path_of, several
from ltxchain.rbridge.tracks import TrackReader
from ltxchain.rbridge.wording import cell_lines
from ltxchain.script.fields import Fields, overridden
from ltxchain.script.sheets import Frame, Notify, read_sheet, together
from ltxchain.track.track import Track, one_shot

_STEM_CHARACTERS = 40
_MOST_ROWS = 10_000


@dataclass(frozen=True)
class Entry:
    track: Track
    number: int  # of its row or its place in the list, from 1
    label: str  # from which a file can be named
    options: Fields = field(default_factory=dict)  # of `load`, where they are its own
    output: object = None


def entries_of(tracks: Any, settings: Fields, notice: Notify) -> list[Entry]:
    if isinstance(tracks, Frame):
        return _rows(tracks, settings, notice)
    if not tracks:
        raise InputError("tracks must be the paths of scripts, a list of tracks, or a data frame of videos", "tracks")
    entries = []
    for number, given in enumerate(several(tracks), 1):
        try:
            track = TrackReader("it", notice).track(given, settings)
        except InputError as error:
            if error.argument in settings:
                raise
            raise InputError(f"track {number}: " + str(error), "tracks", suggestion=error.suggestion) from None
        entries.append(Entry(track, number, Path(given).stem if isinstance(given, str) else track.shots[0].prompt))
    return entries


def outputs_of(entries: list[Entry], given: object, spare: list[str]) -> list[Path]:
    """From a folder, a file for each, or the column `output`. `spare` has a file for each row, for lack of those."""
    if any(entry.output is not None for entry in entries):
        if given is not None:
            raise InputError("outputs cannot be given beside a column `output`; leave one out", "outputs")
        given = [entry.output for entry in entries]
    elif given is None:
        given = [spare[entry.number - 1] for entry in entries]
    elif isinstance(given, str) and _names_folder(given):
        folder = made_folder(given, "outputs")
        return [folder / f"{entry.number:03}-{_stem(entry.label)}.mp4" for entry in entries]
    paths = [path_of(output, "outputs") for output in several(given)]
    if len(set(paths)) != len(entries) or len(paths) != len(entries):
        raise InputError(
            f"outputs must name a folder, or a different file for each of the {len(entries)} tracks", "outputs"
        )
    return paths


def _names_folder(given: str) -> bool:
    path = path_of(given, "outputs")
    return given.endswith(("/", "\\")) or path.is_dir() or not path.suffix


def _stem(label: str) -> str:
    return "-".join(re.findall(r"\w+", label.lower()))[:_STEM_CHARACTERS].strip("-") or "video"


def _rows(frame: Frame, settings: Fields, notice: Notify) -> list[Entry]:
    if frame.count > _MOST_ROWS:
        raise InputError(f"tracks has {frame.count:,} rows, and the limit is {_MOST_ROWS:,}; split it", "tracks")
    sheet = read_sheet(frame, "video", "tracks", notice, [*Options.names(), "output"])
    if not sheet.rows:
        raise InputError("tracks has no rows; give one for each video", "tracks")
    shared = TrackReader("tracks", notice).tables(settings)
    entries = []
    wrong: dict[str | None, dict[int, str]] = {}
    first = None
    for number, row in zip(sheet.numbers, sheet.rows, strict=True):
        cells = {key: cell for key, cell in row.items() if cell is not None}
        output = cells.pop("output", None)
        options = {key: cells.pop(key) for key in Options.names() & cells.keys()}
        fields = overridden(shared, cells)
        try:
            Options.parse(**options)
            track = one_shot(fields.pop("prompt", None), **fields)
            entries.append(Entry(track, number, track.shots[0].prompt, options, output))
        except InputError as error:
            for mistake in error.mistakes or [error]:
                table = mistake.place and mistake.place.table
                key = f"{table.removesuffix('s')}s" if table else mistake.argument
                if key in settings and key not in cells:
                    raise InputError(str(mistake), key, suggestion=mistake.suggestion) from None
                header = sheet.headers.get(key or "", key)
                wrong.setdefault(header, {}).setdefault(number, mistake.problem)
                first = first or InputError("", place=Place("video", number, header), suggestion=mistake.suggestion)
    if first:
        raise together([cell_lines("row", header, problems) for header, problems in wrong.items()], "tracks", first)
    return entries
