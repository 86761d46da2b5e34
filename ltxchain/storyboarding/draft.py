"""`storyboard`: check what is asked, choose where the shots start, and write the script."""

import math
import os
from collections.abc import Callable
from dataclasses import asdict
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from ltxchain.base.errors import InputError
from ltxchain.base.paths import absolute
from ltxchain.base.quoting import quote
from ltxchain.media.files import reason
from ltxchain.media.sound import sound_seconds
from ltxchain.media.timed_text import read_cues
from ltxchain.script import values
from ltxchain.script.reading import MOST_BYTES
from ltxchain.script.schema import TABLES
from ltxchain.storyboarding.choosing import Hints, by_listening, by_lyrics
from ltxchain.storyboarding.cuts import starter
from ltxchain.storyboarding.text import script_text

Value = TypeVar("Value")

_MOST_SHOTS = 10_000
_BARS = (1, 64)  # in a shot
_BEATS = (2, 12)  # in a bar
_TEMPOS = (20, 400)


def storyboard(
    audio: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] = "film.toml",
    *,
    lyrics: str | os.PathLike[str] | None = None,
    prompt: str | None = None,
    fps: float | str | Fraction | None = None,
    cuts: Literal["auto", "beats", "pauses"] = "auto",
    bpm: float | str | None = None,
    first_bar: float | str | None = None,
    bars: int | str | None = None,
    beats_per_bar: int | str | None = None,
    lyrics_offset: float | str | None = None,
) -> Path:
    """Write a commented script whose shots follow a song or a narration, and return its path.

    Args:
        audio: The soundtrack. Without one, the script is a starter for the demo model.
        output: The new `.toml` file. An existing file is never replaced.
        lyrics: An LRC, SRT or VTT file. Each line then starts a shot, and its words go into the prompt.
        prompt: What every shot shows, until you edit it.
        fps: The film's frame rate. The default is 24.
        cuts: "beats" for music, "pauses" for speech, or "auto" to tell which by listening.
        bpm: The song's tempo, if you know it.
        first_bar: The time of the song's first bar line, in seconds or as "0:01.5".
        bars: How many bars each shot lasts. The default follows the song's sections, and wastes few chunks.
        beats_per_bar: How many beats a bar has, from 2 to 12. By default it hears whether there are 3 or 4.
        lyrics_offset: The time in the lyrics at which the sound starts, such as "1:00:00".
    """
    script = _checked("output", _new_script, output)
    rate = TABLES["track"]["fps"].default if fps is None else _checked("fps", values.fps, fps)
    assert isinstance(rate, Fraction)
    prompt = None if prompt is None else _checked("prompt", values.prompt, prompt)
    if cuts not in ("auto", "beats", "pauses"):
        raise InputError(f"cuts must be 'auto', 'beats' or 'pauses', not {quote(cuts)}", "cuts")
    hints = Hints(
        None if bpm is None else _checked("bpm", values.between(*_TEMPOS), bpm),
        None if first_bar is None else float(_checked("first_bar", values.time, first_bar)),
        None if bars is None else _checked("bars", partial(_whole, *_BARS), bars),
        None if beats_per_bar is None else _checked("beats_per_bar", partial(_whole, *_BEATS), beats_per_bar),
    )
    if audio is None or lyrics is not None:
        why = "there is no sound to cut" if audio is None else "lyrics place the cuts"
        _refuse_idle(why, cuts=None if cuts == "auto" else cuts, **asdict(hints))
    if cuts == "pauses":
        _refuse_idle("the cuts fall in pauses", **asdict(hints))
    if lyrics is None:
        _refuse_idle("there are no lyrics", lyrics_offset=lyrics_offset)
    elif audio is None:
        raise InputError("lyrics need the song that they belong to; give its file too", "lyrics")

    if audio is None:
        return _write(script, script_text(script, None, starter(rate), prompt, rate))
    song = _checked("audio", _path, audio)
    seconds = _checked("audio", _seconds, song)
    frames = math.ceil(seconds * rate)
    if hints.first_bar is not None and hints.first_bar >= seconds:
        raise InputError(
            f"first_bar must be before the sound ends, at {values.shown_time(seconds)}, not {quote(first_bar)}",
            "first_bar",
        )
    if lyrics is None:
        plan = by_listening(song, cuts, hints, frames, rate)
    else:
        path = _checked("lyrics", _path, lyrics)
        offset = Fraction(0) if lyrics_offset is None else _checked("lyrics_offset", values.offset, lyrics_offset)
        plan = by_lyrics(path, _checked("lyrics", partial(read_cues, offset=offset), path), offset, frames, rate)
    if len(plan.cuts) > _MOST_SHOTS:
        raise InputError(f"the script would have {len(plan.cuts):,} shots, over the limit of 10,000; split the sound")
    return _write(script, script_text(script, song, plan, prompt, rate))


def _refuse_idle(why: str, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{name} has no effect, since {why}; leave it out", name)


def _whole(least: int, most: int, value: object) -> int:
    count = values.between(least, most)(value)
    if not count.is_integer():
        raise InputError(f"must be a whole number, not {quote(value)}")
    return int(count)


def _checked(argument: str, read: Callable[..., Value], value: object) -> Value:
    try:
        return read(value)
    except InputError as error:
        raise InputError(f"{argument} {error}", argument) from None


def _path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in str(value):
        raise InputError(f"must be the name of a file, not {quote(value)}")
    return absolute(Path(value))


def _new_script(value: object) -> Path:
    script = _path(value)
    if script.suffix.lower() != ".toml":
        raise InputError(f"{quote(script)} must end in .toml, which can hold comments")
    if os.path.lexists(script):
        raise InputError(f"{quote(script)} exists, and a script is never overwritten; choose another name")
    if not os.path.isdir(script.parent):  # noqa: PTH112 (Path's own fails on a name that is too long.)
        raise InputError(f"{quote(script)} is in a folder that does not exist; make the folder first")
    return script


def _seconds(song: Path) -> Fraction:
    seconds = sound_seconds(song, values.MOST_SECONDS)
    if seconds > values.MOST_SECONDS:
        raise InputError(f"{quote(song)} lasts over 4 hours, the limit of a track; split it")
    return seconds


def _write(script: Path, text: str) -> Path:
    data = text.encode()
    if len(data) > MOST_BYTES:
        raise InputError(
            f"the script would have {len(data):,} bytes, over the limit of 1 MB; shorten the prompt, or split the sound"
        )
    created = False
    try:
        with script.open("xb") as file:
            created = True
            file.write(data)
    except OSError as error:
        if created:
            script.unlink(missing_ok=True)
        raise InputError(
            f"output {quote(script)} cannot be written ({reason(error)}); choose another name or folder", "output"
        ) from error
    return script
