"""One prompt to one file, from Python."""

import base64
import errno
import shutil
import time
from fractions import Fraction
from unittest.mock import Mock

import av
import numpy as np
import pytest
import torch

import ltxchain
from ltxchain.model import text
from tests.support.checkpoints import edited_demo
from tests.support.outputs import GREEN, RED, SMALL, frames_of, loaded_units, phase_names, same, sound_of

pytestmark = pytest.mark.usefixtures("two_steps")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frames", "fps", "exact"),
    [(1, 24, 24), (2, 120, 120), (26, 23.976, Fraction(24000, 1001)), (60, 29.97, Fraction(30000, 1001)), (5, 1, 1)],
)
def test_exactly_the_frames_and_samples_asked_for(demo, tmp_path, frames, fps, exact):
    video = demo.txt2vid(RED, tmp_path / "a.mkv", frames=frames, fps=fps, **SMALL)
    assert (video.frames, video.fps, len(frames_of(video))) == (frames, float(exact), frames)
    assert sound_of(video).shape == (2, round(Fraction(frames * 48_000) / exact))
    assert [frame for chunk in video.chunks for frame in range(chunk["start"], chunk["end"])] == list(range(frames))
    assert [path.name for path in tmp_path.iterdir()] == ["a.mkv"]


def test_an_mp4_has_its_exact_rate_its_tags_and_its_sound(demo, tmp_path):
    video = demo.txt2vid(RED, tmp_path / "a.mp4", seconds=1, fps=23.976, **SMALL)
    with av.open(video.path) as container:
        picture, sound = container.streams.video[0], container.streams.audio[0]
        assert (picture.average_rate, picture.frames) == (Fraction(24000, 1001), 24)
        assert (picture.codec_context.name, picture.codec_context.colorspace, sound.codec_context.name) == (
            "h264",
            1,
            "aac",
        )


def test_a_size_off_the_grid_is_the_middle_of_a_larger_one(demo, tmp_path):
    cropped, whole = (demo.txt2vid(RED, tmp_path / f"{size}.mkv", frames=9, size=size) for size in ("100x50", "128x64"))
    assert (cropped.width, cropped.height) == (100, 50)
    assert np.array_equal(frames_of(cropped), frames_of(whole)[:, 7:57, 14:114])


@pytest.mark.slow
def test_defaults(demo, whole_recipe):
    video = demo.txt2vid(RED)
    assert (video.frames, video.fps, video.width, video.height, video.seed) == (120, 24, 128, 128, 0)
    assert video.path.exists() and video.warnings == []


def test_the_same_request_gives_the_same_bytes_whatever_the_global_state(demo, tmp_path):
    first = demo.txt2vid(RED, tmp_path / "a.mp4", frames=41, **SMALL)
    torch.manual_seed(5)
    state = torch.get_rng_state()
    second = ltxchain.txt2vid(RED, tmp_path / "b.mp4", frames=41, **SMALL, model="demo", device="cpu")
    assert first.path.read_bytes() == second.path.read_bytes()
    assert torch.equal(state, torch.get_rng_state())


@pytest.fixture(scope="module")
def plain(demo, two_steps, tmp_path_factory):
    return demo.txt2vid(RED, tmp_path_factory.mktemp("plain") / "a.mkv", frames=41, **SMALL, keep_work=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"stages": 1}, {"window": 33}, {"overlap": 1}, {"drift": 1}, {"prompt": GREEN}]
)
def test_each_setting_reaches_the_picture(demo, plain, tmp_path, change):
    shutil.copytree(f"{plain.path}.work", tmp_path / "a.mkv.work")
    changed = demo.txt2vid(output=tmp_path / "a.mkv", **{"prompt": RED, "frames": 41, **SMALL} | change)
    assert not np.array_equal(frames_of(plain), frames_of(changed))


def test_phases_account_for_the_time_and_progress_reaches_its_end(demo, tmp_path, monkeypatch):
    """By the thread's own clock, which a slow disk or another program does not move."""
    monkeypatch.setattr("ltxchain.memory.phase_timer.time", Mock(perf_counter=time.thread_time))
    reports, start = [], time.thread_time()
    video = demo.txt2vid(RED, tmp_path / "a.mp4", frames=57, **SMALL, progress=lambda *report: reports.append(report))
    whole = time.thread_time() - start
    assert [name for name in phase_names(video) if name != "load"] == ["plan", "text", "denoise", "decode"]
    assert 0.9 * whole < sum(phase["seconds"] for phase in video.phases) <= whole
    denoising = [done / total for label, done, total in reports if label == "Denoising"]
    assert denoising == sorted(denoising) and (denoising[0], denoising[-1], len(denoising)) == (0, 1, 1 + 3 * 2)


def test_saved_embeddings_need_neither_gemma_nor_the_connectors(demo, tmp_path):
    demo.encode(f"  {RED}\n").save(tmp_path / "red.safetensors")
    embeds = ltxchain.ConnectorEmbeds.load(tmp_path / "red.safetensors")
    assert embeds.prompt == RED
    embeds.video.zero_()
    with pytest.raises(AttributeError):
        embeds.video = None
    with ltxchain.load("demo", text_encoder=tmp_path / "no-such-folder", device="cpu") as pipe:
        video = pipe.txt2vid(connector_embeds=embeds, output=tmp_path / "a.mkv", frames=41, **SMALL)
        assert not any(part in ("gemma", "projections") or "connector" in part for part, _ in loaded_units(pipe))
    assert "text" not in phase_names(video)
    assert same(video, demo.txt2vid(RED, tmp_path / "b.mkv", frames=41, **SMALL))


def test_a_retake_has_its_own_prompt_beside_given_embeddings(demo, tmp_path):
    request = {"frames": 41, **SMALL, "retakes": [{"start": 0.5, "end": 1, "prompt": GREEN}]}
    given = demo.txt2vid(connector_embeds=demo.encode(RED), output=tmp_path / "a.mkv", **request)
    assert same(given, demo.txt2vid(RED, tmp_path / "b.mkv", **request))


def test_gemma_runs_once_on_the_real_tokens(demo, tmp_path, monkeypatch):
    seen, hidden_states = [], text.hidden_states
    monkeypatch.setattr(text, "hidden_states", lambda g, x, rest: (seen.extend(x), hidden_states(g, x, rest))[1])
    assert len(demo.txt2vid(RED, tmp_path / "a.mp4", frames=57, **SMALL).chunks) == 3
    assert [x.shape[1] for x in seen] == [1 + len(RED.split())]


def test_foreign_or_damaged_embeddings_are_refused(demo, tmp_path):
    other = edited_demo(tmp_path / "m", lambda tensors, _: tensors["model.diffusion_model.proj_out.weight"].mul_(2))
    embeds = demo.encode(RED)
    with pytest.raises(ltxchain.InputError, match="made with another model"):
        ltxchain.txt2vid(connector_embeds=embeds, output=tmp_path / "a.mp4", model=other)
    with pytest.raises(ltxchain.InputError, match="does not hold embeddings"):
        ltxchain.ConnectorEmbeds.load(other)
    embeds.save(tmp_path / "e")
    whole = (tmp_path / "e").read_bytes()
    for content, message in [
        (whole[:-4] + b"abcd", "is damaged"),
        (whole.replace(b'version": "1', b'version": "9'), "Upgrade"),
    ]:
        (tmp_path / "e").write_bytes(content)
        with pytest.raises(ltxchain.InputError, match=message):
            ltxchain.ConnectorEmbeds.load(tmp_path / "e")


@pytest.mark.parametrize(
    ("arguments", "argument"),
    [
        ({"prompt": " "}, "prompt"),
        ({"prompt": None}, "prompt"),
        ({"prompt": "red " * 1024}, "prompt"),
        ({"prompt": "x" * 2_000_000}, "prompt"),
        ({"size": "0x0"}, "size"),
        ({"size": "4098x64"}, "size"),
        ({"size": "63x64"}, "size"),
        ({"seconds": 0}, "seconds"),
        ({"seconds": 14_401}, "seconds"),
        ({"secnods": 5}, "secnods"),
        ({"output": "/no/such/folder/a.mp4"}, "output"),
        ({"output": "a.avi"}, "output"),
        ({"precision": "int3"}, "precision"),
        ({"precison": "int8"}, "precison"),
        ({"vram": 16}, "vram"),
        ({"device": "cuda:99"}, "device"),
        ({"device": "toaster"}, "device"),
        ({"pin": "no"}, "pin"),
        ({"connector_embeds": 5, "prompt": None}, "connector_embeds"),
    ],
)
def test_bad_input_is_one_line_before_anything_loads(tmp_path, monkeypatch, arguments, argument):
    monkeypatch.setattr("ltxchain.placement.weights.Weights.stage", None)
    with pytest.raises(ltxchain.InputError) as refusal:
        ltxchain.txt2vid(**{"prompt": RED, "output": tmp_path / "a.mp4", "model": "demo"} | arguments)
    assert refusal.value.argument == argument
    assert "\n" not in str(refusal.value) and len(str(refusal.value)) < 300
    assert not list(tmp_path.iterdir())


def test_the_longest_prompt_is_taken(demo):
    assert demo.encode("red " * 1023).video.shape[1] == 1024


def test_an_existing_file_survives_a_failure_and_is_replaced_on_success(demo, tmp_path, monkeypatch):
    output = tmp_path / "a.mp4"
    output.write_bytes(b"precious")
    with monkeypatch.context() as patch:
        patch.setattr("ltxchain.output.reel.join_pieces", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
        with pytest.raises(ltxchain.LtxchainError, match="No space left"):
            demo.txt2vid(RED, output, frames=25, **SMALL)
    assert output.read_bytes() == b"precious"
    assert len(frames_of(demo.txt2vid(RED, output, frames=25, **SMALL))) == 25


def test_a_result_shows_itself_in_a_notebook(demo, tmp_path):
    video = demo.txt2vid(RED, tmp_path / "<b>.mp4", frames=9, **SMALL)
    page = video._repr_html_()
    assert f"data:video/mp4;base64,{base64.b64encode(video.path.read_bytes()).decode()}" in page and "<b>" not in page
    assert "data:image/png;base64,iVBOR" in demo.txt2vid(RED, tmp_path / "a.mkv", frames=9, **SMALL)._repr_html_()


def test_a_closed_pipeline_says_so():
    pipe = ltxchain.load("demo")
    pipe.close()
    pipe.close()
    with pytest.raises(ltxchain.InputError, match="closed"):
        pipe.encode(RED)


def test_a_render_inside_inference_mode_leaves_the_pipeline_usable(tmp_path):
    with ltxchain.load("demo") as pipe:
        with torch.inference_mode():
            first = pipe.txt2vid(RED, tmp_path / "a.mkv", frames=9, **SMALL)
        assert same(first, pipe.txt2vid(RED, tmp_path / "b.mkv", frames=9, **SMALL))
