"""Lightricks' own numbers, through our loader, sampler, chain and codecs.

LTXCHAIN_CONFORMANCE names another set of the same form.
"""

import pytest
import torch
from safetensors.torch import load_file

import ltxchain
from ltxchain.model import audio_codec, block, video_codec
from tests.support.checkpoints import CONFORMANCE, MANIFEST
from tests.support.conformance import Cases, audio_in, denoiser_of, on_device, video_in, video_out

SET = Cases.read(CONFORMANCE)
CASES = MANIFEST["cases"]
STORED = SET.stored
PROMPT = CASES["text"]["prompt"]
check = SET.check
audio_out = SET.audio_out


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def pipe(request, conformance_files):
    with (
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ltxchain.load(**conformance_files, device=request.param, precision="fp32") as pipeline,
    ):
        yield pipeline


def given_input(name):
    return SET.input(*name.split(".", 1))


def test_every_case_has_a_test():
    others = {"text", "upsample", "video_decode", "video_encode", "audio_decode", "audio_encode"}
    assert {name for name in CASES if not name.startswith(("velocity", "chain"))} == others


@pytest.mark.parametrize("file", ["model", "upsampler", "gemma"])
def test_the_formula_gives_the_weights(conformance_files, file):
    path = conformance_files.get(file) or conformance_files["text_encoder"] / "model.safetensors"
    tensors = load_file(path)
    assert len(tensors) == MANIFEST[file]["tensors"]
    total = sum(tensor.double().abs().sum() for tensor in tensors.values())
    assert total == pytest.approx(MANIFEST[file]["abs_sum"], rel=1e-9)


def test_text(pipe):
    assert pipe._model.checkpoint.tokenize(PROMPT) == STORED["text.token_ids"].flatten().tolist()
    encoded = pipe.encode(PROMPT, progress=False)
    check("text", {"video_context": encoded.video, "audio_context": encoded.audio})


@pytest.mark.parametrize("portion_tokens", [None, 1])
@pytest.mark.parametrize("case", SET.named("velocity"))
def test_velocity(pipe, case, portion_tokens):
    check_velocity(pipe, case, block.run_block, portion_tokens)


def check_velocity(pipe, case, run_block, portion_tokens=None):
    prompt = pipe.encode(PROMPT, progress=False)
    with denoiser_of(pipe, run_block, portion_tokens) as denoiser:
        SET.check_step(case, denoiser, prompt)


@pytest.mark.parametrize("case", SET.named("chain"))
def test_chain(pipe, case, tmp_path, monkeypatch):
    check_chain(pipe, case, tmp_path, monkeypatch)


def check_chain(pipe, case, tmp_path, monkeypatch):
    SET.check_chain(case, pipe, PROMPT, tmp_path, monkeypatch)


def test_upsample(pipe):
    with on_device(pipe, "denoise") as (placement, _):
        networks = placement.network("vae"), placement.network("upsampler")
        upsampled = video_codec.upsample(*networks, video_in(given_input("upsample.latent")))
    check("upsample", {"upsampled": video_out(upsampled)})


@pytest.mark.parametrize(("latents", "portion_bytes"), [(1, 1), (4, 2**27), (100, 2**16)])
def test_video_decode(pipe, latents, portion_bytes):
    pieces = video_in(given_input("video_decode.latent")).split(latents)
    with on_device(pipe, "decode") as (placement, _):
        pixels = torch.cat(list(video_codec.decode_stream(placement.network("vae"), pieces, portion_bytes)))
    check("video_decode", {"pixels": video_out(pixels)})


def test_video_encode(pipe):
    outputs = {}
    with on_device(pipe, "encode") as (placement, _):
        for frames in CASES["video_encode"]["frames"]:
            pieces = video_in(given_input(f"video_encode.pixels_{frames}")).tensor_split(list(range(1, frames, 8)))
            outputs[f"latent_{frames}"] = video_out(video_codec.encode(placement.network("vae"), pieces))
    check("video_encode", outputs)


def test_audio_decode(pipe):
    latents = audio_in(given_input("audio_decode.latent"))
    assert CASES["audio_decode"]["sample_rate"] == audio_codec.DECODER_RATE
    with on_device(pipe, "decode") as (placement, _):
        vae, vocoder = placement.network("audio_vae"), placement.network("vocoder")
        mel = audio_codec.decode_mel(vae, latents.to(vae.latents_mean.device))
        pieces = list(audio_codec.decode_stream(vae, vocoder, lambda start, stop: latents[start:stop], len(latents)))
    check("audio_decode", {"mel": mel, "waveform": torch.cat(pieces, dim=1)[None]})


def test_audio_encode(pipe):
    waveform = STORED["audio_encode.waveform"].view(2, -1)
    with on_device(pipe, "encode") as (placement, _):
        latents = audio_codec.encode(placement.network("audio_vae"), waveform)
    mel = audio_codec.log_mel(waveform, CASES["audio_encode"]["mel_bins"])
    check("audio_encode", {"log_mel": mel[None], "latent": audio_out(latents)})
