"""Draft clips to watch while a film renders: one for each shot, and for a long shot one for each part."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ltxchain.pipeline.delivery import write_preview
from ltxchain.pipeline.job import Job
from ltxchain.pipeline.model import Model
from ltxchain.progress import Preview
from ltxchain.render.pieces import Piece
from ltxchain.render.window_task import WindowTask
from ltxchain.render.workload import Workload
from ltxchain.track.names import file_stems


class Previews:
    """Of this process's runs. It does nothing unless the request names a folder for them."""

    def __init__(self, model: Model, job: Job, runs: Sequence[int]) -> None:
        self._model = model
        self._job = job
        paths = preview_paths(job.workload, job.request.preview) if job.request.preview else {}
        self._waiting = {piece: path for piece, path in paths.items() if piece.run in runs}

    def write_ready(self, before: WindowTask | None = None) -> None:
        """Those whose first stage is stored, with the frames around them that the decoder looks at."""
        job = self._job
        workload = job.workload
        for piece, path in list(self._waiting.items()):
            if before and not before.window.retake and piece.frames.stop > before.window.frames.start:
                break
            needed = workload.reach.latents_needed(workload.runs[piece.run], piece.frames, workload.track.fps)
            timeline = job.chain.timeline(piece.run, 0)
            if timeline.video.knows(needed.video) and timeline.audio.knows(needed.audio):
                write_preview(self._model, job, [piece], path)
                del self._waiting[piece]
                name = workload.track.shots[piece.shot].name
                job.progress.previewed(Preview(path, piece.shot + 1, name, piece.frames.start, piece.frames.stop))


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
