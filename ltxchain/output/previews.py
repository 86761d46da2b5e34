"""Draft clips to watch while a film renders: one for each shot, and for a long shot one for each part."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.chain.pieces import Piece
from ltxchain.chain.workload import WindowId, Workload
from ltxchain.track.names import numbered_stems
from ltxchain.work.films import Film
from ltxchain.work.ledger import Ledger


def preview_paths(workload: Workload, folder: Path) -> dict[Piece, Path]:
    """Named so that they sort in the film's order."""
    stems = numbered_stems(workload.track)
    parts = Counter(piece.shot for piece in workload.pieces)
    numbered = Counter[int]()
    paths = {}
    for piece in workload.pieces:
        numbered[piece.shot] += 1
        name = stems[piece.shot]
        if parts[piece.shot] > 1:
            name += f"-part-{numbered[piece.shot]:0{len(str(parts[piece.shot]))}}"
        paths[piece] = folder / f"{name}.mp4"
    return paths


def refuse_obstacles(folder: Path, film: Film, paths: Iterable[Path]) -> None:
    ledger = Ledger(folder, film)
    if any(path.exists() for path in ledger.files("clip", of_any_film=True)):
        raise InputError(
            f"preview {quote(folder)} holds an editor's clips, among which drafts would pass for finals; name another",
            "preview",
        )
    ledger.refuse_obstacles(paths, "preview", "preview")


def ready_after(workload: Workload) -> dict[WindowId, list[Piece]]:
    """For each window, the pieces that can be decoded as soon as it is rendered, and not before."""
    last: dict[int, list[np.ndarray]] = {}  # by run: for each video and audio latent, the last window that makes it
    for run in workload.wanted:
        last[run] = [np.zeros(length, int) for length in (workload.runs[run].latents, workload.runs[run].audio_latents)]
        for place, window in workload.windows_of(run):
            for makers, span in zip(last[run], (window.video, window.audio), strict=True):
                makers[span.generated.start : span.generated.stop] = place.number
    ready: dict[WindowId, list[Piece]] = {}
    for piece in workload.pieces:
        needed = workload.reach.latents_needed(workload.runs[piece.run], piece.frames, workload.track.fps)
        number = max(makers[part.start : part.stop].max() for makers, part in zip(last[piece.run], needed, strict=True))
        ready.setdefault(WindowId(piece.run, int(number)), []).append(piece)
    return ready
