"""Writing each preview as soon as its draft can be decoded."""

from functools import partial

from ltxchain.base.errors import warn
from ltxchain.base.events import Preview
from ltxchain.base.quoting import quote
from ltxchain.chain.timeline import Timeline
from ltxchain.chain.workload import WindowId
from ltxchain.output.previews import preview_paths, ready_after
from ltxchain.output.publishing import publish
from ltxchain.pipeline.delivery import decode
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
        self._ready = ready_after(job.workload) if folder else {}
        self._timelines: dict[int, Timeline] = {}
        self._reel = job.reel(0, ".mp4", self._timelines.__getitem__)  # One serves all, so sound is read once.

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
                decode(film, self._reel, [piece], "Decoding a preview")
                write = partial(self._reel.write, pieces=[piece])
                publish(path, write, film.job.store.folder, (self._ledger, "preview"))
            name = film.job.workload.track.shots[piece.shot].name
            film.progress.tell(Preview(path, piece.shot + 1, name, piece.frames.start, piece.frames.stop))

    def close(self) -> None:
        self._reel.close()
