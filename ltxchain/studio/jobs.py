"""The studio's jobs on the server. Each is followed to its end, and again after a restart."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass

from ltxchain.base.errors import LtxchainError
from ltxchain.client.connection import UnreachableError
from ltxchain.client.job import job_route
from ltxchain.server.answers import Data, Refusal
from ltxchain.server.job_queue import UNFINISHED
from ltxchain.studio.collecting import Collector, Ticket
from ltxchain.studio.folder import Folder, load, save
from ltxchain.studio.job_progress import JobProgress
from ltxchain.studio.link import Link

_WAIT_SECONDS = 10  # for one answer
_REST_SECONDS = 0.1  # between answers, so that quick steps come together
_RETRY_SECONDS = 1


@dataclass
class _Job:
    id: str
    ticket: Ticket
    progress: JobProgress
    status: str = "queued"
    place: int | None = None
    is_stopping: bool = False
    films_done: int = 0
    error: str | None = None

    def view(self) -> Data:
        return self.progress.view() | {
            "id": self.id,
            "kind": self.ticket.kind,
            "label": self.ticket.label,
            "mark": self.ticket.mark,
            "takes_of": self.ticket.takes_of,
            "status": "stopping" if self.is_stopping and self.status in UNFINISHED else self.status,
            "place": self.place,
            "films": [self.films_done, max(len(self.ticket.seeds), 1)],
            "error": self.error,
        }


class Jobs:
    """`tell` is given the list whenever it changes.

    `on_work` is given a job's pace when that is first known, when the job leaves a shot, and when it ends.
    """

    def __init__(
        self,
        folder: Folder,
        link: Link,
        collector: Collector,
        tell: Callable[[list[Data]], None],
        on_work: Callable[[float | None], None],
    ) -> None:
        self._notes = folder.path / "jobs.json"
        self._connection = link.connection
        self._collector = collector
        self._tell = tell
        self._on_work = on_work
        self._lock = threading.RLock()
        self._closing = threading.Event()
        self._jobs: dict[str, _Job] = {}

    def resume(self) -> None:
        self._tell([])
        for id, ticket in (load(self._notes) or {}).items():
            self.follow(id, Ticket(**ticket))

    def follow(self, id: str, ticket: Ticket) -> None:
        """Jobs that have failed are shown until the next one comes."""
        with self._lock:
            self._jobs = {job.id: job for job in self._jobs.values() if job.status != "failed"}
            if id not in self._jobs:
                self._jobs[id] = job = _Job(id, ticket, JobProgress(ticket.shots))
                threading.Thread(target=self._follow, args=[job], name=id, daemon=True).start()
            self._note()

    def cancel(self, id: str) -> None:
        """One that has failed is only taken off the list."""
        with self._lock:
            if (job := self._jobs.get(id)) is None:
                raise Refusal(404, "That job has ended already.")
            if job.status == "failed":
                del self._jobs[id]
                return self._note()
        self._connection.ask("POST", f"{job_route(id)}/cancel")
        job.is_stopping = True
        self._show()

    def close(self) -> None:
        self._closing.set()

    def _follow(self, job: _Job) -> None:
        after = 0
        while not self._closing.is_set() and job.status in UNFINISHED:
            try:
                news = self._connection.ask("GET", f"{job_route(job.id)}/log?after={after}&wait={_WAIT_SECONDS}")
                job.error = None
                for event in news["events"]:
                    self._hear(job, event)
                    after = event["id"]
            except UnreachableError as error:
                job.error = str(error)
                self._closing.wait(_RETRY_SECONDS)
            except (LtxchainError, OSError) as error:
                job.status, job.error = "failed", str(error)
            self._show()
            self._closing.wait(_REST_SECONDS)
        if not self._closing.is_set():
            self._on_work(job.progress.pace)
            with self._lock:
                if job.status != "failed":
                    del self._jobs[job.id]
                self._note()

    def _hear(self, job: _Job, event: Data) -> None:
        match event["event"]:
            case "queued":
                job.place = event["place"]
            case "running":
                job.status, job.place = "running", None
            case "step":
                shot, pace = job.progress.shot, job.progress.pace
                job.progress.hear(event)
                if (shot and shot != job.progress.shot) or (job.progress.pace and not pace):
                    self._on_work(job.progress.pace)
            case "preview":
                self._collector.preview(job.ticket, event)
            case "finished":
                self._collector.finished(job.ticket, event)
                job.films_done += 1
            case "ended":
                errors = [each["error"] for each in (event["job"], *event["job"]["results"]) if each.get("error")]
                job.status = "failed" if errors else event["job"]["status"]
                job.error = errors[0]["message"] if errors else None
                with suppress(LtxchainError):  # The server then only keeps the files for longer.
                    self._connection.ask("POST", f"{job_route(job.id)}/collected")

    def _note(self) -> None:
        save(self._notes, {job.id: asdict(job.ticket) for job in self._jobs.values() if job.status != "failed"})
        self._show()

    def _show(self) -> None:
        with self._lock:
            self._tell([job.view() for job in self._jobs.values()])
