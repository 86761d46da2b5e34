"""From a TOML or JSON file to its keys and values, unchecked."""

import json
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from ltxchain.errors import InputError
from ltxchain.media.files import check_file, reason
from ltxchain.media.quoting import quote

_MOST_BYTES = 2**20
# tomllib takes time and memory quadratic in the length of a key such as a.b.c.d, which no script has.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


def read_script(path: Path) -> dict[str, Any]:
    if path.suffix.lower() not in (".toml", ".json"):
        raise InputError(f"script {quote(path)} must end in .toml or .json", "script")
    text = _text(path)
    try:
        fields = _toml(text) if path.suffix.lower() == ".toml" else _json(text)
    except RecursionError:
        raise InputError(f"{quote(path)} is nested too deeply to be a script", "script") from None
    except ValueError as error:
        # Of the parsers' own messages, only the one about Python's limit on digits is not for users.
        problem = "a number has thousands of digits" if "int_max_str_digits" in str(error) else error
        raise InputError(f"{quote(path)} is not valid {path.suffix[1:].upper()}: {problem}", "script") from None
    if not isinstance(fields, dict):
        raise InputError(f'{quote(path)} must hold one object, such as {{"shot": [...]}}', "script")
    return fields


def _text(path: Path) -> str:
    try:
        check_file(path)
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise InputError(f"{quote(path)} has {path.stat().st_size:,} bytes, over the limit of 1 MB; split it")
        return data.decode("utf-8-sig")
    except InputError as error:
        raise InputError(f"script {error}", "script") from None
    except OSError as error:
        raise InputError(f"script {quote(path)} cannot be read ({reason(error)})", "script") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"script {quote(path)} is not UTF-8 (line {line}); save it as UTF-8", "script") from None


def _toml(text: str) -> object:
    if _ENDLESS_KEY.search(text):
        raise RecursionError
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem, _, place = str(error).rpartition(" (at ")
        number = re.match(r"line (\d+)", place)
        line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
        raise ValueError(f"{problem[:100]} ({place.rstrip(')')}){_advice(line)}") from None


def _json(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        line = text.split("\n")[error.lineno - 1][max(0, error.colno - 30) :]
        raise ValueError(f"{error.msg} (line {error.lineno}, column {error.colno}){_advice(line)}") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {quote(key)} is given {count} times in {quote(dict(pairs))}; keep one")
    return dict(pairs)


def _advice(line: str) -> str:
    """The line at fault, and the fix if it shows one of the usual slips."""
    for sign, fix in (
        ("[\u201c\u201d]", "use straight quotes"),
        ("\u00a0", "replace the no-break space with a plain one"),
        (r"\\", "write paths with / in place of \\"),
        (r"""=\s*(?!true|false)(\d+[:x/]\d|[^\W\d])""", "put text, sizes and times such as 1:06 in quotes"),
        (r"=\s*\d+,\d", "write decimals with a point"),
        (r"^\s*[]}]|,\s*[]}]", "remove any comma after the last entry"),
    ):
        if re.search(sign, line.strip()[:200]):
            return f", in {quote(line.strip())}; {fix}"
    return f", in {quote(line.strip())}"
