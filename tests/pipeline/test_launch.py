"""Real launches of two CPU processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import torch

import ltxchain
from ltxchain.memory.device import Device
from ltxchain.options import Options
from ltxchain.pipeline import processes
from ltxchain.pipeline.model import describe_model
from ltxchain.pipeline.processes import Processes
from ltxchain.placement.machine import Machine
from ltxchain.placement.needs import Demand
from ltxchain.track.windows import Geometry
from tests.support import forks, launched
from tests.support.checkpoints import DATA
from tests.support.outputs import BLUE, GREEN, RED, SMALL

pytestmark = pytest.mark.usefixtures("two_steps")

RENDER = ["render", "a.json", "b.json", "-o", "films", "--model", "demo", "--device", "cpu", "--json"]
# The dissolves join runs that two processes render.
CUT = [{"prompt": prompt, "frames": 51, "join": "dissolve", "transition": 0.25} for prompt in (RED, BLUE, RED)]
SCRIPTS = {
    "a": {**SMALL, "handles": 0.125, "shots": [{"title": "Three balls", "frames": 18}, *CUT]},
    "b": {
        **SMALL,
        "cast": {"ball": {"look": GREEN, "images": [str(DATA / "format-1" / "first.png")]}},
        "shots": [{"prompt": "@ball", "frames": 89}],
        "retakes": [{"start": 1, "end": 1.5}],
    },
}
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}


@pytest.fixture(scope="module")
def alone(two_steps, tmp_path_factory):
    """Each film's bytes from one process with one thread."""
    folder, threads = tmp_path_factory.mktemp("alone"), torch.get_num_threads()
    torch.set_num_threads(1)
    with ltxchain.load("demo", device="cpu") as pipe:
        videos = pipe.render_all({folder / f"{name}.mp4": ltxchain.Track(**script) for name, script in SCRIPTS.items()})
    torch.set_num_threads(threads)
    return {video.path.name: video.path.read_bytes() for video in videos}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, script in SCRIPTS.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(script))
    return tmp_path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def launch(*arguments):
    """Its status, and what it wrote to stdout and stderr."""
    paths = os.pathsep.join(filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]))
    environment, pipe = os.environ | ENVIRONMENT | {"PYTHONPATH": paths}, subprocess.PIPE
    with psutil.Popen([sys.executable, *arguments], env=environment, text=True, stdout=pipe, stderr=pipe) as job:
        try:
            out, err = job.communicate(timeout=2 * forks.PATIENCE)
        except subprocess.TimeoutExpired:
            for process in (*job.children(recursive=True), job):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            raise
    return job.returncode, out, err


def one_of_two(rank, port, prepare=launched.prepare):
    """With no launcher. It writes its stderr to RANK.err."""
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2", "RANK": rank}
    return forks.command(RENDER, f"{rank}.err", prepare, **ENVIRONMENT, **place)


def torchrun():
    return [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        free_port(),
    ]


def accelerate():
    place = ["--main_process_ip", "127.0.0.1", "--main_process_port", free_port()]
    return ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2", *place, "-m", launched.__name__]


def films(folder):
    return {path.name: path.read_bytes() for path in folder.glob("films/*.mp4")}


@pytest.mark.slow
def test_a_process_stops_when_its_peer_is_killed_and_accelerate_resumes_their_job(folder, alone):
    """No launcher is there to end the first, as on another machine."""
    (folder / "1.doomed").touch()
    port = free_port()
    with one_of_two("0", port) as first, one_of_two("1", port) as second:
        assert (forks.status_of(first), forks.status_of(second)) == (1, -signal.SIGKILL)
    err = (folder / "0.err").read_text()
    assert "Another process of this job has stopped" in err and "Traceback" not in err and films(folder) != alone

    for path in (folder / "1.doomed", *folder.glob("*.denoised")):
        path.unlink()
    status, out, err = launch(*accelerate(), *RENDER)
    assert status == 0, err
    results = json.loads(out)  # one list, for the whole job
    assert [result["frames"] for result in results] == [171, 89] and err.count("171 frames at") == 1
    assert {0, 1} <= {chunk["reused_stages"] for result in results for chunk in result["chunks"]}
    assert [phase["name"] for phase in results[0]["phases"]].count("denoise") == 2  # a row from each process
    assert len(list(folder.glob("*.denoised"))) == 2
    assert films(folder) == alone


@pytest.mark.slow
def test_pipeline_render_under_torchrun(folder, alone):
    (folder / "films").mkdir()
    (folder / "job.py").write_text(
        "import os, pathlib, shutil, ltxchain\n"
        "from tests.support import launched; launched.prepare()\n"
        "with ltxchain.load('demo', device='cpu') as pipe:\n"
        "    videos = [pipe.render(f'{name}.json', f'films/{name}.mp4') for name in 'ab']\n"
        "    rank = int(os.environ['RANK'])\n"
        "    pipe.txt2vid('a red ball', f'own{rank}.mp4', frames=9, seed=rank)\n"
        "    if rank == 0: shutil.copytree('films/b.mp4.work', 'y.mp4.work')\n"
        "    short = ltxchain.Track(shots=[{'prompt': 'a red ball', 'frames': 9}], size='64x64')\n"
        "    pipe.render_all({'x.mp4': short, 'y.mp4': short}, keep_work=False)\n"
        "    assert not any(shot['new'] for shot in pipe.plan('b.json', output='y.mp4').shots)\n"
        "    try:\n"
        "        pipe.render(f'{\"ab\"[rank]}.json', 'both.mp4')\n"
        "    except ltxchain.InputError as error:\n"
        "        pathlib.Path(f'refused{rank}').write_text(str(error))\n"
        "pathlib.Path(os.environ['RANK']).write_text(repr([video.to_dict() for video in videos]))\n"
    )
    status, _, err = launch(*torchrun(), "job.py")
    assert status == 0, err
    assert films(folder) == alone and (folder / "0").read_text() == (folder / "1").read_text()
    assert (folder / "own0.mp4").read_bytes() != (folder / "own1.mp4").read_bytes()
    assert all("here they differ" in (folder / f"refused{rank}").read_text() for rank in (0, 1))


def wait_briefly():
    processes.JOINING /= 600


@pytest.mark.slow
def test_a_process_that_never_joins_is_not_waited_for(folder):
    with one_of_two("0", free_port(), wait_briefly) as process:
        assert forks.status_of(process) == 1
    assert "did not join" in (folder / "0.err").read_text()


@pytest.mark.parametrize("gib", [64, 128])
def test_more_processes_do_not_lower_the_precision(real_files, gib):
    share = gib * 2**30 // 4
    planner = describe_model(Options.parse(**real_files)).placement.planner
    planner = replace(planner, machine=Machine(24 * 2**30, share, share, "cuda", sharers=4))
    plan = planner.plan(Demand(Geometry((960, 960), (2, 1)), 16, 126, prompts=1))
    assert (plan.precision.name, plan.shortfall) == ("bf16", None)
    assert 4 * plan.ram_bytes + 37.9e9 <= gib * 2**30  # with room for the one mapped copy


def place_of(monkeypatch, rank, size):
    for name, value in {"MASTER_ADDR": "127.0.0.1", "RANK": rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size}.items():
        monkeypatch.setenv(name, str(value))
    return Processes.launched()


def test_runs_are_shared_out_by_their_cost(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [place_of(monkeypatch, rank, 3).share(dict(enumerate([2, 11, 3, 4, 7, 5]))) for rank in range(3)] == [
        [1],
        [2, 4],
        [0, 3, 5],
    ]


def test_processes_on_one_machine_divide_its_threads_and_ram(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    place_of(monkeypatch, 0, 4)
    monkeypatch.delenv("OMP_NUM_THREADS")
    place = place_of(monkeypatch, 0, 4)
    assert chosen == [4]
    assert Machine.found(Options(ram=2**30), Device("cpu"), place.local_size).ram == 2**28
