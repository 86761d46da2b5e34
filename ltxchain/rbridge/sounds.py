"""R's sounds, which are vectors, matrices with a column for each channel, or time series, to and from samples."""

from pathlib import Path

import numpy as np

from ltxchain.base.errors import InputError
from ltxchain.media.objects import sound_file
from ltxchain.media.sound import Samples
from ltxchain.rbridge.embedded import RObject, r, rinterface

_MOST_CHANNELS = 8
_LEAST_RATE = 1000


def write_sound(x: RObject, sample_rate: object) -> Path:
    """A time series has a rate of its own, which `sample_rate` replaces."""
    if sample_rate is None:
        if not r("stats::is.ts", x)[0]:
            raise InputError("is given as numbers, and needs their rate; add it, as in `sample_rate = 44100`")
        sample_rate = round(frequency := r("stats::frequency", x)[0])
        if frequency < _LEAST_RATE:
            raise InputError(
                f"is a time series with a frequency of {frequency:g}, too low for sound; "
                "give its samples a second, as in `sample_rate = 8000`"
            )
    shape = tuple(r("dim", x) or [len(x), 1])
    if len(shape) > 2 or (len(shape) == 2 and min(shape) > _MOST_CHANNELS):
        shown = " x ".join(map(str, shape))
        raise InputError(f"has dimensions {shown}; give a column for each of 1 to {_MOST_CHANNELS} channels")
    doubles = r("as.double", x)
    samples = np.array(doubles.memoryview()).reshape(shape, order="F")
    if wrong := np.count_nonzero(~np.isfinite(samples)):
        raise InputError(f"has NA, NaN or Inf in {wrong:,} of its samples; replace them, as in `x[!is.finite(x)] <- 0`")
    return sound_file((samples, sample_rate))


def time_series(samples: Samples, rate: int) -> RObject:
    """With a column for each channel, and times in seconds from 0."""
    doubles = rinterface.FloatSexpVector.from_memoryview(samples.astype(np.float64).ravel().data)
    names = rinterface.StrSexpVector(["left", "right"])
    return r("stats::ts", r("matrix", doubles, ncol=2), start=0, frequency=rate, names=names)
