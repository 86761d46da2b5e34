"""The thread that takes jobs from the queue in order, and sees each one to its end."""

import threading
from collections.abc import Callable
from contextlib import suppress

from ltxchain.base.errors import LtxchainError
from ltxchain.base.json_forms import error_to_dict
from ltxchain.server.answers import Data, as_error, log
from ltxchain.server.job_queue import Job, JobQueue
from ltxchain.server.mask import Mask
from ltxchain.server.runs import Run
from ltxchain.server.tasks import Done, WorkerDiedError
from ltxchain.server.workers import Worker

_MOST_DEATHS = 2  # of the worker, in one job
_LOOK_SECONDS = 1  # between looks at whether the workers have been idle for long enough
_RETRY_SECONDS = 10
_SIGNAL_SECONDS = 1  # for the server to act on a signal that has ended its worker too


class Runner:
    def __init__(
        self,
        queue: JobQueue,
        renderer: Worker,
        pricer: Worker,
        run_of: Callable[[Job], Run],
        mask: Mask,
        idle_minutes: float | None,
    ) -> None:
        self._queue = queue
        self._renderer = renderer
        self._pricer = pricer
        self._run_of = run_of
        self._mask = mask
        self._idle_minutes = idle_minutes
        self._news = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run_jobs, name="jobs", daemon=True)

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    def start(self) -> None:
        self._thread.start()
        threading.Thread(target=self._restart_pricer, daemon=True).start()

    def wake(self) -> None:
        self._news.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()
        self._renderer.close()
        self._pricer.close()
        if self._thread.is_alive():
            self._thread.join()

    def _restart_pricer(self) -> None:
        with suppress(LtxchainError):  # The next price will say what is wrong.
            self._pricer.restart()

    def _run_jobs(self) -> None:
        while not self.is_stopping:
            self._news.clear()
            try:
                if job := self._queue.start_next():
                    self._attempt(job)
                elif not self._news.wait(_LOOK_SECONDS) and self._idle_minutes:
                    self._renderer.stop_if_idle(60 * self._idle_minutes)
                    self._pricer.stop_if_idle(60 * self._idle_minutes)
            except Exception:  # such as a full disk, on which not even a failure can be noted
                log.exception("The queue cannot be brought up to date.")
                self._stopping.wait(_RETRY_SECONDS)

    def _attempt(self, job: Job) -> None:
        """Unless the job ends here, it is still the next one."""
        files: list[Data] = []
        try:
            run = self._run_of(job)
            if (done := self._outcome(job, run)) is None:
                return
            if not done.error and not done.was_cancelled:
                files = run.finish(done.value)
            run.tidy()
            error = run.mask(done.error)
        except Exception as trouble:
            done = Done()
            error = self._mask(error_to_dict(as_error(trouble)))

        outcomes = self._queue.outcomes(job.id)
        failures = [outcome["error"] for outcome in outcomes if "error" in outcome]
        if any(each["class"] == LtxchainError.__name__ for each in filter(None, [done.error, *failures])):
            self._renderer.stop()  # After a fault on the card, only a new process can use it.
        if self._queue.latest_step(job.id, "Downloading"):
            # It has only descriptions of those files, by which it can find no stored work.
            threading.Thread(target=self._restart_pricer, daemon=True).start()
        error = error or (failures[0] if failures and len(failures) == len(outcomes) else None)
        self._queue.end(job.id, "cancelled" if done.was_cancelled else "failed" if error else "completed", error, files)

    def _outcome(self, job: Job, run: Run) -> Done | None:
        """None if the job is to be tried again."""
        if job.is_cancelled:
            return Done(was_cancelled=True)
        if (task := run.begin()) is None:
            return Done()
        try:
            return self._renderer.do(task, run.hear, lambda: self._queue.get(job.id).is_cancelled)
        except WorkerDiedError as death:
            # A service manager or a closed terminal signals every process at once, and the worker ends first.
            if self._stopping.wait(_SIGNAL_SECONDS):
                return None
            log.warning("The worker died (%s) during %s.", death, job.id)
            if self._queue.count_death(job.id) < _MOST_DEATHS:
                return None
            error = LtxchainError(
                f"The server's worker died twice during this job, the second time with {death}. Finished chunks are "
                "kept: run the same command again. If it ran out of memory, start the server with a lower --ram."
            )
            return Done(error=error_to_dict(error))
