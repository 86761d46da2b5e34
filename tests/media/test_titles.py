import unicodedata

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import features

from ltxchain import InputError
from ltxchain.media.titles import check_font, check_title, draw_title

SIZE = 320, 180


def square_font(path, characters):
    """Each of these characters is a filled square."""
    pen = TTGlyphPen(None)
    pen.moveTo((100, 0))
    for corner in [(100, 700), (800, 700), (800, 0)]:
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "square"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "square"))
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (500, 0), "square": (900, 100)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupPost()
    builder.save(path)
    return path


def inked(pixels):
    """The first and last rows and columns that are not black."""
    rows, columns = (np.flatnonzero(pixels.any(axis=(axis, 2))) for axis in (1, 0))
    return rows[0], rows[-1], columns[0], columns[-1]


@pytest.mark.parametrize("text", ["The Keeper", "Café\r\nЖизнь\tΩ", "word " * 150, "w" * 60, "<b>%s{0}</b>"])
def test_a_title_is_centred_inside_the_frame(text):
    check_title(text)
    top, bottom, left, right = inked(draw_title(text, None, SIZE))
    assert top >= 12 and left >= 20
    assert abs(top + bottom - SIZE[1]) < 10 and abs(left + right - SIZE[0]) < 8


def test_a_long_title_is_wrapped_alike_at_any_size():
    text = "A long time ago, on a rock in a sea that had no name"
    small, large = (np.array(inked(draw_title(text, None, size))) for size in (SIZE, (640, 360)))
    assert small[1] - small[0] > 1.5 * 20 and np.abs(2 * small - large).max() <= 8  # Its type is 20 pixels.


def test_a_title_with_no_spaces_is_wrapped_between_its_letters_and_not_before_a_full_stop(tmp_path):
    font = square_font(tmp_path / "squares.ttf", "灯台。")
    line = "灯台" * 7  # 14 letters fill a line.
    for typed, broken in [(line * 2, f"{line}\n{line}"), (f"{line}。", f"{line[:-1]}\n台。")]:
        assert np.array_equal(draw_title(typed, font, SIZE), draw_title(broken, font, SIZE))


def test_an_accent_is_drawn_alike_however_it_was_typed():
    assert np.array_equal(*(draw_title(unicodedata.normalize(form, "Café"), None, SIZE) for form in ("NFC", "NFD")))


def test_missing_glyphs_are_named_and_another_font_supplies_them(tmp_path):
    with pytest.raises(InputError, match=r"default font lacks: '灯' \(U\+706F\), '台' \(U\+53F0\); set font"):
        check_title("The 灯台")
    font = square_font(tmp_path / "squares.ttf", "灯台")
    check_title("灯\u200d台\n台", font)
    pixels = draw_title("灯", font, SIZE)
    top, bottom, left, right = inked(pixels)
    assert pixels[top + 1 : bottom, left + 1 : right].min() == 255
    with pytest.raises(InputError, match=r"squares\.ttf' lacks: 'T'"):
        check_title("The 灯台", font)


@pytest.mark.skipif(not features.check("raqm"), reason="needs FriBiDi")
def test_hebrew_runs_from_right_to_left():
    ink = draw_title("םםםם " + "\N{HEBREW LETTER YOD}" * 4, None, SIZE).sum(axis=(0, 2))  # heavy letters first
    assert ink[SIZE[0] // 2 :].sum() > 1.3 * ink[: SIZE[0] // 2].sum()


def test_joined_letters_are_refused_where_they_would_be_drawn_apart(monkeypatch):
    monkeypatch.setattr(features, "check", lambda _: False)
    check_title("Café")
    with pytest.raises(InputError, match="FriBiDi"):
        check_title("المنارة")


def test_what_is_no_font_or_no_title_is_refused(tmp_path):
    (tmp_path / "DejaVuSans.ttf").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match="cannot be read as a font"):
        check_font(tmp_path / "DejaVuSans.ttf")
    with pytest.raises(InputError, match="1,001 characters"):
        check_title("a" * 1001)
