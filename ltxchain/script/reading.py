"""From a TOML, JSON or CSV file to its keys and values, unchecked."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.files import check_file, reason
from ltxchain.script import csv_scripts

MOST_BYTES = 2**20
# tomllib takes time and memory quadratic in the length of a key such as a.b.c.d, which no script has.
_ENDLESS_KEY = re.compile(r"(?:\.[ \t]*+[\w-]++[ \t]*+){32}")

# TOML's comments and its four kinds of string. One that is never closed takes the rest, so no text is scanned twice.
PROSE = (
    r"#[^\n]*+"
    r'|"""(?:[^"\\]|\\[\s\S]?|"(?!""))*+"{0,5}'
    r"|\x27{3}(?:[^']|'(?!\x27{2}))*+'{0,5}"
    r'|"(?:[^"\\\n]|\\.?)*+"?'
    r"|'[^'\n]*+'?"
)
# Each match is prose, to be passed over, or else the header of a table in a list, such as [[shot]].
HEADERS = re.compile(rf"""^[ \t]*+\[\[[ \t]*+["']?(?P<table>\w++)["']?[ \t]*+\]\][^\n]*+|{PROSE}""", re.MULTILINE)

_CURLY_QUOTES = ("[=:]\\s*[\u201c\u201d\u2018\u2019]|^[\u201c\u201d]", "use straight quotes")
_NO_BREAK_SPACE = ("^[^\"']*\u00a0", "replace the no-break space with a plain one")
_BACKSLASH = (r'\\(?!")', "write paths with / in place of \\")
_FENCE = ("^```", "remove the lines of ``` around the script")
_LAST_COMMA = (r"^[]}]|,\s*[]}]", "remove any comma after the last entry")
# A sign in the line at fault, and the remedy. The first that matches is given.
_TOML_SLIPS = (
    _FENCE,
    (r"\r", "save it with LF or CRLF line ends"),
    _CURLY_QUOTES,
    _NO_BREAK_SPACE,
    _BACKSLASH,
    (r"""^[\w-]+\s*=\s*("[^"]*|'[^']*)$""", 'close the quotes, or put text of several lines in triple quotes (""")'),
    (
        r"""^[\w-]+\s*=\s*("(?:[^"\\]|\\.)*+"|'[^']*+')\s*+[^\s#,]""",
        "put text that holds quotes in triple quotes (\x27\x27\x27)",
    ),
    (r"(?i)=\s*[\d.]+ ?(s|secs?|seconds?)\s*(#|$)", "write the seconds as a plain number, such as 5"),
    (r"=\s*(?!true|false)(\d+[:x/]\d|[^\W\d])", "put text, sizes and times such as 1:06 in quotes"),
    (r"=\s*\d+,\d", "write decimals with a point"),
    (r"=\s*\.\d", "write a 0 before the point"),
    (r"^[\w-]+\s*:", "write = in place of the colon"),
    (r"^\[\w+\]", "give each shot, keyframe and retake two brackets, as in [[shot]]"),
    (r"^[\w-]+\s*=.*,$", "remove the comma at the end of the line"),
    _LAST_COMMA,
)
_JSON_SLIPS = (
    _FENCE,
    _NO_BREAK_SPACE,
    _BACKSLASH,
    _LAST_COMMA,
    _CURLY_QUOTES,
    (r"^(//|#|/\*)", "remove the comment, or use a TOML script"),
    (r':\s*"[^"]*+"[^\s,}\]]', 'write a quote within text as \\"'),
    (r':\s*"[^"]*$', "close the quotes, and keep text on one line"),
)


def read_script(path: Path) -> dict[str, Any]:
    check_script_name(path)
    return parse_script(script_source(path).removeprefix("\ufeff"), path)


def check_script_name(path: Path) -> None:
    if path.suffix.lower() not in _PARSERS:
        raise InputError(f"script {quote(path)} must end in .toml, .json or .csv", "script")


def parse_script(text: str, path: Path) -> dict[str, Any]:
    try:
        fields = _PARSERS[path.suffix.lower()](text)
    except InputError as error:
        raise InputError(
            f"{quote(path)}: " + str(error), "script", place=error.place, suggestion=error.suggestion
        ) from None
    except RecursionError:
        raise InputError(f"{quote(path)} is nested too deeply to be a script", "script") from None
    except ValueError as error:
        # Of the parsers' own messages, only the one about Python's limit on digits is not for users.
        problem = "a number has thousands of digits" if "int_max_str_digits" in str(error) else error
        raise InputError(f"{quote(path)} is not valid {path.suffix[1:].upper()}: {problem}", "script") from None
    if not isinstance(fields, dict):
        raise InputError(f'{quote(path)} must hold one object, such as {{"shot": [...]}}', "script")
    return fields


def script_source(path: Path) -> str:
    """The text exactly as it is saved, with its byte order mark and its line ends."""
    try:
        check_file(path)
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise InputError(f"{quote(path)} has {path.stat().st_size:,} bytes, over the limit of 1 MB; split it")
        return data.decode()
    except InputError as error:
        raise InputError(f"script {error}", "script") from None
    except OSError as error:
        raise InputError(f"script {quote(path)} cannot be read ({reason(error)})", "script") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        form = "CSV UTF-8" if path.suffix.lower() == ".csv" else "UTF-8"
        raise InputError(f"script {quote(path)} is not UTF-8 (line {line}); save it as {form}", "script") from None


def _toml(text: str) -> object:
    if _ENDLESS_KEY.search(re.sub(PROSE, "x", text)):
        raise RecursionError
    try:
        # As two lists, [[Shot]] and [[shot]] would lose their order.
        return tomllib.loads(HEADERS.sub(lambda match: match[0].lower() if match["table"] else match[0], text))
    except tomllib.TOMLDecodeError as error:
        problem, _, place = str(error).rpartition(" (at ")
        number = re.match(r"line (\d+)", place)
        line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
        raise ValueError(f"{problem[:100]} ({place.rstrip(')')}){_advice(line, _TOML_SLIPS)}") from None


def _json(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        line = text.split("\n")[error.lineno - 1][max(0, error.colno - 30) :]
        advice = _advice(line, _JSON_SLIPS)
        raise ValueError(f"{error.msg} (line {error.lineno}, column {error.colno}){advice}") from None


_PARSERS: dict[str, Callable[[str], object]] = {".toml": _toml, ".json": _json, ".csv": csv_scripts.shots_in}


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {quote(key)} is given {count} times in {quote(dict(pairs))}; keep one")
    return dict(pairs)


def _advice(line: str, slips: tuple[tuple[str, str], ...]) -> str:
    """The line at fault, and the fix if it shows one of the usual slips."""
    fix = next((f"; {fix}" for sign, fix in slips if re.search(sign, line.strip()[:5000])), "")
    return f", in {quote(line.strip())}{fix}"
