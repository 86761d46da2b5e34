"""Draft clips to watch while a film renders: one for each generated shot, and for a long shot one for each part.

A server's client checks their folder too, so this imports no torch.
"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.track.names import numbered_stems
from ltxchain.work.films import Film
from ltxchain.work.ledger import Ledger

if TYPE_CHECKING:
    from ltxchain.chain.pieces import Piece
    from ltxchain.chain.workload import Workload


def preview_paths(workload: "Workload", folder: Path) -> dict["Piece", Path]:
    """Named so that they sort in the film's order."""
    stems = numbered_stems(workload.track)
    parts = Counter(piece.shot for piece in workload.preview_pieces)
    numbered = Counter[int]()
    paths = {}
    for piece in workload.preview_pieces:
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
