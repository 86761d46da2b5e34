"""Servers on loopback, and the thinnest client that there can be."""

import hashlib
import json
import multiprocessing
import subprocess
import time
from contextlib import suppress
from dataclasses import replace

import httpx
import psutil

from ltxchain.options import Options
from ltxchain.server.job_queue import UNFINISHED
from ltxchain.server.settings import Settings
from tests.support import forked_server, forks
from tests.support.forks import PATIENCE
from tests.support.outputs import RED, SMALL

TOKEN = "a-token-for-tests"
LONG = 5000  # frames, which no test lets finish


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

    def start(self, signal_seconds=0):
        """That is how long it waits for a signal of its own, before it counts a worker's death against the job."""
        ours, theirs = multiprocessing.Pipe()
        self.process = forks.start(forked_server.run, self._settings, signal_seconds, theirs, LTXCHAIN_TOKEN=TOKEN)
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
        assert forks.status_of(self.process) is not None
        until(lambda: not any(map(_is_alive, workers)))

    def cancel_all(self):
        """A job that a test left would hold up all later tests."""
        for job in self.get("/v1/jobs")["data"]:
            if job["status"] in UNFINISHED:
                self.post(f"/v1/jobs/{job['id']}/cancel")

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
            deadline = time.monotonic() + PATIENCE
            for line in answer.iter_lines():
                assert time.monotonic() < deadline  # A stuck job's stream is kept alive, and so never times out.
                if line.startswith("data: "):
                    assert str(self.root) not in line
                    yield json.loads(line.removeprefix("data: "))

    def wait_for(self, job, name, **facts):
        wanted = {"event": name, **facts}.items()
        for event in self.events(job):
            if wanted <= event.items():
                return event
        raise AssertionError(f"The job's events ended without {dict(wanted)}.")

    def ended(self, job):
        return self.wait_for(job, "ended")["job"]

    def render(self, *films, **more):
        """The job's results, once it is collected."""
        job = self.ended(self.submit(*films, **more))
        assert job["status"] == "completed", job["error"]
        return self.post(f"/v1/jobs/{job['id']}/collected")["results"]


def _succeeded(answer):
    assert answer.status_code == 200, answer.text
    return answer


def _is_alive(process):
    """A process shows as a zombie once its first thread has ended, and holds its locks until its last has."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False
