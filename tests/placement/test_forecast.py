"""The forecast for the real model, against weightless runs of the product's own phases."""

import ctypes
import gc
import itertools
import platform
import re
from pathlib import Path

import pytest
import torch

import ltxchain
from ltxchain.base.errors import LtxchainWarning
from ltxchain.kernels import neighbourhood, quantised
from ltxchain.memory.budget import GIB, parse_bytes, spare_ram
from ltxchain.model import costs, diffusion_stream
from ltxchain.placement.memory_plan import DENOISE_PHASES, TEXT_PHASES
from ltxchain.placement.needs import Demand
from ltxchain.track.windows import Geometry
from tests.support import media_files
from tests.support.checkpoints import checkpoint_of, write_real_headers_25
from tests.support.weightless import (
    LONGEST_PROMPT,
    MACHINES,
    TWO_STAGES,
    cast_shot,
    detailed_model,
    peaks_of,
    render_watched,
    weightless,
)

TWO_WINDOWS = 217  # frames; a longer track only repeats the second


def assert_close_above(plan, peaks):
    ratios = {phase["name"]: phase["vram_bytes"] / peaks[phase["name"]] for phase in plan.phases}
    assert all(1 <= ratio <= 1.2 for ratio in ratios.values()), ratios
    assert max(peaks.values()) <= plan.vram_bytes


def assert_each_phase_fits(files, card, precision, layers, output, size, **options):
    """Each stage is held against its own plan, which may leave about one block's room unused."""
    with weightless(files, card, precision, layers=layers, **options) as (pipe, ledger):
        video, watched = render_watched(pipe, ledger, LONGEST_PROMPT, output, size=size, frames=TWO_WINDOWS)
    assert video.warnings == [] and list(watched) == [*TEXT_PHASES, *TWO_STAGES, "decode"]
    ratios = {name: phase.peak_bytes / peak for name, (peak, phase) in watched.items()}
    assert all(1 <= ratio <= 1.2 for ratio in ratios.values()), ratios
    unused = [phase.peak_bytes - peak for peak, phase in map(watched.get, TWO_STAGES)]
    assert max(unused) < GIB / 2, unused


@pytest.mark.slow
@pytest.mark.parametrize(("card", "ram", "size", "precision", "layers"), MACHINES)
def test_a_three_minute_track_fits_as_forecast(real_files, tmp_path, monkeypatch, card, ram, size, precision, layers):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # so that the card is the one described
    plan = ltxchain.plan(**real_files, seconds=180, size=size, vram=card, ram=ram)
    assert (plan.fits, plan.precision, len(plan.chunks)) == (True, precision, 45)
    assert plan.vram_bytes <= parse_bytes(card, "card") and plan.ram_bytes <= parse_bytes(ram, "ram")
    assert_each_phase_fits(real_files, card, precision, layers, tmp_path / "out.mkv", size, ram=ram)


@pytest.mark.slow
def test_ltx_2_5_fits_as_forecast_on_the_plain_kernels(tmp_path):
    files = write_real_headers_25(tmp_path)
    plan = ltxchain.plan(**files, seconds=180, size="960x960", vram="16GiB", ram="32GiB")
    assert (plan.fits, plan.precision) == (True, "int8")
    assert_each_phase_fits(files, "16GiB", "int8", "plain", tmp_path / "out.mkv", "960x960", ram="32GiB")


def assert_under_their_plans(watched, *names):
    ratios = {name: phase.peak_bytes / peak for name, (peak, phase) in watched.items()}
    assert all(ratio >= 1 for ratio in ratios.values()) and all(ratios[name] <= 1.2 for name in names), ratios


@pytest.mark.slow
def test_a_sheet_and_a_voice_at_960x960_fit_16_gib_with_32_of_ram(real_files, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    loras, shot = cast_shot(tmp_path)
    shot |= {"size": "960x960", "frames": 121}
    plan = ltxchain.plan(**real_files, **loras, **shot, vram="16GiB", ram="32GiB")
    assert (plan.fits, plan.precision) == (True, "int8")
    with weightless(real_files | loras, "16GiB", "int8", layers="library", ram="32GiB") as (pipe, ledger):
        video, watched = render_watched(pipe, ledger, output=tmp_path / "out.mkv", **shot)
    assert video.warnings == []
    assert_under_their_plans(watched, *TWO_STAGES)


@pytest.mark.slow
def test_all_three_ways_of_finishing_fit_16_gib_at_1920x1088(tmp_path, monkeypatch):
    named, stream, calls = neighbourhood.named, diffusion_stream.decode_stream, itertools.count()

    def seldom(*settings):
        """Each call needs the same memory, and they are slow."""
        attend = named(*settings)
        return lambda queries, *rest: queries if next(calls) % 61 else attend(queries, *rest)

    def first_frames(network, read, latents, frames, *rest):
        """Every block is full by then, and the peak is flat from there on."""
        made = stream(network, read, latents, frames, *rest)
        for number in range(len(frames)):
            if number < 12:
                frame = next(made)
            yield frame

    monkeypatch.setattr(neighbourhood, "named", seldom)
    monkeypatch.setattr(diffusion_stream, "decode_stream", first_frames)
    monkeypatch.setattr(diffusion_stream, "frame_noise", lambda _, size: torch.empty(*size, 3, dtype=torch.bfloat16))
    options = detailed_model(tmp_path) | {"decoder": "diffusion", "ram": "32GiB"}
    with weightless(options, "16GiB", "int8", layers="triton") as (pipe, ledger):
        video, watched = render_watched(pipe, ledger, "a", tmp_path / "out.mkv", size="960x544", frames=121, upscale=2)
    assert video.warnings == []
    assert_under_their_plans(watched, *DENOISE_PHASES)
    peak, phase = watched["decode"]
    assert 11 * GIB < peak <= phase.peak_bytes <= 1.05 * peak


@pytest.mark.slow
def test_nvfp4_fits_as_forecast(real_files, tmp_path):
    assert_each_phase_fits(real_files, "16GiB", "nvfp4", "library", tmp_path / "out.mkv", "960x960")


@pytest.mark.slow
def test_media_several_prompts_and_fp8_products_fit_as_forecast(real_files, tmp_path, monkeypatch):
    monkeypatch.setattr(quantised, "_multiplies_fp8", lambda _: True)
    image = media_files.write_image(tmp_path / "image.png", media_files.quadrants((640, 360)))
    clip = media_files.write_clip(tmp_path / "clip.mkv", media_files.numbered(25, (640, 360)))
    song = media_files.write_sound(tmp_path / "song.flac", media_files.tone(440, 5))
    shots = [{"prompt": LONGEST_PROMPT, "seconds": 3, "video": clip}, {"prompt": LONGEST_PROMPT.upper()}]
    track = ltxchain.Track(shots=shots, audio=song, keyframes=[{"at": 2, "image": image}], size="1280x720")
    with weightless(real_files, "8GiB", "fp8", text_precision="nf4") as (pipe, _):
        plan, video = pipe.plan(track), pipe.render(track, tmp_path / "out.mkv", progress=False)
    assert ([phase["name"] for phase in plan.phases], video.warnings) == (["text", "encode", "denoise", "decode"], [])
    assert_close_above(plan, peaks_of(video))


@pytest.mark.slow
def test_a_small_picture_leaves_room_for_a_whole_piece_of_sound(real_files, tmp_path):
    track = ltxchain.Track(shots=[{"prompt": LONGEST_PROMPT, "seconds": 21}], size="32x32", fps=4, stages=1)
    with weightless(real_files, "80GiB", "bf16", residency="cycled") as (pipe, _):
        assert_close_above(pipe.plan(track), peaks_of(pipe.render(track, tmp_path / "out.mkv", progress=False)))


@pytest.mark.slow
def test_a_card_with_a_third_of_the_room_that_was_planned_still_finishes(real_files, tmp_path):
    with weightless(real_files, "16GiB", "int8") as (pipe, ledger), pytest.warns(LtxchainWarning):
        ledger.capacity = 4.5 * GIB
        video = pipe.txt2vid("a", tmp_path / "out.mkv", size="1920x1080", frames=121, stages=1, progress=False)
    notices = " ".join(video.warnings)
    assert re.search(r"text phase; .*denoise phase; 48 of 48 .*denoise phase; it goes on in smaller portions", notices)


def test_the_arithmetic_agrees_with_the_published_model(real_files):
    checkpoint = checkpoint_of(str(real_files["model"]))
    for side, teraflops in (((30, 30), 553), ((15, 15), 112), ((16, 24), 199)):
        step = costs.step_arithmetic(checkpoint["transformer"].skeleton, 16 * side[0] * side[1], 126)
        assert sum(step) / 1e12 == pytest.approx(teraflops, rel=0.01)
    assert costs.decode_arithmetic(checkpoint["vae"].skeleton, 16, (30, 30)) / 1e12 == pytest.approx(275, rel=0.01)


def status_bytes(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc" or spare_ram() < 7 * GIB, reason="needs Linux, and RAM")
def test_loading_gigabytes_peaks_within_a_block_of_the_final_size(real_files):
    with ltxchain.load(**real_files, device="cpu", precision="bf16", ram="6GiB") as pipe:
        placement = pipe._model.placement
        plan = placement.plan_for(Demand(Geometry((64, 64), (1,)), 1, 1, prompts=0, timeline_audio=1))
        units = placement.host.units("transformer", plan.precisions)
        planned = sum(
            unit.nbytes for unit, tier in zip(units, plan.tiers["transformer"], strict=True) if tier != "mapped"
        )
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or memory that earlier tests freed would be filled unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = status_bytes("VmRSS")
        with placement.following(plan):
            placement.run("denoise", lambda _: None)
        final, peak = status_bytes("VmRSS") - before, status_bytes("VmHWM") - before
    assert planned > 3e9
    assert final == pytest.approx(planned, rel=0.1)
    assert peak <= planned + units[-1].nbytes
