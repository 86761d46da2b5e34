"""Films through the diffusion decoder, on a tiny LTX-2.5."""

import itertools

import numpy as np
import pytest

import ltxchain
from ltxchain import InputError, Track
from ltxchain.model import diffusion_stream
from tests.support import finish
from tests.support.media_files import quadrants, write_image
from tests.support.outputs import SMALL, frames_of, reused, same

pytestmark = pytest.mark.filterwarnings("ignore:The (picture|sound)")

REAL = {"model": "ltx-2.5", "ram": "64GiB", "device": "cuda"}


@pytest.fixture(scope="module")
def files(tmp_path_factory, two_steps):
    return finish.write_files(tmp_path_factory.mktemp("finish"))


@pytest.fixture(scope="module")
def pipe(files):
    with finish.load(files, diffusion_vae=files["diffusion_vae_25"]) as pipe:
        yield pipe


@pytest.fixture
def render(pipe, tmp_path):
    def render(track, name, pipe=pipe, **options):
        return pipe.render(track, tmp_path / name, **{"work": tmp_path / "w", "progress": False} | options)

    return render


@pytest.mark.slow
def test_changing_the_decoder_or_its_file_renders_no_chunk(files, pipe, render, tmp_path):
    image = write_image(tmp_path / "image.png", quadrants((64, 64)))
    track = Track(shots=[{"prompt": "a", "frames": 9, "image": image}], **SMALL)
    plain = render(track, "conv.mkv")
    plan = pipe.plan(track, work=tmp_path / "w", decoder="diffusion")
    assert (plan.decoder, plan.decoded_frames, plan.shots[0]["new"]) == ("diffusion", 9, 0)
    video = render(track, "diffusion.mkv", decoder="diffusion")
    assert reused(video) == [True] and not np.array_equal(frames_of(video), frames_of(plain))

    with finish.load(files, video_vae=files["diffusion_vae_25"]) as alone:
        again = render(track, "alone.mkv", alone)
        assert (reused(again), again.decoded_frames) == ([True], 0)
        assert same(render(track, "fresh.mkv", alone, work=tmp_path / "empty"), video)
        with pytest.raises(InputError, match="has only the diffusion decoder"):
            render(track, "refused.mkv", alone, decoder="conv")


@pytest.mark.slow
def test_a_trim_and_a_dissolve_show_the_same_frames_of_their_takes(pipe, render, tmp_path):
    first, second = ({"prompt": prompt, "frames": 13, "extent": "2+13+2", "join": "cut"} for prompt in "ab")
    track = Track(shots=[first, second], size="64x32", stages=1)
    before = frames_of(render(track, "cut.mkv", decoder="diffusion"))
    trimmed = first | {"skip": 3 / 24, "frames": 10}
    track = track.replace(shots=[trimmed, second | {"join": "dissolve", "transition": 4 / 24}])
    plan = pipe.plan(track, output=tmp_path / "edited.mkv", work=tmp_path / "w", decoder="diffusion")
    video = render(track, "edited.mkv", decoder="diffusion")
    assert (reused(video), video.decoded_frames) == ([True, True], plan.decoded_frames)
    frames = frames_of(video)
    assert np.array_equal(frames[:8], before[3:11]) and np.array_equal(frames[12:], before[15:])
    assert same(video, render(track, "fresh.mkv", decoder="diffusion", work=tmp_path / "empty"))


@pytest.mark.slow
def test_drafts_and_previews_keep_the_convolutional_decoder(render, tmp_path, monkeypatch):
    track, sizes = Track(shots=[{"prompt": "a", "frames": 9}], **SMALL), []
    stream = diffusion_stream.decode_stream
    monkeypatch.setattr(
        diffusion_stream, "decode_stream", lambda *given: sizes.append(given[1](0, 1).shape[1]) or stream(*given)
    )
    draft = render(track, "draft.mkv", draft=True, decoder="diffusion")
    assert render(track, "conv.mkv", draft=True).decoded_frames == 0 < draft.decoded_frames
    render(track, "film.mkv", decoder="diffusion", preview=tmp_path / "previews")
    assert sizes == [2] and len(list((tmp_path / "previews").glob("*.mp4"))) == 1


@pytest.mark.slow
def test_a_decode_resumes_at_its_piece_and_an_edit_keeps_the_other_pieces(render, tmp_path, monkeypatch):
    first, second = {"prompt": "a", "frames": 25, "seed": 1}, {"prompt": "b", "frames": 9, "seed": 2, "join": "cut"}
    track, stream = Track(shots=[first], **SMALL), diffusion_stream.decode_stream
    whole = render(track, "whole.mkv", decoder="diffusion", work=tmp_path / "empty")

    def interrupted(*given):
        yield from itertools.islice(stream(*given), 20)
        raise KeyboardInterrupt

    monkeypatch.setattr("ltxchain.chain.pieces.PIECE_FRAMES", 16)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(diffusion_stream, "decode_stream", interrupted)
        render(track, "film.mkv", decoder="diffusion")
    resumed = render(track, "film.mkv", decoder="diffusion")
    assert resumed.decoded_frames == 25 - 16 and same(resumed, whole)

    moved = Track(shots=[second | {"join": None}, first | {"join": "cut"}], **SMALL)
    edited = render(moved, "edited.mkv", decoder="diffusion")
    assert edited.decoded_frames == 9 and np.array_equal(frames_of(edited)[9:], frames_of(whole))


@pytest.mark.slow
def test_a_plan_prices_it_and_refuses_it_for_ltx_2_3():
    asked = REAL | {"size": "1920x1088", "vram": "12GiB"}
    plan = ltxchain.plan(Track(shots=[{"prompt": "a", "frames": 200}] * 3), **asked, decoder="diffusion", shots=[2])
    assert plan.fits and plan.decoded_frames == 200
    assert plan.phases[-1]["teraflops"] == pytest.approx(4.5 * (200 + 52), rel=0.01)  # It starts in mid-run.
    assert "decoder 'conv'" in ltxchain.plan(**asked | {"vram": "8GiB"}, decoder="diffusion").problem
    with pytest.raises(InputError, match=r"diffusion decoder is LTX-2\.5's"):
        ltxchain.plan(**asked | {"model": "ltx-2.3"}, decoder="diffusion")
