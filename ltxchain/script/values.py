"""One value of a script at a time. A reader's error is the rest of a sentence that starts with the key."""

import datetime
import math
import numbers
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeVar, get_args

from ltxchain.base.errors import InputError
from ltxchain.base.paths import expand_home, working_folder
from ltxchain.base.quoting import quote
from ltxchain.script.parts import Extent, Join, Modality

Word = TypeVar("Word", bound=str)

MOST_PIXELS = 4096  # a side
MOST_SECONDS = 4 * 3600
MOST_FPS = 120
LATENT_FRAMES = 8
MOST_WINDOW = 481  # frames: the 20 s that the model was trained for
MOST_MEMBER_CHARACTERS = 40
_MOST_NAME_CHARACTERS = 100
_MOST_HANDLE_SECONDS = 10

# What `--shots` reads as a number or a range, so no name may look like it.
SHOT_NUMBERS = re.compile(r"(\d{1,9})(?:\s*[-\u2013:]\s*(\d{1,9}))?", re.ASCII)

# Bounded, and with no exponent: Fraction("1e999999999") would compute all of its digits.
_DECIMAL = re.compile(r"[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})", re.ASCII)
_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]\d:))?(\d{1,6}):([0-5]\d(?:[.,]\d{1,30})?)", re.ASCII)
_RATIO = re.compile(r"(-?\d{1,40}) ?/ ?([1-9]\d{0,39})", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}", re.ASCII)
_UNIT = re.compile(r"(?<=\d) ?(s|secs?|seconds?)$", re.IGNORECASE)
_EXTENT = re.compile(r"(\d{1,7}) ?\+ ?([1-9]\d{0,6}) ?\+ ?(\d{1,7})(?: at (-?\d{1,7}))?", re.ASCII)
_NTSC_RATES = [Fraction(rate * 1000, 1001) for rate in (24, 30, 48, 60, 120)]


def size(value: object) -> tuple[int, int]:
    sides = re.split("[xX\N{MULTIPLICATION SIGN}]", value, maxsplit=2) if isinstance(value, str) else value
    if not isinstance(sides, list | tuple) or len(sides) != 2:
        sides = [None, None]
    width, height = map(_whole, sides)
    if width is None or height is None:
        raise _must_be("a width and a height, such as '768x512'", value)
    if not (2 <= width <= MOST_PIXELS and 2 <= height <= MOST_PIXELS):
        raise _must_be(f"from 2 to {MOST_PIXELS:,} pixels a side", value)
    if width % 2 or height % 2:
        raise _must_be(f"even on both sides, such as '{width + width % 2}x{height + height % 2}'", value)
    return width, height


def fps(value: object) -> Fraction:
    ratio = _RATIO.fullmatch(value.strip()) if isinstance(value, str) else None
    rate = Fraction(int(ratio[1]), int(ratio[2])) if ratio else _number(value)
    if rate is None or not 1 <= rate <= MOST_FPS:
        raise _must_be(f"a rate from 1 to {MOST_FPS}, such as 24, 29.97 or '30000/1001'", value)
    if not ratio and not isinstance(value, Fraction):
        rate = next((ntsc for ntsc in _NTSC_RATES if abs(rate - ntsc) < 0.005), rate)
    return rate.limit_denominator(1001)  # 100 / 3 means a third, and containers count in 32 bits.


def seed(value: object) -> int:
    return _integer(value, 0, 2**63 - 1)


def window(value: object) -> int:
    return _on_latent_grid(value, 17, MOST_WINDOW)


def overlap(value: object) -> int:
    return _on_latent_grid(value, 1, 473)


def stages(value: object) -> int:
    count = _whole(value)
    if count not in (1, 2):
        raise _must_be("1 or 2", value)
    return count


def steps(value: object) -> int:
    return _integer(value, 2, 1000)


def between(least: int, most: int) -> Callable[[object], float]:
    def read(value: object) -> float:
        amount = _number(value)
        if amount is None or not least <= amount <= most:
            raise _must_be(f"a number from {least} to {most}", value)
        return float(amount)

    return read


def blocks(value: object) -> tuple[int, ...]:
    entries = value.split(",") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
    found = [number for number in map(_whole, entries) if number is not None and 0 <= number < 1000]
    if len(found) < len(entries):
        raise _must_be("a list of block numbers from 0, such as [28]", value)
    return tuple(sorted(set(found)))


def strength(value: object) -> float:
    amount = _number(value)
    if amount is None or not 0 < amount <= 1:
        raise _must_be("a number above 0 and at most 1", value)
    return float(amount)


def frames(value: object) -> int:
    return _integer(value, 1, MOST_SECONDS * MOST_FPS)


def time(value: object) -> Fraction:
    seconds = _seconds(value)
    if not 0 <= seconds <= MOST_SECONDS:
        raise _must_be(f"from 0 to 4 hours ({MOST_SECONDS:,} s)", value)
    return seconds


def time_or_end(value: object) -> Fraction | Literal["end"]:
    return "end" if _word(value) == "end" else time(value)


def length(value: object) -> Fraction:
    seconds = _seconds(value)
    if not 0 < seconds <= MOST_SECONDS:
        raise _must_be(f"above 0 and at most 4 hours ({MOST_SECONDS:,} s)", value)
    return seconds


def handles(value: object) -> Fraction:
    seconds = _seconds(value)
    if not 0 <= seconds <= _MOST_HANDLE_SECONDS:
        raise _must_be(f"from 0 to {_MOST_HANDLE_SECONDS} s", value)
    return seconds


def skip(value: object) -> Fraction:
    """Below 0, it reaches into a handle."""
    seconds = _seconds(value)
    if not -_MOST_HANDLE_SECONDS <= seconds <= MOST_SECONDS:
        raise _must_be(f"from -{_MOST_HANDLE_SECONDS} s to 4 hours", value)
    return seconds


def offset(value: object) -> Fraction:
    """A broadcast timeline starts at ten hours, which is later than any time in a track."""
    seconds = _seconds(value)
    if abs(seconds) > 24 * 3600:
        raise _must_be("from -24 to 24 hours", value)
    return seconds


def transition(value: object) -> Fraction:
    if _word(value) in get_args(Join):
        raise InputError(f"is a length in seconds; write join = {_word(value)!r}")
    return length(value)


def extent(value: object) -> Extent:
    if isinstance(value, Extent):
        return value
    found = _EXTENT.fullmatch(_word(value) or "")
    if not found:
        raise InputError(f"must be as pin writes it, such as '12+96+12', not {quote(value)}; remove it, and pin again")
    return Extent(int(found[1]), int(found[2]), int(found[3]), int(found[4]) if found[4] else None)


def text(value: object) -> str:
    if not isinstance(value, str):
        raise _must_be("text", value)
    if broken := re.search("[\ud800-\udfff]", value):  # what undecodable bytes in an argument become
        raise InputError(f"holds {quote(broken[0])}, which is not a character; give it as UTF-8")
    return value.strip()


def prompt(value: object) -> str:
    if not (words := text(value)):
        raise InputError("is empty; describe what is seen and heard")
    return words


def title(value: object) -> str:
    """A year is a title too, though TOML and spreadsheets make a number of it."""
    if not (words := str(value) if type(value) is int else text(value)):
        raise InputError("is empty; give the words to show")
    return words


def speaker(value: object) -> str:
    """Any text, since a list of shots with no cast may have such a column for its reader."""
    return text(value).removeprefix("@")


def member(value: object) -> str:
    label = text(value).removeprefix("@")
    is_word = all(letter in "_-" or unicodedata.category(letter)[0] in "LMN" for letter in label)
    if not is_word or not 0 < len(label) <= MOST_MEMBER_CHARACTERS:
        raise _must_be(f"one word of up to {MOST_MEMBER_CHARACTERS} letters, digits, _ or -", value)
    return unicodedata.normalize("NFC", label)


def name(value: object) -> str:
    label = text(value)
    if not label or len(label) > _MOST_NAME_CHARACTERS or re.search(r"[\x00-\x1f\x7f-\x9f]", label):
        raise _must_be(f"one line of 1 to {_MOST_NAME_CHARACTERS} characters", value)
    if SHOT_NUMBERS.fullmatch(label):
        raise InputError(f"{quote(label)} would be taken for a shot's number; add a word, as in 'scene {label}'")
    return label


def shot(value: object) -> str | int:
    """A shot's name, or its number from 1."""
    if isinstance(value, str) and not re.fullmatch(r"\s*\d{1,9}\s*", value, re.ASCII):
        return text(value)
    number = _whole(value)
    if number is None or not 1 <= number < 10**9:
        raise _must_be("a shot's name, or its number from 1", value)
    return number


def join(value: object) -> Join:
    joins: tuple[Join, ...] = get_args(Join)
    return _one_of(joins, value)


def modality(value: object) -> Modality:
    modalities: tuple[Modality, ...] = get_args(Modality)
    return _one_of(modalities, value)


def file_name(value: object) -> Path:
    return expand_home(file_text(value))


def file_text(value: object) -> str:
    given = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(given, str) or not given.strip():
        raise _must_be("the path of a file", value)
    if re.match(r"[a-zA-Z][\w+.:-]+://", given):
        raise InputError(f"{quote(given)} is a URL, and only local files are read; download it first")
    if "\0" in given:
        raise _must_be("a path without null characters", value)
    return given


def path(value: object, folder: Path) -> Path:
    """Absolute, and with no "..", so that a file has one path from whichever folder it is named."""
    joined = folder / file_name(value)
    if not joined.is_absolute():
        try:
            joined = working_folder() / joined
        except InputError:
            raise InputError(
                f"{quote(joined)} is relative, and the working directory has been removed; change to another"
            ) from None
    return Path(os.path.realpath(joined.parent), joined.name) if ".." in joined.parts else joined


def nearest_frame(seconds: Fraction, rate: Fraction) -> int:
    """Halves go up: rounding them to even could change a shot given in frames."""
    return math.floor(seconds * rate + Fraction(1, 2))


def shown_time(seconds: Fraction) -> str:
    return f"{round(float(seconds), 3):.12g} s"


def _word(value: object) -> str | None:
    return value.strip().lower() if isinstance(value, str) else None


def _one_of(words: Sequence[Word], value: object) -> Word:
    for word in words:
        if word == _word(value):
            return word
    raise _must_be(f"{', '.join(map(repr, words[:-1]))} or {words[-1]!r}", value)


def _must_be(wanted: str, value: object) -> InputError:
    return InputError(f"must be {wanted}, not " + quote(value))


def _number(value: object) -> Fraction | None:
    """The number as it was typed: 0.1 is a tenth, not the nearest binary fraction."""
    if isinstance(value, bool):
        return None
    if isinstance(value, numbers.Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if isinstance(value, numbers.Real | Decimal):
        return Fraction(repr(float(value))) if math.isfinite(value) else None
    if not isinstance(value, str):
        return None
    digits = value.strip()
    if _THOUSANDS.fullmatch(digits):
        raise InputError(
            f"{quote(digits)} could mean {digits.replace(',', '')} or {digits.replace(',', '.')}; write one of those"
        )
    digits = digits.replace(",", ".")
    return Fraction(digits) if _DECIMAL.fullmatch(digits) else None


def _whole(value: object) -> int | None:
    number = _number(value)
    return int(number) if number is not None and number.denominator == 1 else None


def _integer(value: object, least: int, most: int) -> int:
    number = _whole(value)
    if number is None or not least <= number <= most:
        raise _must_be(f"a whole number from {least} to {most:,}", value)
    return number


def _on_latent_grid(value: object, least: int, most: int) -> int:
    count = _integer(value, least, most)
    if extra := (count - 1) % LATENT_FRAMES:
        raise _must_be(f"8k+1 frames, such as {count - extra} or {count - extra + LATENT_FRAMES}", value)
    return count


def _seconds(value: object) -> Fraction:
    if isinstance(value, datetime.time):  # TOML reads an unquoted 00:01:06.5 as a time of day.
        value = value.isoformat()
    if isinstance(value, str) and (clock := _CLOCK.fullmatch(value.strip())):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + Fraction(clock[3].replace(",", "."))
    if isinstance(value, str) and (ratio := _RATIO.fullmatch(value.strip())):
        return Fraction(int(ratio[1]), int(ratio[2]))
    seconds = _number(_UNIT.sub("", value.strip()) if isinstance(value, str) else value)
    if seconds is None:
        raise _must_be("a time, such as 6.5 (seconds) or '1:06.5'", value)
    return seconds
