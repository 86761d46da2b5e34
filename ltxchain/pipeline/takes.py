"""Other takes of shots, to choose among."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.files import unused_name
from ltxchain.base.quoting import quote
from ltxchain.media.files import explaining_failure
from ltxchain.media.sheet import save_sheet, takes_sheet
from ltxchain.output.result import Video
from ltxchain.request import Request
from ltxchain.track.names import file_stems, select_shots
from ltxchain.track.pinning import FilmRecord, seeds_in_use
from ltxchain.track.track import Track
from ltxchain.work.films import Film, digest
from ltxchain.work.ledger import Ledger

_MOST_TAKES = 100  # of one shot


@dataclass(frozen=True)
class Takes:
    """`videos` has the new takes by their seeds, of which no two shots share one.

    `sheets` has a picture for each shot, by its number from 1, which compares them with the take in the film.
    """

    videos: dict[int, Video]
    sheets: dict[int, Path]

    @property
    def sheet(self) -> Path:
        """The first shot's."""
        return next(iter(self.sheets.values()))

    def of_shot(self, shot: int) -> dict[int, Video]:
        """The takes of the shot with this number, by their seeds."""
        return {seed: video for seed, video in self.videos.items() if video.shots[0]["shot"] == shot}

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "takes": [
                {"shot": video.shots[0]["shot"], "shot_seed": seed, **video.to_dict()}
                for seed, video in self.videos.items()
            ],
            "sheet": str(self.sheet),
            "sheets": [{"shot": shot, "path": str(path)} for shot, path in self.sheets.items()],
        }


@dataclass(frozen=True)
class _ShotTakes:
    number: int  # from 1
    stem: str
    notes: tuple[str, ...]  # under which the folder's ledger lists the seeds that it has tried
    in_film: Request  # for the sheet alone, so its file is removed afterwards
    others: dict[int, Request]  # by the shot's seed
    tried: set[int]  # seeds that the film has had, or that were on one of this shot's sheets

    @property
    def requests(self) -> list[Request]:
        return [self.in_film, *self.others.values()]


@dataclass(frozen=True)
class TakesRequest:
    shots: list[_ShotTakes]
    folder: Path
    film: Film

    @classmethod
    def of(
        cls, asked: Request, shots: Sequence[int], n: int, folder: Path, suffix: str, record: FilmRecord | None
    ) -> "TakesRequest":
        """`asked` has what all the takes share, and `record` is of the last film in its work folder.

        Asking again gives new seeds. After a stop, it goes on with those that reached no sheet.
        """
        track = asked.track
        film = Film.of(track, None, is_asking=True)
        ledger = Ledger(folder, film)
        stems = file_stems(track)
        in_use = seeds_in_use(track, record)
        # A shot that is moved or renamed keeps its prompt, and one that is reworded keeps its stem.
        notes = {shot: (f"tried {stems[shot]}", f"tried {digest(track.shots[shot].caption)}") for shot in shots}
        tried = {shot: in_use | _tried(ledger, notes[shot]) for shot in shots}
        written = _seeds_written(ledger)
        waiting = {shot: sorted(written.get(stems[shot], set()) - tried[shot]) for shot in shots}
        promised = {seed: shot for shot in reversed(shots) for seed in waiting[shot]}

        def path(shot: int, seed: int) -> Path:
            return folder / f"{stems[shot]}-seed-{seed}{suffix}"

        def free_seeds(shot: int) -> Iterator[int]:
            own = (seed for seed in waiting[shot] if promised[seed] == shot)
            for seed in chain(own, (seed for seed in count() if seed not in promised and seed not in tried[shot])):
                if not ledger.obstacle(path(shot, seed), "take"):
                    promised[seed] = shot
                    yield seed

        planned = []
        for shot in shots:
            current = folder / f"{stems[shot]}-in-film{suffix}"
            current = unused_name(current) if ledger.obstacle(current, "take") else current
            in_film = asked.for_take(shot, track.shots[shot].seed, current)
            others = {seed: asked.for_take(shot, seed, path(shot, seed)) for seed in islice(free_seeds(shot), n)}
            planned.append(_ShotTakes(shot + 1, stems[shot], notes[shot], in_film, others, tried[shot]))
        return cls(planned, folder, film)

    @property
    def requests(self) -> list[Request]:
        return [request for shot in self.shots for request in shot.requests]

    def compared(self, outcomes: Sequence[Video | LtxchainError]) -> Takes:
        """From the outcomes of `requests`. If one failed, the other shots get their sheets before it is raised."""
        remaining = iter(outcomes)
        videos: dict[int, Video] = {}
        sheets = {}
        for shot in self.shots:
            made = [one for one in islice(remaining, len(shot.requests)) if isinstance(one, Video)]
            if len(made) == len(shot.requests):
                others = dict(zip(shot.others, made[1:], strict=True))
                sheets[shot.number] = self._write_sheet(shot, made[0], others)
                videos |= others
        for failure in (one for one in outcomes if isinstance(one, LtxchainError)):
            raise failure
        return Takes(videos, sheets)

    def _write_sheet(self, shot: _ShotTakes, in_film: Video, others: dict[int, Video]) -> Path:
        rows = {f"seed {shot.in_film.take}, in the film": in_film.path}
        rows |= {f"seed {seed}": video.path for seed, video in others.items()}
        sheet = unused_name(self.folder / f"{shot.stem}-takes.png")
        save_sheet(takes_sheet(rows, in_film.frames, in_film.fps), sheet)
        with explaining_failure(self.folder):
            ledger = Ledger(self.folder, self.film)
            tried = shot.tried | others.keys() | _tried(ledger, shot.notes)  # Two shots may have one prompt.
            ledger.remember(**dict.fromkeys(shot.notes, sorted(tried)))
            ledger.release([in_film.path])
        return sheet


def shots_to_take(track: Track, given: object) -> list[int]:
    """Their indexes. Titles, stills and footage among them are passed over."""
    shots = [shot for shot in select_shots(track, given, "shot") if track.shots[shot].is_generated]
    if not shots:
        problem = "names only what is shown and not generated, which has no takes; name a shot that has a prompt"
        raise InputError(f"shot {quote(given)} {problem}", "shot")
    return shots


def checked_count(n: object) -> int:
    if isinstance(n, bool) or not isinstance(n, int) or not 1 <= n <= _MOST_TAKES:
        raise InputError(f"n must be a whole number from 1 to {_MOST_TAKES}, not {quote(n)}", "n")
    return n


def _tried(ledger: Ledger, names: Sequence[str]) -> set[int]:
    """By any film, since an edit of a track that has no script may not be known for the same one."""
    all_notes = ledger.notes, *(film.notes for film in ledger.other_films)
    noted = [notes.get(name) for notes in all_notes for name in names]
    return {seed for seeds in noted if isinstance(seeds, list) for seed in seeds if isinstance(seed, int)}


def _seeds_written(ledger: Ledger) -> dict[str, set[int]]:
    """By the shot's stem."""
    seeds: dict[str, set[int]] = {}
    for path in ledger.files("take"):
        if match := re.fullmatch(r"(.+)-seed-(\d{1,19})", path.stem):
            seeds.setdefault(match[1], set()).add(int(match[2]))
    return seeds
