"""Lightricks' numbers for the diffusion decoder and the detailed recipe, through our loader, stream and chain.

LTXCHAIN_CONFORMANCE_FINISH names another set of the same form.
"""

import pytest
import torch

from ltxchain.model import diffusion_stream
from ltxchain.model.video_decoder import VideoDecoder
from ltxchain.placement.needs import Demand
from ltxchain.track.windows import Geometry
from tests.support import finish
from tests.support.conformance import video_in, video_out
from tests.support.finish import CASES

DECODES = [case for case in CASES.named("decoder_") if case != "decoder_gated"]  # The real file has no gates.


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
