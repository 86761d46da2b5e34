"""Starting a server: the command, its token, its folder, TLS, and another package's routes."""

import os
import signal
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from ltxchain.base.errors import InputError
from ltxchain.options import Options
from ltxchain.server.root import Root
from ltxchain.server.serving import serve
from ltxchain.server.settings import Settings
from ltxchain.server.tokens import kept_token
from tests.support.servers import PATIENCE, Server, write_certificate

DEMO = Options.parse(model="demo", device="cpu")


@pytest.mark.slow
def test_the_command_needs_only_a_model_and_keeps_torch_in_its_workers(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "LTXCHAIN_TOKEN"}
    command = [sys.executable, "-m", "ltxchain", "serve", "--model", "demo", "--port", "0"]
    environment["XDG_DATA_HOME"] = str(tmp_path)
    with psutil.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            token, url = (process.stderr.readline().split()[-1].rpartition("=")[2] for _ in range(2))
            kept = tmp_path / "ltxchain/token"
            assert url.startswith("http://127.0.0.1:")
            assert (kept.read_text().strip(), kept.stat().st_mode & 0o777) == (token, 0o600)
            headers = {"Authorization": f"Bearer {token}"}
            checked = httpx.post(
                f"{url}/v1/check", json={"one_shot": {"prompt": "a"}}, headers=headers, trust_env=False
            )
            assert checked.status_code == 200
            workers = process.children()
            has_torch = [any("libtorch" in part.path for part in one.memory_maps()) for one in (process, workers[0])]
            assert has_torch == [False, True]
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")
    assert not any(worker.is_running() for worker in workers)


def test_a_token_is_made_once_and_read_as_an_editor_saves_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert kept_token() == kept_token()
    (tmp_path / "ltxchain/token").write_text("\ufeffmine\r\n")
    assert kept_token() == "mine"
    (tmp_path / "ltxchain/token").write_text("")
    with pytest.raises(InputError, match="Choose another"):
        kept_token()


def test_a_root_is_one_servers_and_holds_no_folder_of_anyone_elses(tmp_path):
    lock = Root(tmp_path / "taken").claim()
    with pytest.raises(InputError, match="in use by another server"):
        serve(Settings(DEMO, tmp_path / "taken", port=0))
    lock.release()
    (tmp_path / "work").mkdir()
    with pytest.raises(InputError, match="which no server made"):
        serve(Settings(DEMO, tmp_path, port=0))


def test_mistakes_are_refused_before_a_worker_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for wrong in (
            {"port": taken.getsockname()[1]},
            {"port": -1},
            {"idle": 0},
            {"keep": "5"},
            {"keep_work": "5"},
            {"certificate": __file__},
        ):
            with pytest.raises(InputError) as refusal:
                serve(Settings(DEMO, tmp_path, **{"port": 0} | wrong))
            assert [refusal.value.argument] == list(wrong)


@pytest.mark.slow
def test_tls_another_name_and_another_packages_routes_and_pages(tmp_path):
    tls = write_certificate(tmp_path)
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages/index.html").write_text("<h1>Hello</h1>")
    extensions = {"routers": _Routers(), "pages": tmp_path / "pages"}
    with Server(tmp_path / "root", extensions, allowed_hosts=["Card"], **tls) as server:
        with httpx.Client(
            base_url=server.url, verify=ssl.create_default_context(cafile=tls["certificate"]), trust_env=False
        ) as anyone:
            page = anyone.get("/", headers={"Host": "card:8760"})
            assert page.text == "<h1>Hello</h1>" and "default-src 'self'" in page.headers["content-security-policy"]
            assert anyone.get("/extra").status_code == 401
        assert server.get("/extra") == Path(__file__).stat().st_size


class _Routers:
    """Made in the server's process, since a router cannot be sent there."""

    def __iter__(self):
        from fastapi import APIRouter

        from ltxchain.server.service import TheService

        router = APIRouter()

        @router.get("/extra")
        def extra(service: TheService):
            return service.files.add(Path(__file__))[1]

        yield router
