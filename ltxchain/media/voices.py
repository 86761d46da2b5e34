"""A recording of a member's voice."""

import math
from pathlib import Path

import numpy as np

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.sound import SampleQueue, read_sound, sound_seconds

VOICE_SECONDS = 10  # that are used, from its start
_LEAST_SECONDS = 0.5
_SILENCE = 1e-3  # of full scale, which is -60 dB
_PAUSE = 0.02  # of the recording's own peak, which is -34 dB
_MARGIN_SECONDS = 0.25  # that are kept of a pause, for soft consonants
_RATE = 16_000


def check_voice(path: Path) -> None:
    seconds = sound_seconds(path, limit=VOICE_SECONDS)
    if seconds < _LEAST_SECONDS:
        raise InputError(f"{quote(path)} lasts only {float(seconds):.2g} s; use about 5 s of speech")
    samples = SampleQueue(read_sound(path, _RATE)).take(VOICE_SECONDS * _RATE)
    if np.abs(samples).max() < _SILENCE:
        part = f" for the first {VOICE_SECONDS} s, which are all that is used" if seconds > VOICE_SECONDS else ""
        raise InputError(f"{quote(path)} is silent{part}; use about 5 s of speech")


def speech_in(path: Path, rate: int) -> range:
    """The samples that are used: those of its first seconds, less the pauses before and after the speech."""
    count = min(math.floor(sound_seconds(path, limit=VOICE_SECONDS) * rate), VOICE_SECONDS * rate)
    levels = np.abs(SampleQueue(read_sound(path, rate)).take(count)).max(axis=0)
    loud, margin = np.flatnonzero(levels >= _PAUSE * levels.max()), round(_MARGIN_SECONDS * rate)
    return range(max(int(loud[0]) - margin, 0), min(int(loud[-1]) + 1 + margin, count))
