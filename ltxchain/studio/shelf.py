"""The films, previews and takes that have come from the server, with the shots that each one shows."""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ltxchain.base.files import unused_name
from ltxchain.studio.folder import Folder, load, save
from ltxchain.track.pinning import FilmRecord

_MOST_FILMS = 4  # so that undoing an edit brings its film back
_MOST_TAKES = 12  # of one shot


@dataclass(frozen=True)
class Stretch:
    """Frames of a file that show one shot, from `within` frames into it."""

    shot: str  # its id
    mark: str
    file: str  # its hash
    start: int
    end: int
    fps: float
    is_draft: bool
    within: int = 0


@dataclass(frozen=True)
class Film:
    mark: str
    stretches: list[Stretch]
    faults: list[dict[str, Any]]  # rows with `start`, `end` and `text`
    warnings: list[str]

    @property
    def is_draft(self) -> bool:
        return self.stretches[0].is_draft


@dataclass(frozen=True)
class Take:
    stretch: Stretch
    seed: int
    prompt: str
    mark: str  # what it has in common with the other takes of its shot, as that then was


@dataclass(frozen=True)
class Delivered:
    name: str  # beside the script
    clips: str | None
    mark: str  # its film's
    size: int
    modified: int  # in nanoseconds
    time: float = field(default_factory=time.time)

    def is_intact(self, folder: Path) -> bool:
        path = folder / self.name
        return path.is_file() and (path.stat().st_size, path.stat().st_mtime_ns) == (self.size, self.modified)


class Shelf:
    """Each list has the latest first. Callers take turns."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._notes = folder.path / "shelf.json"
        noted = load(self._notes) or {}
        films = [Film(**row | {"stretches": _stretches(row["stretches"])}) for row in noted.get("films", ())]
        takes = [Take(**row | {"stretch": Stretch(**row["stretch"])}) for row in noted.get("takes", ())]
        self.films = [film for film in films if self._has(film.stretches[0])]
        self.takes = [take for take in takes if self._has(take.stretch)]
        self.previews = list(filter(self._has, _stretches(noted.get("previews", []))))
        self.delivered = [Delivered(**row) for row in noted.get("delivered", ())]
        self.record: FilmRecord | None = noted.get("record")  # of the film that was last asked for
        self.pace: float | None = noted.get("pace")  # seconds for a teraflop, in the last render
        self._files = self._files_in_use()

    def path(self, file: str) -> Path:
        return self._folder.films / f"{file}.mp4"

    def holds(self, file: str) -> bool:
        return file in self._files

    def place_for_delivery(self, suffix: str, media: Iterable[Path]) -> Path:
        """Only a file that the studio delivered, that is as it was then and that no film is made from, is replaced."""
        wanted = self._folder.script.with_suffix(suffix)
        spared = {path.resolve() for path in media}
        ours = (wanted.with_name(each.name) for each in self.delivered if each.is_intact(wanted.parent))
        free = (path for path in ours if path.suffix == suffix and path.resolve() not in spared)
        return next(free, None) or unused_name(wanted)

    def add_film(self, film: Film) -> None:
        others = (other for other in self.films if (other.mark, other.is_draft) != (film.mark, film.is_draft))
        self.films = [film, *others][:_MOST_FILMS]
        self.previews = []
        self.save()

    def add_preview(self, preview: Stretch) -> None:
        def is_outdated(other: Stretch) -> bool:
            return other.shot == preview.shot and (other.mark != preview.mark or other.within == preview.within)

        self.previews = [preview, *(other for other in self.previews if not is_outdated(other))]
        self.save()

    def add_take(self, take: Take) -> None:
        shot = take.stretch.shot
        own = [other for other in self.takes if other.stretch.shot == shot and other.seed != take.seed]
        self.takes = [take, *own[: _MOST_TAKES - 1], *(other for other in self.takes if other.stretch.shot != shot)]
        self.save()

    def add_delivered(self, delivered: Delivered) -> None:
        self.delivered = [delivered, *(other for other in self.delivered if other.name != delivered.name)]
        self.save()

    def save(self) -> None:
        """Files that are no longer listed are removed."""
        lists = {"films": self.films, "takes": self.takes, "previews": self.previews, "delivered": self.delivered}
        rows = {name: [asdict(row) for row in listed] for name, listed in lists.items()}  # type: ignore[attr-defined]
        save(self._notes, rows | {"record": self.record, "pace": self.pace})
        before, self._files = self._files, self._files_in_use()
        for file in before - self._files:
            self.path(file).unlink(missing_ok=True)

    def _files_in_use(self) -> set[str]:
        stretches = *(film.stretches[0] for film in self.films), *self.previews, *(take.stretch for take in self.takes)
        return {stretch.file for stretch in stretches}

    def _has(self, stretch: Stretch) -> bool:
        return self.path(stretch.file).is_file()


def _stretches(rows: list[dict[str, Any]]) -> list[Stretch]:
    return [Stretch(**row) for row in rows]
