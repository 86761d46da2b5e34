"""Which way to cut a sound: by its lyrics, its bars or its pauses. Says so where the result is in doubt."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from ltxchain.base.errors import InputError, warn
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import Message, Setting, setting
from ltxchain.media.timed_text import Cue, timecode_offset
from ltxchain.script.values import nearest_frame, shown_time
from ltxchain.storyboarding import cuts as cutting
from ltxchain.storyboarding.hearing import Heard, hear
from ltxchain.storyboarding.metre import find_bars
from ltxchain.storyboarding.pauses import Pauses, find_pauses, is_speech, sentence_ends
from ltxchain.storyboarding.pulse import find_pulse, grid, has_strong_beat, tempo_instead_of


@dataclass(frozen=True)
class Hints:
    """What the user says of a song."""

    bpm: float | None = None
    first_bar: float | None = None  # seconds
    bars: int | None = None  # in a shot
    beats_per_bar: int | None = None


def by_lyrics(path: Path, lines: list[Cue], offset: Fraction, frames: int, fps: Fraction) -> cutting.CutList:
    """`offset` has been taken off the lines' times already."""
    heard = [line for line in lines if nearest_frame(line.start, fps) < frames]
    problem = (
        f"{quote(path)} has {len(lines) - len(heard):,} of its {len(lines):,} lines after the sound ends, "
        f"at {shown_time(frames / fps)}"
    )
    if not heard and (hours := timecode_offset(lines, frames / fps)):
        cause = f"lyrics {problem}: its times start at {hours // 3_600}:00:00, as an editor's timeline does; use "
        raise InputError(cause + setting("lyrics_offset", f"{float(offset + hours):.10g}"), "lyrics")
    if not heard:
        raise InputError(
            f"lyrics {problem}; use this recording's lyrics, or give " + setting("lyrics_offset"), "lyrics"
        )
    if len(heard) < len(lines):
        warn(f"{problem}, and they are left out; check that the lyrics are this recording's")
    return cutting.at_lines(heard, frames, fps)


def by_listening(song: Path, cuts: str, hints: Hints, frames: int, fps: Fraction) -> cutting.CutList:
    if cuts == "pauses":
        if not (gaps := sentence_ends(find_pauses(song))):
            problem = f"{quote(song)} has no pause to cut in, so it is one shot; if it is music, use "
            warn(problem + setting("cuts", "beats"))
        return cutting.in_pauses(gaps, frames, fps)
    heard = hear(song)
    may_be_speech = cuts == "auto" and hints == Hints() and not has_strong_beat(heard)
    pauses = find_pauses(song) if may_be_speech else Pauses()
    if not is_speech(pauses) and (plan := _by_bars(song, heard, hints, frames, fps)):
        return plan
    if hints != Hints():
        raise InputError(f"audio {quote(song)} has no steady beat to count bars by; give " + setting("bpm"), "audio")
    if pauses.gaps:
        return cutting.in_pauses(sentence_ends(pauses), frames, fps)
    problem = f"{quote(song)} has no steady beat, so its shots are of even length; move the cuts, or give "
    warn(Message(problem, Setting("bpm"), " or ", Setting("lyrics")))
    return cutting.evenly(frames, fps)


def _by_bars(song: Path, heard: Heard, hints: Hints, frames: int, fps: Fraction) -> cutting.CutList | None:
    pulse = find_pulse(heard) if hints.bpm is None else grid(heard, hints.bpm)
    if pulse is None:
        return None
    bars = find_bars(heard, pulse, hints.first_bar, hints.beats_per_bar)
    if hints.bpm is not None and (tempo := tempo_instead_of(heard, hints.bpm)):
        problem = f"{quote(song)} sounds like {tempo:.2f} BPM, so cuts at {hints.bpm:g} BPM may drift off its beat; "
        warn(Message(problem, "check ", Setting("bpm"), ", or leave it out"))
    if not bars.is_clear:
        problem = f"{quote(song)} does not make clear where its bars start, so the cuts may miss the bar lines; give "
        warn(problem + setting("first_bar"))
    has_bpm, has_first = hints.bpm is not None, hints.first_bar is not None
    # Notes that repeat in threes sound like a waltz. Four bars of three are three of four, so such cuts suit both.
    is_three_a_guess = has_first and bars.beats == 3 and hints.beats_per_bar is None
    every = hints.bars or (4 if is_three_a_guess else None)
    if is_three_a_guess:
        problem = f"{quote(song)} sounds like bars of 3 beats, but may have bars of 4; to settle that, give "
        warn(problem + setting("beats_per_bar"))
    is_numbered = has_bpm and has_first and not is_three_a_guess
    return cutting.on_bars(bars, every, frames, fps, has_bpm=has_bpm, has_first=has_first, is_numbered=is_numbered)
