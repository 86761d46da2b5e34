"""The lines between R and the worker.

R says `call N` or `stop N`, and calls are answered in order. The worker says `version V`, `ready` and `done`, with
tabs between the words. The first two keep their form in every release, so that a mismatch can be reported.

What happens during a call goes to the file `N.events`, since R may not listen for hours, and a full pipe would halt
the render. It has a line of JSON for each event.
"""

import os
import queue
import signal
import threading
from pathlib import Path

from ltxchain.rcalls.as_json import as_json


class Channel:
    """Takes stdin and stdout for itself. What libraries print goes to stderr, which R keeps in a log."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.call = 0  # the one that is being answered
        self._from_r = os.fdopen(os.dup(0), "rb")
        self._to_r = os.fdopen(os.dup(1), "wb", buffering=0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._calls = queue.SimpleQueue[int]()
        self._stopped: set[int] = set()
        # A process that a shell starts in the background ignores SIGINT, by which a thread stops the call.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=self._listen, name="ltxchain-listener", daemon=True).start()

    def wait_for_call(self) -> None:
        self.call = self._calls.get()

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.call}.{suffix}"

    def send(self, *words: str) -> None:
        self._to_r.write("\t".join(words).encode() + b"\n")

    def record(self, event: object) -> None:
        with self.file("events").open("ab", buffering=0) as events:
            events.write(as_json(event) + b"\n")

    def stop_if_asked(self) -> None:
        if self.call not in self._stopped:
            return
        self._stopped.discard(self.call)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGINT)  # Downloads report from threads of their own.

    def _listen(self) -> None:
        for line in self._from_r:
            order, number = line.split()
            if order == b"stop":
                self._stopped.add(int(number))
            else:
                self._calls.put(int(number))
        os._exit(0)  # The pipe closes however R ends, even when it is killed.
