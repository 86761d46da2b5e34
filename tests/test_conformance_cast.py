"""Lightricks' and ID-LoRA's numbers for a sheet, a voice and one redone modality, through our own code.

LTXCHAIN_CONFORMANCE_CAST names another set of the same form.
"""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
import torch
from PIL import Image

import ltxchain
from ltxchain import recipe
from ltxchain.chain.cast_media import CastMedia
from ltxchain.media.cast_sheet import ready_sheet, stretched
from ltxchain.model import video_codec
from ltxchain.model.window import Guide
from tests.support.casts import write_voice
from tests.support.checkpoints import DATA
from tests.support.conformance import Cases, audio_in, denoiser_of, on_device, video_out

CASES = Cases.read(Path(os.environ.get("LTXCHAIN_CONFORMANCE_CAST") or DATA / "conformance-cast"))
STEPS = [case for case in CASES.named("") if "sigma" in CASES[case]]
CHAINS = [case for case in CASES.named("") if "windows" in CASES[case]]
STAGES = [case for case in CASES.named("only_") if case not in STEPS]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def pipe_for(request, tmp_path_factory):
    """Gives the pipeline for a case, with its LoRA at its strength."""
    files, pipes = CASES.write_files(tmp_path_factory.mktemp("conformance-cast")), {}

    def load(case):
        spec = CASES[case]
        lora = {spec["lora"]: (files[spec["lora"]], spec["lora_strength"])} if "lora" in spec else {}
        if (key := str(lora)) not in pipes:
            parts = {"model": files["model"], "text_encoder": files["gemma"], "upsampler": files["upsampler"]}
            pipes[key] = opened.enter_context(ltxchain.load(**parts, **lora, device=request.param, precision="fp32"))
        return pipes[key]

    with ExitStack() as opened:
        yield load


def test_every_case_has_a_test():
    assert set(CASES.named("")) == {*STEPS, *CHAINS, *STAGES, "sheet_fit"}


def test_fit(pipe_for):
    spec = CASES["sheet_fit"]
    image, size = Image.fromarray(CASES.pixels("sheet_fit", "sheet_image")), (spec["width"], spec["height"])
    # A render fits a sheet straight to the frame's own shorter side.
    is_usual = spec["short_side"] == min(size)
    pixels = ready_sheet(image, size) if is_usual else stretched(image, size, spec["short_side"])
    frame = torch.from_numpy(pixels)[None] / 127.5 - 1
    with on_device(pipe_for("sheet_fit"), "encode") as (placement, _):
        sheet = Guide.sheet(video_codec.encode(placement.network("vae"), [frame]), spec["frames"] // 8 + 1)
    CASES.check("sheet_fit", {"pixels": video_out(frame), "latent": video_out(sheet.latents)})


@pytest.mark.parametrize("case", STEPS)
def test_step(pipe_for, case):
    pipe, spec = pipe_for(case), CASES[case]
    prompt = pipe.encode(spec["prompt"], progress=False)
    negative = pipe.encode(spec["negative_prompt"], progress=False) if "negative_prompt" in spec else None
    with denoiser_of(pipe, branches=[spec["lora"].removesuffix("_lora")] if "lora" in spec else ()) as denoiser:
        CASES.check_step(case, denoiser, prompt, negative)


@pytest.mark.parametrize("case", STAGES)
def test_one_modality(pipe_for, case):
    pipe, spec = pipe_for(case), CASES[case]
    old_take, inputs = CASES.window(case)
    redo = recipe.for_sound_only if spec["video_frozen"] else recipe.for_picture_only
    stage = redo(recipe.Stage(1, tuple(*spec["sigmas"])))
    prompt = pipe.encode(spec["prompt"], progress=False)
    with denoiser_of(pipe) as denoiser:
        result = denoiser.denoise(stage, inputs, prompt, None, None, partial(CASES.noise, case, ""))
    CASES.check(case, {"video": video_out(result.video), "audio": CASES.audio_out(result.audio)})
    kept = "video" if spec["video_frozen"] else "audio"
    assert torch.equal(getattr(result, kept), getattr(old_take, kept))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:shot 1 has a voice")
@pytest.mark.parametrize("case", CHAINS)
def test_chain(pipe_for, case, tmp_path, monkeypatch):
    spec = CASES[case]
    shot, keys = {"window": spec["frames"]}, {}
    if CASES.has(case, "sheet_image"):
        shot["sheet"] = tmp_path / "sheet.png"
        Image.fromarray(CASES.pixels(case, "sheet_image")).save(shot["sheet"])
    else:  # The case gives its voice as latents.
        monkeypatch.setattr(CastMedia, "voice", lambda *_: audio_in(CASES.input(case, "voice")))
        shot["speaker"] = "baker"
        keys["cast"] = {"baker": {"look": "a baker", "voice": write_voice(tmp_path / "voice.wav", 220)}}
        keys["identity_guidance"] = spec["identity_scale"]
    CASES.check_chain(case, pipe_for(case), spec["prompt"], tmp_path, monkeypatch, shot, **keys)
