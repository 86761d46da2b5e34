"""The state that pages show, in named parts, so that each page is sent only those that have changed."""

import secrets
import threading

from ltxchain.server.answers import Data


class Feed:
    def __init__(self) -> None:
        self.run = secrets.token_hex(4)  # Versions count anew after a restart.
        self.version = 0
        self._parts: dict[str, tuple[int, object]] = {}
        self._lock = threading.Lock()

    def publish(self, **parts: object) -> None:
        """The caller does not change them afterwards."""
        with self._lock:
            changed = {name: data for name, data in parts.items() if self._parts.get(name, (0, ...))[1] != data}
            if changed:
                self._parts |= {name: (self.version + 1, data) for name, data in changed.items()}
                self.version += 1

    def news(self, run: str, after: int) -> Data:
        """For a page that has everything up to that version of that run."""
        with self._lock:
            parts = {name: data for name, (at, data) in self._parts.items() if at > after or run != self.run}
            return {"run": self.run, "version": self.version, "parts": parts}
