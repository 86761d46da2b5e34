"""Timed words from an LRC, SRT or VTT file, as people save them."""

import codecs
import html
import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.files import check_file, reason

_MOST_BYTES = 2**20
_CLOCK = r"(?:(\d{1,2}):(?=\d+:\d+\.))?(\d{1,3}):(\d{1,2})(?:[.:,](\d{1,6}))?"  # Hours need a fraction after them.
_LINE_TIME = re.compile(rf"\s*\[\s*{_CLOCK}\s*\]")
_WORD_TIME = re.compile(rf"[<\[]{_CLOCK}[>\]]")
_OFFSET = re.compile(r"\[\s*offset\s*:\s*([+-]?\d{1,9})\s*\]", re.IGNORECASE)
_CUE_TIMES = re.compile(r"\d:\d\d[.,]\d+ *-->")


@dataclass(frozen=True)
class Line:
    start: Fraction  # seconds
    words: str


def read_lyrics(path: Path) -> list[Line]:
    """The lines that have words, in order of time. There is at least one."""
    text = _text(path)
    timed = _subtitles(path, text) if _CUE_TIMES.search(text) else _lrc(text)
    lines = [Line(max(line.start, Fraction(0)), words) for line in timed if (words := _tidy(line.words))]
    if not lines:
        raise InputError(
            f"{quote(path)} has no timed words; use an SRT or VTT file, or LRC with lines such as [00:12.50] Hello"
        )
    return sorted(lines, key=lambda line: line.start)


def _text(path: Path) -> str:
    check_file(path)
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{quote(path)} cannot be read ({reason(error)}); check its permissions") from None
    if len(data) > _MOST_BYTES:
        raise InputError(f"{quote(path)} is over the limit of 1 MB; name an LRC, SRT or VTT file")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except UnicodeDecodeError as error:
        raise InputError(f"{quote(path)} is not UTF-8 text (see byte {error.start:,}); save it as UTF-8") from None
    return re.sub(r"\r\r?\n?", "\n", text.replace("\ufeff", ""))


def _lrc(text: str) -> list[Line]:
    """FFmpeg reads LRC too, but misreads the offset and drops indented lines."""
    offset = _OFFSET.search(text)
    earlier = Fraction(int(offset[1]), 1_000) if offset else 0
    lines = []
    for row in text.split("\n"):
        starts = []
        position = 0
        while time := _LINE_TIME.match(row, position):
            hours, minutes, seconds, fraction = time.groups("0")
            starts.append(3_600 * int(hours) + 60 * int(minutes) + Fraction(f"{seconds}.{fraction}") - earlier)
            position = time.end()
        words = _WORD_TIME.sub("", row[position:])
        lines += [Line(start, words) for start in starts]
    return lines


def _subtitles(path: Path, text: str) -> list[Line]:
    import pysubs2

    is_vtt = text.lstrip().startswith("WEBVTT") or path.suffix.lower() == ".vtt"
    if is_vtt:
        # pysubs2 would add notes, styles and the next cue's name to a cue's words.
        blocks = [block for block in re.split(r"\n\n+", text) if not block.startswith("NOTE")]
        cues = [block[block.rfind("\n", 0, block.index("-->")) + 1 :] for block in blocks if "-->" in block]
        text = _WORD_TIME.sub("", "\n\n".join(cues))
    try:
        events = pysubs2.SSAFile.from_string(text, format_="vtt" if is_vtt else "srt")
    except (pysubs2.Pysubs2Error, ValueError) as error:
        raise InputError(f"{quote(path)} cannot be read as subtitles ({reason(error)}); export it again") from None
    return [
        Line(Fraction(event.start, 1_000), html.unescape(event.plaintext) if is_vtt else event.plaintext)
        for event in events
    ]


def _tidy(words: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", words).split())
