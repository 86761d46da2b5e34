"""A cast through a whole render: what each chunk is given, and what an edit to a member costs."""

import numpy as np
import pytest
import torch
from PIL import Image

from ltxchain import InputError, Track
from ltxchain.chain.cast_media import CastMedia
from ltxchain.model import video_codec
from tests.support.casts import planner_for_16_gib, record_stages, write_lora, write_portrait, write_voice
from tests.support.media_files import tone, write_sound
from tests.support.outputs import RED, SMALL, frames_of, same, sound_of

pytestmark = [pytest.mark.usefixtures("two_steps"), pytest.mark.filterwarnings("ignore:The picture")]

SHOTS = [
    {"prompt": "@mara says 'Hello.'", "frames": 17},
    {"prompt": "it rolls on", "frames": 16},
    {"prompt": "@tower", "frames": 9, "join": "cut"},
    {"prompt": "@mara again", "frames": 9, "join": "cut"},
    {"prompt": RED, "frames": 9, "join": "cut"},
]


@pytest.fixture
def cast(tmp_path):
    images, voice = [write_portrait(tmp_path / "mara.png", "red")], write_voice(tmp_path / "mara.wav", 300)
    return {
        "mara": {"look": "a ball", "images": images, "voice": voice},
        "tower": {"look": "a round dot", "lora": write_lora(tmp_path / "tower.safetensors")},
    }


@pytest.fixture
def render(demo, tmp_path):
    def render(track, name="film.mkv", **options):
        return demo.render(track, tmp_path / name, **{"work": tmp_path / "w", "progress": False} | options)

    return render


def new_shots(video):
    return {chunk["shot"] for chunk in video.chunks if not chunk["reused"]}


@pytest.mark.slow
def test_each_chunk_has_only_its_own_sheet_voice_and_loras(demo, render, cast, tmp_path, monkeypatch):
    track = Track(shots=SHOTS, cast=cast, sheet_lora=write_lora(tmp_path / "sheet.safetensors"), **SMALL)
    given, encoded = record_stages(monkeypatch), []
    encode = video_codec.encode
    monkeypatch.setattr(video_codec, "encode", lambda vae, x, *rest: encoded.append(x) or encode(vae, x, *rest))
    render(track)

    own = (str(cast["tower"]["lora"]), 1.0)
    assert [call.stage.branches for call in given[:5]] == [("sheet", "voice"), (), (own,), ("sheet", "voice"), ()]
    assert [call.stage.branches for call in given[5:]] == [(), (), (own,), (), ()]
    assert [n for n, call in enumerate(given) if call.inputs.references] == [0, 3]
    assert [n for n, call in enumerate(given) if call.inputs.voice is not None] == [0, 3]
    assert [[tuple(frames.shape) for frames in pieces] for pieces in encoded] == [[(1, 32, 32, 3)]]

    shots = demo.plan(track).shots
    assert [shot["prompt"] for shot in shots] == [call.prompt for call in given[:5]]
    assert shots[0]["prompt"] == (
        "Reference sheet: a ball. Generated video: [VISUAL]: a ball says 'Hello.' [SPEECH]: Hello."
    )
    assert [(shot["cast"], shot["sheet"], shot["speaker"], len(shot["loras"])) for shot in shots[:3]] == [
        (["mara"], True, "mara", 2),
        ([], False, None, 0),
        (["tower"], False, None, 1),
    ]


@pytest.mark.slow
def test_changing_a_member_renders_its_shots_and_those_that_continue_them(demo, render, cast, tmp_path):
    def costs(shots):
        track = Track(shots=SHOTS, cast=cast, stages=1, **SMALL)
        assert {shot["shot"] for shot in demo.plan(track, work=tmp_path / "w").shots if shot["new"]} == shots
        video = render(track)
        assert new_shots(video) == shots
        return video

    costs({1, 2, 3, 4, 5})
    write_portrait(cast["mara"]["images"][0], "blue")
    costs({1, 2, 4})
    write_voice(cast["mara"]["voice"], 700)
    costs({1, 2, 4})
    cast["tower"]["look"] = "a small dot"
    costs({3})
    write_lora(cast["tower"]["lora"], 0.5)
    cast["unseen"] = {"look": "a wall"}
    video = costs({3})
    assert same(video, render(Track(shots=SHOTS, cast=cast, stages=1, **SMALL), "fresh.mkv", work=tmp_path / "empty"))


def test_a_lora_that_asks_for_it_sees_the_sheet_in_every_stage(demo, render, cast, tmp_path, monkeypatch):
    track, given = Track(shots=[SHOTS[3]], cast=cast, **SMALL), record_stages(monkeypatch)
    render(track, upscale=2)
    assert [call.inputs.references[0].latents.shape[1] for call in given] == [1, 2, 4]
    assert all("sheet" in call.stage.branches for call in given)
    usual = track.replace(sheet_lora=write_lora(tmp_path / "sheet.safetensors"))
    assert demo.plan(track).shots[0]["teraflops"] > demo.plan(usual).shots[0]["teraflops"]


def test_the_pauses_around_a_voice_are_left_out(render, tmp_path, monkeypatch):
    given, speech = record_stages(monkeypatch), tone(700, 1)
    for pause in 0.5, 4:
        quiet = np.zeros_like(tone(700, pause))
        voice = write_sound(tmp_path / "memo.flac", np.concatenate([quiet, speech, quiet], axis=-1))
        cast = {"mara": {"look": "a ball", "voice": voice}}
        render(Track(shots=[SHOTS[3]], cast=cast, **SMALL), draft=True, work=tmp_path / str(pause))
    assert len(given[0].inputs.voice) == 38  # 1.5 s
    torch.testing.assert_close(given[0].inputs.voice, given[1].inputs.voice)


def test_identity_guidance_at_0_leaves_its_pass_out(demo, cast):
    def teraflops(**keys):
        return demo.plan(Track(shots=SHOTS[:1], cast=cast, **SMALL, **keys), draft=True).shots[0]["teraflops"]

    assert teraflops() == teraflops(identity_guidance=2) == pytest.approx(2 * teraflops(identity_guidance=0))


@pytest.mark.slow
def test_a_draft_and_a_take_are_reused_by_the_film(demo, render, cast, tmp_path):
    track = Track(shots=[SHOTS[0], SHOTS[2]], cast=cast, **SMALL)
    render(track, draft=True)
    (seed,) = demo.takes(track, tmp_path / "takes", shot=2, n=1, work=tmp_path / "w", progress=False).videos
    video = render(track.replace(shots=[SHOTS[0], SHOTS[2] | {"seed": seed}]))
    assert [chunk["reused_stages"] for chunk in video.chunks] == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("has_voice", [False, True])
def test_a_retake_of_one_side_keeps_the_other_to_the_bit(demo, render, cast, tmp_path, has_voice):
    track = Track(shots=[{"prompt": "@mara" if has_voice else RED, "frames": 41}], cast=cast, **SMALL)
    before = render(track)

    def retaken(only):
        return track.replace(retakes=[{"start": 0.5, "end": 1, "only": only, "seed": 2}])

    assert demo.plan(retaken("sound"), output=tmp_path / "sound.mkv", work=tmp_path / "w").decoded_frames == 0
    video = render(retaken("sound"), "sound.mkv")
    assert video.decoded_frames == 0 and np.array_equal(frames_of(video), frames_of(before))
    assert not np.array_equal(sound_of(video), sound_of(before))

    video = render(retaken("picture"), "picture.mkv")
    assert np.array_equal(sound_of(video), sound_of(before))
    assert not np.array_equal(frames_of(video), frames_of(before))


def test_the_saved_sheet_is_what_the_model_sees(demo, render, cast, tmp_path, monkeypatch):
    cast["mara"]["images"].append(write_portrait(tmp_path / "tall.png", "green", (30, 90)))
    track = Track(shots=[SHOTS[3], SHOTS[4]], cast=cast, size="128x64")
    saved = demo.cast_sheet(track, tmp_path / "sheet.png", shot=1)
    seen, encode = [], video_codec.encode
    monkeypatch.setattr(video_codec, "encode", lambda vae, x, *rest: seen.extend(x) or encode(vae, x, *rest))
    render(track, draft=True, shots=1)
    assert torch.equal(seen[0][0], torch.tensor(np.array(Image.open(saved))) / 127.5 - 1)

    with pytest.raises(InputError, match="shot 2 has no sheet"):
        demo.cast_sheet(track, saved, shot=2)
    with pytest.raises(InputError, match="is also an input"):
        demo.cast_sheet(track, tmp_path / "tall.png", shot=1)


def test_an_image_that_is_saved_again_during_the_render_stops_it(render, cast, monkeypatch):
    encode = CastMedia._encode_sheet

    def saving(*arguments):
        write_portrait(cast["mara"]["images"][0], "yellow", (70, 70))
        return encode(*arguments)

    monkeypatch.setattr(CastMedia, "_encode_sheet", saving)
    with pytest.raises(InputError, match=r"mara\.png' changed during the render"):
        render(Track(shots=SHOTS[:1], cast=cast, **SMALL))


@pytest.mark.slow
def test_a_plan_counts_the_loras_to_download_and_knows_no_voice_for_2_5(cast):
    plain = Track(shots=[{"prompt": "@mara waves", "seconds": 5}], size="960x960")
    with planner_for_16_gib("ltx-2.3") as pipe:
        before, after = pipe.plan(plain), pipe.plan(plain.replace(cast=cast))
    assert after.fits and after.download_bytes - before.download_bytes == pytest.approx(2.47e9, rel=0.01)
    with planner_for_16_gib("ltx-2.5") as pipe, pytest.raises(InputError, match=r"no voice LoRA is known for LTX-2\.5"):
        pipe.plan(plain.replace(cast=cast))
