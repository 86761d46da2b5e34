"""Guided sampling through the chain: drafts, resuming, retakes, negative prompts, streaming and memory."""

import pytest
import torch
from safetensors.torch import save_file

import ltxchain
from ltxchain.demo.configs import VIDEO_WIDTH
from ltxchain.model.denoiser import Denoiser
from tests.support import second_device
from tests.support.checkpoints import write_sparse
from tests.support.media_files import numbered, tone, write_clip, write_sound
from tests.support.outputs import BLUE, GREEN, RED, SMALL, reused, same
from tests.support.weightless import peaks_of, weightless

# The demo model is not trained for this schedule, so its pictures are poor.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The picture is")]
GUIDED = {"steps": 2, "seed": 1, "scales": {"stg_blocks": [2]}, **SMALL}


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    path, generator = tmp_path_factory.mktemp("lora") / "distilled.safetensors", torch.Generator().manual_seed(0)
    shapes = {"A": (2, VIDEO_WIDTH), "B": (VIDEO_WIDTH, 2)}
    layer = "diffusion_model.transformer_blocks.1.attn1.to_v"
    save_file({f"{layer}.lora_{n}.weight": 0.05 * torch.randn(s, generator=generator) for n, s in shapes.items()}, path)
    return {"model": "demo", "recipe": "guided", "distilled_lora": path, "device": "cpu", "precision": "fp32"}


@pytest.fixture(scope="module")
def guided(options):
    with ltxchain.load(**options) as pipeline:
        yield pipeline


def two_shots(negative=GREEN, **keys):
    shots = [{"prompt": RED, "frames": 25}, {"prompt": BLUE, "frames": 16, "negative_prompt": negative}]
    return ltxchain.Track(shots=shots, **GUIDED, **keys)


@pytest.mark.slow
def test_a_draft_is_finished_and_revised_without_doing_anything_twice(guided, tmp_path):
    output = tmp_path / "a.mkv"
    guided.render(two_shots(), output, draft=True)
    assert [chunk["reused_stages"] for chunk in guided.render(two_shots(), output).chunks] == [1, 1]
    revised = two_shots(RED, retakes=[{"start": 0.4, "end": 0.6, "seed": 2}])
    video = guided.render(revised, output)
    assert reused(video) == [True, False, False]
    assert same(video, guided.render(revised, tmp_path / "fresh.mkv"))
    assert reused(guided.render(two_shots(guidance=2), output)) == [False, False]


def test_an_empty_negative_prompt_is_not_the_default(guided, tmp_path):
    default, empty = (
        guided.txt2vid(RED, tmp_path / f"{name}.mkv", frames=1, stages=1, negative_prompt=negative, **GUIDED)
        for name, negative in (("default", None), ("empty", ""))
    )
    assert not same(default, empty)


def test_what_plays_no_part_renders_nothing_again(guided, tmp_path):
    sound = write_sound(tmp_path / "a.wav", tone(440, 9 / 24))

    def track(negative, audio=sound, **scales):
        keys = GUIDED | {"stages": 1, "guidance": 1, "scales": {"stg": 0, "stg_blocks": [2]} | scales}
        return ltxchain.Track(shots=[{"prompt": RED, "frames": 9}], audio=audio, negative_prompt=negative, **keys)

    def is_reused(track):
        return reused(guided.render(track, tmp_path / "a.mkv")) == [True]

    assert not is_reused(track(GREEN))
    assert is_reused(track(BLUE, audio_guidance=2, stg_blocks=[1]))
    assert is_reused(track(GREEN, stg=2, stg_blocks=[]))
    assert not is_reused(track(GREEN, stg=2))
    assert not is_reused(track(GREEN, None))
    assert not is_reused(track(GREEN, None, audio_guidance=2))


def test_a_negative_prompt_that_is_too_long_is_named(guided):
    long = "red " * 1100
    for track, place in (
        (two_shots(long), ("shot", 2, "negative_prompt")),
        (two_shots(negative_prompt=long), (None, None, "negative_prompt")),
    ):
        with pytest.raises(ltxchain.InputError, match=r"negative_prompt is too long\. .* 1,101 tokens") as refusal:
            guided.plan(track)
        assert (refusal.value.argument, refusal.value.place) == ("negative_prompt", place)


@pytest.mark.slow
def test_a_streamed_guided_step_uploads_what_a_plain_one_does(options, guided, tmp_path, monkeypatch):
    uploads, denoise = [], Denoiser.denoise

    def counting(denoiser, stage, *arguments):
        before = denoiser.device.uploaded_bytes
        result = denoise(denoiser, stage, *arguments)
        uploads.append((len(stage.guidance_for(4).passes), (denoiser.device.uploaded_bytes - before) / stage.steps))
        return result

    monkeypatch.setattr(Denoiser, "denoise", counting)
    second_device.new_ledger()
    with ltxchain.load(**options | {"device": second_device.NAME}, residency="streamed") as pipe:
        streamed = pipe.render(two_shots(), tmp_path / "streamed.mkv")
    monkeypatch.undo()
    assert same(streamed, guided.render(two_shots(), tmp_path / "resident.mkv"))
    # Each stage's second window, since the first also fills the stream.
    (passes, guided_bytes), (plain_passes, plain_bytes) = uploads[1::2]
    assert (passes, plain_passes) == (4, 1)
    assert guided_bytes == plain_bytes > 0


@pytest.mark.slow
def test_the_forecast_covers_four_passes_with_a_reference(real_files, tmp_path):
    layer, lora = "diffusion_model.transformer_blocks.1.attn1.to_v", tmp_path / "ic.safetensors"
    factors = {f"{layer}.lora_A.weight": torch.empty(2, 4096), f"{layer}.lora_B.weight": torch.empty(4096, 2)}
    write_sparse(lora, factors, {"reference_downscale_factor": "2"})
    shot = {"prompt": "a", "frames": 121, "reference": write_clip(tmp_path / "a.mkv", numbered(121, (384, 384)))}
    track = ltxchain.Track(shots=[shot], size="768x768", stages=1, negative_prompt="b")
    with weightless(real_files, "16GiB", "bf16", every_block=True, recipe="guided", ic_lora=lora) as (pipe, _):
        plan, peaks = pipe.plan(track), peaks_of(pipe.render(track, tmp_path / "out.mkv", progress=False))
    ratios = {phase["name"]: phase["vram_bytes"] / peaks[phase["name"]] for phase in plan.phases}
    assert min(ratios.values()) >= 1 and ratios["denoise"] <= 1.2, ratios
