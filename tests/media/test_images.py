import io
import os
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageCms, ImageFile, PngImagePlugin

from ltxchain.base.errors import InputError, LtxchainWarning
from ltxchain.media.corrections import corrections
from ltxchain.media.images import check_image, fill, read_image
from tests.support.media_files import (
    BLUE,
    CODED_SWATCHES,
    GREEN,
    RED,
    SWATCHES,
    corners,
    flat,
    quadrants,
    swatches,
    write_clip,
    write_image,
)

pytestmark = pytest.mark.filterwarnings("error")
SIZE = (64, 48)
# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda p: p,
    2: np.fliplr,
    3: lambda p: np.rot90(p, 2),
    4: np.flipud,
    5: lambda p: p.swapaxes(0, 1),
    6: np.rot90,
    7: lambda p: np.rot90(p, 2).swapaxes(0, 1),
    8: lambda p: np.rot90(p, -1),
}


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_exif_orientation_comes_out_upright(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = write_image(tmp_path / f"a{suffix}", STORED[orientation](quadrants()), exif=exif)
    assert_allclose(corners(read_image(path, SIZE)), corners(quadrants()), atol=30)


@pytest.mark.parametrize(
    ("name", "mode", "stored", "shown"),
    [
        ("a.png", "I;16", 32896, (128, 128, 128)),
        ("a.tif", "I;16B", 32896, (128, 128, 128)),
        ("a.pgm", "I", 32896, (128, 128, 128)),
        ("a.tif", "F", 0.5, (128, 128, 128)),
        ("a.png", "L", 128, (128, 128, 128)),
        ("a.png", "1", 1, (255, 255, 255)),
        ("a.gif", "P", (200, 40, 90), (200, 40, 90)),
        ("a.jpg", "CMYK", (0, 255, 255, 0), RED),
        ("a.tif", "LAB", (137, 128, 128), (128, 128, 128)),
        ("a.png", "RGBA", (0, 255, 0, 128), (0, 128, 0)),
        ("a.png", "LA", (255, 128), (128, 128, 128)),
    ],
)
def test_every_pixel_format_looks_as_in_a_viewer(tmp_path, name, mode, stored, shown):
    Image.new(mode, SIZE, stored).save(tmp_path / name)
    assert_allclose(read_image(tmp_path / name, SIZE), flat(shown), atol=6)


@pytest.mark.parametrize(
    ("mode", "colour", "key"), [("P", GREEN, 0), ("RGB", GREEN, GREEN), ("L", 99, 99), ("I;16", 50_000, 50_000)]
)
def test_a_transparent_colour_stays_hidden(tmp_path, mode, colour, key):
    Image.new(mode, SIZE, colour).save(tmp_path / "a.png", transparency=key)
    with pytest.warns(LtxchainWarning, match="is 100% transparent"):
        assert read_image(tmp_path / "a.png", SIZE).max() < 4


def test_a_colour_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"swap").replace(b"bXYZ", b"rXYZ").replace(b"swap", b"bXYZ")
    path = write_image(tmp_path / "a.png", flat(RED), icc_profile=red_is_blue)
    assert_allclose(read_image(path, SIZE), flat(BLUE), atol=6)


def test_a_broken_profile_is_warned_of(tmp_path):
    path = write_image(tmp_path / "a.png", flat(RED), icc_profile=b"not a profile")
    with pytest.warns(LtxchainWarning, match="colour profile"):
        assert_allclose(read_image(path, SIZE), flat(RED), atol=6)


def test_the_picture_is_compressed_and_the_same_each_time(tmp_path):
    grain = np.random.default_rng(0).integers(118, 138, (48, 64, 3), np.uint8)
    path = write_image(tmp_path / "a.png", grain)
    assert read_image(path, SIZE).std() < 0.8 * grain.std()
    assert np.array_equal(read_image(path, SIZE), read_image(path, SIZE))


def test_fill_crops_to_the_centre_without_stretching():
    wide = np.hstack([flat(RED, (32, 32)), quadrants((32, 32)), flat(BLUE, (32, 32))])
    assert_allclose(corners(fill(wide, (64, 64))), corners(quadrants()), atol=1)
    assert np.array_equal(fill(wide, (96, 32)), wide)


@pytest.mark.parametrize("own", [(1, 1), (301, 2), (3, 301), (20_000, 2)])
def test_a_sliver_is_scaled(tmp_path, own):
    path = write_image(tmp_path / "a.png", flat(RED, own))
    assert_allclose(read_image(path, SIZE), flat(RED), atol=8)


@pytest.mark.parametrize("name", ["%d.png", "a:b.png", "-é [1].png", "really a png.jpg"])
def test_any_name_is_just_a_name(tmp_path, name):
    path = write_image(tmp_path / name, flat(RED), format="PNG")
    assert_allclose(read_image(path, SIZE), flat(RED), atol=6)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("words"), "not an image"),
        (lambda path: Image.new("L", SIZE).save(path, "EPS"), "not an image"),
        (lambda path: path.write_bytes(path.read_bytes()[:90]), "truncated"),
        (lambda path: (path.unlink(), path.mkdir()), "is a folder"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "is a pipe"),
        (lambda path: path.write_bytes(b"P5 30000 30000 255 "), "178 million"),
    ],
)
def test_an_unreadable_image_is_named_with_its_cause(tmp_path, spoil, cause):
    path = write_image(tmp_path / "a.png", quadrants())
    spoil(path)
    with pytest.raises(InputError, match=rf"a\.png.*{cause}"):
        read_image(path, SIZE)


def save_tagged(path, pixels, primaries, transfer):
    image = Image.fromarray(pixels)
    if path.suffix == ".png":
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"cICP", bytes((primaries, transfer, 0, 1)))
        image.save(path, pnginfo=chunks)
    elif path.suffix == ".heic":
        tags = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 6}
        pillow_heif.from_pillow(image).save(path, quality=-1, chroma=444, **tags)
    else:
        tags = {"color_primaries": str(primaries), "color_trc": str(transfer), "colorspace": "bt2020nc"}
        tags["svtav1-params"] = "lossless=1"
        coding = {"codec": "libsvtav1", "pixel_format": "yuv420p10le", "matrix": "BT2020", "options": tags}
        # As root, that encoder makes its caller's thread real-time for good. All later tests would starve the others.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(write_clip, path, pixels[None], **coding).result()
    return path


@pytest.mark.parametrize("suffix", [".png", ".avif", ".heic"])
@pytest.mark.parametrize("tags", CODED_SWATCHES)
def test_hdr_and_wide_gamuts_keep_their_colours(tmp_path, recwarn, tags, suffix):
    path = save_tagged(tmp_path / f"a{suffix}", swatches(CODED_SWATCHES[tags]), *tags)
    assert_allclose(read_image(path, (96, 16), crf=1)[8, 8::16], SWATCHES, atol=12)
    assert ["is HDR" in str(warning.message) for warning in recwarn] == [True] * (tags[1] != 1)
    assert corrections(path, "image") == ("colour",)


@pytest.mark.parametrize("suffix", [".png", ".avif", ".heic"])
def test_standard_colour_tags_change_nothing(tmp_path, suffix):
    path = save_tagged(tmp_path / f"a{suffix}", swatches(SWATCHES), 1, 13)
    with pillow_heif.HeifImageFile(path) if suffix == ".heic" else Image.open(path) as image:
        untagged = write_image(tmp_path / "b.bmp", np.asarray(image))
    assert np.array_equal(read_image(path, (96, 16)), read_image(untagged, (96, 16)))
    assert corrections(path, "image") == ()


def test_a_heic_is_turned_once_or_refused_by_name(tmp_path, monkeypatch):
    exif = Image.Exif()
    exif[0x0112] = 6
    pillow_heif.from_pillow(Image.fromarray(STORED[6](quadrants()))).save(tmp_path / "a.heic", exif=exif.tobytes())
    assert_allclose(corners(read_image(tmp_path / "a.heic", SIZE)), corners(quadrants()), atol=30)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match=r"is HEIC.*pillow-heif"):
        read_image(tmp_path / "a.heic", SIZE)


def test_an_uncompressed_tiff_on_its_side_is_not_scrambled(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(STORED[6](quadrants())).convert("RGBA").save(tmp_path / "a.tif", exif=exif)
    assert_allclose(corners(read_image(tmp_path / "a.tif", SIZE)), corners(quadrants()), atol=30)
    assert corrections(tmp_path / "a.tif", "image") == ("turned tiff",)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_bad_exif_never_refuses_a_picture(tmp_path, suffix):
    turned = b"Exif\0\0II*\0" + struct.pack("<IHHHIHH", 8, 2, 274, 3, 1, 6, 0)
    text_for_a_number = [turned + struct.pack("<HHI4s", tag, 2, 3, b"72") + bytes(4) for tag in (282, 296)]
    cases = [(exif, 6) for exif in [*text_for_a_number, turned]] + [(b"Exif\0\0plain words here", 1)]
    for exif, orientation in cases:
        path = write_image(tmp_path / f"a{suffix}", STORED[orientation](quadrants()), exif=exif)
        assert_allclose(corners(read_image(path, SIZE)), corners(quadrants()), atol=30)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(tmp_path, options):
    grain = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    path = write_image(tmp_path / "a.jpg", grain, **options)
    data = path.read_bytes()
    expected = read_image(path, SIZE)
    for lost in (1, 2):
        path.write_bytes(data[:-lost])
        check_image(path)
        assert np.array_equal(read_image(path, SIZE), expected)
    for lost in (20, 100, len(data) // 2):
        path.write_bytes(data[:-lost])
        with pytest.raises(InputError, match="truncated"):
            check_image(path)
        with pytest.raises(InputError, match="truncated"):
            read_image(path, SIZE)
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("add", [PngImagePlugin.PngInfo.add_text, PngImagePlugin.PngInfo.add_itxt])
def test_big_png_text_is_passed_over(tmp_path, add):
    text = PngImagePlugin.PngInfo()
    add(text, "workflow", '{"a":1},' * 200_000, zip=True)
    path = write_image(tmp_path / "a.png", quadrants(), pnginfo=text)
    assert np.array_equal(read_image(path, SIZE), read_image(write_image(tmp_path / "b.png", quadrants()), SIZE))
    with pytest.raises(ValueError, match="too large"):  # The limit still guards the rest of the process.
        Image.open(io.BytesIO(path.read_bytes()))


def test_only_a_mostly_transparent_image_is_warned_of(tmp_path):
    plot = flat((0, 0, 255, 255))
    plot[:12, :, 3] = 0
    read_image(write_image(tmp_path / "a.png", plot), SIZE)
    plot[:36, :, 3] = 0
    with pytest.warns(LtxchainWarning, match="75% transparent"):
        pixels = read_image(write_image(tmp_path / "a.png", plot), SIZE)
    assert_allclose(pixels[[8, 44], 32], [(0, 0, 0), BLUE], atol=6)


def test_a_lower_crf_keeps_more_detail(tmp_path):
    grain = np.random.default_rng(0).integers(108, 148, (48, 64, 1), np.uint8).repeat(3, 2)
    path = write_image(tmp_path / "a.png", grain)
    light, heavy = (np.abs(read_image(path, SIZE, crf).astype(int) - grain).mean() for crf in (18, 33))
    assert light < heavy / 2


def test_control_codes_in_a_name_stay_text(tmp_path):
    path = write_image(tmp_path / "a\n\x1b[2J.png", flat((0, 0, 0, 0)))
    with pytest.warns(LtxchainWarning) as caught:
        read_image(path, SIZE)
    path.write_text("words")
    with pytest.raises(InputError) as raised:
        read_image(path, SIZE)
    for message in (str(caught[0].message), str(raised.value)):
        assert message.isprintable()
        assert r"a\n\x1b[2J.png" in message
