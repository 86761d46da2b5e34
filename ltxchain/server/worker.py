"""The process that holds a pipeline. It does one task at a time, and ends when its server does."""

import os
import pickle
import queue
import signal
import sys
import tempfile
import threading
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
from filelock import FileLock, Timeout

from ltxchain.base.errors import LtxchainError, LtxchainWarning
from ltxchain.base.events import Event, Listener, Step
from ltxchain.base.json_forms import error_to_dict, event_to_dict, message_to_parts
from ltxchain.server.tasks import Begun, Cancel, Done, DrawCastSheet, Encode, Load, Price, Render, RenderTakes, Task

if TYPE_CHECKING:
    from ltxchain.pipeline.pipeline import Pipeline

_LOCK_SECONDS = 120
_NICENESS = 10


class _Cancelled(BaseException):
    """It passes everything that handles a render's own errors, as an interrupt does."""


class _Worker(Listener):
    _pipeline: "Pipeline"

    def __init__(self) -> None:
        self._to_server = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that a library's print is not taken for a message
        self._sending = threading.Lock()
        self._tasks = queue.SimpleQueue[Task]()
        self._cancelled = threading.Event()

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            task = self._tasks.get()
            self._send(Begun())
            self._send(self._attempt(task))

    def hear(self, event: Event) -> None:
        self._send(event_to_dict(event))
        is_safe_to_stop = isinstance(event, Step) and threading.current_thread() is threading.main_thread()
        if is_safe_to_stop and self._cancelled.is_set():
            raise _Cancelled

    def _listen(self) -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                message = pickle.load(sys.stdin.buffer)
                if isinstance(message, Cancel):
                    self._cancelled.set()
                else:
                    self._cancelled.clear()
                    self._tasks.put(message)
        os._exit(0)  # The server has gone, and the next one needs the card and the work folder.

    def _attempt(self, task: Task) -> Done:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", LtxchainWarning)
                warnings.showwarning = self._pass_on_warning
                return Done(self._do(task))
        except _Cancelled:
            return Done(was_cancelled=True)
        except LtxchainError as error:
            return Done(error=error_to_dict(error))
        except Exception as error:
            traceback.print_exc()
            fault = LtxchainError(f"ltxchain met a fault of its own ({type(error).__name__}). The server's log has it.")
            return Done(error=error_to_dict(fault))

    def _do(self, task: Task) -> Any:
        from ltxchain.model.embeds import ConnectorEmbeds
        from ltxchain.pipeline.pipeline import Pipeline

        match task:
            case Load(options, planning, lock):
                if not planning:
                    _give_way()
                if lock:
                    self._lock = _acquired(lock)
                self._pipeline = Pipeline(options, planning)
                return self._pipeline.budgets()
            case Render(requests, embeds):
                self._pipeline.run(requests, self, embeds=ConnectorEmbeds.load(embeds) if embeds else None)
            case RenderTakes(track, folder, arguments):
                return self._pipeline.takes(track, folder, progress=self, **arguments).to_dict()
            case Encode(prompt, file):
                self._pipeline.encode(prompt, progress=self).save(file)
            case Price(request):
                return self._pipeline.price(request).to_dict()
            case DrawCastSheet(track, shot):
                with tempfile.TemporaryDirectory(prefix="ltxchain-") as scratch:
                    return self._pipeline.cast_sheet(track, Path(scratch, "sheet.png"), shot=shot).read_bytes()

    def _pass_on_warning(self, message: Warning | str, *_: object, **__: object) -> None:
        if isinstance(message, LtxchainWarning):
            self._send({"event": "warning", "text": str(message), "parts": message_to_parts(message.message)})
        else:
            print(f"warning: {message}", file=sys.stderr)

    def _send(self, message: object) -> None:
        with self._sending:
            try:
                pickle.dump(message, self._to_server)
                self._to_server.flush()
            except BrokenPipeError:
                os._exit(0)


def _give_way() -> None:
    """A render can fill every core for an hour, and someone waits for each price and each answer."""
    if sys.platform == "win32":
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(_NICENESS)


def _acquired(path: Path) -> FileLock:
    lock = FileLock(path, timeout=_LOCK_SECONDS)
    try:
        lock.acquire()
    except Timeout:
        raise LtxchainError(
            f"An earlier server's worker has not ended in {_LOCK_SECONDS} s. Kill its process, which runs "
            "ltxchain.server.worker, and try again."
        ) from None
    return lock


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal's Ctrl-C reaches it too, and is the server's to handle.
    _Worker().run()


if __name__ == "__main__":
    main()
