"""The server's end of a worker process."""

import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ltxchain.base.json_forms import error_from_dict
from ltxchain.server.answers import Data
from ltxchain.server.tasks import Begun, Cancel, Done, Load, Task, WorkerDiedError

_LOOK_SECONDS = 0.1  # between looks at whether a task is still wanted
_STOP_SECONDS = 120  # for a cancelled task to reach its next step, before its process is killed
_MOST_STARTS = 3  # of a process for one task


class Worker:
    """Its process starts when it is first needed, and again after it has ended. Threads take turns.

    `stamps` gives those of the weights' files. When they have changed, a new process opens the new files.
    """

    def __init__(self, load: Callable[[], Load], stamps: Callable[[], object]) -> None:
        self.budgets: dict[str, Any] = {}  # as its process last found them
        self._load = load
        self._stamps = stamps
        self._loaded_stamps: object = None
        self._turn = threading.RLock()
        self._process: _Process | None = None
        self._last_used = time.monotonic()
        self._is_closed = False

    @property
    def is_running(self) -> bool:
        process = self._process
        return process is not None and process.is_running

    def start(self) -> None:
        """Waits until the model is open, and raises if it cannot be."""
        with self._turn:
            stamps = self._stamps()
            if self.is_running and stamps == self._loaded_stamps:
                return
            self.stop()
            self._process, self._loaded_stamps = _Process(), stamps
            if self._is_closed:
                self.stop()
            loaded = self._process.do(self._load(), _log_warning, lambda: False)
            self._last_used = time.monotonic()
            if loaded.error:
                self.stop()
                raise error_from_dict(loaded.error)
            self.budgets = loaded.value

    def restart(self) -> None:
        with self._turn:
            self.stop()
            self.start()

    def do(self, task: Task, hear: Callable[[Data], None], is_cancelled: Callable[[], bool] = lambda: False) -> Done:
        """Raises `WorkerDiedError` if the process dies in the task. One that dies before it begins is replaced."""
        with self._turn:
            for _ in range(_MOST_STARTS - 1):
                try:
                    return self._try(task, hear, is_cancelled)
                except WorkerDiedError:
                    assert self._process is not None
                    if self._is_closed or self._process.begun is task:
                        raise
            return self._try(task, hear, is_cancelled)

    def _try(self, task: Task, hear: Callable[[Data], None], is_cancelled: Callable[[], bool]) -> Done:
        try:
            self.start()
            assert self._process is not None
            return Done(was_cancelled=True) if is_cancelled() else self._process.do(task, hear, is_cancelled)
        except BaseException:
            self.stop()  # or the next task would hear the rest of this one
            raise
        finally:
            self._last_used = time.monotonic()

    def stop_if_idle(self, seconds: float) -> None:
        if self._turn.acquire(blocking=False):
            if time.monotonic() - self._last_used >= seconds:
                self.stop()
            self._turn.release()

    def stop(self) -> None:
        """A kill loses nothing that is finished, and gives back all of the card."""
        if self._process:
            self._process.kill()

    def close(self) -> None:
        """From any thread, and for good."""
        self._is_closed = True
        self.stop()


class _Process:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-m", "ltxchain.server.worker"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.begun: Task | None = None  # the task that it is known to be at
        self._messages = queue.SimpleQueue[Data | Begun | Done | None]()  # None is the last.
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def do(self, task: Task, hear: Callable[[Data], None], is_cancelled: Callable[[], bool]) -> Done:
        self._send(task)
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            if deadline is None and is_cancelled():
                self._send(Cancel())
                deadline = time.monotonic() + _STOP_SECONDS
            try:
                message = self._messages.get(timeout=_LOOK_SECONDS)
            except queue.Empty:
                continue
            if message is None:
                self.kill()
                status = self._process.returncode
                raise WorkerDiedError(f"signal {-status}" if status < 0 else f"exit status {status}")
            if isinstance(message, Done):
                self.begun = None
                return message
            if isinstance(message, Begun):
                self.begun = task
            else:
                hear(message)
        self.kill()
        return Done(was_cancelled=True)

    def kill(self) -> None:
        assert self._process.stdin is not None
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()

    def _send(self, message: Any) -> None:
        assert self._process.stdin is not None
        data = pickle.dumps(message)
        with suppress(OSError, ValueError):  # It has died, which its last message will say.
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        try:
            with self._process.stdout as pipe, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._messages.put(pickle.load(pipe))
        finally:
            with suppress(subprocess.TimeoutExpired):  # Its own exit status says more than that of a kill.
                self._process.wait(5)
            self._messages.put(None)


def _log_warning(event: Data) -> None:
    if event["event"] == "warning":
        print(f"warning: {event['text']}", file=sys.stderr)
