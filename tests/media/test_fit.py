"""Warnings for pictures and clips that suit the track badly."""

from fractions import Fraction

import pillow_heif
import pytest
from PIL import ExifTags, Image, PngImagePlugin

import ltxchain
from ltxchain import Track
from ltxchain.base.errors import LtxchainWarning
from ltxchain.media.fit import footage_misfits, image_misfits
from ltxchain.media.stills import load_still, upright_size
from tests.support.media_files import RED, flat, numbered, write_clip, write_image

FPS = Fraction(24)


def test_a_heavy_crop_is_warned_of_with_a_size_that_avoids_it(tmp_path):
    quarter = write_image(tmp_path / "a.png", flat(RED, (320, 240)))
    assert not list(image_misfits(quarter, (512, 288)))
    portrait = write_image(tmp_path / "b.png", flat(RED, (360, 640)))
    [found] = image_misfits(portrait, (960, 544))
    assert "cropped to 32% of its height to fill 960x544; match its shape with --size 544x960 " in found
    assert not list(image_misfits(portrait, (544, 960)))


@pytest.mark.parametrize("own", [(1, 1), (301, 2), (3, 301), (20_000, 2)])
def test_a_sliver_has_one_warning(tmp_path, own):
    [found] = image_misfits(write_image(tmp_path / "a.png", flat(RED, own)), (64, 48))
    assert f"is {own[0]}x{own[1]} and is enlarged" in found


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif", "heic"])
@pytest.mark.parametrize(("orientation", "expected"), [(3, (64, 48)), (6, (48, 64))])
def test_a_turned_image_is_judged_upright(tmp_path, suffix, orientation, expected):
    path = tmp_path / f"a.{suffix}"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = Image.fromarray(flat(RED))
    (pillow_heif.from_pillow(image) if suffix == "heic" else image).save(path, exif=exif.tobytes())
    assert upright_size(path) == load_still(path).size == expected


def test_footage_is_judged_as_a_player_shows_it(tmp_path):
    turned = write_clip(tmp_path / "a.mp4", numbered(9), rotation=(90, False))
    [found] = footage_misfits(turned, (64, 48), FPS)
    assert "is 48x64 and is cropped to 56% of its height to fill 64x48; match its shape with --size 48x64" in found
    wide = write_clip(tmp_path / "b.mp4", numbered(9), pixel_aspect=Fraction(2))
    assert not list(footage_misfits(wide, (128, 48), FPS))


@pytest.mark.parametrize(("own", "effect"), [(48, "dropped"), (12, "repeated")])
def test_another_rate_is_warned_of_with_the_flag_that_matches(tmp_path, own, effect):
    [found] = footage_misfits(write_clip(tmp_path / "a.mp4", numbered(9), own), (64, 48), FPS)
    assert f"runs at {own} fps and the track at 24, so frames are {effect}; match it with --fps {own} " in found


def test_hdr_and_transparency_are_told_before_anything_is_encoded(tmp_path):
    tags = {"color_primaries": "bt2020", "color_trc": "arib-std-b67"}
    [found] = footage_misfits(write_clip(tmp_path / "a.mp4", numbered(2), options=tags), (64, 48), FPS)
    assert "is HDR" in found
    pq = PngImagePlugin.PngInfo()
    pq.add(b"cICP", bytes((9, 16, 0, 1)))
    hdr, clear = image_misfits(write_image(tmp_path / "a.png", flat((0, 0, 0, 0)), pnginfo=pq), (64, 48))
    assert "is HDR" in hdr and "is 100% transparent" in clear
    assert not list(image_misfits(write_image(tmp_path / "b.png", flat((*RED, 255))), (64, 48)))


@pytest.mark.slow
def test_a_plan_and_a_render_from_stored_work_give_the_warnings_too(demo, tmp_path):
    clip = write_clip(tmp_path / "a.mp4", numbered(40, (32, 64)), 30)
    keyframe = {"at": "end", "image": write_image(tmp_path / "a.png", flat((*RED, 0), (128, 64)))}
    track = Track(size="64x64", shots=[{"prompt": "a red ball", "frames": 8, "video": clip}], keyframes=[keyframe])
    with pytest.warns(LtxchainWarning):
        first, second = (demo.render(track, tmp_path / "film.mkv", progress=False) for _ in range(2))
    planned = str(ltxchain.plan(track, model="demo").to_dict())
    for words in ("50% of its width", "50% of its height", "--fps 30", "100% transparent"):
        assert words in planned
        assert " ".join(first.warnings).count(words) == " ".join(second.warnings).count(words) == 1
