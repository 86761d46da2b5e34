"""From latents to the user's files, with the demo model: pieces, formats, sound, clips and tags."""

import json
import shutil
from fractions import Fraction

import av
import numpy as np
import opentimelineio as otio
import psutil
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from ltxchain import InputError, LtxchainError, LtxchainWarning, Track
from ltxchain.chain import pieces
from ltxchain.media.frames import read_frames
from ltxchain.media.joining import write_wav
from ltxchain.media.sound import read_sound
from ltxchain.output.tags import info
from ltxchain.placement.placement import Placement
from tests.support.media_files import tone
from tests.support.outputs import BLUE, GREEN, RED, SMALL, same

pytestmark = [pytest.mark.filterwarnings("ignore:The picture"), pytest.mark.usefixtures("two_steps")]

SHOTS = [
    {"prompt": RED, "frames": 30, "name": "verse", "seed": 0},
    {"prompt": GREEN, "frames": 11, "seed": 1},
    {"prompt": BLUE, "frames": 17, "join": "cut", "name": "last/one", "seed": 2},
]
TRACK = Track(shots=SHOTS, fps="24000/1001", **SMALL)
NTSC = Fraction(24000, 1001)


@pytest.fixture(scope="module")
def first(demo, two_steps, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    return demo.render(TRACK, folder / "film.mkv", work=folder / "work", progress=False)


@pytest.fixture
def again(demo, first, tmp_path):
    """Renders with a copy of the first film's work."""
    shutil.copytree(first.path.with_name("work"), tmp_path / "work")

    def render(name="film.mkv", track=TRACK, **options):
        return demo.render(track, tmp_path / name, work=tmp_path / "work", **{"progress": False} | options)

    return render


def wav(path, hertz, seconds, rate=48_000):
    write_wav(path, [tone(hertz, seconds, rate)], rate)
    return path


def health(video):
    return [[row[name] for name in ("contrast", "motion", "jump", "drift")] for row in video.chunks]


def test_an_unchanged_script_decodes_nothing(first, again, monkeypatch):
    monkeypatch.delattr(Placement, "run")  # so no part of the model can be loaded
    video = again("other.mkv")
    assert (first.decoded_frames, video.decoded_frames) == (58, 0)
    assert video.path.read_bytes() == first.path.read_bytes() and health(video) == health(first)


def test_shots_that_move_keep_their_pieces(first, again):
    video = again(track=TRACK.replace(shots=[SHOTS[2], SHOTS[0] | {"join": "cut"}, SHOTS[1]]))
    assert video.decoded_frames == 0
    assert np.array_equal(video.read_frames(), np.roll(first.read_frames(), 17, axis=0))


def test_a_damaged_piece_is_decoded_again(first, again, tmp_path):
    smallest = min((tmp_path / "work").glob("*.mkv"), key=lambda path: path.stat().st_size)
    data = bytearray(smallest.read_bytes())
    data[len(data) // 2] ^= 1
    smallest.write_bytes(data)
    with pytest.warns(LtxchainWarning, match="damaged piece"):
        video = again()
    assert 0 < video.decoded_frames < 58 and same(video, first)


@pytest.mark.slow
def test_a_retake_decodes_only_the_pieces_that_it_reaches(demo, tmp_path, monkeypatch):
    track = Track(shots=[{"prompt": RED, "frames": 313}], size="32x32", stages=1)
    retaken = track.replace(retakes=[{"start": 12, "end": 12.5, "seed": 5}])
    fresh = demo.render(retaken, tmp_path / "fresh.mkv", progress=False)  # as one piece
    monkeypatch.setattr(pieces, "PIECE_FRAMES", 40)
    demo.render(track, tmp_path / "a.mkv", progress=False)
    forecast = demo.plan(retaken, output=tmp_path / "a.mkv").decoded_frames
    video = demo.render(retaken, tmp_path / "a.mkv", progress=False)
    assert 12 < video.decoded_frames == forecast < 250
    assert same(video, fresh) and health(video) == health(fresh)
    assert video.retakes == [{"start": 281, "end": 305, "retake": 1}]


def test_a_soundtrack_saved_again_during_the_decode_is_not_delivered(demo, tmp_path):
    def save_again(label, done, total):
        if label == "Decoding":
            wav(tmp_path / "song.wav", 900, 0.5)

    track = Track(shots=[{"prompt": RED}], audio=wav(tmp_path / "song.wav", 300, 0.5), size="32x32", stages=1)
    with pytest.raises(InputError, match="changed during the render"):
        demo.render(track, tmp_path / "a.mp4", progress=save_again)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mp4.work", "song.wav"]


def test_a_work_folder_removed_during_the_decode_is_named_as_the_cause(again, tmp_path):
    def remove(label, done, total):
        if label == "Decoding" and done > 0:
            shutil.rmtree(tmp_path / "work", ignore_errors=True)

    with pytest.raises(LtxchainError, match="was removed during the render"):
        again("film.mp4", progress=remove)
    assert list(tmp_path.iterdir()) == []


def test_an_interrupted_decode_keeps_its_finished_pieces(again, tmp_path):
    def interrupt(label, done, total):
        if label == "Decoding" and done >= 41:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        again("film.mp4", progress=interrupt)
    assert not [path for path in tmp_path.rglob("*") if path.name == "film.mp4" or path.suffix == ".partial"]
    assert again("film.mp4").decoded_frames == 17


@pytest.mark.parametrize(
    ("suffix", "inline"), [(".mp4", "video/mp4"), (".mov", "image/png"), (".webm", "video/webm"), (".gif", "image/gif")]
)
def test_every_format_holds_the_same_film(first, again, suffix, inline):
    video = again(f"film{suffix}")
    assert len(read_frames(video.path)) == video.frames == 58
    assert np.abs(video.read_frames().astype(int) - first.read_frames()).mean(axis=(1, 2, 3)).max() < 4
    assert info(video.path) == info(first.path)
    assert f'src="data:{inline};' in video._repr_html_()
    if suffix == ".gif":
        assert video.decoded_frames == 0
        with pytest.raises(InputError, match="has no sound"):
            video.read_sound()
        return
    heard, lossless = video.read_sound(), first.read_sound()
    assert heard.shape == (2, 116_116) and np.std(heard - lossless) < 0.1 * np.std(lossless)
    with av.open(video.path) as container:
        assert [chapter["metadata"]["title"] for chapter in container.chapters()] == ["verse", "Shot 2", "last/one"]


def test_a_mix_is_only_read_and_encoded(first, again, tmp_path):
    mixed = TRACK.replace(mix=wav(tmp_path / "mix.wav", 500, 3, 96_000))
    video = again(track=mixed)
    assert video.decoded_frames == 0 and all(row["reused"] for row in video.chunks)
    assert_allclose(video.read_sound(), tone(500, 3, 96_000)[:, :232_232], atol=1e-6)
    lowered = again("film.mp4", mixed)
    with av.open(lowered.path) as container:
        assert container.streams.audio[0].rate == lowered.sample_rate == 48_000


@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
@pytest.mark.parametrize("with_song", [True, False])
def test_a_shot_is_heard_with_its_own_sound_or_else_the_tracks(demo, tmp_path, with_song):
    shots = [{"prompt": RED, "frames": 12}, {"prompt": RED, "audio": wav(tmp_path / "line.wav", 700, 0.5)}]
    song = wav(tmp_path / "song.wav", 301, 2) if with_song else None
    track = Track(shots=[*shots, {"prompt": RED, "frames": 12}], audio=song, size="32x32", stages=1)
    video = demo.render(track, tmp_path / "a.mkv", progress=False)
    assert_allclose(video.read_sound(12, 24), tone(700, 0.5), atol=1e-6)
    if with_song:
        assert_allclose(video.read_sound(0, 12), tone(301, 2)[:, :24_000], atol=1e-6)
        assert_allclose(video.read_sound(24), tone(301, 2)[:, 48_000:72_000], atol=1e-6)
    else:
        generated = video.read_sound(24)
        assert generated.std() > 1e-3 and not generated[:, 0].any()


@pytest.mark.filterwarnings("ignore::ltxchain.LtxchainWarning")
def test_previews_read_the_soundtrack_once(demo, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(
        "ltxchain.media.frames.read_sound", lambda path, rate: opened.append(path) or read_sound(path, rate)
    )
    shots = [{"prompt": RED, "frames": 12, "join": "cut"}] * 3
    track = Track(shots=shots, audio=wav(tmp_path / "song.wav", 301, 1.5), **SMALL)
    demo.render(track, tmp_path / "a.mp4", draft=True, preview=tmp_path / "dailies", progress=False)
    assert len(opened) == 2  # for the previews, and for the draft itself
    assert not [file for file in psutil.Process().open_files() if file.path.endswith("song.wav")]
    heard = np.hstack(list(read_sound(max((tmp_path / "dailies").iterdir()), 48_000)))
    assert_allclose(heard[:, 2048:-2048], tone(301, 1.5)[:, 48_000 + 2048 : -2048], atol=0.03)


def test_some_shots_are_the_same_frames_and_sound(first, again):
    video = again(shots="1,3")
    assert (video.decoded_frames, video.frames, info(video.path).shots) == (0, 47, [1, 3])
    assert [(row["name"], row["start"], row["end"]) for row in video.shots] == [("verse", 0, 30), ("last/one", 41, 58)]
    assert np.array_equal(video.read_frames(), np.delete(first.read_frames(), range(30, 41), axis=0))
    assert np.array_equal(video.read_sound(30), first.read_sound(41))
    assert video.sheet().width > 1000 and json.dumps(video.to_dict(), allow_nan=False)


def test_a_draft_is_half_the_size(again):
    video = again(track=TRACK.replace(size="62x58"), draft=True)
    assert video.read_frames(3, 5).shape == (2, 30, 32, 3) and video.draft and info(video.path).draft


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
def test_clips_joined_are_the_film(first, again, tmp_path, suffix):
    folder = tmp_path / "new" / "clips"
    files = psutil.Process().num_fds()
    video = again(f"film{suffix}", clips=folder)
    assert psutil.Process().num_fds() <= files
    names = [f"{stem}{suffix}" for stem in ("001-verse", "002-shot-2", "003-last-one")]
    assert sorted(path.name for path in folder.iterdir()) == [".ltxchain-files", *names, "sound.wav", "timeline.otio"]
    assert np.array_equal(np.concatenate([read_frames(folder / name) for name in names]), video.read_frames())
    assert np.array_equal(np.hstack(list(read_sound(folder / "sound.wav", 48_000))), first.read_sound())
    assert info(folder / names[1]).shots == [2]

    picture, sound = otio.adapters.read_from_file(str(folder / "timeline.otio")).tracks
    ranges = [clip.range_in_parent() for clip in (*picture, *sound)]
    assert [(one.start_time.value, one.duration.value) for one in ranges] == [(0, 30), (30, 11), (41, 17), (0, 58)]
    assert {one.duration.rate for one in ranges} == {float(NTSC)}
    assert [clip.media_reference.target_url for clip in (*picture, *sound)] == [*names, "sound.wav"]


def test_drafts_give_way_to_finished_clips_and_never_replace_them(again, tmp_path):
    for draft in (True, True, False):
        again(clips=tmp_path / "clips", draft=draft)
    with pytest.raises(InputError, match="holds finished clips"):
        again(clips=tmp_path / "clips", draft=True)
    assert read_frames(tmp_path / "clips" / "001-verse.mkv").shape == (30, 64, 64, 3)


def test_only_the_clips_that_a_new_timeline_drops_are_removed(again, tmp_path):
    again(clips=tmp_path / "clips")
    (tmp_path / "clips" / "004-mine.mkv").write_text("mine")
    again(track=TRACK.replace(shots=[SHOTS[0] | {"name": "intro"}, SHOTS[1]]), clips=tmp_path / "clips")
    names = sorted(path.name for path in (tmp_path / "clips").glob("*.mkv"))
    assert names == ["001-verse.mkv", "002-shot-2.mkv", "004-mine.mkv"]


@pytest.mark.slow
def test_the_script_in_a_file_renders_the_same_film_elsewhere(demo, tmp_path):
    (tmp_path / "old").mkdir()
    Image.new("RGB", (64, 64), "red").save(tmp_path / "old" / "pose.png")
    track = Track(
        shots=[{"prompt": RED, "seconds": 0.55}, {"prompt": GREEN, "name": "two"}],
        audio=wav(tmp_path / "old" / "song.wav", 300, 1.2),
        keyframes=[{"shot": "two", "at": "end", "image": tmp_path / "old" / "pose.png"}],
        retakes=[{"start": 0.3, "end": 0.5, "seed": 4}],
        **SMALL | {"fps": 29.97, "seed": 9},
    )
    video = demo.render(track, tmp_path / "a.mkv", progress=False)
    assert str(tmp_path).encode() not in video.path.read_bytes()
    moved = (tmp_path / "old").rename(tmp_path / "new")
    (moved / "again.toml").write_text(info(video.path).script)
    assert same(demo.render(moved / "again.toml", moved / "b.mkv", progress=False), video)


def test_tags_can_be_left_out(again, tmp_path):
    again(tags=False, clips=tmp_path / "clips")
    for path in (tmp_path / "film.mkv", *(tmp_path / "clips").iterdir()):
        assert b" ball " not in path.read_bytes()


@pytest.mark.parametrize(("start", "stop"), [(-1, 5), (0, 59), (5, 4), (1.5, 3), ("1", 3)])
def test_a_range_outside_the_file_is_refused(first, start, stop):
    assert first.read_frames(58).shape == (0, 64, 64, 3) and first.read_sound(4, 4).shape == (2, 0)
    for read in (first.read_frames, first.read_sound):
        with pytest.raises(InputError, match=r"from 0 to 58|comes before"):
            read(start, stop)
