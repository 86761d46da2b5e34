"""Servers on loopback, and the thinnest client that there can be."""

import hashlib
import json
import multiprocessing
import os
import subprocess
import time
from contextlib import suppress
from dataclasses import replace

import httpx
import psutil
import torch

from ltxchain.options import Options
from ltxchain.server.settings import Settings
from tests.support.outputs import RED, SMALL

TOKEN = "a-token-for-tests"
LONG = 5000  # frames, which no test lets finish
PATIENCE = 240  # seconds, after which a test has surely hung


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def film(*prompts, frames=9, output="film.mp4", **asked):
    shots = [{"prompt": prompt, "frames": frames} for prompt in prompts or [RED]]
    return {"track": {**SMALL, "shots": shots}, "output": {"name": output}, **asked}


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def write_certificate(folder):
    """As the manual makes one, for 127.0.0.1. Gives a server's settings."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    making = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *names]
    subprocess.run(making, check=True, capture_output=True)
    return {"certificate": certificate, "key": key}


class Server:
    """The demo model, with one step in each stage."""

    def __init__(self, root, options=None, **settings):
        self.root = root
        self._settings = Settings(Options.parse(model="demo", device="cpu", **options or {}), root, port=0, **settings)
        self.start()

    def start(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.support.forked_server"])
        ours, theirs = context.Pipe()
        environment = {**os.environ, "LTXCHAIN_TOKEN": TOKEN}
        arguments = self._settings, environment, torch.get_num_threads(), theirs
        self.process = context.Process(target=_run, args=arguments, daemon=True)
        self.process.start()
        theirs.close()
        self.url = ours.recv()
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False)

    def restart_with(self, **options):
        self.stop()
        self._settings = replace(self._settings, options=replace(self._settings.options, **options))
        self.start()

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def kill_workers(self):
        workers = self.workers()
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        until(lambda: not any(map(_is_alive, workers)))

    def stop(self, kill=False):
        """Its workers must end by themselves."""
        workers = self.workers()
        self.http.close()
        self.process.kill() if kill else self.process.terminate()
        self.process.join(PATIENCE)
        until(lambda: not any(map(_is_alive, workers)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def get(self, path, **parameters):
        return _succeeded(self.http.get(path, params=parameters)).json()

    def post(self, path, body=None):
        return _succeeded(self.http.post(path, json=body)).json()

    def refused(self, path, body, status=400):
        answer = self.http.post(path, content=json.dumps(body), headers={"Content-Type": "application/json"})
        assert answer.status_code == status, answer.text
        assert str(self.root) not in answer.text
        return answer.json()["error"]

    def upload(self, data):
        return _succeeded(self.http.put(f"/v1/files/{sha256(data)}", content=data)).json()["sha256"]

    def download(self, file, path):
        path.write_bytes(_succeeded(self.http.get(file["url"])).content)
        assert (sha256(path.read_bytes()), path.stat().st_size) == (file["sha256"], file["bytes"])
        return path

    def submit(self, *films, **more):
        return self.post("/v1/jobs", {"films": films, **more})

    def events(self, job, **headers):
        with self.http.stream("GET", f"/v1/jobs/{job['id']}/events", headers=headers) as answer:
            assert answer.headers["content-type"].startswith("text/event-stream")
            for line in answer.iter_lines():
                if line.startswith("data: "):
                    assert str(self.root) not in line
                    yield json.loads(line.removeprefix("data: "))

    def wait_for(self, job, name, **facts):
        wanted = {"event": name, **facts}.items()
        return next(event for event in self.events(job) if wanted <= event.items())

    def ended(self, job):
        return self.wait_for(job, "ended")["job"]

    def render(self, *films, **more):
        """The job's results, once it is collected."""
        job = self.ended(self.submit(*films, **more))
        assert job["status"] == "completed", job["error"]
        return self.post(f"/v1/jobs/{job['id']}/collected")["results"]


def _run(*arguments):
    from tests.support import forked_server

    forked_server.run(*arguments)


def _succeeded(answer):
    assert answer.status_code == 200, answer.text
    return answer


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
