"""Jobs outlive workers and servers."""

import random
import time

import pytest

import ltxchain
from tests.support.outputs import BLUE, GREEN, RED
from tests.support.servers import Server, film, sha256, until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("two_steps")]


def stored(server):
    """Each finished chunk, with what would differ if it were made again."""
    return {path: path.stat().st_mtime_ns for path in server.root.glob("work/*/*.safetensors")}


def test_twenty_kills_lose_no_job_and_no_finished_chunk(demo, tmp_path):
    chance = random.Random(0)
    seen = {}
    jobs = []
    with Server(tmp_path / "root") as server:
        for seed in range(10):
            asked = film(RED, GREEN, frames=25, output=f"{seed}.mkv", overrides={"seed": seed % 2})
            jobs.append(server.submit(asked))
            for victim in chance.sample(["worker", "server"], 2):
                count = len(stored(server)) + chance.randrange(4)
                until(lambda: len(stored(server)) >= count or server.get("/v1/jobs")["data"][0]["ended_at"])  # noqa: B023
                time.sleep(chance.uniform(0, 0.03))
                seen = stored(server) | seen
                if victim == "worker":
                    server.kill_workers()
                else:
                    server.stop(kill=True)
                    server.start()
            jobs[-1] = server.ended(jobs[-1])
        attempts = sum(event["event"] == "running" for job in jobs for event in server.events(job))
        assert attempts > 15  # A kill may come just after its job has ended.
        assert seen.items() <= stored(server).items()
    for seed in range(2):
        local = demo.render(ltxchain.Track(**asked["track"], seed=seed), tmp_path / f"{seed}.mkv", progress=False)
        assert {job["results"][0]["files"][0]["sha256"] for job in jobs[seed::2]} == {sha256(local.path.read_bytes())}


def test_a_job_that_kills_the_worker_twice_fails_and_the_next_runs(tmp_path):
    with Server(tmp_path) as server:
        doomed, next_one = server.submit(film(frames=50_000)), server.submit(film(BLUE, output="next.mp4"))
        for event in server.events(doomed):
            if event["event"] == "started":
                server.kill_workers()
        assert event["job"]["status"] == "failed" and "died twice" in event["job"]["error"]["message"]
        assert server.ended(next_one)["status"] == "completed"
        assert server.post("/v1/plan", film())["frames"] == 9


def test_a_batch_goes_on_from_its_last_finished_film_after_a_stop(tmp_path):
    with Server(tmp_path) as server:
        films = film(output="a.mp4", keep_work=False), film(frames=50_000, output="b.mp4")
        job = server.submit(*films)
        server.wait_for(job, "started", film=1)
        server.stop()
        server.start()
        assert server.submit(*films)["id"] == job["id"]
        started = (event["film"] for event in server.events(job) if event["event"] == "started")
        assert [next(started) for _ in range(3)] == [0, 1, 1]
        server.post(f"/v1/jobs/{job['id']}/cancel")
        assert [result["video"]["path"] for result in server.ended(job)["results"]] == ["a.mp4"]


def test_a_film_from_before_a_restart_with_other_options_is_not_attached_to(tmp_path):
    with Server(tmp_path) as server:
        earlier = server.ended(server.submit(film()))
        server.restart_with(text_precision="int8")
        assert server.submit(film())["id"] != earlier["id"]


def test_an_idle_server_gives_the_card_back_and_takes_it_again(tmp_path):
    with Server(tmp_path, idle=0.001) as server:
        until(lambda: not server.workers() and not server.get("/v1/server")["loaded"])
        assert server.render(film())[0]["video"]["frames"] == 9
        until(lambda: not server.workers())
