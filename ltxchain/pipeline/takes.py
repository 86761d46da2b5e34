"""Other takes of one shot, to choose among."""

from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.base.files import unused_name
from ltxchain.base.paths import absolute
from ltxchain.base.quoting import quote
from ltxchain.destinations import made_folder
from ltxchain.media.files import explaining_failure
from ltxchain.media.sheet import save_sheet, takes_sheet
from ltxchain.output.result import Video
from ltxchain.request import Request, as_path
from ltxchain.track.names import file_stems, select_shots
from ltxchain.track.pinning import seeds_in_use
from ltxchain.track.track import Track
from ltxchain.work.film_record import finished_film, work_ledger
from ltxchain.work.films import Film
from ltxchain.work.ledger import Ledger

_MOST_TAKES = 100


@dataclass(frozen=True)
class Takes:
    """`videos` has a take for each seed, and `sheet` is the picture that compares them."""

    videos: dict[int, Video]
    sheet: Path

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        takes = [{"shot_seed": seed, **video.to_dict()} for seed, video in self.videos.items()]
        return {"takes": takes, "sheet": str(self.sheet)}


@dataclass(frozen=True)
class TakesRequest:
    requests: dict[int, Request]  # by the shot's seed
    folder: Path
    stem: str
    film: Film
    tried: set[int]  # seeds that the film has had, or that were on a sheet

    @classmethod
    def of(cls, track: Track, shot: object, output: object, n: object, work: object, **asked: object) -> "TakesRequest":
        """Asking again gives new seeds. After a stop, it goes on with those that reached no sheet."""
        if isinstance(n, bool) or not isinstance(n, int) or not 1 <= n <= _MOST_TAKES:
            raise InputError(f"n must be a whole number from 1 to {_MOST_TAKES}, not {quote(n)}", "n")
        chosen, *others = select_shots(track, shot, "shot")
        if others:
            raise InputError(f"shot must name one shot, and {quote(shot)} names {1 + len(others)}", "shot")
        folder = made_folder(output, "output")
        stem = file_stems(track)[chosen]
        shared = folder / f"{stem}.work" if work is None else absolute(as_path(work, "work"))
        film = Film.of(track, None, is_asking=True)
        ledger = Ledger(folder, film)
        tried = seeds_in_use(track, finished_film(work_ledger(shared, film))) | _tried(ledger, stem)

        def path(seed: int) -> Path:
            return folder / f"{stem}-seed-{seed}.mp4"

        seeds = islice((seed for seed in count() if seed not in tried and not ledger.obstacle(path(seed), "take")), n)
        asked |= {"work": shared, "shots": chosen + 1}
        return cls(
            {seed: Request.of(track, path(seed), take=seed, **asked) for seed in seeds}, folder, stem, film, tried
        )

    def compared(self, videos: list[Video]) -> Takes:
        by_seed = dict(zip(self.requests, videos, strict=True))
        rows = {f"seed {seed}": video.path for seed, video in by_seed.items()}
        sheet = unused_name(self.folder / f"{self.stem}-takes.png")
        save_sheet(takes_sheet(rows, videos[0].frames, videos[0].fps), sheet)
        with explaining_failure(self.folder):
            Ledger(self.folder, self.film).remember(**{f"tried {self.stem}": sorted(self.tried | by_seed.keys())})
        return Takes(by_seed, sheet)


def _tried(ledger: Ledger, stem: str) -> set[int]:
    """By any film, since an edit of a track that has no script may not be known for the same one."""
    noted = [notes.get(f"tried {stem}") for notes in (ledger.notes, *(film.notes for film in ledger.other_films))]
    return {seed for seeds in noted if isinstance(seeds, list) for seed in seeds if isinstance(seed, int)}
