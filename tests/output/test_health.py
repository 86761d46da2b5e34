"""Chunks that go wrong are stopped at, or measured and warned of."""

import pytest
import torch

import ltxchain
from ltxchain import LtxchainError, LtxchainWarning, Track
from ltxchain.demo import scenes
from ltxchain.model.denoiser import Denoiser
from ltxchain.output.figures import measure
from ltxchain.output.health import Chunk, Health
from ltxchain.track.windows import plan_runs
from tests.support.checkpoints import edited_demo
from tests.support.outputs import RED, SMALL, reused


def report(frames, **keys):
    """On three chunks, which start at frames 0, 121 and 217."""
    track = Track(shots=[{"prompt": RED, "frames": 313}], **keys)
    health = Health(track)
    for start in range(0, len(frames), 50):
        health.add(start, measure(frames[start : start + 50]))
    return health.report([Chunk(window, 0, False) for window in plan_runs(track)[0].windows])


@pytest.fixture
def clip():
    return scenes.draw_clip("red", "black", scenes.path(313))


@pytest.mark.filterwarnings("error")
def test_a_healthy_clip_brings_no_warning(clip):
    assert all(
        row["contrast"] > 30 and row["motion"] > 0.5 and row["jump"] < 1.5 and row["drift"] < 1 for row in report(clip)
    )


def test_a_flat_chunk(clip):
    clip[217:] = 20
    with pytest.warns(LtxchainWarning) as caught:
        assert report(clip)[2]["contrast"] == 0
    assert any("is flat from 9.04 s to 13.04 s. A retake" in str(warning.message) for warning in caught)


def test_frozen_chunks_are_one_range(clip):
    clip[121:] = clip[120]
    with pytest.warns(LtxchainWarning, match=r"is frozen from 5.04 s to 13.04 s\. "):
        assert [(row["motion"] == 0, row["faults"]) for row in report(clip)] == [
            (False, ""),
            *[(True, "is frozen")] * 2,
        ]


@pytest.mark.parametrize("style", [None, "35 mm film"])
def test_a_jump_at_a_join(clip, style):
    clip[217:] = scenes.draw_clip("red", "black", scenes.path(96, (0.2, 0.8)))
    with pytest.warns(LtxchainWarning, match=r"jumps at a join from 8.71 s to 9.38 s"):
        assert [row["jump"] > 3 for row in report(clip, style=style)] == [False, False, True]


def test_colour_drift(clip):
    for number, frame in enumerate(clip):
        frame[..., 2] += number // 4
    with pytest.warns(LtxchainWarning, match=r"has drifted in colour from 9.04 s to 13.04 s"):
        assert [round(row["drift"]) for row in report(clip)] == [0, 27, 51]


def test_chunks_that_were_not_delivered_have_no_figures(clip):
    track = Track(shots=[{"prompt": RED, "frames": 121}, {"prompt": RED, "frames": 96}])
    health = Health(track)
    health.add(121, measure(clip[121:217]))
    before, delivered = health.report([Chunk(window, 0, False) for window in plan_runs(track)[0].windows])
    assert [before[name] for name in ("contrast", "motion", "jump", "drift")] == [None] * 4
    assert delivered["contrast"] > 30 and delivered["motion"] > 0.5 and delivered["jump"] == 1


def tamper_with(monkeypatch, change):
    """Pass each window's number and its second stage's video latents to `change`."""
    denoise = Denoiser.denoise
    count = iter(range(100))

    def tampered(denoiser, stage, inputs, prompt, negative, earlier, *others):
        result = denoise(denoiser, stage, inputs, prompt, negative, earlier, *others)
        if earlier is not None:
            change(next(count), result.video)
        return result

    monkeypatch.setattr(Denoiser, "denoise", tampered)


@pytest.mark.usefixtures("two_steps_here")
def test_a_nan_stops_at_its_chunk_and_keeps_those_before(demo, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        tamper_with(patch, lambda number, latents: number == 1 and latents[-1, 0, 0].fill_(torch.nan))
        with pytest.raises(LtxchainError, match=r"Chunk 2 of shot 1 \(1.04 s to 1.71 s\) has non-finite"):
            demo.txt2vid(RED, tmp_path / "a.mp4", frames=57, **SMALL)
    assert not (tmp_path / "a.mp4").exists()
    video = demo.txt2vid(RED, tmp_path / "a.mp4", frames=57, **SMALL)
    assert reused(video) == [True, False, False] and [row["reused_stages"] for row in video.chunks] == [2, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tensor", "what"), [("vae.decoder.conv_out.conv.bias", "picture"), ("vocoder.vocoder.conv_pre.bias", "sound")]
)
@pytest.mark.usefixtures("two_steps_here")
def test_a_decoder_that_gives_nan_is_not_written_as_black(tmp_path, tensor, what):
    model = edited_demo(tmp_path / "m", lambda tensors, _: tensors[tensor].fill_(torch.nan))
    with pytest.raises(LtxchainError, match=f"decoded {what} is non-finite"):
        ltxchain.txt2vid(RED, tmp_path / "a.mp4", frames=9, **SMALL, model=model)


@pytest.mark.usefixtures("two_steps_here")
def test_a_flat_render_is_in_its_result(tmp_path):
    model = edited_demo(
        tmp_path / "m",
        lambda tensors, _: [t.zero_() for name, t in tensors.items() if name.startswith("vae.decoder.conv_out")],
    )
    with pytest.warns(LtxchainWarning):
        video = ltxchain.txt2vid(RED, tmp_path / "a.mp4", frames=9, **SMALL, model=model)
    assert video.chunks[0]["contrast"] == 0 and "is flat from 0.00 s to 0.38 s" in video.warnings[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
def test_the_drift_setting_pulls_a_drifting_chain_back(demo, tmp_path, monkeypatch):
    tamper_with(monkeypatch, lambda number, latents: latents[4:].add_(1.5 * (number % 2)))
    free, pulled = (
        demo.txt2vid(RED, tmp_path / f"{drift}.mp4", frames=217, drift=drift).chunks[1]["drift"] for drift in (0, 1)
    )
    assert free > 10 and pulled < free / 4
