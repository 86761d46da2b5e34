"""`ltxchain serve` on the demo model: what staying warm saves, and how it holds up under load, time and kills."""

import http.client
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.harness import processes
from benchmarks.harness.bench import Bench, Figures
from benchmarks.harness.timing import Sample, WrongOutputError, check_video, versus
from ltxchain.base.files import sha256_of

_PROMPTS = [f"a {colour} ball on a black background" for colour in ("red", "green", "blue")]
_TOKEN = os.urandom(16).hex()
_HEADERS = {"Authorization": f"Bearer {_TOKEN}"}
_POLL_SECONDS = 0.2  # between one client's requests
_SMALL = {"size": "64x64", "window": 25, "overlap": 9}  # so that jobs are many and chunks come quickly


def run(bench: Bench) -> Iterator[Figures]:
    yield {"weights": "demo", "warm_up": "one whole film on each side"}
    with closing(_Server(bench)) as server:
        yield {"edit": _edits(bench, server)}
        yield {"polling": _polling(server, *((2, 0.5) if bench.rehearsal else (50, 10 if bench.quick else 30)))}
        yield {"memory": _memory(server, 2 if bench.rehearsal else 40 if bench.quick else 200)}
        yield {"kills": _kills(server, 0 if bench.rehearsal else 2 if bench.quick else 10)}


class _Server:
    def __init__(self, bench: Bench) -> None:
        self.root = bench.folder / f"server-{os.urandom(4).hex()}"
        self.environment = os.environ | {"LTXCHAIN_TOKEN": _TOKEN}
        self.model = ["--model=demo", f"--device={bench.device.torch}"]
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-m", "ltxchain", "serve", *self.model, "--port=0", f"--root={self.root}"]
        self.process = psutil.Popen(command, env=self.environment, stderr=subprocess.PIPE, text=True)
        self.url = next(line.split()[-1] for line in self.process.stderr if line.startswith("Listening on "))
        self.http = httpx.Client(base_url=f"{self.url}/v1", headers=_HEADERS, timeout=None, trust_env=False)

    def close(self) -> None:
        self.http.close()
        workers = self.process.children()
        self.process.kill()
        self.process.communicate()  # Its workers share that pipe, and so have ended too.
        psutil.wait_procs(workers, 1)

    def submit(self, name: str, frames: int, seed: int = 0) -> str:
        track = {**_SMALL, "seed": seed, "shots": [{"prompt": _PROMPTS[seed % 3], "frames": frames}]}
        films = [{"track": track, "output": {"name": f"{name}.mkv"}}]
        return str(self.http.post("/jobs", json={"films": films}).raise_for_status().json()["id"])

    def job(self, id: str) -> Any:
        return self.http.get(f"/jobs/{id}").raise_for_status().json()

    def collect(self, id: str) -> Any:
        """Waits for its end."""
        self.http.get(f"/jobs/{id}/events").raise_for_status()
        return self.http.post(f"/jobs/{id}/collected").raise_for_status().json()

    def weight_bytes_loaded(self, id: str) -> int:
        events = self.http.get(f"/jobs/{id}/log").json()["events"]
        loads = (event for event in events if event["event"] == "step" and event["label"].startswith("Loading"))
        return sum(event["done"] for event in loads)

    def chunks(self) -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in self.root.glob("work/*/*.safetensors")}


def _edits(bench: Bench, server: _Server) -> Figures:
    """From the shell, one of three shots gets a new seed. Both sides make the same edits, and must give one file."""
    script = bench.folder / "film.toml"
    seconds = 0.375 if bench.rehearsal else 2
    places = {"warm": ["--work=edits", f"--server={server.url}"], "cold": [f"--work={server.root}-cold", *server.model]}
    seeds = {side: count(10) for side in places}

    def render(side: str) -> Sample:
        shots = zip(_PROMPTS, (0, next(seeds[side]), 2), strict=True)
        tables = (f'[[shot]]\nprompt = "{text}"\nseconds = {seconds}\njoin = "cut"\nseed = {n}\n' for text, n in shots)
        script.write_text("".join(tables))
        output = bench.folder / f"{side}.mkv"
        command = ["ltxchain", "render", script, "-o", output, "--no-tags", *places[side]]
        video, took, _ = processes.run_command(command, server.environment)
        check_video(output, video["frames"])
        return Sample(took)

    figures = versus(bench.alternate({side: partial(render, side) for side in places}))
    if len({sha256_of(bench.folder / f"{side}.mkv") for side in places}) > 1:
        raise WrongOutputError("The server's film differs from the local one.")
    first, *later = (server.weight_bytes_loaded(job["id"]) for job in server.http.get("/jobs").json()["data"][::-1])
    return figures | {"weight_bytes_loaded": {"first_job": first, "later_jobs": sum(later)}}


def _polling(server: _Server, clients: int, seconds: float) -> Figures:
    """Each client has a connection of its own, and asks about a job that renders throughout."""
    id = server.submit("polled", 100_000)
    while not server.job(id)["progress"]:
        time.sleep(0.05)
    over = threading.Event()

    def poll(client: int) -> list[float]:
        """A request that is lost takes for ever."""
        times = []
        with closing(http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=30)) as connection:
            time.sleep(client / clients * _POLL_SECONDS)
            while not over.wait(_POLL_SECONDS):
                start = time.perf_counter()
                try:
                    connection.request("GET", f"/v1/jobs/{id}", headers=_HEADERS)
                    is_answered = b'"status":"running"' in connection.getresponse().read()
                except (OSError, http.client.HTTPException):
                    connection.close()
                    is_answered = False
                times.append(time.perf_counter() - start if is_answered else np.inf)
        return times

    threading.Timer(seconds, over.set).start()
    used = sum(server.process.cpu_times()[:2])
    with ThreadPoolExecutor(clients) as pool:
        times = np.concatenate(list(pool.map(poll, range(clients))))
    used = sum(server.process.cpu_times()[:2]) - used
    server.http.delete(f"/jobs/{id}").raise_for_status()
    answered = times[np.isfinite(times)]
    return {
        "clients": clients,
        "requests": len(times),
        "lost": len(times) - len(answered),
        "server_cpu_seconds_each": used / len(times),
        "median_seconds": float(np.median(answered)),
        "95th_percentile_seconds": float(np.percentile(answered, 95)),
    }


def _memory(server: _Server, jobs: int) -> Figures:
    """Resident memory after a twentieth of the jobs, and after all of them. Each job renders a new chunk."""
    sizes = []
    for seed in range(jobs):
        if server.collect(server.submit("many", 9, seed))["status"] != "completed":
            raise WrongOutputError(f"Job {seed} failed.")
        if seed in (jobs // 20, jobs - 1):
            workers = sum(worker.memory_info().rss for worker in server.process.children())
            sizes.append({"server": server.process.memory_info().rss, "workers": workers})
    early, late = sizes
    growth = {f"{name}_growth": late[name] / early[name] - 1 for name in early}
    return {"jobs": jobs, "early_rss_bytes": early, "late_rss_bytes": late, **growth}


def _kills(server: _Server, jobs: int) -> Figures:
    """In each job the workers are killed once and the server once, after seeded counts of chunks."""
    chance = random.Random(0)
    chunks: dict[Path, int] = {}
    errors = []
    for seed in range(jobs):
        id = server.submit(f"killed-{seed}", 137, seed)
        for victim in chance.sample(["workers", "server"], 2):
            wanted = len(server.chunks()) + chance.randrange(5)
            while len(server.chunks()) < wanted and not server.job(id)["ended_at"]:
                time.sleep(0.01)
            time.sleep(chance.uniform(0, 0.2))
            chunks = server.chunks() | chunks
            if victim == "server":
                server.close()
                server.start()
            else:
                for worker in server.process.children():
                    worker.kill()
        if (job := server.collect(id))["status"] != "completed":
            errors.append(job["error"]["message"])
    lost = len(chunks.items() - server.chunks().items())
    return {"kills": 2 * jobs, "jobs_lost": len(errors), "chunks_lost": lost, "errors": errors}
