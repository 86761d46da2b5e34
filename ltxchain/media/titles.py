"""A title card: plain white text in the middle of a black frame."""

import io
import re
import unicodedata
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, features

from ltxchain.base.errors import InputError
from ltxchain.base.files import Stamp, stamp_of
from ltxchain.base.quoting import quote
from ltxchain.media.files import check_file
from ltxchain.media.images import Pixels, Size

DEFAULT_FONT = Path(__file__).with_name("fonts") / "DejaVuSans.woff"
_MOST_CHARACTERS = 1_000
_MOST_FONT_BYTES = 2**28
_LISTED = 5  # missing characters named in one message

_LARGEST_TYPE = 1 / 9  # of the frame's shorter side
_FILLED = 0.84  # of the frame's width and height, at most
_LEADING = 1.3  # from one line to the next, in sizes of type
_MEASURED_AT = 200  # pixels. Lines are broken at one size, so a draft has the same lines as its film.
_SHRINK = 0.95

# Chinese and Japanese have no spaces. A line may break between their letters, but not before a closing mark.
_UNSPACED = "\u3041-\u3096\u30a1-\u30fa\u3400-\u9fff"
_BREAK = re.compile(f"(?= )|(?<=[{_UNSPACED}\u3001\u3002\uff0c\uff01\uff1f])(?=[{_UNSPACED}])")


def check_font(path: Path) -> None:
    _characters_of(path)


def check_title(text: str, font: Path | None = None) -> None:
    """Refuse a title that would not be drawn as it is written."""
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"has {len(text):,} characters, over the limit of {_MOST_CHARACTERS:,}; split it among shots")
    letters = dict.fromkeys("".join(word.lstrip(" ") for words in _paragraphs(text) for word in words))
    covered = _characters_of(font or DEFAULT_FONT)
    if missing := [letter for letter in letters if ord(letter) not in covered and not _is_invisible(letter)]:
        listed = ", ".join(f"{quote(letter)} (U+{ord(letter):04X})" for letter in missing[:_LISTED])
        more = f" and {len(missing) - _LISTED} more" if len(missing) > _LISTED else ""
        raise InputError(
            f"has characters that {quote(font) if font else 'the default font'} lacks: {listed}{more}; "
            "set font to a .ttf or .otf file that has them"
        )
    if any(map(_needs_shaping, letters)) and not features.check("raqm"):
        raise InputError(
            "has letters that join, stack or run from right to left, which Pillow draws only with the FriBiDi library; "
            "install it (libfribidi0 on Debian and Ubuntu, fribidi in Homebrew), or give the title as a still"
        )


def draw_title(text: str, font: Path | None, size: Size) -> Pixels:
    """Lines break where the text's do, and between words. The type is made smaller until all of it fits."""
    file = font or DEFAULT_FONT
    lines, type_size = _fitted(_paragraphs(text), _face(file, _MEASURED_AT), size)
    face = _face(file, max(type_size, 1))
    image = Image.new("L", size)
    draw = ImageDraw.Draw(image)
    for number, line in enumerate(lines):
        middle = size[1] / 2 + (number - (len(lines) - 1) / 2) * _LEADING * type_size
        draw.text((size[0] / 2, middle), line, 255, face, anchor="mm")
    return np.array(image.convert("RGB"))


def _paragraphs(text: str) -> list[list[str]]:
    """The words of each, with any space before them. A no-break space stays inside its word."""
    lines = unicodedata.normalize("NFC", text).strip().replace("\t", " ").splitlines()
    return [_BREAK.split(re.sub(" +", " ", line.strip(" "))) for line in lines]


def _fitted(paragraphs: list[list[str]], face: ImageFont.FreeTypeFont, size: Size) -> tuple[list[str], float]:
    """The lines, and the size of their type in pixels."""
    type_size = min(size) * _LARGEST_TYPE
    while True:
        room = size[0] * _FILLED * _MEASURED_AT / type_size
        lines = [line for words in paragraphs for line in _wrapped(words, face, room)]
        is_short_enough = len(lines) * _LEADING * type_size <= size[1] * _FILLED
        if is_short_enough and all(face.getlength(line) <= room for line in lines):
            return lines, type_size
        type_size *= _SHRINK


def _wrapped(words: list[str], face: ImageFont.FreeTypeFont, room: float) -> list[str]:
    lines = words[:1]
    for word in words[1:]:
        if face.getlength(longer := lines[-1] + word) <= room:
            lines[-1] = longer
        else:
            lines.append(word.lstrip(" "))
    return lines


def _is_invisible(letter: str) -> bool:
    """Joiners, marks of direction and variation selectors steer the drawing, and need no glyph."""
    return unicodedata.category(letter) == "Cf" or unicodedata.name(letter, "").startswith("VARIATION SELECTOR")


def _needs_shaping(letter: str) -> bool:
    return unicodedata.bidirectional(letter) in ("R", "AL") or unicodedata.category(letter).startswith("M")


def _face(path: Path, size: float) -> ImageFont.FreeTypeFont:
    """From its bytes, since Pillow answers a path that it cannot read with any system font of that name."""
    return ImageFont.FreeTypeFont(io.BytesIO(path.read_bytes()), size)


def _characters_of(font: Path) -> frozenset[int]:
    check_file(font)
    if font.stat().st_size > _MOST_FONT_BYTES:
        raise InputError(f"{quote(font)} is over {_MOST_FONT_BYTES // 2**20} MB, which is too large for a font")
    return _read_characters(font, stamp_of(font))


@lru_cache(16)
def _read_characters(font: Path, _: Stamp) -> frozenset[int]:
    from fontTools.ttLib import TTFont

    try:
        _face(font, _MEASURED_AT)
        with TTFont(font, fontNumber=0, lazy=True) as tables:
            return frozenset(tables.getBestCmap() or ())
    except Exception as error:  # fontTools raises whatever a damaged table happens to cause.
        raise InputError(
            f"{quote(font)} cannot be read as a font; use a .ttf, .otf or .ttc file of outlines"
        ) from error
