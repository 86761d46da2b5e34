"""The diffusion decoder's stream: against diffusers' whole decode, against itself in pieces, and its costs."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import diffusion_decode
from benchmarks.harness import runner, timing
from benchmarks.harness.bench import Bench
from ltxchain.checkpoint import configs, modules
from ltxchain.checkpoint.families import LTX_2_5
from ltxchain.kernels import neighbourhood
from ltxchain.memory.device import Device
from ltxchain.model import diffusion_stream
from ltxchain.model.video_decoder import DiffusionDecoder
from tests.support import second_device

# The real windows in time. Those in space are small, so that one latent is a whole frame.
WINDOWS = [[3, 1, 1], [3, 1, 1], [3, 1, 1], [3, 3, 3], [11, 3, 3]]
LATENTS, FRAMES = 14, 105
ROOMY, LEAN = 2**27, 1  # portions, in bytes


def narrow(**changes):
    return diffusion_decode.random_network(**diffusion_decode.TINY | {"stage_kernels": WINDOWS} | changes)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def streamed(network, latents, frames, portion_bytes=ROOMY):
    """It can read only the latents that it says it needs."""
    decoder = DiffusionDecoder(network)
    coverage = decoder.coverage(frames, len(latents))

    def read(start, stop):
        assert coverage.needed.start <= start < stop <= coverage.needed.stop
        return latents[start:stop]

    return decoder.stream(network, read, len(latents), coverage, portion_bytes, "plain")


def decoded(*arguments):
    return torch.cat(list(streamed(*arguments)))


@pytest.fixture(scope="module", params=[torch.float32, torch.bfloat16], ids=str)
def whole(request):
    network, latents = narrow().to(request.param), noise(LATENTS, 1, 1, 4)
    return network, latents, decoded(network, latents, range(FRAMES))


@pytest.fixture(scope="module")
def real():
    return DiffusionDecoder(modules.build_skeleton("diffusion_decoder", configs.diffusion_decoder(LTX_2_5.config)))


@pytest.mark.slow
@pytest.mark.parametrize("attention", ["na3d", "ours"])
def test_it_equals_diffusers_whole_decode(attention, monkeypatch):
    """So the benchmark's sides compute the same, too."""
    attend = diffusion_decode.na3d
    if attention == "na3d":
        pytest.importorskip("comfy_kitchen")
    else:
        attend = lambda *inputs: diffusion_decode.frame_by_frame("plain", *inputs)  # noqa: E731
    network, latents = narrow(), noise(4, 1, 2, 4)
    drawn = torch.stack([diffusion_stream.frame_noise(frame, (32, 64)) for frame in range(25)]).permute(3, 0, 1, 2)
    module = "diffusers.models.autoencoders.ltx2_diffusion_decoder"
    monkeypatch.setattr(f"{module}.randn_tensor", lambda *_, **__: drawn[None])
    expected = diffusion_decode.peers_decode(diffusion_decode.peer_of(network, attend), latents)
    torch.testing.assert_close(diffusion_decode.decode(network, "plain", latents), expected)


@pytest.mark.slow
def test_every_side_of_the_benchmark_decodes_the_whole_clip(tmp_path, monkeypatch):
    pytest.importorskip("comfy_kitchen")
    outputs = []
    monkeypatch.setattr(timing, "check_tensor", outputs.append)
    *_, result = runner.results("diffusion_decode", Bench(tmp_path, Device("cpu"), rehearsal=True))
    times = result["decode"]
    assert times["speedup_over_peer_on_na3d"] == times["peer_on_na3d"]["seconds"] / times["ours"]["seconds"]
    assert [frames.shape for frames in outputs] == [(17, 96, 96, 3)] * 3


@pytest.mark.slow
@settings(max_examples=4)
@given(st.integers(0, FRAMES - 1), st.integers(1, 20), st.sampled_from([ROOMY, LEAN]))
@example(0, FRAMES, LEAN)
@example(FRAMES - 1, 1, ROOMY)
def test_any_piece_has_the_bits_of_the_whole(whole, start, count, portion_bytes):
    network, latents, pixels = whole
    frames = range(start, min(start + count, FRAMES))
    assert torch.equal(decoded(network, latents, frames, portion_bytes), pixels[frames.start : frames.stop])


def test_frames_with_one_position_and_the_same_latents_are_the_same(whole):
    """A piece's key holds no more than that, so a run that grows keeps its early pieces and not its last."""
    network, latents, pixels = whole
    decoder, longer = DiffusionDecoder(network), torch.cat([latents, noise(3, 1, 1, 4)])
    early, last = range(20, 24), range(FRAMES - 2, FRAMES)
    assert decoder.position(early, LATENTS) == decoder.position(early, len(longer))
    assert torch.equal(decoded(network, longer, early), pixels[20:24])
    assert decoder.position(last, LATENTS) != decoder.position(last, len(longer))
    assert decoder.position(range(200, 208), 99) != decoder.position(range(208, 216), 99)  # Their noise differs.


def test_the_outermost_needed_latents_do_reach_the_frames():
    network, latents, frames = narrow().double(), noise(LATENTS, 1, 1, 4), range(50, 51)
    needed, before = DiffusionDecoder(network).coverage(frames, LATENTS).needed, decoded(network, latents, frames)
    assert needed == range(3, 12)
    for edge in needed[0], needed[-1]:
        assert not torch.equal(decoded(network, latents.index_fill(0, torch.tensor(edge), 9), frames), before)


def test_the_noise_is_what_stored_pieces_were_made_with():
    assert diffusion_stream.frame_noise(7, (2, 2))[0, 0].tolist() == pytest.approx(
        [-0.75454, 0.45238, -0.25721], abs=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("portion_bytes", [ROOMY, LEAN])
def test_the_peak_is_flat_at_ten_times_the_length(portion_bytes, monkeypatch):
    monkeypatch.setattr(
        neighbourhood, "named", lambda *_: lambda queries, *_: queries
    )  # It keeps nothing, and is slow.
    peaks = []
    for latents in 4, 40:
        ledger = second_device.new_ledger(weightless=True)
        network = narrow(stage_depths=[1, 0, 0, 0, 1]).to(second_device.DEVICE)
        weights, frames = ledger.live, range(8 * latents - 7)
        stream = streamed(network, noise(latents, 1, 1, 4), frames, portion_bytes)
        assert sum(len(next(stream)) for _ in frames) == len(frames)
        del stream  # Its reader does not run it to its end either.
        assert ledger.live == weights
        peaks.append(ledger.peak)
    assert peaks[0] == peaks[1]


def test_the_arithmetic_is_what_a_stream_does(monkeypatch):
    network, frames, attended = narrow(), range(40, 48), []

    def counting(_, window):
        return lambda queries, keys, _: attended.append(4 * keys.numel() * window[0] * window[1]) or queries

    monkeypatch.setattr(neighbourhood, "named", counting)
    with FlopCounterMode(display=False) as counter:
        decoded(network, noise(LATENTS, 2, 2, 4), frames)
    decoder = DiffusionDecoder(network)
    forecast = decoder.stream_operations(decoder.coverage(frames, LATENTS), LATENTS, (2, 2))
    assert 0.8 < forecast / (counter.get_total_flops() + sum(attended)) <= 1  # It leaves out the small layers.


def test_the_real_decoders_reach_and_arithmetic(real):
    reached = [frame for frame in range(600, 1000) if 100 in real.coverage(range(frame, frame + 1), 200).needed]
    assert (reached[0], reached[-1]) == (793 - 140, 800 + 140)  # Latent 100 stands for frames 793 to 800.
    teraflops = [real.operations(1, grid) / 1e12 for grid in ((30, 30), (34, 60))]
    assert teraflops == pytest.approx([2.0, 4.5], abs=0.05)
