"""Sound in: any file with an audio stream becomes float32 stereo, a piece at a time."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from ltxchain.base.errors import InputError, warn
from ltxchain.base.files import stamp_of
from ltxchain.base.quoting import quote
from ltxchain.media.files import decode, open_media
from ltxchain.media.sound_stream import GAP_SECONDS, SoundFrame, format_of, sound_frames, sound_stream, stamped_seconds

Samples = NDArray[np.float32]  # [2, n], with full scale at 1

_DELIVERED_RATES = (44_100, 48_000, 88_200, 96_000)
_FULL_SCALE = 1.001  # Normalising to 0 dB can leave a peak this far over.
_WORTH_SEEKING = 600  # seconds. Less than this is decoded in a moment.
_WAV_PACKET_BYTES = 2**18  # With FFmpeg's small packets, most of a scan's time goes on handling them.


def check_sound(path: Path) -> None:
    _source_rate(path)


def delivery_rate(path: Path) -> int:
    """The sample rate at which to write this soundtrack: its own, where that is a usual one."""
    rate = _source_rate(path)
    return rate if rate in _DELIVERED_RATES else 48_000


def sound_seconds(path: Path, limit: Fraction | float | None = None) -> Fraction:
    """The decoded length, since headers only estimate it. Reading stops at the first length over `limit`."""
    if limit is not None and limit > _WORTH_SEEKING and (reached := _reached_quickly(path, limit)) > limit:
        return reached
    seconds = Fraction(0)
    with closing(sound_frames(path)) as frames:
        for frame in frames:
            seconds += frame.step + frame.seconds
            if limit is not None and seconds > limit:
                break
    return seconds


def sound_gain(path: Path) -> float:
    """What the samples are multiplied by: 1, or less for a file of floats that goes over full scale.

    Lossy codecs overshoot a little on any loud song. That is left to clip, as it does in a player.
    """
    with open_media(path) as container:
        codec = sound_stream(path, container).codec_context
        if not (codec.name.startswith("pcm_f") or (codec.name == "wavpack" and codec.format.name == "fltp")):
            return 1.0
        stamp = stamp_of(path)
    peak = _peak(path, stamp)
    if peak <= _FULL_SCALE:
        return 1.0
    warn(
        f"{quote(path)} peaks {20 * math.log10(peak):.2f} dB over full scale, so it is lowered by that much; "
        "to set its level yourself, export it with its peaks under 0 dB"
    )
    return 1 / peak


def read_sound(path: Path, rate: int) -> Iterator[Samples]:
    return _stereo(path, sound_frames(path), rate)


def read_sound_at(path: Path, start: Fraction, count: int, rate: int) -> Samples:
    """`count` samples from `start` seconds on the file's own clock, with silence where it has none."""
    with closing(sound_frames(path)) as frames:
        clock = Fraction(0)
        for frame in frames:
            if (stamp := frame.stamp) is not None:
                clock = stamp if clock == 0 or float(abs(stamp - clock)) > GAP_SECONDS else clock
            if clock + frame.seconds > start - Fraction(1, 10):  # The resampler needs a run-up.
                late = round((clock - start) * rate)
                silence = np.zeros((2, min(max(late, 0), count)), np.float32)
                # The clock has taken this frame's step already.
                pieces = _stereo(path, chain([SoundFrame(frame.frame)], frames), rate)
                queue = SampleQueue(chain([silence], pieces))
                queue.take(max(-late, 0))
                return queue.take(count)
            clock += frame.seconds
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
    with closing(sound_frames(path)) as frames:
        return next(frames).frame.sample_rate


def _reached_quickly(path: Path, limit: Fraction | float) -> Fraction:
    """The time of a frame a little past `limit`, if the header promises one there and it is found. Else 0."""
    with open_media(path) as container:
        start = Fraction(container.start_time or 0, 1_000_000)
        if (container.duration or 0) <= (limit + 60) * 1_000_000:
            return Fraction(0)
        is_mpeg = format_of(container).startswith("mpeg")
    if is_mpeg:  # Its clock can jump, so one late stamp proves no length.
        stamped = stamped_seconds(path, limit + 30)
        return stamped if stamped > limit + 30 else Fraction(0)
    try:
        with closing(sound_frames(path, start + Fraction(limit) + 30)) as frames:
            return (next(frames).stamp or start) - start
    except InputError:  # The header was wrong, or the format cannot seek. Decoding will tell.
        return Fraction(0)


@lru_cache(maxsize=256)
def _peak(path: Path, version: tuple[int, ...]) -> float:
    """Over the whole file, so that the level does not depend on how much of it a track uses."""
    peak = 0.0
    with open_media(path, max_size=str(_WAV_PACKET_BYTES)) as container:
        for frame in decode(path, container, sound_stream(path, container)):
            levels = np.abs(frame.to_ndarray())
            if not levels.max(initial=0) <= peak:  # A NaN fails this test too. Leaving those out is slow.
                peak = max(peak, float(levels.max(initial=0, where=np.isfinite(levels))))
    return peak


def _stereo(path: Path, frames: Iterable[SoundFrame], rate: int) -> Iterator[Samples]:
    """The frames at `rate`, with silence in their gaps, and without sound that comes twice."""
    gain = np.float32(sound_gain(path))
    steps = Fraction(0)

    def stretch(frame: SoundFrame) -> tuple[Fraction, tuple[str, av.AudioLayout, int]]:
        """Broadcasts and joined files change format midway, and a resampler takes only one."""
        nonlocal steps
        steps += frame.step
        return steps, (frame.frame.format.name, frame.frame.layout, frame.frame.sample_rate)

    added = 0  # Samples of silence given so far, less samples left out.
    for (offset, (_, layout, _)), run in groupby(frames, stretch):
        wanted = round(offset * rate)
        while added < wanted:
            count = min(wanted - added, rate)
            yield np.zeros((2, count), np.float32)
            added += count
        for samples in _resampled(path, (frame.frame for frame in run), layout, rate):
            surplus = min(added - wanted, samples.shape[1])
            added -= surplus
            if surplus < samples.shape[1]:
                yield samples[:, surplus:] * gain


def _resampled(path: Path, frames: Iterable[av.AudioFrame], layout: av.AudioLayout, rate: int) -> Iterator[Samples]:
    # FFmpeg would spread mono over two channels at -3 dB, and would let a surround downmix clip.
    channels = min(layout.nb_channels, 2)
    resampler = av.AudioResampler("flt", "mono" if channels == 1 else "stereo", rate, options={"rematrix_maxval": "1"})
    try:
        for frame in chain(frames, [None]):
            for resampled in resampler.resample(frame):
                samples = resampled.to_ndarray().reshape(-1, channels).T
                if not np.isfinite(samples).all():
                    raise InputError(f"{quote(path)} has samples that are not numbers; export it again")
                yield np.broadcast_to(samples, (2, samples.shape[1])).astype(np.float32, order="C")
    except av.FFmpegError as error:
        raise InputError(
            f"{quote(path)} has channels ({layout.name}) that cannot be mixed down; export it in stereo"
        ) from error
