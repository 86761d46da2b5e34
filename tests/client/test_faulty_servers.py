"""The client, against a stand-in that says what a real server never should, or breaks off while it speaks."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import ltxchain
from ltxchain import InputError, LtxchainError, LtxchainWarning, Track
from ltxchain.base.paths import token_file
from ltxchain.client.address import Address

TRACK = Track(shots=[{"name": "one", "prompt": "a ball", "frames": 9}])
FILM = b"the bytes of a film" * 100
VIDEO = {"path": "x", "frames": 9, "fps": 24.0, "width": 64, "height": 64, "seed": 0, "precision": "fp32"}
VIDEO |= {"warnings": [], "chunks": [], "phases": []}
ENDED = {"event": "ended", "job": {"status": "completed"}}


def file(role, name):
    return {"role": role, "name": name, "sha256": hashlib.sha256(FILM).hexdigest(), "bytes": len(FILM)}


def finished(name="film.mp4", **more):
    return {"event": "finished", "film": 0, "video": VIDEO | {"path": name}, "files": [file("output", name)], **more}


def preview(name):
    place = {"shot": 1, "name": "one", "start": 0, "end": 9}
    return {"event": "preview", "film": 0, "path": name, "file": file("preview", name), **place}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.asked.append(f"{self.command} {self.path}")
        if self.path in server.answers:
            status, body = server.answers[self.path]
            return self.answer(body if isinstance(body, bytes) else json.dumps(body).encode(), status)
        if self.path.endswith("/events"):
            after = int(self.headers.get("Last-Event-ID", 0))
            events = [event | {"id": number} for number, event in enumerate(server.events, 1) if number > after]
            return self.answer("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode(), cut=server.cut)
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        return self.answer(server.film[start:], cut=server.cut)

    do_POST = do_PUT = do_GET

    def answer(self, body, status=200, cut=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    monkeypatch.chdir(tmp_path / "mine")
    monkeypatch.setattr("ltxchain.client.connection._RETRY_SECONDS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.asked, server.events, server.film, server.cut = [], [finished(), ENDED], FILM, None
        server.answers = {
            "/v1/server": (200, {"model": "demo", "options": {}}),
            "/v1/jobs": (200, {"id": "j", "status": "queued", "attached": False}),
            "/v1/jobs/j/collected": (200, {}),
            "/v1/jobs/j/cancel": (200, {}),
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def render(server, progress=False, **asked):
    with ltxchain.connect(server.url, token="t") as pipe:
        return pipe.render(TRACK, "film.mp4", progress=progress, **asked)


def written(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".ltxchain-files")
    return sorted(path.relative_to(folder).as_posix() for path in files)


@pytest.mark.parametrize("name", ["../001-one.mp4", "{tmp}/001-one.mp4", "..\\a.mp4", ".ltxchain-files", "other.mp4"])
def test_a_servers_names_choose_no_path(server, tmp_path, name):
    name = name.format(tmp=tmp_path)
    server.events = [preview(name), preview("001-one-part-2.mp4"), finished(name), ENDED]
    with pytest.warns(LtxchainWarning, match="no preview is called"):
        assert render(server, preview="dailies").path == Path("film.mp4").absolute()
    assert written(tmp_path) == ["mine/dailies/001-one-part-2.mp4", "mine/film.mp4"]


def test_a_scripts_identifier_chooses_no_path(server):
    server.events = [finished(scripts={"../token": {}}), ENDED]
    with pytest.raises(LtxchainError, match="not understood"):
        render(server)
    assert not token_file().with_suffix(".json").exists()


def test_only_the_tracks_own_files_are_sent(server):
    Path("private").write_bytes(b"private")
    missing = [{"name": str(Path("private").absolute()), "sha256": hashlib.sha256(b"private").hexdigest()}]
    server.answers["/v1/jobs"] = 409, {"error": {"message": "Send it.", "code": "missing_files"}, "missing": missing}
    with pytest.raises(LtxchainError, match="Send it"):
        render(server)
    assert not [line for line in server.asked if line.startswith("PUT")]


def test_events_and_files_go_on_from_where_they_broke_off(server):
    server.cut = 500
    server.events = [*({"event": "notice", "text": f"note {n}"} for n in range(20)), finished(), ENDED]
    said = []
    assert render(server, lambda text, *_: said.append(text)).path.read_bytes() == FILM
    assert [text for text in said if text.startswith("note")] == [f"note {n}" for n in range(20)]
    assert sum("/files/" in line for line in server.asked) == 4


def test_a_server_that_stays_away_is_given_up_with_the_way_back(server, monkeypatch):
    monkeypatch.setattr("ltxchain.client.connection.PATIENCE_SECONDS", 0)
    server.answers["/v1/jobs/j/events"] = 502, b"<html>Bad gateway"
    with pytest.raises(LtxchainError, match=r"cannot be reached \(HTTP 502\).*same command attaches"):
        render(server)


def test_a_damaged_film_replaces_nothing_and_stays_on_the_server(server, tmp_path):
    Path("film.mp4").write_text("the old one")
    server.film = FILM.upper()
    with pytest.raises(LtxchainError, match="damaged"):
        render(server)
    assert written(tmp_path) == ["mine/film.mp4"] and Path("film.mp4").read_text() == "the old one"
    assert "POST /v1/jobs/j/collected" not in server.asked


def test_a_film_that_is_here_already_is_not_fetched(server):
    Path("film.mp4").write_bytes(FILM)
    render(server)
    assert not [line for line in server.asked if "/files/" in line]


@pytest.mark.parametrize(("stop", "is_cancelled"), [(KeyboardInterrupt, False), (ZeroDivisionError, True)])
def test_leaving_keeps_a_job_and_the_callers_own_exception_cancels_it(server, stop, is_cancelled):
    def progress(*_):
        raise stop

    server.events = [{"event": "queued", "place": 3}]
    with pytest.raises(stop):
        render(server, progress)
    assert ("POST /v1/jobs/j/cancel" in server.asked) == is_cancelled


@pytest.mark.parametrize("answer", [(200, b"<html>"), (200, []), (404, {"detail": "no"}), (307, b"")])
def test_another_kind_of_server_is_named_as_such(server, answer):
    server.answers["/v1/server"] = answer
    with pytest.raises(LtxchainError, match="Check that it is an ltxchain server"):
        ltxchain.connect(server.url)
    assert server.asked == ["GET /v1/server"]


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("box", "http://box:8760"),
        (" box:9000/\n", "http://box:9000"),
        ("[::1]", "http://[::1]:8760"),
        ("HTTPS://box/ltx/v1/", "https://box/ltx"),
    ],
)
def test_an_address_as_people_type_it(typed, url):
    assert Address.parse(typed).url == url


@pytest.mark.parametrize("typed", ["", "ftp://box", "http://", "box:port", "a b", 8760, "http://me:secret@box"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(InputError, match="server must be an address") as raised:
        Address.parse(typed)
    assert "secret" not in str(raised.value)


def test_this_machines_token_goes_to_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.delenv("LTXCHAIN_TOKEN", raising=False)
    token_file().parent.mkdir()
    token_file().write_text("kept\n")
    assert [Address.parse(host).token(None) for host in ("localhost", "[::1]", "box")] == ["kept", "kept", None]
    monkeypatch.setenv("LTXCHAIN_TOKEN", "set")
    assert [Address.parse("box").token(given) for given in (None, "given")] == ["set", "given"]
