"""Lightricks' own numbers, through our loader, sampler, chain and codecs.

LTXCHAIN_CONFORMANCE names another set of the same form.
"""

from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file

import ltxchain
from ltxchain.memory.phases import Phases
from ltxchain.model import audio_codec, sampler, transformer, video_codec
from ltxchain.model.denoiser import Denoiser
from ltxchain.placement.planner import Job
from ltxchain.progress import Progress
from ltxchain.render import chain
from ltxchain.track.windows import Geometry
from tests.checkpoints import CONFORMANCE, MANIFEST, formula
from tests.conformance import Cases, audio_in, video_in, video_out

CASES = MANIFEST["cases"]
STORED = load_file(CONFORMANCE / "cases.safetensors")
PROMPT = CASES["text"]["prompt"]
SET = Cases(MANIFEST, STORED, formula)
check = SET.check
audio_out = SET.audio_out


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def pipe(request, conformance_files):
    with (
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ltxchain.load(**conformance_files, device=request.param, precision="fp32") as pipeline,
    ):
        yield pipeline


@contextmanager
def boarded(pipe, visit):
    """Yields the placement and the blocks, with that phase's weights on the device."""
    studio = pipe._studio
    plan = studio.plan(Job(Geometry((64, 64), 2), 1, 1, prompts=0, picture_frames=1, encodes_sound=True))
    with studio.working(plan, Phases(studio.device), Progress(lambda *_: None)):
        yield studio.placement, studio.placement.run(visit, lambda blocks: blocks)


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
    assert pipe._studio.checkpoint.tokenize(PROMPT) == STORED["text.token_ids"].flatten().tolist()
    encoded = pipe.encode(PROMPT, progress=False)
    check("text", {"video_context": encoded.video, "audio_context": encoded.audio})


@pytest.mark.parametrize("piece_tokens", [None, 1])
@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("velocity")])
def test_velocity(pipe, case, piece_tokens):
    check_velocity(pipe, case, transformer.run_block, piece_tokens)


def check_velocity(pipe, case, run_block, piece_tokens=None):
    prompt = pipe.encode(PROMPT, progress=False)
    with boarded(pipe, "denoise") as (placement, blocks):
        network = placement.network("transformer")
        SET.check_step(case, Denoiser(network, blocks, None, pipe._studio.device, run_block, piece_tokens), prompt)


@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("chain")])
def test_chain(pipe, case, tmp_path, monkeypatch):
    check_chain(pipe, case, tmp_path, monkeypatch)


def check_chain(pipe, case, tmp_path, monkeypatch):
    """A real render, with the case's noise. It has one window more, since the last gets extra audio."""
    spec, records = CASES[case], []
    stages = len(spec["sigmas"])
    assert [list(sigmas) for sigmas in sampler.SIGMAS[:stages]] == spec["sigmas"]

    def noise(window, stage, modality, shape):
        if window.index == spec["windows"]:
            return torch.zeros(shape)
        convert = video_in if modality == "video" else audio_in
        return convert(given_input(f"{case}.w{window.index}.s{stage + 1}.{modality}_noise"))

    put = chain.Store.put
    monkeypatch.setattr(chain, "seeded_noise", noise)
    monkeypatch.setattr(
        chain.Store, "put", lambda store, key, record: (records.append(record), put(store, key, record))
    )
    pipe.txt2vid(
        PROMPT,
        tmp_path / "chain.mkv",
        frames=spec["frames"] + spec["windows"] * (spec["frames"] - spec["overlap"]),
        size=(spec["width"], spec["height"]),
        fps=spec["fps"],
        window=spec["frames"],
        overlap=spec["overlap"],
        stages=stages,
        progress=False,
    )
    outputs = {}
    for number, record in enumerate(records):
        for prefix, stage in ((f"w{number}.s1", 0), (f"w{number}", stages - 1)):
            outputs[f"{prefix}.video"] = video_out(record[f"video.{stage}"])
            outputs[f"{prefix}.audio"] = audio_out(record[f"audio.{stage}"])
    check(case, outputs)


def test_upsample(pipe):
    with boarded(pipe, "denoise") as (placement, _):
        networks = placement.network("vae"), placement.network("upsampler")
        upsampled = video_codec.upsample(*networks, video_in(given_input("upsample.latent")))
    check("upsample", {"upsampled": video_out(upsampled)})


@pytest.mark.parametrize(("latents", "piece_bytes"), [(1, 1), (4, 2**27), (100, 2**16)])
def test_video_decode(pipe, latents, piece_bytes):
    pieces = video_in(given_input("video_decode.latent")).split(latents)
    with boarded(pipe, "decode") as (placement, _):
        pixels = torch.cat(list(video_codec.decode_stream(placement.network("vae"), pieces, piece_bytes)))
    check("video_decode", {"pixels": video_out(pixels)})


def test_video_encode(pipe):
    outputs = {}
    with boarded(pipe, "encode") as (placement, _):
        for frames in CASES["video_encode"]["frames"]:
            pieces = video_in(given_input(f"video_encode.pixels_{frames}")).tensor_split(list(range(1, frames, 8)))
            outputs[f"latent_{frames}"] = video_out(video_codec.encode(placement.network("vae"), pieces))
    check("video_encode", outputs)


def test_audio_decode(pipe):
    latents = audio_in(given_input("audio_decode.latent"))
    assert CASES["audio_decode"]["sample_rate"] == audio_codec.DECODER_RATE
    with boarded(pipe, "decode") as (placement, _):
        vae, vocoder = placement.network("audio_vae"), placement.network("vocoder")
        mel = audio_codec.decode_mel(vae, latents.to(vae.latents_mean.device))
        pieces = list(audio_codec.decode_stream(vae, vocoder, lambda start, stop: latents[start:stop], len(latents)))
    check("audio_decode", {"mel": mel, "waveform": torch.cat(pieces, dim=1)[None]})


def test_audio_encode(pipe):
    waveform = STORED["audio_encode.waveform"].view(2, -1)
    with boarded(pipe, "encode") as (placement, _):
        latents = audio_codec.encode(placement.network("audio_vae"), waveform)
    mel = audio_codec.log_mel(waveform, CASES["audio_encode"]["mel_bins"])
    check("audio_encode", {"log_mel": mel[None], "latent": audio_out(latents)})
