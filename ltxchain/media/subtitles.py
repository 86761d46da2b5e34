"""Subtitles out: cues cut to a file's stretches of the film, as a track of that file or as SRT."""

import html
import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Disposition
from av.subtitles.codeccontext import SubtitleCodecContext

from ltxchain.media.timed_text import Cue

_TICK = Fraction(1, 1_000)
# On screen at once, in a track. No frame has room for more, and MP4 counts a text's bytes in 16 bits.
_MOST_AT_ONCE = 16
_MOST_BYTES = 2**13
# SRT has no escapes. A character of no width keeps players from taking words for a tag or a time.
_LIKE_MARKUP = re.compile(r"<(?=/?[A-Za-z])|\{(?=\\|[A-Za-z]:)|--(?=>)")


def cut_to(cues: Sequence[Cue], stretches: Sequence[tuple[Fraction, Fraction]]) -> list[Cue]:
    """For a file that shows these rising stretches of the film, in seconds, end to end."""
    stops = [stop for _, stop in stretches]
    places = [Fraction(0), *accumulate(stop - start for start, stop in stretches)]

    def in_file(time: Fraction) -> Fraction:
        number = bisect_right(stops, time)
        return places[number] + (max(time - stretches[number][0], Fraction(0)) if number < len(stretches) else 0)

    moved = (Cue(in_file(cue.start), in_file(cue.end), cue.words) for cue in cues)
    return [cue for cue in moved if _ticks(cue.end) > _ticks(cue.start)]


def srt_text(cues: Iterable[Cue]) -> str:
    return "".join(
        f"{number}\n{_clock(cue.start)} --> {_clock(cue.end)}\n{_without_markup(cue.words)}\n\n"
        for number, cue in enumerate(cues, 1)
    )


class SubtitleTrack:
    """It is made before the container's first packet, and then keeps level with the picture."""

    def __init__(self, container: OutputContainer, codec: str, cues: Sequence[Cue]) -> None:
        stream = container.add_stream(codec)
        # The packets are made here, but the encoder writes the track's default style, and will not open without these.
        assert isinstance(stream.codec_context, SubtitleCodecContext)
        stream.codec_context.subtitle_header = b"[Script Info]\n"
        stream.codec_context.time_base = stream.time_base = _TICK
        stream.disposition = Disposition.default
        self._stream = stream
        self._codec = codec
        self._texts = _one_at_a_time(cues)
        self._next = next(self._texts, None)

    def packets_until(self, seconds: Fraction) -> Iterator["av.Packet[Any]"]:
        while self._next and self._next[0].start * _TICK < seconds:
            ticks, words = self._next
            packet: av.Packet[Any] = av.Packet(self._encoded(words))
            packet.stream = self._stream
            packet.time_base = _TICK
            packet.pts = packet.dts = ticks.start
            packet.duration = len(ticks)
            packet.is_keyframe = True
            yield packet
            self._next = next(self._texts, None)

    def _encoded(self, words: str) -> bytes:
        if self._codec == "webvtt":
            return html.escape(words, quote=False).encode()
        if self._codec == "subrip":
            return _without_markup(words).encode()
        text = words.encode()
        return len(text).to_bytes(2, "big") + text


def _one_at_a_time(cues: Sequence[Cue]) -> Iterator[tuple[range, str]]:
    """MP4 cannot hold cues that overlap, so those become lines of one text."""
    waiting = sorted(cues, key=lambda cue: cue.start)[::-1]
    shown: list[Cue] = []
    for start, stop in pairwise(sorted({_ticks(time) for cue in cues for time in (cue.start, cue.end)})):
        while waiting and _ticks(waiting[-1].start) <= start:
            shown.append(waiting.pop())
        shown = [cue for cue in shown if _ticks(cue.end) > start][-_MOST_AT_ONCE:]
        if shown:
            words = "\n".join(cue.words for cue in shown)
            yield range(start, stop), words.encode()[:_MOST_BYTES].decode(errors="ignore")


def _without_markup(words: str) -> str:
    return _LIKE_MARKUP.sub("\\g<0>\N{WORD JOINER}", words)


def _ticks(seconds: Fraction) -> int:
    return math.floor(seconds / _TICK + Fraction(1, 2))


def _clock(seconds: Fraction) -> str:
    whole, milliseconds = divmod(_ticks(seconds), 1_000)
    return f"{whole // 3_600:02}:{whole // 60 % 60:02}:{whole % 60:02},{milliseconds:03}"
