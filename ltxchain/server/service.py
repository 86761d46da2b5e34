"""All that a server is, but for HTTP: its folder, its files, its queue and its two workers."""

import hashlib
import json
import logging
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Request
from pydantic import BaseModel

from ltxchain.base.errors import LtxchainError
from ltxchain.base.json_forms import error_from_dict, error_to_dict
from ltxchain.base.quoting import quote
from ltxchain.memory.budget import format_bytes
from ltxchain.server.answers import Data, Refusal
from ltxchain.server.file_store import FileStore
from ltxchain.server.films import Reader
from ltxchain.server.job_queue import Job, JobQueue, Kind
from ltxchain.server.mask import Mask, private_folders
from ltxchain.server.root import Root, remove
from ltxchain.server.runs import RUNS, Run
from ltxchain.server.settings import Settings
from ltxchain.server.shapes import Film
from ltxchain.server.tasks import Done, Load, Price, WorkerDiedError
from ltxchain.server.workers import Worker

_MOST_DEATHS = 2  # of the worker, in one job
_UPLOAD_GRACE_SECONDS = 600  # for a file to be named by the job that it was sent for
_LOOK_SECONDS = 1  # between looks at whether the workers have been idle for long enough

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.root = Root(settings.folder)
        self._lock = self.root.claim()
        self.files = FileStore(self.root.files)
        self.queue = JobQueue(self.root.database)
        self.renderer = Worker(lambda: Load(settings.options, planning=False))
        # What is free during a render says nothing of what the next one will have.
        self.pricer = Worker(lambda: Load(replace(settings.options, **self.renderer.budgets), planning=True))
        self.closing = threading.Event()
        self._private = private_folders(self.root.folder, settings.options)
        self._intake = threading.RLock()  # so that no file is dropped between a job's check and its hold on it
        self._news = threading.Event()
        self._runner = threading.Thread(target=self._run_jobs, name="jobs", daemon=True)

    def start(self) -> None:
        """Open the model, which raises if that cannot be, and go on with the queue."""
        self.renderer.start()
        unfinished = {job.id for job in self.queue.unfinished()}
        for folder in self.root.scratch.iterdir():
            if folder.name not in unfinished:
                remove(folder)
        self._runner.start()
        threading.Thread(target=self._start_pricer, daemon=True).start()

    def stop(self) -> None:
        """A job that is running stays in the queue, for the next start."""
        self.closing.set()
        self._news.set()
        self.renderer.close()
        self.pricer.close()
        if self._runner.is_alive():
            self._runner.join()

    def close(self) -> None:
        self.stop()
        self.queue.close()
        self._lock.release()

    def mask(self) -> Mask:
        return Mask(self._private)

    def reader(self) -> Reader:
        return Reader(self.root, self.files, self.settings.options, self.mask())

    def submit(self, kind: Kind, asked: BaseModel, about: Data | None = None) -> tuple[Job, bool]:
        """Gives the job, and whether it was there already. OpenAI's clients expect a new one each time."""
        body = asked.model_dump(exclude_defaults=True, warnings=False)
        fingerprint = None if kind == "video" else _fingerprint(kind, body)
        if same := self.queue.with_fingerprint(fingerprint):
            return same, True
        reader = self.reader()
        run = RUNS[kind]("unqueued", body, reader, self.root, self.files, self.queue)
        about = {
            "label": run.label,
            "work": [folder.name for folder in run.work_folders],
            "temporary_work": [folder.name for folder in run.temporary_work],
            **(about or {}),
        }
        with self._intake:
            self.make_room(0)
            added = self.queue.add(kind, body, about, fingerprint, reader.inputs, self.settings.limits.queued_jobs)
        self._news.set()
        return added

    def price(self, film: Film) -> Data:
        reader = self.reader()
        with reader.reading():
            request = reader.question(film, needs_prompt=False)
        heard: list[Data] = []
        try:
            done = self.pricer.do(Price(request), heard.append)
        except WorkerDiedError as death:
            raise Refusal(503, f"The worker that gives prices has died ({death}). Ask again.") from None
        if done.error:
            raise Refusal(400, error_from_dict(reader.mask(done.error)))
        messages = reader.mask({name: done.value[name] for name in ("problem", "notices", "savings")})
        warnings = reader.warnings + reader.mask([event["text"] for event in heard])
        return {**done.value, **messages, "warnings": warnings}

    def forget(self, id: str) -> None:
        """A job that has ended, with its results, and with the work that it left for films that had no output."""
        with self._intake:
            if left := set(self.queue.get(id).about["temporary_work"]):
                for name in left.difference(*(job.about["work"] for job in self.queue.unfinished())):
                    remove(self.root.work / name)
            for sha256 in self.queue.forget(id):
                self.files.drop(sha256)

    def remove_work(self, name: str) -> None:
        folder = self.root.work_folder(name)
        with self._intake:
            if not folder.is_dir():
                raise Refusal(404, f"There is no work folder {quote(name)}.")
            for job in self.queue.unfinished():
                if name in job.about["work"]:
                    raise Refusal(409, f"{job.id} needs the work folder {quote(name)}. Wait for it, or cancel it.")
            remove(folder)

    def make_room(self, size: int) -> None:
        """Uploads that no job needs go first, and then jobs that have been collected. No other result is dropped."""
        most = self.settings.kept_bytes

        def is_full() -> bool:
            return self.files.total_bytes + size > most

        with self._intake:
            forgettable = self.queue.forgettable()
            if is_full():
                held = self.queue.held()
                for used, sha256 in self.files.last_uses():
                    if sha256 not in held and time.time() - used > _UPLOAD_GRACE_SECONDS and is_full():
                        self.files.drop(sha256)
            while forgettable and (len(forgettable) > self.settings.limits.remembered_jobs or is_full()):
                self.forget(forgettable.pop(0))
            if is_full():
                problem = (
                    f"The server keeps at most {format_bytes(most)} of files, and holds "
                    f"{format_bytes(self.files.total_bytes)} that are new or have not been collected. Collect or "
                    "delete finished jobs, or start it with a larger --keep."
                )
                raise Refusal(429, problem, "disk_full")

    def _start_pricer(self) -> None:
        with suppress(LtxchainError):  # The first price will say what is wrong.
            self.pricer.start()

    def _run_jobs(self) -> None:
        idle = self.settings.idle
        while not self.closing.is_set():
            self._news.clear()
            try:
                if job := self.queue.start_next():
                    self._attempt(job)
                elif not self._news.wait(_LOOK_SECONDS) and idle:
                    self.renderer.stop_if_idle(60 * idle)
                    self.pricer.stop_if_idle(60 * idle)
            except Exception:  # such as a full disk, on which not even a failure can be noted
                log.exception("The queue cannot be brought up to date.")
                self.closing.wait(10)

    def _attempt(self, job: Job) -> None:
        """Unless the job ends here, it is still the next one."""
        reader = self.reader()
        files: list[Data] = []
        try:
            run = RUNS[job.kind](job.id, self.queue.body(job.id), reader, self.root, self.files, self.queue)
            if (done := self._outcome(job, run)) is None:
                return
            if not done.error and not done.was_cancelled:
                files = run.finish(done.value)
            run.tidy()
            error = reader.mask(done.error)
        except Exception as trouble:
            done = Done()
            error = error_to_dict(reader.mask.error(as_error(trouble)))
            remove(self.root.scratch / job.id)

        outcomes = self.queue.outcomes(job.id)
        failures = [outcome["error"] for outcome in outcomes if "error" in outcome]
        if any(each["class"] == LtxchainError.__name__ for each in filter(None, [done.error, *failures])):
            self.renderer.stop()  # After a fault on the card, only a new process can use it.
        error = error or (failures[0] if failures and len(failures) == len(outcomes) else None)
        self.queue.end(job.id, "cancelled" if done.was_cancelled else "failed" if error else "completed", error, files)
        with suppress(Refusal):
            self.make_room(0)

    def _outcome(self, job: Job, run: Run) -> Done | None:
        """None if the job is to be tried again."""
        if job.is_cancelled:
            return Done(was_cancelled=True)
        if (task := run.begin()) is None:
            return Done()
        try:
            return self.renderer.do(task, run.hear, lambda: self.queue.get(job.id).is_cancelled)
        except WorkerDiedError as death:
            if self.closing.is_set():
                return None
            log.warning("The worker died (%s) during %s.", death, job.id)
            if self.queue.count_death(job.id) < _MOST_DEATHS:
                return None
            error = LtxchainError(
                f"The server's worker died twice during this job, the second time with {death}. Finished chunks are "
                "kept: run the same command again. If it ran out of memory, start the server with a lower --ram."
            )
            return Done(error=error_to_dict(error))


def as_error(trouble: Exception) -> LtxchainError:
    """What a client is told of any exception."""
    if isinstance(trouble, Refusal):
        return trouble.error
    if isinstance(trouble, LtxchainError):
        return trouble
    log.error("The server has met a fault.", exc_info=trouble)
    if isinstance(trouble, OSError):
        return LtxchainError(f"The server's disk failed ({trouble.strerror}). Make room there, and ask again.")
    return LtxchainError(f"The server met a fault of its own ({type(trouble).__name__}). Its log has it.")


def _fingerprint(kind: Kind, body: Data) -> str:
    return hashlib.sha256(json.dumps([kind, body]).encode()).hexdigest()


async def _the_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_the_service)]
