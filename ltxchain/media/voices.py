"""A recording of a member's voice."""

from pathlib import Path

import numpy as np

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.sound import SampleQueue, read_sound, sound_seconds

VOICE_SECONDS = 10  # that are used, from its start
_LEAST_SECONDS = 0.5
_SILENCE = 1e-3  # of full scale, which is -60 dB
_RATE = 16_000


def check_voice(path: Path) -> None:
    seconds = sound_seconds(path, limit=VOICE_SECONDS)
    if seconds < _LEAST_SECONDS:
        raise InputError(f"{quote(path)} lasts only {float(seconds):.2g} s; use about 5 s of speech")
    samples = SampleQueue(read_sound(path, _RATE)).take(VOICE_SECONDS * _RATE)
    if np.abs(samples).max() < _SILENCE:
        part = f" for the first {VOICE_SECONDS} s, which are all that is used" if seconds > VOICE_SECONDS else ""
        raise InputError(f"{quote(path)} is silent{part}; use about 5 s of speech")
