"""Sound in: any file with an audio stream becomes float32 stereo, a piece at a time."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from ltxchain.errors import InputError
from ltxchain.media.files import decode, open_media
from ltxchain.media.quoting import quote

Samples = NDArray[np.float32]  # [2, n], with full scale at 1

_DELIVERED_RATES = (44_100, 48_000, 88_200, 96_000)
_GAP_SECONDS = Fraction(1, 50)  # A smaller step in the timestamps is the container's rounding.


def check_sound(path: Path) -> None:
    _source_rate(path)


def delivery_rate(path: Path) -> int:
    """The sample rate at which to write this soundtrack: its own, where every player takes that."""
    rate = _source_rate(path)
    return rate if rate in _DELIVERED_RATES else 48_000


def sound_seconds(path: Path, limit: Fraction | float | None = None) -> Fraction:
    """The decoded length, since headers only estimate it. Reading stops at the first length over `limit`."""
    seconds = Fraction(0)
    with closing(_decoded(path)) as frames:
        for frame in frames:
            seconds += Fraction(frame.samples, frame.sample_rate)
            if limit is not None and seconds > limit:
                break
    return seconds


def read_sound(path: Path, rate: int) -> Iterator[Samples]:
    return _stereo(path, _decoded(path), rate)


def read_sound_at(path: Path, start: Fraction, count: int, rate: int) -> Samples:
    """`count` samples from `start` seconds on the file's own clock, with silence where it has none."""
    with closing(_decoded(path)) as frames:
        clock = Fraction(0)
        for frame in frames:
            if frame.pts is not None and frame.time_base is not None:
                stamp = frame.pts * frame.time_base
                clock = stamp if clock == 0 or abs(stamp - clock) > _GAP_SECONDS else clock
            length = Fraction(frame.samples, frame.sample_rate)
            if clock + length > start - Fraction(1, 10):  # The resampler needs a run-up.
                late = round((clock - start) * rate)
                silence = np.zeros((2, min(max(late, 0), count)), np.float32)
                queue = SampleQueue(chain([silence], _stereo(path, chain([frame], frames), rate)))
                queue.take(max(-late, 0))
                return queue.take(count)
            clock += length
    return np.zeros((2, count), np.float32)


class SampleQueue:
    """Hands out a stream of pieces in any other lengths, and silence once it has ended."""

    def __init__(self, pieces: Iterable[Samples]) -> None:
        self._pieces = iter(pieces)
        self._rest: Samples = np.zeros((2, 0), np.float32)

    def take(self, n: int) -> Samples:
        taken = np.zeros((2, n), np.float32)
        filled = 0
        while filled < n:
            piece = self._rest if self._rest.size else next(self._pieces, None)
            if piece is None:
                break
            count = min(n - filled, piece.shape[1])
            taken[:, filled : filled + count], self._rest = piece[:, :count], piece[:, count:]
            filled += count
        return taken


def _source_rate(path: Path) -> int:
    with closing(_decoded(path)) as frames:
        return next(frames).sample_rate


def _decoded(path: Path) -> Generator[av.AudioFrame, None, None]:
    """The frames of the file's main audio stream. There is at least one."""
    with open_media(path) as container:
        stream = container.streams.best("audio")
        frames = iter(()) if stream is None else decode(path, container, stream)
        held = next(frames, None)
        if held is None:
            raise InputError(f"{quote(path)} has no sound in it; use a sound file, or a video with sound")
        for frame in frames:
            yield held
            held = frame
        yield _without_padding(held) if "mp4" in container.format.name else held


def _without_padding(last: av.AudioFrame) -> av.AudioFrame:
    """AAC pads its last frame. MP4 says by how much, but FFmpeg decodes it all: a picture frame too many."""
    count = round(last.duration * (last.time_base or 0) * last.sample_rate)
    if not 0 < count < last.samples:
        return last
    queue = av.AudioFifo()
    pts, last.pts = last.pts, None  # A FIFO takes only timestamps that start from 0.
    queue.write(last)
    trimmed = queue.read(count) or last
    trimmed.pts = pts
    return trimmed


def _stereo(path: Path, frames: Iterable[av.AudioFrame], rate: int) -> Iterator[Samples]:
    # Broadcasts and joined files change format midway, and a resampler takes only one.
    for (_, layout, _), run in groupby(frames, lambda f: (f.format.name, f.layout, f.sample_rate)):
        # FFmpeg would spread mono over two channels at -3 dB, and would let a surround downmix clip.
        channels = min(layout.nb_channels, 2)
        resampler = av.AudioResampler(
            "flt", "mono" if channels == 1 else "stereo", rate, options={"rematrix_maxval": "1"}
        )
        try:
            for frame in chain(run, [None]):
                for resampled in resampler.resample(frame):
                    samples = resampled.to_ndarray().reshape(-1, channels).T
                    if not np.isfinite(samples).all():
                        raise InputError(f"{quote(path)} has samples that are not numbers; export it again")
                    yield np.broadcast_to(samples, (2, samples.shape[1])).astype(np.float32, order="C")
        except av.FFmpegError as error:
            raise InputError(
                f"{quote(path)} has channels ({layout.name}) that cannot be mixed down; export it in stereo"
            ) from error
