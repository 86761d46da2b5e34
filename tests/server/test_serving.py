"""Starting a server: the command, its token, its folder and TLS."""

import os
import signal
import socket
import ssl
import subprocess
import sys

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
            shot = {"one_shot": {"prompt": "a"}}
            checked = httpx.post(f"{url}/v1/check", json=shot, headers=headers, timeout=PATIENCE, trust_env=False)
            assert checked.status_code == 200
            workers = process.children()
            has_torch = [any("libtorch" in part.path for part in one.memory_maps()) for one in (process, *workers)]
            assert not has_torch[0] and any(has_torch)  # The worker that gives prices may still be starting.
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
def test_tls_and_another_name(tmp_path):
    tls = write_certificate(tmp_path)
    trusting = ssl.create_default_context(cafile=tls["certificate"])
    with (
        Server(tmp_path / "root", allowed_hosts=["Card"], **tls) as server,
        httpx.Client(base_url=server.url, verify=trusting, timeout=PATIENCE, trust_env=False) as anyone,
    ):
        answers = [anyone.get("/health", headers={"Host": f"{name}:8760"}) for name in ("card", "another")]
        assert [answer.status_code for answer in answers] == [200, 403]
        assert anyone.get("/v1/server").status_code == 401
        assert server.get("/v1/server")["queued"] == 0
