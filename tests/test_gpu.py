"""What only a real CUDA device can show. Skipped without one."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import ltxchain
from ltxchain.base.errors import LtxchainWarning
from ltxchain.checkpoint.formats.stored import Stored
from ltxchain.kernels.precision import PRECISIONS
from ltxchain.memory.budget import GIB
from ltxchain.memory.device import Device
from ltxchain.placement.machine import CARD_ROOM, CONTEXT_BYTES
from ltxchain.tuning import lossy_races, products
from tests.support import recipes, weightless
from tests.support.outputs import RED, frames_of, same, sound_of

pytestmark = pytest.mark.gpu

THREE_CHUNKS = {"size": "64x64", "window": 17, "overlap": 9, "frames": 33, "progress": False}

# The sanitizer takes a stack trace for every operator, so these runs are as short as can still wrap round.
STREAMED_AND_RESIDENT = """
import sys
import ltxchain
import pytest
from tests import recipes
from tests.support.outputs import RED, same

recipes.shorten(pytest.MonkeyPatch(), [(1.0, 0.5, 0.0)] * 2)
videos = []
for residency in ("resident", "streamed"):
    with ltxchain.load("demo", device="cuda", residency=residency) as pipe:
        videos.append(pipe.txt2vid(RED, f"{sys.argv[1]}/{residency}.mkv", size="64x64", frames=9, stages=1))
assert same(*videos)
assert "torch.cuda._sanitizer" in sys.modules
"""


@pytest.mark.parametrize("pin", [True, False])
def test_weights_are_pinned_for_real_and_closing_frees_the_card(tmp_path, pin):
    ltxchain.txt2vid(RED, tmp_path / "warm.mkv", model="demo", device="cuda", frames=1)  # cuBLAS keeps a workspace
    before = torch.cuda.memory_allocated()
    with ltxchain.load("demo", device="cuda", pin=pin) as pipe:
        assert pipe.txt2vid(RED, tmp_path / "out.mkv", **THREE_CHUNKS).warnings == []
        loaded = pipe._model.placement.host.loaded.values()
        assert {pair.host.is_pinned() for unit in loaded for pair in unit.staged.pairs} == {pin}
        assert torch.cuda.memory_allocated() > before
    assert torch.cuda.memory_allocated() <= before


def test_pinned_uploads_are_faster_than_pageable_ones():
    rows = {row["name"]: row for row in ltxchain.doctor("cuda", progress=False).checks}
    assert rows["page_locked"]["ok"], rows["page_locked"]["detail"]
    pinned, pageable, ceiling = (rows[name]["value"] for name in ("pinned_rate", "pageable_rate", "link_ceiling"))
    assert pinned > pageable
    assert ceiling is None or pinned <= ceiling, "a copy was not fenced"


@pytest.mark.parametrize("precision", ["bf16", "int8", "int8-weights", "fp8", "nf4"])
def test_each_kernel_is_right_at_the_real_shapes(precision):
    products.check_products(PRECISIONS[precision], {(4096, 16384), (16384, 4096), (2048, 2048)}, Device("cuda"))


@pytest.mark.parametrize("name", ["int8", "sparse", "nvfp4"])
def test_each_lossy_kernel_is_right_at_the_real_shapes(name):
    card = Device("cuda")
    if name != "nvfp4":
        race = lossy_races.ATTENTION_RACES[name](card, 32, 128, torch.bfloat16)
    elif lossy_races.has_nvfp4(card):
        race = lossy_races.nvfp4_race(card, [(4096, 4096), (4096, 16384), (16384, 4096)], 4096)
    else:
        pytest.skip("needs a Blackwell card")
    assert race.check(name, afresh=True).problem is None


def test_three_chunks_equal_the_cpus_within_rounding(tmp_path):
    cuda, cpu = (
        ltxchain.txt2vid(RED, tmp_path / f"{name}.mkv", model="demo", device=name, precision="fp32", **THREE_CHUNKS)
        for name in ("cuda", "cpu")
    )
    assert np.abs(frames_of(cuda).astype(int) - frames_of(cpu)).max() <= 2
    assert np.abs(sound_of(cuda) - sound_of(cpu)).max() <= 0.01


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_residency_and_pinning_cannot_change_the_frames(tmp_path, precision):
    settings = {"residency": "resident"}, {"residency": "cycled"}, {"residency": "streamed"}
    first, *others = (
        ltxchain.txt2vid(
            RED, tmp_path / f"{n}.mkv", model="demo", device="cuda", precision=precision, **THREE_CHUNKS, **s
        )
        for n, s in enumerate([*settings, {"residency": "streamed", "pin": False}])
    )
    assert all(same(first, other) for other in others)


def test_streamed_equals_resident_under_the_sanitizer(tmp_path, pytestconfig):
    command, environment = [sys.executable, "-c", STREAMED_AND_RESIDENT, tmp_path], {"TORCH_CUDA_SANITIZER": "1"}
    done = subprocess.run(
        command, env=os.environ | environment, cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]


@pytest.fixture
def hollow_model(real_files, monkeypatch, tmp_path):
    """The real shapes with weights of zero, which take as much memory as any, and two steps a stage."""
    recipes.shorten(monkeypatch, [(1.0, 0.5, 0.0), (0.9, 0.5, 0.0)])
    weightless.hollow_cache(monkeypatch, tmp_path / "cache")
    read_into = Stored.read_into

    def with_unit_spread(stored, host):  # latents are divided by it
        return host.fill_(1) if stored.name.endswith("std-of-means") else read_into(stored, host)

    monkeypatch.setattr(Stored, "read_into", with_unit_spread)
    return real_files


@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")  # that the picture is flat
@pytest.mark.parametrize(("card", "size", "precision"), [(8, "768x512", "nf4"), (16, "960x960", "int8")])
def test_reserved_peaks_keep_to_the_forecast(hollow_model, tmp_path, card, size, precision):
    Device("cuda").release()
    if Device("cuda").free_bytes() < (card - 2) * GIB:
        pytest.skip(f"needs a card of {card} GiB")
    track = ltxchain.Track(shots=[{"prompt": weightless.LONGEST_PROMPT, "frames": 121}], size=size)
    with ltxchain.load(
        **hollow_model, device="cuda", precision=precision, vram=card * GIB, ram="12GiB", compile=False
    ) as pipe:
        plan, video = pipe.plan(track), pipe.render(track, tmp_path / "out.mp4", progress=False)
    # The allocator is capped, so a forecast that was too low shows as a recovery.
    assert not [warning for warning in video.warnings if "out of memory" in warning]
    reserved = max(weightless.peaks_of(video).values())
    assert (plan.vram_bytes - CARD_ROOM) / 1.2 <= reserved <= card * GIB - CONTEXT_BYTES
    assert reserved <= plan.vram_bytes


def test_a_real_out_of_memory_error_is_survived(hollow_model, tmp_path):
    Device("cuda").release()
    with ltxchain.load(
        **hollow_model, device="cuda", precision="nf4", vram="10GiB", ram="12GiB", compile=False
    ) as pipe:
        rival = torch.empty(2 * GIB, dtype=torch.uint8, device="cuda")  # after the budget was taken
        with pytest.warns(LtxchainWarning) as caught:
            video = pipe.txt2vid("a", tmp_path / "out.mp4", size="512x512", frames=25, progress=False)
    del rival
    assert video.frames == 25
    assert any("denoise phase" in str(warning.message) for warning in caught)
