import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pillow_heif
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from ltxchain.base.errors import InputError, LtxchainWarning
from ltxchain.media.corrections import corrections
from ltxchain.media.footage import check_footage, read_footage
from ltxchain.media.reference import read_reference, reference_frames
from tests.support.media_files import (
    CODED_SWATCHES,
    RED,
    SWATCHES,
    corners,
    flat,
    numbered,
    numbers,
    quadrants,
    swatches,
    tone,
    write_clip,
    write_image,
    write_sound,
    write_tracks,
)

pytestmark = pytest.mark.filterwarnings("error")


def tail(path, frames=9, fps=24, size=(64, 48)):
    return read_footage(path, frames, Fraction(fps), size, 48_000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a:b %d.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.flv", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mpg", "mpeg2video"),
        ("a.webm", "libvpx"),
    ],
)
def test_the_last_frames_come_once_each(tmp_path, name, codec):
    fps = Fraction(30000, 1001)
    footage = tail(write_clip(tmp_path / name, numbered(100), fps, codec=codec), 25, fps)
    assert numbers(footage.frames) == list(range(75, 100))
    assert footage.sound is None


@pytest.mark.parametrize(("own_fps", "expected"), [(48, [51, 53, 55, 57, 59]), (12, [57, 58, 58, 59, 59])])
def test_another_rate_keeps_its_speed(tmp_path, own_fps, expected):
    assert numbers(tail(write_clip(tmp_path / "a.mp4", numbered(60), own_fps), 5).frames) == expected


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_rate_follows_the_timestamps(tmp_path, name):
    path = write_clip(tmp_path / name, numbered(8), ticks=[0, 1, 2, 3, 7, 8, 10, 11])
    assert numbers(tail(path, 10).frames) == [2, 3, 3, 3, 3, 4, 5, 5, 6, 7]


@pytest.mark.parametrize("count", [1, 4])
def test_a_short_clip_is_padded_at_the_front(tmp_path, count):
    sound = tone(500, count / 24)
    path = write_clip(tmp_path / "a.mov", numbered(count), sound=sound, sound_codec="pcm_s16le")
    with pytest.warns(LtxchainWarning, match=f"gives {count} of the 9 frames"):
        footage = tail(path)
    assert numbers(footage.frames) == [0] * (9 - count) + list(range(count))
    assert_allclose(footage.sound, np.pad(sound, ((0, 0), ((9 - count) * 2000, 0))), atol=1e-4)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_and_mirror_tags_are_applied(tmp_path, degrees, mirrored):
    path = write_clip(tmp_path / "a.mp4", quadrants()[None], rotation=(degrees, mirrored))
    shown = np.rot90(quadrants(), degrees // 90)[:, :: -1 if mirrored else 1]
    assert_allclose(corners(tail(path, 1, size=shown.shape[1::-1]).frames[0]), corners(shown), atol=8)


def test_wide_pixels_are_made_square(tmp_path):
    squeezed = np.vstack([flat(RED, (32, 8)), flat((0, 0, 0), (32, 40))])
    path = write_clip(tmp_path / "a.mp4", squeezed[None], pixel_aspect=Fraction(2))
    assert_allclose(tail(path, 1).frames[0, 2, 32], RED, atol=8)  # Cropping would have lost this edge.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "encoding"),
    [
        ((64, 48), {"matrix": "ITU709", "options": {"colorspace": "bt709"}}),
        ((64, 48), {"matrix": "ITU601"}),
        ((1280, 720), {"matrix": "ITU709"}),
        ((1280, 720), {"matrix": "ITU601", "options": {"colorspace": "smpte170m"}}),
        ((64, 48), {"options": {"color_range": "pc"}}),
        ((64, 48), {"pixel_format": "yuv422p10le"}),
        ((1280, 720), {"codec": "png", "pixel_format": "rgb24"}),
    ],
)
def test_colours_are_those_a_player_shows(tmp_path, size, encoding):
    path = write_clip(tmp_path / "a.mov", flat((220, 40, 30), size)[None], **encoding)
    assert_allclose(tail(path, 1).frames[0], flat((220, 40, 30)), atol=3)


def test_a_reserved_matrix_counts_as_none_and_one_that_cannot_be_converted_is_refused_first(tmp_path):
    def tagged(matrix):
        options = {"colorspace": str(matrix), "seq_disp_ext": "always", "qmax": "2"}
        return write_clip(tmp_path / "a.mov", flat((220, 40, 30))[None], codec="mpeg2video", options=options)

    for matrix in (3, 5, 6):
        assert_allclose(tail(tagged(matrix), 1).frames[0], flat((220, 40, 30)), atol=3)
    for matrix, name in [(8, "YCgCo"), (10, "constant-luminance BT.2020"), (12, "matrix 12"), (14, "ICtCp")]:
        with pytest.raises(InputError, match=f"codes its colours as {name}.*export it in BT.709"):
            check_footage(tagged(matrix))


def test_hdr_is_brought_into_the_standard_range(tmp_path):
    tags = {"colorspace": "bt2020nc", "color_primaries": "bt2020", "color_trc": "smpte2084"}
    paper_white = flat((148, 148, 148))[None]  # 203 cd/m2 on the PQ curve
    path = write_clip(tmp_path / "a.mp4", paper_white, pixel_format="yuv420p10le", options=tags)
    with pytest.warns(LtxchainWarning, match="is HDR"):
        assert tail(path, 1).frames.min() > 175


def test_colour_under_transparency_stays_hidden(tmp_path):
    path = write_clip(tmp_path / "a.mov", flat((0, 255, 0, 0))[None], codec="png", pixel_format="rgba")
    assert tail(path, 1).frames.max() == 0


@pytest.mark.slow
@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "flac"), ("a.ts", "aac")])
@pytest.mark.parametrize(("start", "seconds"), [(0, 2), (0, 4), (Fraction(1, 2), 1.4)])
def test_sound_lines_up_with_the_frames(tmp_path, name, codec, start, seconds):
    sound = np.zeros((2, round(seconds * 44_100)), np.float32)
    click = round((1.75 - start) * 44_100)  # at frame 42 of 48
    sound[:, click - 20 : click + 21] = 0.8 * np.hanning(41)
    path = write_clip(tmp_path / name, numbered(48), sound=sound, rate=44_100, sound_start=start, sound_codec=codec)
    footage = tail(path)
    assert numbers(footage.frames) == list(range(39, 48))
    assert footage.sound.shape == (2, 18_000)
    assert footage.sound[0].argmax() == pytest.approx(3 * 2000, abs=72)  # Matroska rounds to 1 ms.


def test_only_the_tail_is_kept_in_memory(tmp_path):
    frames = numbered(600)
    path = write_clip(tmp_path / "a.mp4", frames, options={"g": "600", "preset": "ultrafast"})
    tracemalloc.start()
    footage = tail(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert numbers(footage.frames) == list(range(591, 600))
    assert peak < frames.nbytes / 5


def test_an_album_cover_is_not_footage(tmp_path):
    cover = write_image(tmp_path / "a.png", quadrants()).read_bytes()
    entry = b"\0image/png\0\3\0" + cover
    tag = b"APIC" + len(entry).to_bytes(4) + bytes(2) + entry
    song = write_sound(tmp_path / "a.mp3", tone(440, 0.5), id3v2_version="0")
    song.write_bytes(b"ID3\3" + bytes(4) + bytes(divmod(len(tag), 128)) + tag + song.read_bytes())
    with av.open(song) as container:
        assert container.streams.video
    with pytest.raises(InputError, match="has no video"):
        tail(song)


def test_files_without_usable_video_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.wav' has no video"):
        tail(write_sound(tmp_path / "a.wav", tone(440, 0.1)))
    path = write_clip(tmp_path / "a.mp4", numbered(24))
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match=r"a\.mp4' cannot be read"):
        tail(path)


@pytest.mark.parametrize("pixel_format", ["yuv420p10le", "yuv422p10le"])
@pytest.mark.parametrize("tags", CODED_SWATCHES)
def test_hdr_and_wide_gamuts_keep_their_colours(tmp_path, recwarn, tags, pixel_format):
    options = {"color_primaries": str(tags[0]), "color_trc": str(tags[1]), "colorspace": "bt2020nc", "crf": "1"}
    frames = swatches(CODED_SWATCHES[tags])[None]
    path = write_clip(tmp_path / "a.mp4", frames, pixel_format=pixel_format, matrix="BT2020", options=options)
    assert_allclose(tail(path, 1, size=(96, 16)).frames[0, 8, 8::16], SWATCHES, atol=12)
    assert ["is HDR" in str(warning.message) for warning in recwarn] == [True] * (tags[1] != 1)
    assert corrections(path, "footage") == ("colour",)


def test_hdr_highlights_keep_their_hue(tmp_path):
    tags = {"color_primaries": "bt2020", "color_trc": "smpte2084"}
    lamp = flat((192, 180, 160))[None]  # An orange of about 1,000 cd/m2.
    path = write_clip(tmp_path / "a.mov", lamp, pixel_format="yuv420p10le", options=tags)
    with pytest.warns(LtxchainWarning, match="is HDR"):
        red, green, blue = tail(path, 1).frames[0, 24, 32].tolist()
    assert red > 245 > green + 30 > blue + 60


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_webm_transparency_hides_its_colour(tmp_path, codec):
    half = np.hstack([flat((255, 0, 0, 255), (32, 48)), flat((0, 255, 0, 0), (32, 48))])
    options = {"auto-alt-ref": "0", "g": "12"}
    path = write_clip(tmp_path / "a.webm", np.stack([half] * 48), codec=codec, pixel_format="yuva420p", options=options)
    assert_allclose(tail(path).frames[:, 24, [8, 56]], [[RED, (0, 0, 0)]] * 9, atol=6)
    assert corrections(path, "footage") == ("alpha",)


def test_an_animated_webp_is_footage(tmp_path):
    first, *rest = map(Image.fromarray, numbered(12))
    first.save(tmp_path / "a.webp", save_all=True, append_images=rest, duration=[40] * 10 + [80, 40], lossless=True)
    assert numbers(tail(tmp_path / "a.webp", 5, 25).frames) == [8, 9, 10, 10, 11]


def test_a_heic_is_footage_of_one_frame(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(quadrants())).save(tmp_path / "a.heic")
    with pytest.warns(LtxchainWarning, match="first frame is repeated"):
        assert_allclose(corners(tail(tmp_path / "a.heic").frames[-1]), corners(quadrants()), atol=12)


def test_unusable_sound_leaves_the_picture(tmp_path):
    empty = write_clip(tmp_path / "a.mkv", numbered(12), sound=np.zeros((2, 0)))
    unknown = write_clip(tmp_path / "a.mov", numbered(12), sound=tone(440, 0.5), sound_codec="pcm_s16le")
    unknown.write_bytes(unknown.read_bytes().replace(b"sowt", b"none"[::-1]))
    for path in (empty, unknown):
        with pytest.warns(LtxchainWarning, match="only its picture is continued"):
            footage = tail(path)
        assert numbers(footage.frames) == list(range(3, 12))
        assert footage.sound is None
        assert corrections(path, "footage") == ()


def test_a_gap_in_the_carried_sound_stays_a_gap(tmp_path):
    pieces = [(0, np.zeros((2, 72_000))), (1.75, tone(500, 0.25))]
    path = write_tracks(tmp_path / "a.nut", [pieces], "pcm_s16le", frames=48)
    assert_allclose(tail(path, 24).sound, np.hstack([np.zeros((2, 36_000)), tone(500, 0.25)]), atol=1e-4)
    assert corrections(path, "footage", 1) == ("timestamps",)


def test_a_gap_before_the_carried_sound_corrects_nothing(tmp_path):
    path = write_tracks(tmp_path / "a.nut", [[(0, tone(500, 0.25)), (0.5, tone(500, 1.5))]], "pcm_s16le", frames=48)
    assert_allclose(tail(path, 24).sound, tone(500, 1), atol=1e-4)
    assert corrections(path, "footage", 1) == ()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_any_slice_of_a_reference_is_those_frames(tmp_path, name):
    fps = Fraction(24000, 1001)
    path = write_clip(tmp_path / name, numbered(100), fps)
    assert reference_frames(path, fps) == 100
    for start, count in [(0, 100), (11, 3), (48, 25), (95, 9)]:
        frames = np.stack(list(read_reference(path, fps, (32, 24), start, count)))
        assert numbers(frames) == [min(number, 99) for number in range(start, start + count)]


@pytest.mark.parametrize(("codec", "corrected"), [("mpeg2video", ()), ("mpeg4", ("seek",)), ("libx264", ("seek",))])
def test_a_program_stream_is_read_exactly_from_any_frame(tmp_path, codec, corrected):
    frames = numbered(60).copy()
    frames[:, :12] = np.random.default_rng(0).integers(256, size=(60, 12, 64, 3))  # so that it spans many packs
    path = write_clip(tmp_path / "a.mpg", frames, codec=codec)
    whole = np.stack(list(read_reference(path, Fraction(24), (64, 48), 0, 60)))
    assert numbers(whole) == list(range(60))
    for start in range(1, 58, 2):
        assert np.array_equal(list(read_reference(path, Fraction(24), (64, 48), start, 3)), whole[start : start + 3])
    assert corrections(path, "footage") == corrected


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_picture_given_as_footage_is_called_one(tmp_path, name):
    with pytest.raises(InputError, match="is a picture; use a video file"):
        check_footage(write_image(tmp_path / name, flat(RED)))


@pytest.mark.parametrize(("own_fps", "length", "expected"), [(48, 30, [20, 22, 24, 26]), (12, 120, [5, 5, 6, 6])])
def test_a_reference_at_another_rate_keeps_its_speed(tmp_path, own_fps, length, expected):
    path = write_clip(tmp_path / "a.mp4", numbered(60), own_fps)
    assert reference_frames(path, Fraction(24)) == length
    assert numbers(np.stack(list(read_reference(path, Fraction(24), (64, 48), 10, 4)))) == expected


@pytest.mark.slow
def test_a_reference_is_streamed(tmp_path):
    frames = numbered(600)
    path = write_clip(tmp_path / "a.mp4", frames, options={"preset": "ultrafast"})
    tracemalloc.start()
    count = sum(1 for _ in read_reference(path, Fraction(24), (64, 48), 0, 600))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 600
    assert peak < frames.nbytes / 5
