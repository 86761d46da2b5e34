"""Where each preview is written."""

from collections import Counter
from pathlib import Path

from ltxchain.render.pieces import Piece
from ltxchain.render.workload import Workload
from ltxchain.track.names import file_stems


def preview_paths(workload: Workload, folder: Path) -> dict[Piece, Path]:
    """Named so that they sort in the film's order."""
    stems = file_stems(workload.track)
    parts = Counter(piece.shot for piece in workload.pieces)
    numbered = Counter[int]()
    paths = {}
    for piece in workload.pieces:
        numbered[piece.shot] += 1
        name = f"{piece.shot + 1:0{max(3, len(str(len(stems))))}}-{stems[piece.shot]}"
        if parts[piece.shot] > 1:
            name += f"-part-{numbered[piece.shot]:0{len(str(parts[piece.shot]))}}"
        paths[piece] = folder / f"{name}.mp4"
    return paths
