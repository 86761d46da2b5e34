"""Messages as an R user reads them: arguments for flags, R's functions for commands, and R's own values."""

import math
import re
import shlex
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from ltxchain.media.quoting import printable, quote
from ltxchain.options import Options

_MOST_SHOWN = 6  # elements of a vector
_FLAGS = "|".join(name.replace("_", "-") for name in sorted({*Options.names(), "lyrics", "cuts", "size", "fps"}))
_COMMANDS = {"doctor": "doctor", "plan": "plan_track"}
# Users' text is always quoted, and is left as it is. An apostrophe within a word opens no quotation.
_QUOTED = r"""(?<!\w)'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""

Rule = tuple[str, Callable[[re.Match[str]], str]]


def _setting(flag: str, value: str | None = None) -> str:
    name = flag.replace("-", "_")
    return f'`{name} = "{value}"`' if value else f"`{name}`"


_RULES: list[Rule] = [
    (r"`ltxchain pin (.*)`", lambda m: f"`pin_seeds(track, work = {quote_text(shlex.split(m[1])[-1])})`"),
    (r"`ltxchain (doctor|plan)`", lambda m: f"`{_COMMANDS[m[1]]}()`"),
    (r"`pip install 'ltxchain\[(\w+)\]'`", lambda m: f'`install_ltxchain(source, extras = "{m[1]}")`'),
    (r"`pip install [^`]*--index-url (\S+)`", lambda m: f'`install_ltxchain(source, torch_index = "{m[1]}")`'),
    (r"--(?:size|fps) \S+ \(in a script, ([^)]+)\)", lambda m: f"`{m[1]}`"),
    (rf'`--({_FLAGS}) ([^`\s]+)`(?: \(\w+="[^"]+"\))?', lambda m: _setting(m[1], m[2])),
    (r"--(cuts|attention) (beats|pauses|int8)\b", lambda m: _setting(m[1], m[2])),
    (rf"(?<![\w-])--({_FLAGS})(?![\w-])(?: \(\w+ in Python and R\))?", lambda m: _setting(m[1])),
    (r"(?<![\w-])--no-(pin|tags|compile)\b", lambda m: f"`{m[1]} = FALSE`"),
    (r"'[^'\n]*/ltxchain-worker-[^'\n]*\.png'", lambda _: "the picture"),  # R's own, in the worker's folder
    (r"\btrue or false\b", lambda _: "TRUE or FALSE"),
    (r"(?<=not )(True|False|None)\b", lambda m: {"None": "NA"}.get(m[1], m[1].upper())),
    (r"\bload\(\)", lambda _: "load_pipeline()"),
    (r"\bencode\(\)", lambda _: "encode_prompt()"),
]
_TABLE_RULES: list[Rule] = [
    (r"a \[\[(shot|keyframe)\]\]", lambda m: f"a row of {m[1]}s"),
    (r"a list of tables \(.*? in TOML, with two brackets\)", lambda _: "a data frame"),
    (r"move it to the top, above every table", lambda _: "give it as an argument"),
    (r"move it into the table of scales", lambda _: "give it in `scales`"),
]


def in_r(message: str) -> str:
    return printable(_reworded(message, _RULES))


def of_data_frames(message: str) -> str:
    """For a track that was given as R's objects, and not as a script."""
    return _reworded(message, _TABLE_RULES)


def quote_text(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"'))


def deparse(value: Any) -> str:
    """As it would be typed in R, shortened."""
    if value is None:
        return "NA"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    return quote(value)


def vector(values: Sequence[Any]) -> str:
    if len(values) == 1:
        return deparse(values[0])
    is_whole = bool(values) and all(type(value) is int for value in values)
    if is_whole and list(values) == list(range(values[0], values[0] + len(values))):
        return f"{values[0]}:{values[-1]}"
    return call("c", [deparse(value) for value in islice(values, _MOST_SHOWN + 1)])


def call(function: str, arguments: Sequence[str]) -> str:
    return f"{function}({', '.join([*arguments[:_MOST_SHOWN], *['...'] * (len(arguments) > _MOST_SHOWN)])})"


def _reworded(message: str, rules: list[Rule]) -> str:
    def replacement(found: re.Match[str]) -> str:
        for pattern, replace in rules:
            if match := re.compile(pattern).match(message, found.start()):
                return replace(match)
        return found[0]

    return re.sub("|".join([*(pattern for pattern, _ in rules), _QUOTED]), replacement, message)
