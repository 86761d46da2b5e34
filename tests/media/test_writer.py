"""The writer, and reading back what it wrote."""

import threading
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.media.frames import read_frames
from ltxchain.media.sound import read_sound
from ltxchain.media.writer import VideoWriter, available_encoders, check_output
from tests.support.media_files import RED, flat, numbered, numbers, tone

BOTH = pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])


def writer(path, size=(64, 48), fps=24, rate=48_000):
    return VideoWriter(path, size, Fraction(fps), rate)


def write(path, frames, sound=None, fps=24, rate=48_000, pieces=1):
    sound = np.zeros((2, round(len(frames) / fps * rate)), np.float32) if sound is None else sound
    with writer(path, frames.shape[2:0:-1], fps, rate) as video:
        for piece in zip(np.array_split(frames, pieces), np.array_split(sound, pieces, axis=1), strict=True):
            video.write(*piece)
        assert video.frames_written == len(frames)
    return path


def noise(count, size=(64, 48)):
    return np.random.default_rng(0).integers(0, 256, (count, size[1], size[0], 3), np.uint8)


def sound_of(path, rate=48_000):
    return np.hstack(list(read_sound(path, rate)))


def encoder_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("ltxchain-encoder")]


@pytest.mark.parametrize(("count", "size"), [(1, (2, 2)), (11, (66, 18)), (2, (4096, 2)), (2, (16, 16))])
def test_mkv_is_exact(tmp_path, count, size):
    frames, sound = noise(count, size), tone(440, count / 24 + 1e-4)
    path = write(tmp_path / "a.mkv", frames, sound, pieces=3)
    assert np.array_equal(read_frames(path), frames)
    assert_allclose(sound_of(path), sound, atol=2**-24, rtol=0)


@pytest.mark.parametrize(("count", "size"), [(1, (2, 2)), (5, (66, 18))])
def test_mp4_is_tagged_bt709_and_starts_fast(tmp_path, count, size):
    path = write(tmp_path / "a:%d.MP4", np.stack([flat(RED, size)] * count))
    with av.open(f"file:{path}") as container:
        assert [stream.codec_context.name for stream in container.streams] == ["h264", "aac"]
        frames = list(container.decode(video=0))
    first = frames[0]
    assert (len(frames), first.format.name, bytes(first.planes[0])[0]) == (count, "yuv420p", 63)
    assert (first.colorspace, first.color_primaries, first.color_trc, first.color_range) == (1, 1, 1, 1)
    assert_allclose(read_frames(path, [0])[0], flat(RED, size), atol=2)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


@BOTH
@pytest.mark.parametrize("fps", [Fraction(24000, 1001), Fraction(30000, 1001), Fraction(25, 2)])
def test_fractional_rates_are_exact(tmp_path, name, fps):
    path = write(tmp_path / name, numbered(30), fps=fps, rate=44_100, pieces=4)
    with av.open(path) as container:
        assert container.streams.video[0].average_rate == fps
    assert numbers(read_frames(path)) == list(range(30))
    assert sound_of(path, 44_100).shape[1] == round(30 / fps * 44_100)


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_mp4_sound_is_in_time_unbroken_and_full_band(tmp_path, rate):
    sound = (tone(440, 1, rate) + tone(12_000, 1, rate)) / 2
    path = write(tmp_path / "a.mp4", numbered(24), sound, rate=rate, pieces=24)
    assert_allclose(sound_of(path, rate)[:, 2048:-2048], sound[:, 2048:-2048], atol=0.03)


@pytest.mark.slow
@BOTH
def test_the_same_input_gives_the_same_bytes(tmp_path, name):
    moving = np.stack([np.roll(noise(1, (66, 50))[0], shift, axis=1) for shift in range(30)])
    files = set()
    for run in range(6):
        _ = [np.full(size, 40 * run, np.uint8) for size in range(100, 90_000, 300)]
        del _  # The encoder now gets memory with other leftovers in it.
        files.add(write(tmp_path / name, moving, tone(440, 1.25), pieces=3).read_bytes())
    assert len(files) == 1


def test_buffers_may_be_reused_and_loud_sound_clips(tmp_path):
    frame, loud = np.empty((1, 48, 64, 3), np.uint8), np.full((2, 2000), 3, np.float32)
    with writer(tmp_path / "a.mkv") as video:
        for frame[0] in numbered(20):
            video.write(frame, loud)
    assert numbers(read_frames(tmp_path / "a.mkv")) == list(range(20))
    assert_allclose(sound_of(tmp_path / "a.mkv"), 1, atol=1e-6)


@BOTH
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_old_output_is_replaced_only_on_success(tmp_path, name, error):
    path = tmp_path / name
    path.write_text("old")
    with pytest.raises(error), writer(path) as video:
        for _ in range(4):
            video.write(noise(24), tone(440, 1))
        raise error
    assert (list(tmp_path.iterdir()), path.read_text(), encoder_threads()) == ([path], "old", [])
    assert len(read_frames(write(path, noise(2)))) == 2
    assert list(tmp_path.iterdir()) == [path]


@BOTH
@pytest.mark.parametrize("pieces", [1, 12])
def test_a_disk_that_fills_is_reported(tmp_path, name, pieces):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(LtxchainError, match=rf"{name}' failed \(File too large\)"):
            write(tmp_path / name, noise(60), pieces=pieces)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(tmp_path.iterdir()), encoder_threads()) == ([], [])


@pytest.mark.parametrize(
    ("frames", "sound", "cause"),
    [
        (noise(1, (32, 32)), tone(440, 0.1), r"\[n, 48, 64, 3\]"),
        (noise(1), tone(440, 0.1) * np.nan, "not numbers"),
        (noise(0), tone(440, 0), "no frames"),
    ],
)
def test_nothing_is_published_from_bad_pieces(tmp_path, frames, sound, cause):
    with pytest.raises(LtxchainError, match=cause), writer(tmp_path / "a.mp4") as video:
        video.write(frames, sound)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.avi", "must end in .mp4"),
        ("folder.mp4", "is a folder"),
        ("nowhere/a.mp4", "does not exist"),
        ("a" * 300 + ".mp4", "cannot be written"),
        ("a\0.mp4", "cannot be written"),
    ],
)
def test_an_impossible_output_is_refused(tmp_path, name, cause):
    (tmp_path / "folder.mp4").mkdir()
    with pytest.raises(InputError, match=cause) as caught:
        check_output(tmp_path / name)
    assert caught.value.argument == "output"


def test_writability_is_tried_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert check_output("~a.MKV") == Path.cwd() / "~a.MKV"
    assert list(tmp_path.iterdir()) == []
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot be written"):
            check_output("a.mp4")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_every_encoder_is_found():
    names = ["libx264", "aac", "ffv1", "flac", "prores_ks", "pcm_s24le", "libvpx-vp9", "libopus", "gif"]
    assert available_encoders() == dict.fromkeys(names, True)


@BOTH
def test_frames_are_found_by_number(tmp_path, name):
    path = write(tmp_path / name, numbered(400, (32, 16)), fps=Fraction(120_000, 1001), rate=44_100)
    wanted = [399, 0, 120, 119, 121, 240, 0, 333]
    assert numbers(read_frames(path, wanted)) == wanted
    assert read_frames(path, []).shape == (0, 16, 32, 3)
    for index in (-1, 400, 10**30):
        with pytest.raises(InputError, match=f"no frame {index}"):
            read_frames(path, [399, index])
