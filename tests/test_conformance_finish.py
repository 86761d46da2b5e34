"""Lightricks' numbers for the diffusion decoder and the detailed recipe, through our loader, stream and chain.

LTXCHAIN_CONFORMANCE_FINISH names another set of the same form.
"""

from contextlib import ExitStack

import pytest
import torch

from ltxchain.chain.slots import slot_frames
from ltxchain.model import diffusion_stream
from ltxchain.model.video_decoder import VideoDecoder
from ltxchain.placement.needs import Demand
from ltxchain.track.windows import Geometry
from tests.support import finish
from tests.support.conformance import denoiser_of, video_in, video_out
from tests.support.finish import CASES

DECODES = [case for case in CASES.named("decoder_") if case != "decoder_gated"]  # The real file has no gates.
DETAIL_STEPS = [case for case in CASES.named("detail_") if "sigma" in CASES[case]]
DETAIL_CHAINS = [case for case in CASES.named("detail_") if "windows" in CASES[case]]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return finish.write_files(tmp_path_factory.mktemp("finish"))


@pytest.fixture(scope="module")
def decoding(files, device):
    with finish.load(files, video_vae=files["diffusion_vae_25"], device=device) as pipe:
        yield pipe._model


def decoded(model, case, monkeypatch, kernels=None):
    """With the case's noise. Without `kernels`, on those that a render would choose."""
    latents, noise = (video_in(CASES.input(case, name)) for name in ("video_latent", "noise"))
    monkeypatch.setattr(diffusion_stream, "frame_noise", lambda frame, size: noise[frame].reshape(*size, 3))
    decoder = VideoDecoder.of(model.checkpoint)
    coverage = decoder.coverage(range(CASES[case]["frames"]), len(latents))
    with model.placement.on_device("decode", Demand(Geometry((128, 128), (1,)), 1, 1, prompts=0, decoder=decoder.name)):
        network = model.placement.network(decoder.component)
        settings = model.placement.plan.portions.codec_bytes, kernels or model.kernels.for_decoder(network)
        pixels = decoder.stream(network, lambda start, stop: latents[start:stop], len(latents), coverage, *settings)
        return {"pixels": video_out(torch.cat(list(pixels)))}


@pytest.mark.slow
@pytest.mark.parametrize("case", DECODES)
def test_decode(decoding, case, monkeypatch):
    CASES.check(case, decoded(decoding, case, monkeypatch))


def test_decode_on_the_librarys_attention(decoding, monkeypatch):
    pytest.importorskip("comfy_kitchen")
    CASES.check("decoder_small", decoded(decoding, "decoder_small", monkeypatch, "library"))


@pytest.fixture(scope="module")
def detailed_for(files, device):
    """Gives the pipeline for a case, with the LoRA at its strength."""
    pipes = {}

    def load(case):
        strength = CASES[case].get("lora_strength", 0.5)
        if strength not in pipes:
            pipe = finish.load(files, recipe="detailed", detail_lora=(files["detail_lora"], strength), device=device)
            pipes[strength] = opened.enter_context(pipe)
        return pipes[strength]

    with ExitStack() as opened:
        yield load


def test_every_detail_case_has_a_test():
    assert set(CASES.named("detail_")) == {"detail_layout", *DETAIL_STEPS, *DETAIL_CHAINS}


def test_detail_layout():
    lengths = CASES["detail_layout"]["lengths"]
    CASES.check("detail_layout", {f"slots_{frames}": torch.tensor(slot_frames(frames)) for frames in lengths})


@pytest.mark.parametrize("case", DETAIL_STEPS)
def test_detail_step(detailed_for, case):
    pipe = detailed_for(case)
    prompt = pipe.encode(CASES[case]["prompt"], progress=False)
    with denoiser_of(pipe, branches=["detail"] if "lora" in CASES[case] else ()) as denoiser:
        CASES.check_step(case, denoiser, prompt)


@pytest.mark.slow
@pytest.mark.parametrize("case", DETAIL_CHAINS)
def test_detail_chain(detailed_for, case, tmp_path, monkeypatch):
    CASES.check_chain(case, detailed_for(case), CASES[case]["prompt"], tmp_path, monkeypatch)
