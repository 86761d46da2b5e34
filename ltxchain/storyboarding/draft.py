"""`storyboard`: check what is asked, choose where the shots start, and write the script."""

import math
import os
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeVar

from ltxchain.base.errors import InputError, warn
from ltxchain.base.paths import absolute
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import setting
from ltxchain.media.files import reason
from ltxchain.media.sound import sound_seconds
from ltxchain.script import values
from ltxchain.script.reading import MOST_BYTES
from ltxchain.script.schema import TABLES
from ltxchain.storyboarding import cuts as cutting
from ltxchain.storyboarding.beats import find_beats
from ltxchain.storyboarding.lyrics import read_lyrics
from ltxchain.storyboarding.pauses import find_pauses, is_speech
from ltxchain.storyboarding.text import script_text

Value = TypeVar("Value")

_MOST_SHOTS = 10_000


def storyboard(
    audio: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] = "film.toml",
    *,
    lyrics: str | os.PathLike[str] | None = None,
    prompt: str | None = None,
    fps: float | str | Fraction | None = None,
    cuts: Literal["auto", "beats", "pauses"] = "auto",
) -> Path:
    """Write a commented script whose shots follow a song or a narration, and return its path.

    Args:
        audio: The soundtrack. Without one, the script is a starter for the demo model.
        output: The new `.toml` file. An existing file is never replaced.
        lyrics: An LRC, SRT or VTT file. Each line then starts a shot, and its words go into the prompt.
        prompt: What every shot shows, until you edit it.
        fps: The film's frame rate. The default is 24.
        cuts: "beats" for music, "pauses" for speech, or "auto" to tell which by listening.
    """
    script = _checked("output", _new_script, output)
    rate = TABLES["track"]["fps"].default if fps is None else _checked("fps", values.fps, fps)
    assert isinstance(rate, Fraction)
    prompt = None if prompt is None else _checked("prompt", values.prompt, prompt)
    if cuts not in ("auto", "beats", "pauses"):
        raise InputError(f"cuts must be 'auto', 'beats' or 'pauses', not {quote(cuts)}", "cuts")
    if cuts != "auto" and (audio is None or lyrics is not None):
        cause = "there is no sound to cut" if audio is None else "lyrics place the cuts"
        raise InputError(f"cuts has no effect, since {cause}; leave it out", "cuts")
    if audio is None and lyrics is not None:
        raise InputError("lyrics need the song that they belong to; give its file too", "lyrics")

    if audio is None:
        return _write(script, script_text(script, None, cutting.starter(rate), prompt, rate))
    song = _checked("audio", _path, audio)
    frames = math.ceil(_checked("audio", _seconds, song) * rate)
    if lyrics is None:
        plan = _by_listening(song, frames, rate, cuts)
    else:
        lyrics_path = _checked("lyrics", _path, lyrics)
        plan = cutting.at_lines(lyrics_path, _checked("lyrics", read_lyrics, lyrics_path), frames, rate)
    if len(plan.cuts) > _MOST_SHOTS:
        raise InputError(f"the script would have {len(plan.cuts):,} shots, over the limit of 10,000; split the sound")
    return _write(script, script_text(script, song, plan, prompt, rate))


def _by_listening(song: Path, frames: int, fps: Fraction, cuts: str) -> cutting.CutList:
    if cuts != "beats":
        pauses = find_pauses(song)
        if cuts == "pauses" or is_speech(pauses):
            if not pauses.gaps:
                warn(
                    f"{quote(song)} has no pause to cut in, so it is one shot; if it is music, use "
                    + setting("cuts", "beats")
                )
            return cutting.in_pauses(pauses.gaps, frames, fps)
    if beats := find_beats(song):
        return cutting.on_bars(beats, frames, fps)
    if cuts == "auto" and pauses.gaps:
        return cutting.in_pauses(pauses.gaps, frames, fps)
    warn(
        f"{quote(song)} has no steady beat, so its shots are of even length; move the cuts, or give "
        + setting("lyrics")
    )
    return cutting.evenly(frames, fps)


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
