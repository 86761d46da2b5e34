"""A small stand-in for the Hugging Face hub on this machine, which can fail as the real one does."""

import hashlib
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "a" * 40


class StandIn:
    def __init__(self, files):
        self.files = dict(files)  # paths, by "/OWNER/REPO/resolve/REVISION/NAME"
        self.downloaded = []  # the weights that were asked for whole
        self.requests = 0
        self.sent_bytes = 0
        self.refusal = None  # (status, headers) for every request
        self.outage = None  # (bytes sent before it, seconds, status or None for dropped connections)
        self.outage_began = threading.Event()
        self.serves_ranges = True
        self.storage = None  # another stand-in, to which each GET is redirected
        self.tokens = set()  # that came with requests
        self.address = None
        self._outage_ends = 0

    def is_down(self):
        if self.outage and not self.outage_began.is_set() and self.sent_bytes >= self.outage[0]:
            self._outage_ends = time.monotonic() + self.outage[1]
            self.outage_began.set()
        return time.monotonic() < self._outage_ends

    def end_outage(self):
        self.outage = None
        self._outage_ends = 0
        self.outage_began.clear()


@cache
def _etag(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@contextmanager
def serving(files):
    hub = StandIn(files)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.answer()

        def do_GET(self):
            span = self.answer()
            if span and "range" not in self.headers and self.path.endswith(".safetensors"):
                hub.downloaded.append(self.path)
            with suppress(ConnectionError):
                for start in span[::65536]:
                    if hub.is_down():
                        return
                    with hub.files[self.path].open("rb") as file:
                        file.seek(start)
                        piece = file.read(min(65536, span.stop - start))
                    hub.sent_bytes += len(piece)
                    self.wfile.write(piece)

        def answer(self):
            """Sends the headers, and gives the bytes of the file that are to follow."""
            hub.requests += 1
            hub.tokens.update(self.headers.get_all("authorization", ()))
            if hub.storage and self.command == "GET":
                return self.begin(302, {"Location": hub.storage.address + self.path})
            if hub.is_down():
                return self.begin(hub.outage[2], {}) if hub.outage[2] else range(0)
            if hub.refusal:
                return self.begin(*hub.refusal)
            if self.path not in hub.files:
                return self.begin(404, {"X-Error-Code": "EntryNotFound"})
            path = hub.files[self.path]
            status, span = 200, range(path.stat().st_size)
            if self.headers["range"] and hub.serves_ranges:
                first, last = self.headers["range"].removeprefix("bytes=").split("-")
                status, span = 206, span[int(first) : int(last) + 1]
            return self.begin(status, {"ETag": _etag(path)}, span)

        def begin(self, status, headers, span=range(0)):
            self.send_response(status)
            for header in (headers | {"X-Repo-Commit": COMMIT, "Content-Length": len(span)}).items():
                self.send_header(*header)
            self.end_headers()
            return span

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        hub.address = f"http://127.0.0.1:{server.server_port}"
        try:
            yield hub
        finally:
            server.shutdown()
