"""Several videos from one call: a list of tracks, or a data frame with a row for each video."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ltxchain.base.errors import InputError, Place
from ltxchain.base.files import sha256_of
from ltxchain.base.paths import expand_home
from ltxchain.checkpoint.named_weights import weights_named
from ltxchain.options import OPTIONS, PLACEMENT, Options
from ltxchain.rcalls.from_r import several
from ltxchain.rcalls.site import Order, Site
from ltxchain.rcalls.tracks import TrackReader, argument_for
from ltxchain.rcalls.wording import cell_lines
from ltxchain.request import Request, as_path
from ltxchain.script.fields import Fields, overridden, with_paths
from ltxchain.script.sheets import Frame, read_sheet, together
from ltxchain.work.films import digest

_STEM_CHARACTERS = 40
_DIGEST_CHARACTERS = 10
_MOST_ROWS = 10_000
_SEEDS = 2**31 - 1  # which R's integers hold
_FINISH = "draft", "upscale"  # what a request may ask that changes its picture


@dataclass(frozen=True)
class Entry:
    order: Order  # with no output yet
    number: int  # of its row or its place in the list, from 1
    label: str  # from which a file can be named
    output: object = None
    has_own_seed: bool = True


@dataclass(frozen=True)
class Sweep:
    """What a call gives beside its tracks: their `settings`, what is `asked` for each, and the `options` of `load`."""

    site: Site
    settings: Fields
    asked: Fields
    options: Fields
    _hashes: dict[Path, str] = field(default_factory=dict)

    def entries(self, tracks: object, drawn_seed: object) -> list[Entry]:
        """`drawn_seed` is from R's generator."""
        if isinstance(tracks, Frame):
            return self._with_repeats_apart(self._rows(tracks), self.settings.get("seed", drawn_seed))
        if not tracks:
            forms = "the paths of scripts, a list of tracks, or a data frame of videos"
            raise InputError(f"tracks must be {forms}", "tracks")
        entries = []
        mistakes = []
        for number, given in enumerate(several(tracks), 1):  # All are read, so a server asks for their files at once.
            try:
                track = TrackReader(self.site, "it").track(given, self.settings)
            except InputError as error:
                worded = InputError(f"track {number}: " + str(error), "tracks", suggestion=error.suggestion)
                mistakes.append(error if error.argument in self.settings else worded)
                continue
            label = Path(given).stem if isinstance(given, str) else track.shots[0].caption
            entries.append(Entry(Order(Request.of(track, **self.asked), self.options), number, label))
        if mistakes:
            raise mistakes[0]
        return entries

    def outputs(self, entries: Sequence[Entry], files: object, folder: str | None, spare: list[str]) -> list[Path]:
        """From a folder, a file for each, or the column `output`. For lack of those, `spare` has one for each row."""
        if any(entry.output is not None for entry in entries):
            if files is not None or folder is not None:
                raise InputError("outputs cannot be given beside a column `output`; leave one out", "outputs")
            files = [entry.output for entry in entries]
        elif folder is not None:
            return [Path(folder, f"{_stem(entry.label)}-{self._identity(entry)}.mp4") for entry in entries]
        elif files is None:
            files = [spare[entry.number - 1] for entry in entries]
        paths = [as_path(output, "outputs") for output in several(files)]
        if len(set(paths)) != len(entries) or len(paths) != len(entries):
            raise InputError(
                f"outputs must name a folder, or a different file for each of the {len(entries)} tracks", "outputs"
            )
        return paths

    def _identity(self, entry: Entry) -> str:
        """Of all that decides a video's picture and sound, so that neither its row nor its neighbours name it."""
        request = entry.order.request
        options = self.site.options(entry.order.options)
        model = {name: getattr(options, name) for name in OPTIONS if name not in PLACEMENT}
        # What is at its default is left out, so that an option that a later release adds changes no name.
        model = {name: value for name, value in model.items() if value != OPTIONS[name].default}
        for name in (name for name in model if OPTIONS[name].kind in ("lora", "loras")):  # It may be trained again.
            loras = weights_named(name, model[name])
            model[name] = [[self._content(expand_home(file)), strength] for file, strength in loras]
        finish = [getattr(request, name) for name in _FINISH]
        script = with_paths(request.track.to_dict(), self._content)
        return digest([script, finish, model])[:_DIGEST_CHARACTERS]

    def _content(self, path: Path) -> str:
        if path not in self._hashes:
            self._hashes[path] = sha256_of(path) if path.is_file() else str(path)
        return self._hashes[path]

    def _with_repeats_apart(self, entries: list[Entry], source: object) -> list[Entry]:
        """A row that repeats another gets a seed that follows from `source`, and from how many came before it."""
        seen = Counter[str]()
        apart = []
        for entry in entries:
            seen[identity := self._identity(entry)] += 1
            if seen[identity] > 1 and not entry.has_own_seed:
                request = entry.order.request
                track = request.track.replace(seed=int(digest([source, seen[identity]]), 16) % _SEEDS)
                entry = replace(entry, order=replace(entry.order, request=replace(request, track=track)))
            apart.append(entry)
        return apart

    def _rows(self, frame: Frame) -> list[Entry]:
        if frame.count > _MOST_ROWS:
            raise InputError(f"tracks has {frame.count:,} rows, and the limit is {_MOST_ROWS:,}; split it", "tracks")
        sheet = read_sheet(frame, "video", "tracks", self.site.notice, [*Options.names(), *_FINISH, "output"])
        if not sheet.rows:
            raise InputError("tracks has no rows; give one for each video", "tracks")
        shared = TrackReader(self.site, "tracks").tables(self.settings)
        entries = []
        wrong: dict[str | None, dict[int, str]] = {}
        first = None
        for number, row in zip(sheet.numbers, sheet.rows, strict=True):
            cells = {key: cell for key, cell in row.items() if cell is not None}
            try:
                entries.append(self._row(number, dict(cells), shared))
            except InputError as error:
                for mistake in error.mistakes or [error]:
                    key = argument_for(mistake.place and mistake.place.table) or mistake.argument
                    if key in self.settings | self.asked | self.options and key not in cells:
                        raise InputError(str(mistake), key, suggestion=mistake.suggestion) from None
                    header = sheet.headers.get(key or "", key)
                    wrong.setdefault(header, {}).setdefault(number, mistake.problem)
                    first = first or InputError("", place=Place("video", number, header), suggestion=mistake.suggestion)
        if first:
            raise together([cell_lines("row", header, problems) for header, problems in wrong.items()], "tracks", first)
        return entries

    def _row(self, number: int, cells: Fields, shared: Fields) -> Entry:
        output = cells.pop("output", None)
        asked = self.asked | {key: cells.pop(key) for key in _FINISH if key in cells}
        options = self.options | {key: cells.pop(key) for key in Options.names() & cells.keys()}
        self.site.flags(options)
        track = self.site.track(overridden(shared, cells), flat=True)
        return Entry(Order(Request.of(track, **asked), options), number, track.shots[0].prompt, output, "seed" in cells)


def _stem(label: str) -> str:
    return "-".join(re.findall(r"\w+", label.lower()))[:_STEM_CHARACTERS].strip("-") or "video"
