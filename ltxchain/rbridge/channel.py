"""The lines between R and the worker.

R says `call` or `stop`. The worker says `version V`, `ready`, `progress DONE TOTAL LABEL` and `done`, with tabs
between the words. The first two keep their form in every release, so that a mismatch can be reported.
"""

import os
import signal
import threading


class Channel:
    """Takes stdin and stdout for itself. What libraries print goes to stderr, which R keeps in a log."""

    def __init__(self) -> None:
        self._from_r = os.fdopen(os.dup(0), "rb")
        self._to_r = os.fdopen(os.dup(1), "wb", buffering=0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._calls, self._stopping = threading.Semaphore(0), threading.Event()
        threading.Thread(target=self._listen, name="ltxchain-listener", daemon=True).start()

    def wait_for_call(self) -> None:
        self._calls.acquire()

    def send(self, *words: object) -> None:
        self._to_r.write("\t".join(map(str, words)).encode(errors="backslashreplace") + b"\n")

    def report(self, label: str, done: float, total: float) -> None:
        """A render's `progress`. Stopping here, between steps, never leaves an import or an upload half done."""
        if not self._stopping.is_set():
            for line in label.splitlines():
                self.send("progress", done, total, line)
            return
        self._stopping.clear()
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGINT)  # Downloads report from threads of their own.

    def _listen(self) -> None:
        for line in self._from_r:
            if line.strip() == b"stop":
                self._stopping.set()
            else:
                self._stopping.clear()
                self._calls.release()
        os._exit(0)  # The pipe closes however R ends, even when it is killed.
