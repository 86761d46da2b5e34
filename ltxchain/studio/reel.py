"""What the player shows: the script's present shots, each from the best picture that there is of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ltxchain.script.parts import Shot
from ltxchain.server.answers import Data
from ltxchain.studio.reading import Reading
from ltxchain.studio.shelf import Film, Shelf, Stretch, Take


@dataclass(frozen=True)
class _Part:
    """The film's frames from `start` up to `end`, which a file has from its frame `first` on."""

    start: int
    end: int
    file: str
    first: int
    fps: float  # the file's


def file_url(key: str) -> str:
    return f"/api/files/{key}"


def reel_view(reading: Reading, shelf: Shelf) -> Data:
    """`reading` has a track. Frames that no part covers have no picture yet."""
    track = reading.track
    assert track is not None
    films = sorted(shelf.films, key=lambda film: film.is_draft)  # The latest is still first among each kind.
    whole = next((film for film in films if film.mark == reading.mark), None)
    sources = _Sources(shelf)
    parts: list[_Part] = []
    pictures = {}
    for index, (id, mark, shot) in enumerate(zip(reading.ids, reading.shot_marks, track.shots, strict=True)):
        own = list(_placed([whole.stretches[index]] if whole else sources.best(id, mark, shot), shot))
        parts += own
        if own:
            pictures[id] = _picture_url(own[0])
    joined = _joined(parts)
    shown = whole or next(iter(shelf.films), None)
    return {
        "state": ("draft" if whole.is_draft else "final") if whole else _unfinished_state(parts, shelf),
        "parts": [vars(part) | {"file": file_url(part.file)} for part in joined],
        "pictures": pictures,
        "faults": list(_faults(shown, joined)) if shown else [],
        "warnings": shown.warnings if shown else [],
        "takes": _takes_view(reading, shelf),
    }


def _unfinished_state(parts: list[_Part], shelf: Shelf) -> str:
    if not parts:
        return "empty"
    return "outdated" if shelf.films else "previews"


class _Sources:
    def __init__(self, shelf: Shelf) -> None:
        stretches = [stretch for film in shelf.films for stretch in film.stretches]
        self._in_films = _by_shot(stretches)
        # A shot that a text editor has removed and put back has another id, and the same mark.
        self._by_mark = {stretch.mark: [stretch] for stretch in reversed(stretches)}
        self._previews = _by_shot(shelf.previews)
        self._takes = {(take.stretch.shot, take.seed): take for take in shelf.takes}

    def best(self, id: str, mark: str, shot: Shot) -> list[Stretch]:
        """The shot as it is now, if that has been rendered, and otherwise as it last was."""
        in_films, previews = self._in_films[id], self._previews[id]
        take = self._takes.get((id, shot.seed))
        choices = (
            sorted((stretch for stretch in in_films if stretch.mark == mark), key=lambda each: each.is_draft)[:1],
            self._by_mark.get(mark, []),
            sorted((stretch for stretch in previews if stretch.mark == mark), key=lambda each: each.within),
            [take.stretch] if take and _is_of(take, shot) else [],
            sorted(previews, key=lambda each: each.within),
        )
        return next(filter(None, choices), in_films[:1])


def _by_shot(stretches: Iterable[Stretch]) -> defaultdict[str, list[Stretch]]:
    found = defaultdict[str, list[Stretch]](list)
    for stretch in stretches:
        found[stretch.shot].append(stretch)
    return found


def _is_of(take: Take, shot: Shot) -> bool:
    return (take.prompt, take.stretch.end) == (shot.prompt, shot.frames)


def _placed(stretches: list[Stretch], shot: Shot) -> Iterator[_Part]:
    for stretch in stretches:
        start = shot.start + stretch.within
        if start < shot.end:
            end = min(shot.end, start + stretch.end - stretch.start)
            yield _Part(start, end, stretch.file, stretch.start, stretch.fps)


def _joined(parts: list[_Part]) -> list[_Part]:
    """So that a film plays through its cuts without a seek."""
    joined: list[_Part] = []
    for part in parts:
        last = joined[-1] if joined else None
        if last and (last.file, last.end, last.first - last.start) == (part.file, part.start, part.first - part.start):
            joined[-1] = replace(last, end=part.end)
        else:
            joined.append(part)
    return joined


def _picture_url(part: _Part) -> str:
    middle = part.first + (part.end - part.start) // 2
    return f"{file_url(part.file)}/picture?at={(middle + 0.5) / part.fps:.3f}"


def _faults(film: Film, parts: list[_Part]) -> Iterator[Data]:
    """At the places that the film's frames now have."""
    for part in (part for part in parts if part.file == film.stretches[0].file):
        shift = part.start - part.first
        for fault in film.faults:
            start, end = max(part.start, fault["start"] + shift), min(part.end, fault["end"] + shift)
            if start < end:
                yield fault | {"start": start, "end": end}


def _takes_view(reading: Reading, shelf: Shelf) -> dict[str, list[Data]]:
    """Those of each shot's present prompt and length. One is old if anything else that it was made from has changed."""
    assert reading.track is not None
    shots = dict(zip(reading.ids, reading.track.shots, strict=True))
    marks = dict(zip(reading.ids, reading.take_marks, strict=True))
    takes = defaultdict[str, list[Data]](list)
    for take in sorted(shelf.takes, key=lambda take: take.seed):
        stretch = take.stretch
        if stretch.shot in shots and _is_of(take, shots[stretch.shot]):
            row = {"seed": str(take.seed), "file": file_url(stretch.file), "draft": stretch.is_draft}
            takes[stretch.shot].append(row | {"old": take.mark != marks[stretch.shot]})
    return takes
