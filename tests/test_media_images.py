import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageCms

from ltxchain.errors import InputError, LtxchainWarning
from ltxchain.media.images import fill, read_image
from tests.media_files import BLUE, GREEN, RED, corners, flat, quadrants, write_image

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
        ("a.png", "RGBA", (0, 255, 0, 0), (0, 0, 0)),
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
def test_a_sliver_is_scaled_with_one_warning(tmp_path, own):
    path = write_image(tmp_path / "a.png", flat(RED, own))
    with pytest.warns(LtxchainWarning, match=f"is {own[0]}x{own[1]} and is enlarged") as caught:
        assert_allclose(read_image(path, SIZE), flat(RED), atol=8)
    assert len(caught) == 1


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
