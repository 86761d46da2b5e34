"""Draft clips to watch while a film renders: one for each shot, and for a long shot one for each part."""

from collections.abc import Sequence
from functools import cache
from itertools import takewhile

from ltxchain.pipeline.delivery import reel_of, write_preview
from ltxchain.pipeline.job import Job
from ltxchain.pipeline.model import Model
from ltxchain.progress import Preview
from ltxchain.render.pieces import Piece
from ltxchain.render.preview_names import preview_paths
from ltxchain.render.reel import Reel
from ltxchain.render.window_task import WindowTask


class Previews:
    """Of this process's runs. It does nothing unless the request names a folder for them."""

    def __init__(self, model: Model, job: Job, runs: Sequence[int]) -> None:
        self._model = model
        self._job = job
        self._reel: Reel | None = None  # One serves all, so that the soundtrack is read once.
        paths = preview_paths(job.workload, job.request.preview) if job.request.preview else {}
        self._waiting = {piece: path for piece, path in paths.items() if piece.run in runs}

    def write_ready(self, before: WindowTask | None = None) -> None:
        """Those whose first stage is stored, with the frames around them that the decoder looks at."""
        job = self._job
        workload = job.workload
        timeline_of = cache(lambda run: job.chain.timeline(run, 0))
        for piece, path in list(takewhile(lambda entry: _may_be_ready(entry[0], before), self._waiting.items())):
            needed = workload.reach.latents_needed(workload.runs[piece.run], piece.frames, workload.track.fps)
            timeline = timeline_of(piece.run)
            if timeline.video.knows(needed.video) and timeline.audio.knows(needed.audio):
                self._reel = self._reel or reel_of(workload, job.chain, job.store, 0, path.suffix)
                write_preview(self._model, job, self._reel, piece, path)
                del self._waiting[piece]
                if not self._waiting:
                    self._reel.close()
                name = workload.track.shots[piece.shot].name
                job.progress.previewed(Preview(path, piece.shot + 1, name, piece.frames.start, piece.frames.stop))


def _may_be_ready(piece: Piece, before: WindowTask | None) -> bool:
    if before is None or piece.run != before.run:
        return before is None or piece.run < before.run
    return before.window.retake or piece.frames.stop <= before.window.frames.start
