"""Writing each preview as soon as its draft can be decoded."""

from functools import partial

import numpy as np

from ltxchain.base.errors import warn
from ltxchain.base.events import Preview
from ltxchain.base.quoting import quote
from ltxchain.chain.pieces import Piece
from ltxchain.chain.timeline import Timeline
from ltxchain.chain.workload import WindowId, Workload
from ltxchain.output.previews import preview_paths
from ltxchain.output.publishing import publish
from ltxchain.pipeline.delivery import make_pieces
from ltxchain.pipeline.rendering import Rendering
from ltxchain.work.ledger import Ledger


class Previews:
    """It does nothing unless the request names a folder for them. They have no tags."""

    def __init__(self, film: Rendering) -> None:
        job = film.job
        folder = job.request.preview
        self._film = film
        self._ledger = Ledger(folder, job.film) if folder else None
        self._paths = preview_paths(job.workload, folder) if folder else {}
        self._ready = _ready_after(job.workload) if folder else {}
        self._timelines: dict[int, Timeline] = {}
        # One serves all, so that sound is read once.
        self._reel = job.reel(0, job.workload.preview_reach, ".mp4", self._timelines.__getitem__)

    def write_after(self, place: WindowId, timeline: Timeline) -> None:
        """`timeline` is the first stage's of that run, up to and with this window."""
        film = self._film
        self._timelines[place.run] = timeline
        for piece in self._ready.get(place, ()):
            assert self._ledger is not None
            path = self._paths[piece]
            with film.log.phase("decode"):
                if problem := self._ledger.obstacle(path, "preview"):
                    warn(f"{quote(path)} {problem}, so that preview is left out.")
                    continue
                make_pieces(film, self._reel, [piece], "Decoding a preview")
                write = partial(self._reel.write, pieces=[piece])
                publish(path, write, film.job.store.folder, (self._ledger, "preview"))
            name = film.job.workload.track.shots[piece.shot].name
            film.progress.tell(Preview(path, piece.shot + 1, name, piece.frames.start, piece.frames.stop))

    def close(self) -> None:
        self._reel.close()


def _ready_after(workload: Workload) -> dict[WindowId, list[Piece]]:
    """For each window, the pieces that can be decoded as soon as it is rendered, and not before."""
    last: dict[int, list[np.ndarray]] = {}  # by run: for each video and audio latent, the last window that makes it
    for run in workload.wanted:
        last[run] = [np.zeros(length, int) for length in (workload.runs[run].latents, workload.runs[run].audio_latents)]
        for place, window in workload.windows_of(run):
            for makers, span in zip(last[run], (window.video, window.audio), strict=True):
                makers[span.generated.start : span.generated.stop] = place.number
    ready: dict[WindowId, list[Piece]] = {}
    for piece in workload.preview_pieces:
        [(run, needed)] = workload.preview_reach.needed(workload.runs, [piece], workload.track.fps).items()
        number = max(makers[part.start : part.stop].max() for makers, part in zip(last[run], needed, strict=True))
        ready.setdefault(WindowId(run, int(number)), []).append(piece)
    return ready
