"""All that a server is, but for HTTP: its folder, its files, its queue and its two workers."""

import hashlib
import json
import threading
import time
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import BaseModel

from ltxchain.base.errors import LtxchainError
from ltxchain.base.json_forms import error_from_dict
from ltxchain.base.quoting import quote
from ltxchain.memory.budget import format_bytes
from ltxchain.options import OPTIONS, Options
from ltxchain.server.answers import Data, Refusal
from ltxchain.server.file_store import FileStore
from ltxchain.server.films import Reader
from ltxchain.server.job_queue import Job, JobQueue, Kind
from ltxchain.server.mask import Mask, private_folders
from ltxchain.server.root import Root, remove
from ltxchain.server.runner import Runner
from ltxchain.server.runs import RUNS, Run
from ltxchain.server.settings import Settings
from ltxchain.server.tasks import Load, Task, WorkerDiedError
from ltxchain.server.weights import stamps_of
from ltxchain.server.workers import Worker

_UPLOAD_GRACE_SECONDS = 600  # for a file to be named by the job that it was sent for


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.root = Root(settings.folder, settings.lent_work)
        self._lock = self.root.claim()
        self.queue = JobQueue(self.root.database)
        self.files = FileStore(self.root.files, self.queue.holds)
        stamps = partial(stamps_of, settings.options)
        self.renderer = Worker(lambda: Load(settings.options, planning=False, lock=self.root.worker_lock), stamps)
        # What is free during a render says nothing of what the next one will have.
        self.pricer = Worker(lambda: Load(replace(settings.options, **self.renderer.budgets), planning=True), stamps)
        self._private = [*private_folders(self.root.folder, settings.options), *settings.lent_work.values()]
        self._intake = threading.RLock()  # so that no job is added while the work folder that it needs is removed
        self._runner = Runner(self.queue, self.renderer, self.pricer, self._run_of, self.mask(), settings.idle)

    def start(self) -> None:
        """Open the model, which raises if that cannot be, and go on with the queue."""
        self.renderer.start()
        unfinished = {job.id: job for job in self.queue.unfinished()}
        for job in unfinished.values():
            self._renew_fingerprint(job)
        for folder in self.root.scratch.iterdir():
            if folder.name not in unfinished:
                remove(folder)
        self._runner.start()

    def stop(self) -> None:
        """A job that is running stays in the queue, for the next start."""
        self._runner.stop()

    @property
    def is_stopping(self) -> bool:
        return self._runner.is_stopping

    def close(self) -> None:
        self.stop()
        self.queue.close()
        self._lock.release()

    def mask(self) -> Mask:
        return Mask(self._private)

    def reader(self) -> Reader:
        return Reader(self.root, self.files, self.settings.options, self.mask())

    def submit(self, kind: Kind, asked: BaseModel, about: Data | None = None) -> tuple[Job, bool]:
        """Gives the job, and whether it was there already."""
        body = asked.model_dump(exclude_defaults=True, warnings=False)
        fingerprint = _fingerprint(kind, body, self.settings.options)
        if same := self.queue.with_fingerprint(fingerprint):
            return same, True
        self.make_room(0)
        self._refuse_if_work_is_full()
        reader = self.reader()
        run = RUNS[kind]("unqueued", body, reader, self.root, self.files, self.queue)
        about = {
            "label": run.label,
            "work": [folder.name for folder in run.work_folders],
            "temporary_work": [folder.name for folder in run.temporary_work],
            "warnings": reader.warnings,
            **(about or {}),
        }
        with self._intake:
            added = self.queue.add(kind, body, about, fingerprint, reader.inputs, self.settings.limits.queued_jobs)
        self._runner.wake()
        return added

    def ask(self, task: Task, reader: Reader) -> Any:
        """What the worker with no weights gives. Its warnings join the reader's."""
        try:
            done = self.pricer.do(task, lambda warning: reader.warnings.append(reader.mask(warning["text"])))
        except WorkerDiedError as death:
            raise Refusal(503, f"The worker that gives prices has died ({death}). Ask again.") from None
        except LtxchainError as error:
            raise Refusal(503, reader.mask.error(error)) from None
        if done.error:
            raise Refusal(400, error_from_dict(reader.mask(done.error)))
        return done.value

    def forget(self, id: str) -> None:
        """A job that has ended, with its results, and with the work that it left for films that had no output."""
        with self._intake:
            if left := set(self.queue.get(id).about["temporary_work"]):
                for name in left.difference(*(job.about["work"] for job in self.queue.unfinished())):
                    remove(self.root.work / name)
            remove(self.root.scratch / id)
            for sha256 in self.queue.forget(id):
                self.files.drop(sha256)

    def remove_work(self, name: str) -> None:
        folder = self.root.work_folder(name)
        with self._intake:
            if name in self.root.lent_work or not folder.is_dir():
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
                for used, sha256 in self.files.last_uses():
                    if time.time() - used > _UPLOAD_GRACE_SECONDS and is_full():
                        self.files.drop(sha256)
            while forgettable and (len(forgettable) > self.settings.limits.remembered_jobs or is_full()):
                self.forget(forgettable.pop(0))
            if is_full():
                problem = (
                    f"The server keeps at most {format_bytes(most)} of files, and holds "
                    f"{format_bytes(self.files.total_bytes)} that are new or have not been collected. Collect "
                    "finished jobs, delete them with `ltxchain jobs --delete`, or start it with a larger --keep."
                )
                raise Refusal(429, problem, "disk_full")

    def _refuse_if_work_is_full(self) -> None:
        """Work is hours of the card's time, so only its owner removes any."""
        size = sum(folder.bytes for folder in self.root.work_folders())
        if size > (most := self.settings.work_bytes):
            problem = (
                f"The server's work folders hold {format_bytes(size)}, over their limit of {format_bytes(most)}. "
                "Delete some with `ltxchain work --delete`, or start it with a larger --keep-work."
            )
            raise Refusal(429, problem, "work_full")

    def _renew_fingerprint(self, job: Job) -> None:
        """The model may have changed since the job was sent. One that has films of the old one's is found no more."""
        now = _fingerprint(job.kind, self.queue.body(job.id), self.settings.options)
        if job.fingerprint != now:
            self.queue.set_fingerprint(job.id, None if self.queue.outcomes(job.id) else now)

    def _run_of(self, job: Job) -> Run:
        self._renew_fingerprint(job)
        return RUNS[job.kind](job.id, self.queue.body(job.id), self.reader(), self.root, self.files, self.queue)


def _fingerprint(kind: Kind, body: Data, options: Options) -> str | None:
    """What the same request finds its job by. A result that was made with another model is not this request's."""
    if kind == "video":  # OpenAI's clients expect a new one each time.
        return None
    shaping = ["model", "lora", "precision", *(name for name, option in OPTIONS.items() if option.is_tagged)]
    model = [getattr(options, name) for name in shaping], stamps_of(options)
    return hashlib.sha256(json.dumps([kind, body, model]).encode()).hexdigest()


async def _the_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_the_service)]
