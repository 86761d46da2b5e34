"""The benchmarks' method, the fairness of their peer, and a rehearsal of each at a tiny size."""

import json
import re
from dataclasses import replace

import psutil
import pytest
import torch

from benchmarks import activations, gpu_run
from benchmarks.harness import ours, runner, timing
from benchmarks.harness.bench import Bench
from benchmarks.harness.page import NOT_MEASURED, write_page
from benchmarks.harness.peer import Peer
from benchmarks.harness.random_model import PROMPT
from benchmarks.harness.shapes import REAL, TINY, TINY_CLIP
from ltxchain.kernels.precision import PRECISIONS
from ltxchain.memory.budget import GIB
from ltxchain.memory.device import Device
from ltxchain.placement.machine import CARD_ROOM
from tests.support.checkpoints import checkpoint_of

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


def test_each_shared_phase_has_its_own_ratio():
    first = timing.summarise([timing.Sample(10, {"denoise": 8, "decode": 2})])
    second = timing.summarise([timing.Sample(20, {"denoise": 12, "decode": 5, "encode": 3})])
    ratios = {name: value for name, value in timing.versus({"a": first, "b": second}).items() if "speedup" in name}
    assert ratios == {"speedup": 2, "denoise_speedup": 1.5, "decode_speedup": 2.5}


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


@pytest.mark.slow
def test_the_real_shape_is_the_published_one(real_files, bench):
    made = checkpoint_of(str(bench.headers(REAL)))
    published = checkpoint_of(**{name: str(path) for name, path in real_files.items()})
    for name in ("transformer", "connectors", "vae", "audio_vae", "vocoder", "upsampler", "gemma"):
        shapes = [{key: stored.shape for key, stored in files[name].tensors.items()} for files in (made, published)]
        assert shapes[0] == shapes[1], name
        assert name == "gemma" or made[name].skeleton.config == published[name].skeleton.config, name
    assert len(made.tokenize(PROMPT)) == 150
    assert sum(path.stat().st_size for path in bench.folder.glob("headers-*/**/*.safetensors")) < 6 * GIB


@pytest.mark.slow
def test_the_peer_does_the_same_work_on_the_same_weights(bench, monkeypatch):
    """Only where nothing is given and nothing is tiled do the two follow one rule."""
    peer, clip = Peer(bench.model(TINY), CPU, vram=None), replace(TINY_CLIP, overlap=0, chunks=1)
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


@pytest.mark.slow
def test_the_offloaded_peer_takes_one_unguided_step_a_sigma(bench):
    peer = Peer(bench.model(TINY), CPU, vram=16 * GIB)
    tokens = []
    peer.pipe.transformer.proj_in.register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].shape[:2]))
    sample = peer.render(TINY_CLIP, bench.folder, stages=2, frames=TINY_CLIP.window + 8)
    assert tokens == ([(1, 3)] * 8 + [(1, 3 * 4)] * 3) * 2
    assert sample.phases.keys() == {"text", "encode", "denoise", "decode"}


def test_the_peer_tiles_unless_told_not_to(bench):
    peer = Peer(bench.model(TINY), CPU, vram=None)
    clip = replace(TINY_CLIP, width=576, chunks=1)  # diffusers tiles whatever is wider than 512
    latents = ours.noise(clip.window_latents, *clip.grid, TINY.codec_width)
    columns = []
    peer.pipe.vae.decoder.register_forward_pre_hook(lambda _, inputs: columns.append(inputs[0].shape[-1]))
    peer.decode(clip, latents)
    peer.decode(clip, latents, tiled=False)
    assert columns == [16, 4, 18]


def rehearsed(name, bench):
    *_, result = runner.results(name, bench)
    assert result["complete"]
    return json.loads(json.dumps(result, allow_nan=False))


@pytest.mark.slow
def test_the_chain_times_each_variant_once_and_compares_the_right_ones(bench, monkeypatch):
    """Both sides really render. Their times are then replaced by ones that tell the variants apart."""
    renders = []

    def retimed(render, name_of):
        def call(*arguments, **keywords):
            sample = render(*arguments, **keywords)
            assert sum(sample.phases.values()) == pytest.approx(sample.seconds, abs=0.5)
            renders.append(name_of(*arguments))
            return replace(sample, seconds={"int8": 2, "fp8": 3, "tiled": 12, "whole": 8}.get(renders[-1], 4))

        return call

    monkeypatch.setattr(ours, "render", retimed(ours.render, lambda pipe, *_: ours.model_of(pipe).options.precision))
    monkeypatch.setattr(Peer, "render", retimed(Peer.render, lambda *given: "tiled" if given[-1] else "whole"))
    chain = rehearsed("chain", bench)
    assert renders == [bench.plain, "tiled", "int8", "whole", "fp8"]
    assert [row["speedup"] for row in (chain, chain["int8"], chain["fp8"], chain["peer_untiled"])] == [3, 6, 4, 2]


@pytest.mark.slow
def test_a_guided_step_uploads_no_more_than_a_plain_one(bench):
    guided = rehearsed("guided", bench)
    assert guided["uploaded_bytes"]["guided"] == guided["uploaded_bytes"]["plain"] > 0
    assert 3 < guided["real_size"]["arithmetic_over_plain"] <= 3.5


@pytest.mark.slow
def test_edits_are_charged_for_what_they_change(bench):
    result = rehearsed("edits", bench)
    assert result["fresh"]["teraflops"] == result["fresh"]["fresh_teraflops"]
    free = {what for what, row in result["edits"].items() if not row["teraflops"]}
    assert free == {"delete a shot", "swap two shots"}
    assert {row["new_chunks"] for what, row in result["edits"].items() if what not in free} == {1}
    assert len(result["cuts"]) == 4
    for row in result["cuts"].values():
        assert row["new_chunks"] == 0 and row["decoded_frames"] <= row["frames_of_touched_takes"]


@pytest.fixture
def clock(monkeypatch):
    """Gives each variant the seconds that a test names, once it has really run. The others take one."""
    alternate, seconds = Bench.alternate, {}

    def retimed(bench, variants, *rest, **named):
        times = alternate(bench, variants, *rest, **named)
        return {name: time | {"seconds": seconds.get(name, 1)} for name, time in times.items()}

    monkeypatch.setattr(Bench, "alternate", retimed)
    return seconds


@pytest.mark.slow
def test_a_step_counts_its_blocks_48_times_and_the_rest_once(bench, clock):
    clock.update(with_blocks=5, without_blocks=3)
    result = rehearsed("step", bench)
    for row in (result[precision] for precision in (bench.plain, "int8", "fp8", "nf4")):
        assert row["plain"]["seconds_for_48_blocks"] == result["peer"]["seconds_for_48_blocks"] == 3 + 48
        assert row["plain"]["over_floor"] == pytest.approx(51 / (24 * row["floor"]["seconds"]))


@pytest.mark.slow
def test_the_text_phase_runs_the_connectors_for_each_of_the_peers_chunks(bench, clock, monkeypatch):
    clock.update(ours=2, peer=5)
    chunks, encode = [], Peer.encode
    monkeypatch.setattr(Peer, "encode", lambda peer, count: chunks.append(count) or encode(peer, count))
    assert (rehearsed("text", bench)["speedup"], chunks) == (2.5, [3])


@pytest.mark.slow
def test_both_sides_decode_the_whole_track(bench, clock, monkeypatch):
    clock.update(ours=2, peer=3)
    outputs = []
    monkeypatch.setattr(timing, "check_tensor", outputs.append)
    result = rehearsed("decode", bench)
    assert result["speedup"] == result["peer_untiled"]["speedup"] == 1.5
    assert [(frames.shape, frames.dtype) for frames in outputs] == [((25, 64, 64, 3), torch.uint8)] * 4


@pytest.mark.slow
def test_our_step_allocates_less_than_the_peers_and_at_least_the_texts_keys(bench):
    result = rehearsed("activations", bench)
    for row in result[bench.plain], result["int8"]:
        assert 1024 * TINY.head_width * 2 < row["bytes"] < result["peer_bytes"]
        assert row["share_of_peer"] == row["bytes"] / result["peer_bytes"]


@pytest.mark.slow
def test_an_idea_is_worth_the_time_without_it_over_the_time_with_it(bench, clock):
    clock.update(peer=2, per_chunk=3, reloaded=4)
    result = rehearsed("ideas", bench)
    assert [result[idea]["speedup"] for idea in ("streamed_decode", "connectors", "gemma")] == [2, 3, 4]


@pytest.mark.slow
def test_an_onload_moves_the_whole_transformer(bench, clock):
    clock.update(onload=2, large_copy=4, resident=4, streamed=5, streamed_pageable=6)
    result = rehearsed("transfer", bench)
    weights = sum(
        weight.numel() for weight in checkpoint_of(str(bench.model(TINY)))["transformer"].skeleton.parameters()
    )
    assert result["onload"]["bytes"] == weights * PRECISIONS[bench.plain].dtype.itemsize
    assert result["onload"]["share_of_large_copy"] == pytest.approx(2 * result["onload"]["bytes"] / 2**20)
    assert [result["residency"][f"{way}_over_resident"] for way in ("streamed", "streamed_pageable")] == [1.25, 1.5]


@pytest.mark.slow
def test_a_row_that_is_forecast_to_fit_is_then_rendered(bench):
    (row,) = rehearsed("capacity", bench)["rows"]
    assert (row["fits"], row["problem"], row["streamed_blocks"]) == (True, None, 0)
    assert CARD_ROOM < row["forecast_peak_bytes"] <= row["card_gib"] * GIB
    assert {"text", "denoise", "decode"} <= row["measured"]["phases"].keys()


@pytest.mark.slow
def test_real_time_is_the_films_length_over_the_wait_and_leaves_out_the_text(bench, clock):
    clock.update(ours=0.5)
    (row,) = rehearsed("realtime", bench)["bf16"]
    assert row["times_real_time"] == pytest.approx(25 / 24 / 0.5)
    assert "text" not in row["ours"]["phases"]


@pytest.mark.slow
def test_int8_gives_nearly_the_picture_of_bf16(bench):
    row = rehearsed("precision", bench)["int8"]
    assert row["quantised_layers"] == 112
    assert row["psnr_db"] > 30


@pytest.mark.parametrize(("emulated", "dtype"), [(False, torch.bfloat16), (True, torch.float32)])
def test_both_sides_leave_bf16_where_it_is_emulated(bench, monkeypatch, emulated, dtype):
    monkeypatch.setattr(Device, "emulates_bf16", emulated)
    peer, clip = Peer(bench.model(TINY), CPU, vram=None), TINY_CLIP
    with bench.load(TINY) as pipe:
        ours.step(pipe, clip)
        peer.step(clip)
        assert ours.model_of(pipe).placement.network("transformer").dtype == peer.pipe.transformer.dtype == dtype
    assert replace(bench, rehearsal=False).has_8_bits is not emulated


def test_a_cpu_gives_no_figure_for_the_bus(bench):
    *_, result = runner.results("transfer", replace(bench, rehearsal=False))
    assert result["sizes"] == result["onload"] == result["residency"] == NOT_MEASURED


@pytest.mark.slow
def test_the_gpu_run_writes_its_page(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpu_run.main([str(tmp_path), "--rehearse", "full_size"]) == 0
    assert gpu_run.main([str(tmp_path), "--minutes=0", "chain"]) == 0
    result = json.loads((tmp_path / "full_size.json").read_text())
    assert result["later_start"]["choices"]["precision"] == "int8"
    peaks = result["later_start"]["peaks"]
    assert 0 < peaks["rss_without_files_bytes"] < peaks["rss_bytes"]  # PyTorch's own libraries are mapped
    page = (tmp_path / "page.md").read_text()
    assert f"a later start |  | {result['later_start']['seconds']:.4g} |" in page
    assert "| full_size | passed |" in page
    assert f"| chain | {NOT_MEASURED} |" in page
    assert "rehearsal at a tiny size" in page


def test_the_gpu_run_names_every_file_that_has_a_test_for_a_card(pytestconfig):
    files = pytestconfig.rootpath.glob("tests/**/test_*.py")
    marked = {file for file in files if re.search(r"mark\.gpu", file.read_text(encoding="utf-8"))}
    assert marked == {pytestconfig.rootpath / name for names in gpu_run.TEST_FILES.values() for name in names}


def test_the_page_keeps_the_figures_and_the_log_of_a_step_that_failed(tmp_path):
    (tmp_path / "chain.json").write_text(json.dumps({"rehearsal": False, "speedup": 1.75}))
    (tmp_path / "chain.log").write_text("```\n<b>RuntimeError</b>\n")
    page = write_page(tmp_path, {"chain": {"outcome": "failed", "seconds": 3}}).read_text()
    assert "bf16 | at least 1.5 | 1.75 |" in page
    assert f"int8 | at least 2.2 | {NOT_MEASURED} |" in page
    assert "\n    ```\n    <b>RuntimeError</b>\n" in page


@pytest.mark.slow
def test_a_step_that_overruns_is_stopped_with_its_children(tmp_path):
    assert gpu_run.run_step(["sh", "-c", "sleep 60 & echo $!; wait"], tmp_path / "log", limit=1) == "out of time"
    child = int((tmp_path / "log").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE
    assert gpu_run.run_step(["false"], tmp_path / "log", limit=60) == "failed"
