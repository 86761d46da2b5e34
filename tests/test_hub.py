"""Fetching weights, from a small stand-in for the hub on this machine."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants, hf_api

import ltxchain
from ltxchain.checkpoint import locations
from tests.checkpoints import DEMO
from tests.outputs import RED, SMALL, same

FILES = {
    "/Lightricks/LTX-2.3/resolve/main/" + locations.DEFAULT_MODEL.name: DEMO,
    "/Lightricks/LTX-2.3/resolve/main/" + locations.DEFAULT_UPSAMPLER.rpartition("/")[2]: DEMO.with_name(
        "upsampler.safetensors"
    ),
    **{
        f"/{locations.DEFAULT_TEXT_ENCODER}/resolve/main/{path.name}": path
        for path in (DEMO.parent / "gemma").iterdir()
    },
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the demo model as 'ltx-2.3'. Yields the weights that were downloaded whole."""
    downloaded = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.answer()

        def do_GET(self):
            self.wfile.write(self.answer())
            if "range" not in self.headers and self.path.endswith(".safetensors"):
                downloaded.append(self.path)

        def answer(self):
            found = self.path in FILES
            content = FILES[self.path].read_bytes() if found else b""
            headers = {"ETag": hashlib.sha256(content).hexdigest()} if found else {"X-Error-Code": "EntryNotFound"}
            if span := self.headers["range"]:
                first, last = span.removeprefix("bytes=").split("-")
                content = content[int(first) : int(last) + 1]
            self.send_response(404 if not found else 206 if span else 200)
            for header in (headers | {"X-Repo-Commit": "a" * 40, "Content-Length": len(content)}).items():
                self.send_header(*header)
            self.end_headers()
            return content

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield downloaded
        server.shutdown()


def test_the_default_model_is_announced_downloaded_and_then_works_offline(hub, demo, tmp_path, monkeypatch, capfd):
    notices = []

    def note(label, _, total):
        notices.append((label, len(hub))) if not total else None

    fetched = ltxchain.txt2vid(RED, tmp_path / "a.mkv", frames=9, **SMALL, device="cpu", progress=note)
    notice, downloads_before = notices[-1]
    assert downloads_before == 0 and len(hub) == 3
    assert " GB to " in notice and "LTX-2 Community License" in notice and "Gemma Terms of Use" in notice
    assert capfd.readouterr().err == ""
    assert same(fetched, demo.txt2vid(RED, tmp_path / "b.mkv", frames=9, **SMALL))

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for reference in tmp_path.glob("hub/*/refs/main"):  # as when another file is fetched after a new commit
        reference.write_text("b" * 40)
    assert same(fetched, ltxchain.txt2vid(RED, tmp_path / "c.mkv", frames=9, **SMALL, device="cpu"))


def test_the_notice_is_given_even_when_progress_is_off(hub):
    with ltxchain.load(device="cpu") as pipe, pytest.warns(ltxchain.LtxchainWarning, match="Community License"):
        pipe.encode(RED, progress=False)


def test_planning_and_refusals_download_no_weights(hub, tmp_path, monkeypatch):
    assert ltxchain.plan(seconds=60, vram="16GiB", ram="32GiB").fits
    with pytest.raises(ltxchain.NotEnoughMemoryError):
        ltxchain.txt2vid(RED, tmp_path / "a.mp4", device="cpu", ram="10MiB")
    with pytest.raises(ltxchain.InputError, match="2,001 tokens"):
        ltxchain.txt2vid("red " * 2000, tmp_path / "a.mp4", device="cpu")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(ltxchain.LtxchainError, match=r"The download needs .* GB free"):
        ltxchain.txt2vid(RED, tmp_path / "a.mp4", device="cpu")
    assert hub == []


def test_a_file_that_the_hub_lacks_is_one_line(hub):
    with pytest.raises(
        ltxchain.InputError, match=r"^'Lightricks/LTX-2.3/typo.safetensors' is neither on this machine .*$"
    ):
        ltxchain.load("Lightricks/LTX-2.3/typo.safetensors", device="cpu")


def test_without_a_gpu_the_default_model_stops_first(hub, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ltxchain.LtxchainError, match=r"needs a CUDA GPU.*--model demo"):
        ltxchain.load()
    assert not hub
