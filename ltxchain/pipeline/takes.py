"""Other takes of one shot, to choose among."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ltxchain.errors import InputError
from ltxchain.media.quoting import quote
from ltxchain.media.sheet import save_sheet, takes_sheet
from ltxchain.render.film_record import read_film_record
from ltxchain.render.result import Video
from ltxchain.request import PathLike, Request, as_track, folder_of, work_folder
from ltxchain.track.names import file_stems, select_shots
from ltxchain.track.pinning import unused_seeds
from ltxchain.track.track import Track, with_shot_seed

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
    sheet: Path

    @classmethod
    def of(
        cls,
        track: Track | PathLike,
        shot: object,
        output: PathLike,
        n: object,
        work: PathLike | None,
        draft: bool,
        tags: bool,
    ) -> "TakesRequest":
        """Takes on an earlier sheet count as used. So asking again gives new ones, or goes on after a stop."""
        script = Path(track) if isinstance(track, str | os.PathLike) else None
        track = as_track(track)
        if isinstance(n, bool) or not isinstance(n, int) or not 1 <= n <= _MOST_TAKES:
            raise InputError(f"n must be a whole number from 1 to {_MOST_TAKES}, not {quote(n)}", "n")
        chosen, *others = select_shots(track, shot, "shot")
        if others:
            raise InputError(f"shot must name one shot, and {quote(shot)} names {1 + len(others)}", "shot")
        folder = folder_of(output, "output")
        stem = file_stems(track)[chosen]
        shared = work_folder(work, folder / stem)

        sheet = folder / f"{stem}-takes.png"

        def path(seed: int) -> Path:
            return folder / f"{stem}-seed-{seed}.mp4"

        def was_compared(seed: int) -> bool:
            return sheet.exists() and path(seed).exists() and path(seed).stat().st_mtime <= sheet.stat().st_mtime

        candidates = unused_seeds(track, read_film_record(shared, script), n + len(list(folder.glob("*.mp4"))))
        seeds = [seed for seed in candidates if not was_compared(seed)][:n]
        requests = {
            seed: Request.of_track(
                with_shot_seed(track, chosen, seed), path(seed), work=shared, draft=draft, shots=chosen + 1, tags=tags
            )
            for seed in seeds
        }
        return cls(requests, sheet)

    def compared(self, videos: list[Video]) -> Takes:
        by_seed = dict(zip(self.requests, videos, strict=True))
        rows = {f"seed {seed}": video.path for seed, video in by_seed.items()}
        save_sheet(takes_sheet(rows, videos[0].frames, videos[0].fps), self.sheet)
        return Takes(by_seed, self.sheet)
