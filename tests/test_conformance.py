"""Lightricks' own numbers, through our loader, sampler, chain and codecs.

LTXCHAIN_CONFORMANCE names another set of the same form.
"""

from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file

import ltxchain
from ltxchain.memory.phases import Phases
from ltxchain.model import audio_codec, embeds, sampler, transformer, video_codec
from ltxchain.model.denoiser import Denoiser, Stage, audio_tokens, given, video_tokens
from ltxchain.placement.planner import Job
from ltxchain.progress import Progress
from ltxchain.render import chain
from ltxchain.track.windows import Geometry
from tests.checkpoints import CONFORMANCE, MANIFEST, formula

CASES = MANIFEST["cases"]
STORED = load_file(CONFORMANCE / "cases.safetensors")
PROMPT = CASES["text"]["prompt"]
AUDIO_CHANNELS = MANIFEST["model"]["metadata"]["config"]["audio_vae"]["model"]["params"]["ddconfig"]["z_channels"]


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
    return formula(name, **CASES[name.partition(".")[0]]["formula_inputs"][name])


# The cases have channels before time; ltxchain has them last.
def video_in(x):
    return x[0].permute(1, 2, 3, 0)


def video_out(x):
    return x.permute(3, 0, 1, 2)[None]


def audio_in(x):
    return x[0].transpose(0, 1).flatten(1)


def audio_out(x):
    return x.unflatten(1, (AUDIO_CHANNELS, -1)).transpose(0, 1)[None]


def check(case, outputs):
    for name, spec in CASES[case]["outputs"].items():
        got, expected = outputs[name.removeprefix(f"{case}.")].cpu(), STORED[name]
        assert list(got.shape) == spec["shape"], name
        got = got.flatten()[:: spec["stride"]] if "stride" in spec else got
        assert (got - expected).norm() / expected.norm() <= CASES[case]["tolerance"], name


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


def held(case, modality, convert):
    """A velocity case's start, its given latents and its mask."""
    start = convert(given_input(f"{case}.{modality}_start"))
    clean, mask = torch.zeros_like(start), torch.ones(len(start))
    if count := CASES[case][f"{modality}_prefix"]:
        clean[:count], mask[:count] = convert(given_input(f"{case}.{modality}_prefix")), 0
    if count := CASES[case][f"{modality}_suffix"]:
        clean[-count:], mask[-count:] = convert(given_input(f"{case}.{modality}_suffix")), 0
    return start, convert(given_input(f"{case}.{modality}_noise")), clean, mask


@pytest.mark.parametrize("piece_tokens", [None, 1])
@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("velocity")])
def test_velocity(pipe, case, piece_tokens):
    check_velocity(pipe, case, transformer.run_block, piece_tokens)


def check_velocity(pipe, case, run_block, piece_tokens=None):
    spec, device = CASES[case], pipe._studio.device
    video, audio, keyframes = held(case, "video", video_in), held(case, "audio", audio_in), ()
    latents = len(video[0])
    if spec["audio_frozen"]:
        audio = audio[0], audio[1], audio[0], torch.zeros(len(audio[0]))
    if "keyframe_frame" in spec:
        guide, noise = (video_in(given_input(f"{case}.{name}")) for name in ("keyframe", "keyframe_noise"))
        more = torch.zeros_like(guide), noise, guide, torch.tensor([1 - spec["keyframe_strength"]])
        video, keyframes = ([torch.cat(pair) for pair in zip(video, more, strict=True)], (spec["keyframe_frame"],))
    stage = Stage(*video[2:], *audio[2:], spec["fps"], keyframes, spec["audio_frozen"])

    sigma, givens = spec["sigma"], given(stage, device.torch)
    mixed = (
        givens[0].mix(*(video_tokens(x).to(device.torch) for x in video[:2]), sigma),
        givens[1].mix(*(audio_tokens(x).to(device.torch) for x in audio[:2]), sigma),
    )
    contexts = embeds.contexts(pipe.encode(PROMPT, progress=False), torch.float32, device.torch)
    with boarded(pipe, "denoise") as (placement, blocks):
        denoiser = Denoiser(placement.network("transformer"), blocks, None, device, run_block, piece_tokens)
        velocity = denoiser.velocity(contexts, stage)
        results = {"mixed": mixed, "velocity": velocity(mixed, sigma)}
        if "next_sigma" in spec:
            results["next"] = sampler.denoise(velocity, mixed, *givens, [sigma, spec["next_sigma"]])
    outputs = {}
    for name, (video, audio) in results.items():
        frames = video_out(video[0].unflatten(1, stage.video.shape[1:3]))
        outputs |= {f"video_{name}": frames[:, :, :latents], f"keyframe_{name}": frames[:, :, latents:]}
        outputs[f"audio_{name}"] = audio_out(audio[0, :, 0])
    check(case, outputs)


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
