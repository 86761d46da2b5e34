"""A small stand-in for the Hugging Face hub on this machine, which redirects and fails as the real one does.

The hub answers for a large file with a 302 to a signed address on another host, and states the hash and the size on
that redirect. It answers for a small file with a 307 to an address of its own, and states the hash but not the size.
"""

import hashlib
import json
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LARGE = ".safetensors", ".gguf", "tokenizer.json"
_SMALL_FILES = "/api/resolve-cache"
_PIECE = 65536


class StandIn:
    def __init__(self, files):
        self.files = dict(files)  # paths, by "/OWNER/REPO/resolve/REVISION/NAME"
        self.commit = "a" * 40  # that `main` is at
        self.downloaded = []  # the weights that were asked for whole
        self.requests = 0
        self.sent_bytes = 0
        self.refusal = None  # (status, headers) for every request
        self.outage = None  # (bytes sent before it, seconds, status or None for dropped connections)
        self.outage_began = threading.Event()
        self.serves_ranges = True
        self.expired_addresses = 0  # how many of the next requests the storage host refuses
        self.tokens = set()  # that came to the hub
        self.storage_tokens = set()
        self.address = None
        self.storage_address = None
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
def etag_of(path, is_large):
    content = path.read_bytes()
    hashed = hashlib.sha256(content) if is_large else hashlib.sha1(b"blob %d\0" % len(content) + content)
    return hashed.hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        hub.requests += 1
        with suppress(ConnectionError):
            if hub.is_down():
                if status := hub.outage[2]:
                    self.reply(status, {})
            elif hub.refusal:
                self.reply(*hub.refusal)
            else:
                self.answer(hub, self.path.partition("?")[0])

    do_HEAD = do_GET

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for header in ({"Content-Length": len(body)} | headers).items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def send_file(self, hub, key, headers):
        status, span = 200, range(hub.files[key].stat().st_size)
        if self.headers["range"] and hub.serves_ranges:
            first, last = self.headers["range"].removeprefix("bytes=").split("-")
            status, span = 206, span[int(first) : int(last) + 1 if last else None]
        self.reply(status, headers | {"Content-Length": len(span)})
        if self.command == "HEAD":
            return
        if "range" not in self.headers and key.endswith(".safetensors"):
            hub.downloaded.append(key)
        with hub.files[key].open("rb") as file:
            file.seek(span.start)
            while file.tell() < span.stop and not hub.is_down():
                piece = file.read(min(_PIECE, span.stop - file.tell()))
                hub.sent_bytes += len(piece)
                self.wfile.write(piece)

    def log_message(self, *_):
        pass


class _Hub(_Handler):
    def answer(self, hub, path):
        hub.tokens.update(self.headers.get_all("authorization", ()))
        if path.startswith("/api/models/"):
            start = f"/{path.removeprefix('/api/models/').removesuffix('/tree/main')}/resolve/main/"
            names = [key.removeprefix(start) for key in hub.files if key.startswith(start)]
            listed = [{"type": "file", "path": name, "size": 0, "oid": "0"} for name in names]
            return self.reply(200, {}, json.dumps(listed).encode())
        key = path.removeprefix(_SMALL_FILES)
        if "/resolve/" not in key:
            return self.reply(404, {})
        revision = key.split("/")[4]
        headers = {"X-Repo-Commit": hub.commit if revision == "main" else revision}
        if key not in hub.files:
            return self.reply(404, headers | {"X-Error-Code": "EntryNotFound"})
        etag = f'"{etag_of(hub.files[key], key.endswith(LARGE))}"'
        if key.endswith(LARGE):
            signed = f"{hub.storage_address}{key}?Signature={hub.requests}"
            headers |= {"Location": signed, "X-Linked-ETag": etag, "X-Linked-Size": hub.files[key].stat().st_size}
            return self.reply(302, headers, b"Found. Redirecting")
        if key == path:
            return self.reply(307, headers | {"Location": _SMALL_FILES + key, "X-Linked-ETag": etag}, b"Redirecting")
        return self.send_file(hub, key, headers | {"ETag": etag})


class _Storage(_Handler):
    def answer(self, hub, path):
        hub.storage_tokens.update(self.headers.get_all("authorization", ()))
        if hub.expired_addresses > 0:
            hub.expired_addresses -= 1
            return self.reply(403, {}, b"<Error><Code>AccessDenied</Code></Error>")
        return self.send_file(hub, path, {"ETag": f'"{"0" * 64}"'})  # which looks like the file's hash, and is not


@contextmanager
def _listening(handler, hub, host):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.hub = hub
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def serving(files):
    hub = StandIn(files)
    # Some versions of the library tell the two hosts apart by name alone.
    with (
        _listening(_Hub, hub, "127.0.0.1") as hub.address,
        _listening(_Storage, hub, "localhost") as hub.storage_address,
    ):
        yield hub
