import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from ltxchain.base.errors import InputError
from ltxchain.media.images import read_image
from ltxchain.media.objects import image_file, is_object_file, sound_file
from ltxchain.media.sound import read_sound
from tests.support.media_files import quadrants, tone, write_image

pytestmark = pytest.mark.filterwarnings("error")


def test_every_form_of_a_picture_gives_one_lossless_file(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    [path] = {image_file(form) for form in (pixels, pixels / 255, Image.fromarray(pixels), np.asfortranarray(pixels))}
    with Image.open(path) as saved:
        assert np.array_equal(saved, pixels)
    assert image_file(pixels[::-1]) != path
    assert is_object_file(path)
    assert not is_object_file(write_image(tmp_path / path.name, pixels))


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.jpg", "CMYK"), ("a.png", "P"), ("a.tif", "CMYK")])
def test_an_opened_image_reads_as_its_file_does(tmp_path, name, mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(quadrants()).convert(mode).save(tmp_path / name, exif=exif, compression="tiff_lzw")
    with Image.open(tmp_path / name) as image:
        assert np.array_equal(read_image(image_file(image), (48, 64)), read_image(tmp_path / name, (48, 64)))


def test_sound_keeps_its_samples_whichever_way_round():
    sides = np.vstack([tone(440, 2, channels=1), tone(880, 2, channels=1)])
    path = sound_file((sides, 48_000))
    assert sound_file([sides.T.astype(float), 48_000.0]) == path
    assert np.array_equal(np.hstack(list(read_sound(path, 48_000))), sides)
    whole_numbers = sound_file(((sides[0] * 2**15).astype(np.int16), 48_000))
    assert_allclose(np.hstack(list(read_sound(whole_numbers, 48_000))), tone(440, 2), atol=1e-4)


@pytest.mark.parametrize(
    ("make", "value", "cause"),
    [
        (image_file, np.zeros((3, 48, 64)), r"channels last, not \(3, 48, 64\)"),
        (image_file, np.full((8, 8), 255.0), "from 255 to 255"),
        (image_file, np.full((8, 8), np.nan), "from 0 to 1"),
        (image_file, np.zeros((8, 8), int), "not int64"),
        (image_file, Image.new("RGB", (0, 4)), "is 0x4"),
        (sound_file, np.zeros(100), r"such as \(samples, 48000\)"),
        (sound_file, (48_000, np.zeros(100)), r"such as \(samples, 48000\)"),
        (sound_file, (np.zeros(100), 44.1), "not 44.1"),
        (sound_file, (np.zeros((20, 100)), 8_000), "1 to 8 channels"),
        (sound_file, (np.zeros(0), 8_000), r"not \(0,\)"),
        (sound_file, (np.full(9, np.inf), 8_000), "not numbers"),
    ],
)
def test_a_wrong_object_is_refused_with_its_cause(make, value, cause):
    with pytest.raises(InputError, match=cause):
        make(value)
