"""One more stage on a finished film."""

import numpy as np
import pytest

import ltxchain
from ltxchain import InputError, Track
from ltxchain.chain import inputs
from ltxchain.cli.tables import plan_summary
from tests.support.casts import planner_for_16_gib, record_stages, write_portrait
from tests.support.media_files import write_clip
from tests.support.outputs import BLUE, RED, SMALL, frames_of, same

pytestmark = [pytest.mark.usefixtures("two_steps"), pytest.mark.filterwarnings("ignore:The picture")]


@pytest.mark.slow
@pytest.mark.usefixtures("whole_recipe")
def test_one_stage_upscaled_is_two_stages_at_twice_the_size(tmp_path):
    track = Track(shots=[{"prompt": RED, "frames": 41}], retakes=[{"start": 0.5, "end": 0.7}], **SMALL)
    with ltxchain.load("demo", device="cpu", precision="fp32") as pipe:
        upscaled = pipe.render(track.replace(stages=1), tmp_path / "a.mkv", upscale=2, progress=False)
        assert same(upscaled, pipe.render(track, tmp_path / "b.mkv", size="128x128", progress=False))


@pytest.mark.slow
def test_an_upscale_repeats_no_step_and_reads_the_pictures_again(demo, tmp_path, monkeypatch):
    image = write_portrait(tmp_path / "ball.png", "red", (120, 100))
    clip = write_clip(tmp_path / "clip.mkv", np.full((9, 100, 120, 3), 90, np.uint8))
    shots = [{"prompt": RED, "frames": 41, "image": image}, {"prompt": BLUE, "frames": 8, "join": "cut", "video": clip}]
    keys = {"keyframes": [{"at": 1.5, "image": image}], "retakes": [{"start": 0.5, "end": 0.7}], "drift": 0.5}
    track, asked = Track(shots=shots, **keys, **SMALL | {"size": "60x50"}), {"work": tmp_path / "w", "progress": False}
    film = demo.render(track, tmp_path / "film.mkv", **asked)

    plan = demo.plan(track, work=tmp_path / "w", upscale=2)
    assert (plan.width, plan.height, plan.upscale) == (120, 100, 2)
    assert "at 120x100, upscaled from 60x50, in" in plan_summary(plan)
    assert {(shot["state"], shot["why"]) for shot in plan.shots} == {("final", "upscales the film")}

    given, sizes, read_image = record_stages(monkeypatch), [], inputs.read_image
    monkeypatch.setattr(inputs, "read_image", lambda path, size, crf: sizes.append(size) or read_image(path, size, crf))
    large = demo.render(track, tmp_path / "large.mkv", upscale=2, **asked)
    assert frames_of(large).shape == (49, 100, 120, 3) and sizes == [(120, 100)]
    assert [call.inputs.video.shape[1:3] for call in given] == [(4, 4)] * len(film.chunks)

    assert same(demo.render(track, tmp_path / "again.mkv", **asked), film) and len(given) == len(film.chunks)
    assert same(demo.render(track, tmp_path / "fresh.mkv", upscale=2, progress=False), large)


@pytest.mark.slow
def test_a_plan_prices_the_stage_at_the_real_size():
    with planner_for_16_gib("ltx-2.3") as pipe:
        film, large = (pipe.plan(size="960x576", seconds=5, upscale=upscale) for upscale in (1, 2))
        whole, draft = (pipe.plan(size="1920x1152", seconds=5, draft=draft) for draft in (False, True))
    assert large.fits and large.precision == film.precision and large.download_bytes == film.download_bytes
    added, stage_2 = (a.shots[0]["teraflops"] - b.shots[0]["teraflops"] for a, b in ((large, film), (whole, draft)))
    assert added == pytest.approx(stage_2)


def test_an_upscale_past_the_largest_size_is_refused(demo):
    with pytest.raises(InputError, match="would make this film 4100x128"):
        demo.plan(size="2050x64", upscale=2)
