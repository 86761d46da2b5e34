"""The benchmarks' method, the fairness of their peer, and a rehearsal of each at a tiny size."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import torch

from benchmarks import activations, gpu_run
from benchmarks.harness import ours, runner, timing
from benchmarks.harness.bench import NOT_MEASURED, Bench
from benchmarks.harness.peer import Peer
from benchmarks.harness.random_model import PROMPT, write_model
from benchmarks.harness.shapes import REAL, TINY, TINY_CLIP
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.memory.budget import GIB
from ltxchain.memory.device import Device

CPU = Device("cpu")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("bench"), CPU, rehearsal=True)


def summary(*seconds):
    return timing.summarise([timing.Sample(value) for value in seconds])


def difference(got, expected):
    return (got.float() - expected.float()).norm() / expected.float().norm()


def test_variants_alternate_and_the_warm_up_is_left_out():
    calls = []

    def variant(name):
        return lambda: calls.append(name) or timing.Sample(len(calls))

    times = timing.alternate({"a": variant("a"), "b": variant("b")}, 4, [variant("w")])
    assert "".join(calls) == "wabbaabba"
    assert (times["a"]["samples"], times["a"]["seconds"]) == ([2, 5, 6, 9], 5.5)


def test_a_difference_inside_the_spread_is_none():
    assert timing.ratio(summary(9, 11, 13), summary(10, 10, 10)) == 1
    assert timing.ratio(summary(11, 11, 11), summary(10, 10, 10)) == pytest.approx(1.1)


def test_time_outside_the_phases_is_reported():
    assert timing.summarise([timing.Sample(10, {"a": 6, "b": 3})])["outside_phases"] == pytest.approx(0.1)


@pytest.mark.parametrize(("values", "fault"), [([1, torch.nan], "not finite"), ([3.0, 3.0], "flat")])
def test_a_wrong_answer_cannot_win(values, fault):
    with pytest.raises(timing.WrongOutputError, match=fault):
        timing.timed(lambda: torch.tensor(values), CPU)


def test_peak_memory_counts_what_is_alive_together():
    def work():
        for _ in range(3):
            torch.ones(2**20).add(1)
        return torch.arange(2.0)

    assert activations.peak_bytes(work, CPU) == pytest.approx(2 * 4 * 2**20, rel=0.001)


def test_the_real_shape_is_the_published_one(real_files, tmp_path):
    made = Checkpoint(str(write_model(REAL, tmp_path, headers_only=True)))
    published = Checkpoint(**{name: str(path) for name, path in real_files.items()})
    for name in ("transformer", "connectors", "vae", "audio_vae", "vocoder", "upsampler", "gemma"):
        shapes = [{key: stored.shape for key, stored in files[name].tensors.items()} for files in (made, published)]
        assert shapes[0] == shapes[1], name
        assert name == "gemma" or made[name].skeleton.config == published[name].skeleton.config, name
    assert len(made.tokenize(PROMPT)) == 150
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.safetensors")) < 6 * GIB


def test_the_peer_does_the_same_work_on_the_same_weights(bench, monkeypatch):
    """Only where nothing is given and nothing is tiled do the two follow one rule."""
    peer, clip = Peer(bench.model(TINY), CPU, vram=None), replace(TINY_CLIP, width=64, overlap=0, chunks=1)
    with bench.load(TINY) as pipe:
        with peer.working():
            assert difference(peer.encode(1), ours.encode(pipe)) < 0.02
        with ours.stepping(pipe, clip) as begin, peer.stepping(clip) as step:
            assert difference(step().flatten(), begin()().flatten()) < 0.02
        frames, latents = [], ours.noise(clip.window_latents, *clip.grid, TINY.codec_width)
        monkeypatch.setattr(timing, "check_tensor", frames.append)
        ours.decode(pipe, clip, latents)
        peer.decode(clip, latents)
    assert (frames[0].float() - frames[1]).abs().mean() < frames[0].float().std() / 10


def test_the_offloaded_peer_takes_one_unguided_step_a_sigma(bench):
    peer, tokens = Peer(bench.model(TINY), CPU, vram=16 * GIB), []
    peer.pipe.transformer.proj_in.register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].shape[:2]))
    sample = peer.render(TINY_CLIP, bench.folder, stages=2, frames=TINY_CLIP.window + 8)
    assert tokens == ([(1, 3 * 9)] * 8 + [(1, 3 * 36)] * 3) * 2
    assert sample.phases.keys() == {"text", "encode", "denoise", "decode"}


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("step", "int8.over_floor"),
        ("text", "speedup"),
        ("decode", "speedup"),
        ("activations", "int8.share_of_peer"),
        ("ideas", "residency.streamed_over_resident"),
        ("transfer", "model.share_of_large_copy"),
        ("capacity", "rows.3.measured.seconds"),
        ("realtime", "fp8.0.times_real_time"),
        ("precision", "nf4.quantised_layers"),
        ("growth", "longest_over_shortest.rss_bytes"),
    ],
)
def test_rehearsal(bench, name, path):
    *_, figure = runner.results(name, bench)
    figure = json.loads(json.dumps(figure, allow_nan=False))
    for key in path.split("."):
        figure = figure[int(key) if key.isdigit() else key]
    assert figure > 0


@pytest.mark.parametrize(("emulated", "dtype"), [(False, torch.bfloat16), (True, torch.float32)])
def test_both_sides_leave_bf16_where_it_is_emulated(bench, monkeypatch, emulated, dtype):
    monkeypatch.setattr(Device, "emulates_bf16", emulated)
    peer, clip = Peer(bench.model(TINY), CPU, vram=None), replace(TINY_CLIP, width=64)
    with bench.load(TINY) as pipe:
        ours.step(pipe, clip)
        peer.step(clip)
        assert ours.placement_of(pipe).network("transformer").dtype == peer.pipe.transformer.dtype == dtype
    assert replace(bench, rehearsal=False).has_8_bits is not emulated


def test_a_cpu_gives_no_figure_for_the_bus(bench):
    *_, result = runner.results("transfer", replace(bench, rehearsal=False))
    assert result["sizes"] == result["model"] == NOT_MEASURED


def test_the_gpu_run_rehearses(tmp_path):
    steps = ["tests", "doctor", "chain"]
    command = [sys.executable, "-m", "benchmarks.gpu_run", tmp_path, "--short", "--rehearse", *steps]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    ended = json.loads((tmp_path / "summary.json").read_text())
    assert {name: step["outcome"] for name, step in ended.items()} == dict.fromkeys(steps, "passed")
    chain = json.loads((tmp_path / "chain.json").read_text())
    assert chain["complete"] and chain["rehearsal"] and chain["versions"]["torch"].startswith(torch.__version__[:4])
    assert chain["speedup"] == chain["peer"]["seconds"] / chain["ours"]["seconds"]
    assert all(chain[row]["speedup"] > 0 for row in ("two_stages", "int8", "fp8"))
    assert max(chain[side]["outside_phases"] for side in ("ours", "peer")) < 0.02


def test_a_step_that_overruns_is_stopped_with_its_children(tmp_path):
    assert gpu_run.run_step(["sh", "-c", "sleep 60 & echo $!; wait"], tmp_path / "log", limit=1) == "out of time"
    child = int((tmp_path / "log").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE
    assert gpu_run.run_step(["false"], tmp_path / "log", limit=60) == "failed"
