"""Lightricks' numbers for LTX-2.5, guidance and reference video, through our loader, sampler, chain and codecs.

LTXCHAIN_CONFORMANCE_2 names another set of the same form.
"""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch

import ltxchain
from ltxchain import recipe
from ltxchain.model import audio_codec, text, video_codec
from tests.support.checkpoints import DATA
from tests.support.conformance import Cases, audio_in, denoiser_of, on_device, video_in, video_out

FOLDER = Path(os.environ.get("LTXCHAIN_CONFORMANCE_2") or DATA / "conformance-2")
CASES = Cases.read(FOLDER)
MANIFEST = CASES.manifest
CHAINS = [case for case in MANIFEST["cases"] if "windows" in CASES[case]]
STEPS = [case for case in MANIFEST["cases"] if "sigma" in CASES[case]]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return CASES.write_files(tmp_path_factory.mktemp("conformance-2"))


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def pipe_for(request, files):
    """Gives the pipeline for a case, with its model and its LoRA."""
    pipes = {}

    def load(case):
        spec = CASES[case]
        if case.startswith("ltx25"):
            options = {part: files[f"{part}_25"] for part in ("text_encoder", "video_vae", "audio_vae")}
            options["model"] = files["transformer_25"]
        else:
            options = {"model": files["model"], "text_encoder": files["gemma"]}
        if "lora" in spec:
            lora = files[spec["lora"]], spec["lora_strength"]
            options |= {"recipe": "guided", "distilled_lora": lora} if "guidance" in spec else {"ic_lora": lora}
        if (key := str(options)) not in pipes:
            pipe = ltxchain.load(**options, upsampler=files["upsampler"], device=request.param, precision="fp32")
            pipes[key] = opened.enter_context(pipe)
        return pipes[key]

    with ExitStack() as opened:
        yield load


def prompt_of(case):
    return CASES[case].get("prompt", CASES["ltx25_text"]["prompt"])


def test_every_case_has_a_test():
    assert set(MANIFEST["cases"]) == {*CHAINS, *STEPS, "ltx25_text", "ltx25_decode", "guided_schedule"}


def test_text(pipe_for, monkeypatch):
    pipe, states, hidden_states = pipe_for("ltx25_text"), [], text.hidden_states

    def recorded(*arguments):
        found = hidden_states(*arguments)
        states.extend(found)
        return found

    monkeypatch.setattr(text, "hidden_states", recorded)
    prompt = prompt_of("ltx25_text")
    assert pipe._model.checkpoint.tokenize(prompt) == CASES.stored["ltx25_text.token_ids"].flatten().tolist()
    encoded = pipe.encode(prompt, progress=False)
    outputs = {"hidden_states": states[0], "video_context": encoded.video, "audio_context": encoded.audio}
    CASES.check("ltx25_text", outputs)


def test_decode(pipe_for):
    video, audio = (
        video_in(CASES.input("ltx25_decode", "video_latent")),
        audio_in(CASES.input("ltx25_decode", "audio_latent")),
    )
    with on_device(pipe_for("ltx25_decode"), "decode") as (placement, _):
        pixels = torch.cat(list(video_codec.decode_stream(placement.network("vae"), video.split(2), 2**27)))
        networks = placement.network("audio_vae"), placement.network("vocoder")
        sound = list(audio_codec.decode_stream(*networks, lambda start, stop: audio[start:stop], len(audio)))
    CASES.check("ltx25_decode", {"pixels": video_out(pixels), "waveform": torch.cat(sound, dim=1)[None]})


@pytest.mark.slow
def test_schedule():
    sizes = CASES["guided_schedule"]["steps_and_tokens"]
    outputs = {f"sigmas_{steps}_{tokens}": torch.tensor(recipe.guided_sigmas(steps, tokens)) for steps, tokens in sizes}
    CASES.check("guided_schedule", outputs)


def test_the_defaults_are_the_official_ones(pipe_for):
    official, stage = MANIFEST["guided_defaults"], recipe.guided().stages[0]
    assert stage.sigmas == recipe.guided_sigmas(official["steps"], official["tokens"])
    scales = (recipe.ModalityScales(**official[modality]) for modality in ("video", "audio"))
    assert stage.guidance == recipe.Guidance(*scales, tuple(official["stg_blocks"]))
    assert pipe_for("guided_plain")._model.checkpoint.default_negative_prompt.startswith(official["negative_prefix"])


@pytest.mark.parametrize("case", STEPS)
def test_step(pipe_for, case):
    pipe, spec = pipe_for(case), CASES[case]
    prompt = pipe.encode(prompt_of(case), progress=False)
    negative = pipe.encode(spec["negative_prompt"], progress=False) if "negative_prompt" in spec else None
    if "lora" in spec:
        assert pipe._model.checkpoint.reference_factor == spec["reference_downscale_factor"]
    with denoiser_of(pipe, loras=("reference",) if "lora" in spec else ()) as denoiser:
        CASES.check_step(case, denoiser, prompt, negative)


@pytest.mark.slow
@pytest.mark.parametrize("case", CHAINS)
def test_chain(pipe_for, case, tmp_path, monkeypatch):
    CASES.check_chain(case, pipe_for(case), prompt_of(case), tmp_path, monkeypatch)
