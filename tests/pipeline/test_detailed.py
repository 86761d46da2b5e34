"""The detailed recipe through the whole chain, on the demo model in LTX-2.5's files."""

import numpy as np
import pytest

import ltxchain
from ltxchain import InputError, Track
from tests.support.casts import planner_for_16_gib, record_stages, write_lora, write_portrait
from tests.support.checkpoints import write_demo_as_25
from tests.support.media_files import tone, write_sound
from tests.support.outputs import RED, frames_of, same, sound_of

pytestmark = [pytest.mark.usefixtures("two_steps"), pytest.mark.filterwarnings("ignore:The picture")]

KEYS = {"size": "64x64", "window": 49, "overlap": 25}


@pytest.fixture(scope="module")
def pipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detailed")
    lora = write_lora(folder / "detail.safetensors", reference_downscale_factor="2")
    with ltxchain.load(**write_demo_as_25(folder), detail_lora=lora, device="cpu") as pipe:
        yield pipe


@pytest.fixture
def render(pipe, tmp_path):
    def render(track, name, **options):
        options = {"work": tmp_path / "w", "recipe": "detailed", "progress": False} | options
        return pipe.render(track, tmp_path / name, **options)

    return render


@pytest.mark.slow
def test_keyframes_a_soundtrack_a_draft_a_retake_and_an_upscale(pipe, render, tmp_path, monkeypatch):
    image = write_portrait(tmp_path / "ball.png", "red")
    track = Track(
        shots=[{"prompt": RED, "frames": 73, "image": image}],
        audio=write_sound(tmp_path / "song.wav", tone(300, 73 / 24)),
        keyframes=[{"at": 3, "image": image}],
        drift=0.5,
        **KEYS,
    )
    given = record_stages(monkeypatch)
    render(track, "draft.mkv", draft=True)
    render(track, "film.mkv")
    assert [call.stage.branches for call in given] == [(), (), ("detail",), ("detail",)]
    assert all(call.inputs.slots and call.inputs.frozen_audio for call in given)

    track = track.replace(retakes=[{"start": 1.4, "end": 1.6}])
    plan = pipe.plan(track, work=tmp_path / "w", recipe="detailed")
    assert (plan.recipe, plan.shots[0]["new"], plan.shots[0]["loras"]) == ("detailed", 1, ["detail.safetensors"])
    video = render(track, "large.mkv", upscale=2)
    assert len(given) == 4 + 2 + 3
    assert same(video, render(track, "fresh.mkv", upscale=2, work=tmp_path / "empty"))


@pytest.mark.slow
def test_a_new_sound_takes_one_stage_and_no_chunk_is_shared_with_the_plain_recipe(render, monkeypatch):
    track = Track(shots=[{"prompt": RED, "frames": 33}], **KEYS)
    film, given = render(track, "film.mkv"), record_stages(monkeypatch)
    video = render(track.replace(retakes=[{"start": 0.2, "end": 1, "only": "sound"}]), "sound.mkv")
    assert (
        {call.stage.shrink for call in given} == {2}
        and video.decoded_frames == 0
        and np.array_equal(frames_of(video), frames_of(film))
    )
    assert not np.array_equal(sound_of(video), sound_of(film))
    assert render(track, "plain.mkv", recipe=None).chunks[0]["reused_stages"] == 0


@pytest.mark.slow
def test_a_plan_prices_it():
    with planner_for_16_gib("ltx-2.5") as pipe:
        plain, detailed = (pipe.plan(size="960x544", seconds=9, recipe=recipe) for recipe in (None, "detailed"))
    assert detailed.fits and detailed.download_bytes - plain.download_bytes == pytest.approx(327e6, rel=0.01)
    assert 1.3 < detailed.shots[0]["teraflops"] / plain.shots[0]["teraflops"] < 2


def test_what_cannot_go_with_it_is_refused(pipe, demo):
    with pytest.raises(InputError, match="stages = 1"):
        pipe.plan(stages=1, recipe="detailed")
    with pytest.raises(InputError, match=r"is for LTX-2\.5"):
        demo.plan(recipe="detailed")
