"""Jobs outlive workers and servers."""

import random
import threading
import time
from itertools import islice

import pytest

import ltxchain
from tests.support.outputs import BLUE, GREEN, RED
from tests.support.servers import LONG, PATIENCE, Server, film, sha256, until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("two_steps")]


def stored(server):
    """Each finished chunk, with what would differ if it were made again."""
    return {path: path.stat().st_mtime_ns for path in server.root.glob("work/*/*.safetensors")}


def test_ten_kills_lose_no_job_and_no_finished_chunk(demo, tmp_path):
    """The benchmark `serve` makes twenty, of processes that are started as a user's are."""
    chance = random.Random(0)
    seen = {}
    jobs = []
    interruptions = 0
    with Server(tmp_path / "root") as server:
        while len(jobs) < 5 or interruptions < 3:  # On a fast machine, more kills come after their job has ended.
            assert len(jobs) < 50
            asked = film(RED, GREEN, frames=25, output=f"{len(jobs)}.mkv", overrides={"seed": 3})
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
            assert jobs[-1]["error"] is None, jobs[-1]["error"]["message"]
            interruptions += sum(event["event"] == "running" for event in server.events(jobs[-1])) - 1
        assert seen.items() <= stored(server).items()
    local = demo.render(ltxchain.Track(**asked["track"], seed=3), tmp_path / "local.mkv", progress=False)
    assert {job["results"][0]["files"][0]["sha256"] for job in jobs} == {sha256(local.path.read_bytes())}


def test_a_job_fails_at_the_second_death_that_may_be_its_doing_and_the_next_runs(tmp_path):
    def wait_for_start(number):
        starts = (event for event in server.events(doomed) if event["event"] == "started")
        assert len(list(islice(starts, number))) == number

    with Server(tmp_path) as server:
        for worker in server.workers():
            worker.suspend()
        doomed, next_one = server.submit(film(frames=LONG)), server.submit(film(BLUE, output="next.mp4"))
        server.wait_for(doomed, "running")
        server.kill_workers()  # before it could begin
        wait_for_start(1)
        server.kill_workers()
        wait_for_start(2)
        server.stop()
        server.start(signal_seconds=PATIENCE)
        wait_for_start(3)
        server.kill_workers()
        server.stop()  # along with its workers, as by a service manager
        server.start()
        wait_for_start(4)
        server.kill_workers()
        assert "died twice" in server.ended(doomed)["error"]["message"]
        assert server.ended(next_one)["status"] == "completed"
        assert server.post("/v1/plan", film())["frames"] == 9


def test_a_new_server_waits_for_a_killed_ones_worker_to_let_go_of_the_work_folder(tmp_path):
    with Server(tmp_path) as server:
        job = server.submit(film(frames=LONG))
        server.wait_for(job, "started")
        lingering = server.workers()
        for worker in lingering:
            worker.suspend()
        server.process.kill()
        server.process.join()
        threading.Timer(4, lambda: [worker.kill() for worker in lingering]).start()
        server.http.close()
        server.start()
        names = (event["event"] for event in server.events(job) if event["event"] in ("started", "failed", "ended"))
        assert list(islice(names, 2)) == ["started", "started"]


def test_a_batch_goes_on_from_its_last_finished_film_after_a_stop(tmp_path):
    with Server(tmp_path) as server:
        films = film(output="a.mp4", keep_work=False), film(frames=LONG, output="b.mp4")
        job = server.submit(*films)
        server.wait_for(job, "started", film=1)
        server.stop()
        server.start()
        assert server.submit(*films)["id"] == job["id"]
        started = (event["film"] for event in server.events(job) if event["event"] == "started")
        assert [next(started) for _ in range(3)] == [0, 1, 1]
        server.post(f"/v1/jobs/{job['id']}/cancel")
        assert [result["video"]["path"] for result in server.ended(job)["results"]] == ["a.mp4"]


def test_a_job_is_attached_to_only_under_the_options_that_it_is_rendered_with(tmp_path):
    with Server(tmp_path) as server:
        finished = server.ended(server.submit(film()))
        long = film(frames=LONG, output="long.mp4")
        waiting = server.submit(long)
        server.restart_with(text_precision="int8")
        assert server.submit(film())["id"] != finished["id"]
        assert server.submit(long)["id"] == waiting["id"]


def test_an_idle_server_gives_the_card_back_and_takes_it_again(tmp_path):
    with Server(tmp_path, idle=0.001) as server:
        until(lambda: not server.workers() and not server.get("/v1/server")["loaded"])
        assert server.render(film())[0]["video"]["frames"] == 9
        until(lambda: not server.workers())
