"""Contact sheets, and the sheet that compares takes."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageColor

from ltxchain.base.errors import InputError
from ltxchain.media.sheet import MARK_COLOURS, SheetShot, contact_sheet, save_sheet, takes_sheet
from ltxchain.media.writer import VideoWriter
from tests.support.media_files import RED, flat

GREY = (90, 90, 90)


def plain(path, colour, count, size=(64, 48)):
    with VideoWriter(path, size, Fraction(120)) as video:
        video.write(np.stack([flat(colour, size)] * count))
    return path


def colours(image):
    return {colour for _, colour in image.getcolors(2**20)}


def kinds(image):
    return {kind for kind, colour in MARK_COLOURS.items() if ImageColor.getrgb(colour) in colours(image)}


def tiles(sheet):
    return sheet.crop((0, 170, *sheet.size))


@pytest.mark.parametrize(
    ("count", "size", "joins"),
    [(1, (2, 2), []), (60, (64, 48), [0, 25, 50]), (900, (16, 32), range(0, 900, 3)), (9, (640, 2), [8])],
)
def test_a_sheet_shows_the_frames_marks_joins_and_stays_small(tmp_path, count, size, joins):
    sheet = contact_sheet(plain(tmp_path / "a.mkv", RED, count, size), count, 120, joins)
    assert sheet.width <= 1600 and sheet.height <= 3200
    assert RED in colours(tiles(sheet))
    assert kinds(tiles(sheet)) == ({"join"} if joins else set())


@pytest.mark.parametrize(
    ("second", "marks", "expected"),
    [
        (SheetShot("2", range(5, 10), cut=True), {}, {"cut"}),
        (SheetShot("2", range(5, 10), cut=False), {}, {"join"}),
        (
            SheetShot("2", range(5, 10), cut=True),
            {"keyframes": [7], "retakes": [range(1, 3)]},
            {"cut", "keyframe", "retake"},
        ),
        # Of a longer film: what lies between the two shots is not in the file.
        (SheetShot("4", range(50, 55), cut=False), {"keyframes": [7], "retakes": [range(5, 50)]}, {"cut"}),
        (SheetShot("4", range(50, 55), cut=False), {"keyframes": [54]}, {"cut", "keyframe"}),
    ],
)
def test_the_kinds_of_mark_are_told_apart(tmp_path, second, marks, expected):
    shots = [SheetShot("1", range(5), cut=True), second]
    sheet = contact_sheet(plain(tmp_path / "a.mkv", GREY, 10), 10, 24, [0, 5], shots, **marks)
    assert kinds(tiles(sheet)) == kinds(sheet.crop((0, 70, sheet.width, 130))) == expected


def test_shots_are_named_whatever_their_names_hold(tmp_path):
    path = plain(tmp_path / "a.mkv", GREY, 2)
    labels = "1 verse", "1 chorus", "1 a\nb\x1b\ud800" + "long " * 500
    sheets = [contact_sheet(path, 2, 24, [], [SheetShot(label, range(2), cut=True)]) for label in labels]
    assert len({tiles(sheet).tobytes() for sheet in sheets}) == 3


def test_takes_have_a_row_each(tmp_path):
    takes = {"seed 1": plain(tmp_path / "a.mkv", RED, 9), "seed 2": plain(tmp_path / "b.mkv", GREY, 9)}
    pixels = np.asarray(takes_sheet(takes, 9, 24))
    upper, lower = (np.flatnonzero((pixels == colour).all(axis=2).sum(axis=1) > 1200) for colour in (RED, GREY))
    assert len(upper) == len(lower) > 100 and upper.max() < lower.min()


def test_an_old_sheet_survives_a_full_disk(tmp_path):
    resource = pytest.importorskip("resource")
    path = save_sheet(Image.new("RGB", (8, 8), RED), tmp_path / "a.png")
    noisy = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(InputError, match="File too large"):
            save_sheet(noisy, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]
    with Image.open(path) as kept:
        assert colours(kept) == {RED}
