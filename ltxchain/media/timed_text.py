"""Cues of plain words from an LRC, SRT or VTT file, as people and programs save them."""

import codecs
import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

from ltxchain.base.errors import InputError, warn
from ltxchain.base.quoting import quote
from ltxchain.media.files import check_file, reason

_MOST_BYTES = 2**20
_LONGEST_LINE = 8  # seconds, for a line of LRC whose end is not marked
_INSTANT = Fraction(1, 10)  # seconds. Nobody reads a cue as short as this, or sees a gap.

_LRC_CLOCK = r"(?:(\d{1,2}):(?=\d+:\d+[.,]))?(\d{1,3}):(\d{1,2})(?:[.:,](\d{1,6}))?"  # Hours need a fraction.
_LINE_TIME = re.compile(rf"\[ *{_LRC_CLOCK} *\]\s*")
_WORD_TIME = re.compile(rf"[<\[]{_LRC_CLOCK}[>\]]")
_OFFSET = re.compile(r"\[ *offset *: *([+-]?\d{1,9}) *\]", re.IGNORECASE)
_LRC_REMARK = re.compile(r"\s*(?:#|\[[^\d\]][^\]]*\]|$)")
_SINGER = re.compile(r"^\s*(?:[vV]\d{1,4}|bg|[MFD]):")

_CUE_CLOCK = r"(?:(\d{1,3}):)?(\d{1,2}):(\d{1,2})(?:(?:[.,]|:(?=\d{3}))(\d{1,9}))?(?![\d:])"
_TO = r"[-\u2013\u2014]{1,3} ?>"  # Word processors and translators change the dashes of "-->".
_CUE_TIMES = re.compile(rf"\s*(?:\d+\s+)?{_CUE_CLOCK}\s*{_TO}\s*{_CUE_CLOCK}")
_ARROW = re.compile(r"\d[ \t]*-->|-->[ \t]*\d")
_VTT_REMARK = re.compile(r"\n\n(?:NOTE|STYLE|REGION)\b.*(?:\n.+)*")
_MARKUP = re.compile(r"</?(?:[biusc]|v|font|span|lang|ruby|rt)(?:[ .][^<>]*)?>|\{\\[^{}]*\}", re.IGNORECASE)
_BREAK = re.compile(r"\n|\\N|(?i:<br ?/?>)")
_ENTITY = re.compile(r"&#?\w{1,10};")  # Without its semicolon, "rock&regret" would gain a trade mark.


@dataclass(frozen=True)
class Cue:
    start: Fraction  # seconds
    end: Fraction  # seconds, not before the start
    words: str  # Plain text, never empty. A newline parts its lines.


def read_cues(path: Path, offset: Fraction = Fraction(0)) -> list[Cue]:
    """The cues in order of their starts, each line once, and `offset` seconds earlier. There is at least one.

    An error's message starts with the file's name. Lines that cannot be read are counted in a warning.
    """
    text = _text(path)
    is_lrc = not any(_CUE_TIMES.match(row) for row in text.split("\n"))
    cues, unread = _lrc(text) if is_lrc else _subtitles(text)
    if not cues:
        raise InputError(
            f"{quote(path)} has no timed words; use an SRT or VTT file, or LRC with lines such as [00:12.50] Hello"
        )
    if sum(len(cue.words) for cue in cues) > _MOST_BYTES:
        raise InputError(f"{quote(path)} repeats its lines to over the limit of 1 MB of words; give them fewer times")
    if unread:
        example = "[00:12.50] Hello" if is_lrc else "00:00:12,500 --> 00:00:14,000"
        warn(
            f"{quote(path)} has no readable time on {len(unread):,} of its lines, first on line {unread[0]:,}, "
            f"and their words are left out; write times as in {example}"
        )
    zero = Fraction(0)
    kept = [
        Cue(max(cue.start - offset, zero), cue.end - offset, cue.words)
        for cue in cues
        if cue.end > offset or cue.start >= offset
    ]
    if not kept:
        raise InputError(f"{quote(path)} has no words after its offset of {float(offset):g} s; give a smaller one")
    return kept


def timecode_offset(cues: list[Cue], seconds: Fraction) -> int | None:
    """The offset to advise if all cues start after `seconds` because an editor's timeline started at a whole hour."""
    hours, rest = divmod(cues[0].start, 3_600)
    return 3_600 * hours if rest < seconds <= cues[0].start else None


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


def _lrc(text: str) -> tuple[list[Cue], list[int]]:
    """The cues, and the numbers of unread lines. FFmpeg misreads LRC's offset, and drops indented lines."""
    offset = _OFFSET.search(text)
    earlier = Fraction(int(offset[1]), 1_000) if offset else 0
    timed, unread = [], []
    for number, row in enumerate(text.split("\n"), 1):
        time = _LINE_TIME.search(row)
        if not time and not _LRC_REMARK.match(row):
            unread.append(number)
        starts, position = [], len(row)
        while time:
            starts.append(max(_seconds(*time.groups("0")) - earlier, Fraction(0)))
            position = time.end()
            time = _LINE_TIME.match(row, position)
        words = _plain(_SINGER.sub("", _WORD_TIME.sub("", row[position:])))
        if starts and not words and any(map(str.isalpha, row)) and not row.lstrip().startswith("["):
            unread.append(number)  # Its time comes after its words, and so may be their start or their end.
        timed += [(start, words) for start in starts]
    timed.sort(key=lambda line: line[0])
    following = dict(pairwise(dict.fromkeys(start for start, _ in timed)))
    sung = {start for start, words in timed if words}

    def end(start: Fraction) -> Fraction:
        latest = start + _LONGEST_LINE
        after = following.get(start, latest)
        return min(after, latest) if after in sung else after  # A time with no words marks an end.

    return [Cue(start, end(start), words) for start, words in timed if words], unread


def _subtitles(text: str) -> tuple[list[Cue], list[int]]:
    """The cues of SRT or VTT, and the numbers of unread lines."""
    is_vtt = text.lstrip().startswith("WEBVTT")
    if is_vtt:
        text = _VTT_REMARK.sub(lambda remark: "\n" * remark[0].count("\n"), text)
    rows = text.split("\n")
    heads = [index for index, row in enumerate(rows) if _ARROW.search(row) or _CUE_TIMES.match(row)]
    is_numbered = "".join(rows[: heads[0]]).rstrip()[-1:].isdigit() and not is_vtt
    marked, unread = [], []
    for head, following in pairwise([*heads, len(rows)]):
        body = rows[head + 1 : following]
        if following < len(rows):
            body = _without_label(body, is_numbered=is_numbered, is_vtt=is_vtt)
        if times := _CUE_TIMES.match(rows[head]):
            start, end = _seconds(*times.groups("0")[:4]), _seconds(*times.groups("0")[4:])
            marked.append(Cue(start, max(start, end), "\n".join(body).strip()))
        else:
            unread.append(head + 1)
    marked.sort(key=lambda cue: cue.start)
    return _without_growth(_without_rolling(list(_without_highlights(marked)))), unread


def _without_label(body: list[str], *, is_numbered: bool, is_vtt: bool) -> list[str]:
    """The rows between two cues' times, less the second cue's number or name."""
    if len(body) > 1 and not body[-2].strip() and (body[-1].strip().isdigit() or (is_vtt and any(body[:-2]))):
        return body[:-1]
    if is_vtt and len(body) == 2 and not body[0]:  # The first cue is empty.
        return []
    before, _, last = "\n".join(body).rstrip().rpartition("\n")
    return before.split("\n") if is_numbered and last.strip().isdigit() else body


def _without_highlights(marked: list[Cue]) -> Iterator[Cue]:
    """Plain cues. Karaoke repeats a line for each word, with the markup further on each time."""
    held: Cue | None = None
    reached = -1  # How far into the held line its markup has come.
    for cue in marked:
        words = _plain(cue.words)
        place = _highlight(cue.words)
        moves_on = place > reached or place < 0 <= reached
        is_brief = cue.end - cue.start < _INSTANT
        if held and words == held.words and cue.start - held.end < _LONGEST_LINE and (moves_on or is_brief):
            held, reached = replace(held, end=max(held.end, cue.end)), max(reached, place)
        elif words:
            if held:
                yield held
            held, reached = replace(cue, words=words), place
    if held:
        yield held


def _highlight(marked: str) -> int:
    """How many characters come before the last closing tag, or -1 if there is none."""
    before, tag, _ = marked.rpartition("</")
    return len(_plain(before)) if tag and not _WORD_TIME.search(marked) else -1


def _without_rolling(cues: list[Cue]) -> list[Cue]:
    """Rolling captions start each cue with the last lines of the one before."""
    carried = [0, *(_carried(before, cue) for before, cue in pairwise(cues))]
    lines = [cue.words.split("\n") for cue in cues]
    rolled = sum(0 < count < len(own) for count, own in zip(carried, lines, strict=False))
    # In other files, a line that comes twice is sung twice.
    if 3 * rolled < max(1, sum(len(own) > 1 for own in lines)):
        return cues
    kept: list[Cue] = []
    for cue, count, own in zip(cues, carried, lines, strict=True):
        if own[count:]:
            if count:
                kept[-1] = replace(kept[-1], end=min(kept[-1].end, cue.start))
            kept.append(replace(cue, words="\n".join(own[count:])))
        else:
            kept[-1] = replace(kept[-1], end=max(kept[-1].end, cue.end))
    return kept


def _carried(before: Cue, cue: Cue) -> int:
    """How many of its first lines are the last of the cue before. Captions roll through four lines at most."""
    if cue.start - before.end > _INSTANT:
        return 0
    old, new = before.words.split("\n"), cue.words.split("\n")
    return next((count for count in (3, 2, 1) if count <= len(new) and old[-count:] == new[:count]), 0)


def _without_growth(cues: list[Cue]) -> list[Cue]:
    """Captions that are typed out repeat the line so far with each new word."""
    grows = [
        cue.words.startswith(before.words) and cue.words != before.words and cue.start - before.end <= _INSTANT
        for before, cue in pairwise(cues)
    ]
    if sum(grows) < max(2, len(cues) / 2):
        return cues
    kept = cues[:1]
    for cue, is_grown in zip(cues[1:], grows, strict=True):
        kept.append(replace(cue, start=kept.pop().start) if is_grown else cue)
    return kept


def _seconds(hours: str, minutes: str, seconds: str, fraction: str) -> Fraction:
    return 3_600 * int(hours) + 60 * int(minutes) + int(seconds) + Fraction(int(fraction), 10 ** len(fraction))


def _plain(marked: str) -> str:
    rows = _BREAK.split(_MARKUP.sub("", _WORD_TIME.sub("", marked)))
    rows = [_ENTITY.sub(lambda entity: html.unescape(entity[0]), row.replace("\\h", " ")) for row in rows]
    return "\n".join(filter(None, (" ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", row).split()) for row in rows)))
