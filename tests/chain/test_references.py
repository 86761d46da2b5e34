"""Reference video through the chain: which frames a window gets, what an edit redoes, and what is refused."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import ltxchain
from ltxchain.base.errors import InputError
from ltxchain.chain.references import References
from ltxchain.checkpoint.locations import DEMO_IC_LORA
from ltxchain.demo import scenes
from ltxchain.model import video_codec
from ltxchain.track.windows import Geometry, plan_runs
from tests.support.checkpoints import checkpoint_of
from tests.support.conformance import write_lossless
from tests.support.media_files import flat, numbered, numbers, write_image
from tests.support.outputs import BLUE, RED, SMALL, frames_of, reused, same


@pytest.fixture(scope="module")
def following():
    with ltxchain.load("demo", ic_lora="demo", device="cpu") as pipeline:
        yield pipeline


def figure_of_eight(frames):
    time = np.arange(frames)[:, None]
    return 0.5 + 0.3 * np.sin(time * [0.05, 0.1] + [1, 0])


def ball_clip(path, positions, size=(64, 64)):
    return write_lossless(path, scenes.draw_clip("green", "black", positions, size))


KEYS = SimpleNamespace(reference=lambda *parts: repr(parts))


class Shelf(dict):
    has = dict.__contains__


@pytest.fixture
def seen(monkeypatch):
    """Gives each window's guides, whose latents are stood in for by the last frame of each eight."""

    def encode(vae, pieces, portion_bytes):
        return torch.stack([(piece[-1] + 1) * 127.5 for piece in pieces])

    def guides(track, geometry=None, factor=1):
        store, windows = Shelf(), [(run, window) for run in plan_runs(track) for window in run.windows]
        references = References(track, geometry or Geometry((64, 64), (1,)), factor, KEYS, store)
        for make in references.missing(windows):
            store |= make(SimpleNamespace(vae=None, portion_bytes=0))
        return [references.guides(*each) for each in windows]

    monkeypatch.setattr(video_codec, "encode", encode)
    return guides


def spelt(guides):
    """For each window, its guide's first span and the numbers of its frames."""
    return [(each[0].spans[0], numbers(each[0].latents.numpy())) if each else None for each in guides]


def test_a_reference_starts_with_its_shot_and_holds_its_last_frame(seen, tmp_path):
    clip = write_lossless(tmp_path / "numbers.mkv", numbered(60, (64, 64)))
    shots = [
        {"prompt": RED, "frames": 41, "reference": clip},
        {"prompt": RED, "frames": 16},
        {"prompt": RED, "frames": 14, "reference": clip},
        {"prompt": RED, "frames": 17, "reference": clip, "join": "cut"},
    ]
    assert spelt(seen(ltxchain.Track(shots=shots, stages=1, **SMALL))) == [
        ((0, 1), [0, 8, 16, 24]),
        ((9, 17), [32, 40]),
        None,
        ((9, 17), [7, 13]),
        ((0, 1), [0, 8, 16]),
    ]


def test_a_reference_covers_a_start_image_but_not_footage_or_what_a_retake_keeps(seen, tmp_path):
    clip = write_lossless(tmp_path / "numbers.mkv", numbered(60, (64, 64)))
    image = write_image(tmp_path / "a.png", flat((9, 9, 9), (64, 64)))

    def last(frames, retakes=(), **opening):
        shot = {"prompt": RED, "frames": frames, "reference": clip, **opening}
        return spelt(seen(ltxchain.Track(shots=[shot], retakes=retakes, stages=1, **SMALL)))[-1]

    assert last(17, image=image) == ((0, 1), [0, 8, 16])
    assert last(16, video=clip) == ((9, 17), [7, 15])
    assert last(57, [{"start": 25 / 24, "end": 33 / 24}]) == ((9, 17), [32])


def test_a_size_off_the_grid_keeps_the_picture_where_it_is_cropped_from(seen, tmp_path):
    clip = ball_clip(tmp_path / "ball.mkv", [(0.3, 0.6)], (192, 160))
    track = ltxchain.Track(shots=[{"prompt": RED, "frames": 1, "reference": clip}], size=(192, 160))
    geometry = Geometry((192, 160), (2, 1), reference_factor=2)
    [(guide,)] = seen(track, geometry, factor=2)
    assert geometry.canvas == (256, 256) and guide.latents.shape == (1, 64, 64, 3)
    ball = scenes.find_ball(guide.latents[0].round().byte().numpy())
    assert (256 * ball.x, 256 * ball.y) == pytest.approx((32 + 0.3 * 192, 48 + 0.6 * 160), abs=1.5)


def test_a_reference_that_changes_before_it_is_encoded_is_not_stored(tmp_path, monkeypatch):
    clip = ball_clip(tmp_path / "ball.mkv", figure_of_eight(9))
    track = ltxchain.Track(shots=[{"prompt": RED, "frames": 9, "reference": clip}], stages=1, **SMALL)
    [run] = plan_runs(track)
    [make] = References(track, Geometry((64, 64), (1,)), 1, KEYS, Shelf()).missing([(run, run.windows[0])])
    ball_clip(clip, figure_of_eight(9)[::-1])
    monkeypatch.setattr(video_codec, "encode", lambda vae, pieces, portion_bytes: torch.cat(list(pieces)))
    with pytest.raises(InputError, match=r"ball\.mkv' changed during the render, .* from frame 0\. .* MP4"):
        make(SimpleNamespace(vae=None, portion_bytes=0))


def test_what_cannot_work_is_refused_before_any_work(demo, following, tmp_path):
    clip, output = ball_clip(tmp_path / "ball.mkv", figure_of_eight(24)), tmp_path / "a.mkv"
    with pytest.raises(InputError, match="no effect without an IC-LoRA"):
        demo.txt2vid(RED, output, frames=9, reference=clip)
    with pytest.raises(InputError, match="no shot has a reference"):
        following.txt2vid(RED, output, frames=9)
    with pytest.raises(InputError, match=r"lasts 1\.00 s \(24 frames at 24 fps\), but the shot lasts 1\.04 s"):
        following.txt2vid(RED, output, frames=25, reference=clip)
    assert list(tmp_path.iterdir()) == [clip]


def test_an_ic_lora_that_is_given_as_a_plain_one_is_warned_of():
    with pytest.warns(ltxchain.LtxchainWarning, match="is an IC-LoRA, but is given as a plain LoRA"):
        checkpoint_of("demo", loras=[(str(DEMO_IC_LORA), 1.0)])


@pytest.mark.slow
def test_the_ball_follows_its_reference_over_three_chunks(following, tmp_path):
    path = figure_of_eight(121 + 2 * 96)
    clip = ball_clip(tmp_path / "path.mkv", path, (128, 128))
    video = following.txt2vid(BLUE, tmp_path / "a.mkv", frames=len(path), reference=clip, stages=1)
    balls = [scenes.find_ball(frame) for frame in frames_of(video)]
    assert len(video.chunks) == 3
    assert {(ball.colour, ball.background) for ball in balls} == {("blue", "white")}
    assert 128 * np.linalg.norm([(ball.x, ball.y) for ball in balls] - path, axis=1).max() <= 5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The picture is")  # The demo's encoder cannot read so small a reference.
def test_editing_a_reference_redoes_only_what_follows(following, tmp_path, two_steps_here):
    path = figure_of_eight(57)
    shots = [{"prompt": RED, "frames": 57, "reference": ball_clip(tmp_path / "path.mkv", path)}]
    track = ltxchain.Track(shots=shots, seed=1, **SMALL)
    following.render(track, tmp_path / "a.mkv", draft=True)
    assert [chunk["reused_stages"] for chunk in following.render(track, tmp_path / "a.mkv").chunks] == [1, 1, 1]

    path[44:50] = 0.25
    ball_clip(tmp_path / "path.mkv", path)
    edited = following.render(track, tmp_path / "a.mkv")
    assert reused(edited) == [True, True, False]
    assert same(edited, following.render(track, tmp_path / "fresh.mkv"))

    retaken = track.replace(retakes=[{"start": 1.1, "end": 1.3, "seed": 2}])
    assert reused(following.render(retaken, tmp_path / "a.mkv")) == [True, True, True, False]
