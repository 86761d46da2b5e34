"""Decoding sound: which of a file's tracks is taken, and where its timestamps put each frame."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from ltxchain.base.errors import InputError, warn
from ltxchain.base.quoting import quote
from ltxchain.media.files import decode, open_media

GAP_SECONDS = 0.02  # A smaller step in the timestamps is the container's rounding.

# The other formats store no times, and FFmpeg makes some up by counting.
_TIMED_FORMATS = ("mov", "matroska", "mpegts", "mpeg", "flv", "asf", "mxf", "nut", "ogg", "flac")
# Files in these formats can be joined end to end, each part with its own clock.
_JOINABLE_FORMATS = ("mpegts", "mpeg", "ogg")
_LONGEST_JOINABLE_GAP = 10  # seconds
_LONGEST_OVERLAP = 0.5  # seconds. A longer step back is a clock that starts again.
_LASTING_FRAMES = 8  # Live recorders stamp frames early and late. A true step stays for this many frames.


@dataclass(frozen=True)
class SoundFrame:
    frame: av.AudioFrame
    step: Fraction = Fraction(0)  # Seconds of silence before it or, if negative, of sound that comes twice.

    @property
    def seconds(self) -> Fraction:
        return Fraction(self.frame.samples, self.frame.sample_rate)

    @property
    def stamp(self) -> Fraction | None:
        """Its start on the file's clock."""
        return None if self.frame.pts is None or self.frame.time_base is None else self.frame.pts * self.frame.time_base


def format_of(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def has_timestamps(container: InputContainer) -> bool:
    return format_of(container) in _TIMED_FORMATS


def sound_stream(path: Path, container: InputContainer) -> av.AudioStream:
    """Of the tracks that can be decoded, the one marked as the default, or else the first."""
    streams = container.streams.audio
    if not streams:
        raise InputError(f"{quote(path)} has no sound in it; use a sound file, or a video with sound")
    usable = [stream for stream in streams if stream.codec_context and stream.codec_context.sample_rate]
    if not usable:
        raise InputError(f"{quote(path)} has sound that cannot be decoded; export it as WAV, FLAC or AAC")
    taken = next((stream for stream in usable if stream.disposition & Disposition.default), usable[0])
    if len(usable) > 1:
        labels = [taken.metadata.get("title") or taken.metadata.get("name"), taken.language]
        named = ", ".join(quote(label) for label in labels if label and label != "und")
        warn(
            f"{quote(path)} has {len(streams)} sound tracks, and only track {streams.index(taken) + 1}"
            f"{f' ({named})' if named else ''} is used; for another, export it as a file of its own"
        )
    return taken


def sound_frames(path: Path, near: Fraction | None = None) -> Generator[SoundFrame, None, None]:
    """At least one frame of the file's sound: from its start, or from about `near` seconds on its clock."""
    with open_media(path) as container:
        stream = sound_stream(path, container)
        if near is not None and near > 0 and stream.time_base:
            container.seek(int(near / stream.time_base), stream=stream)
        frames = _whole_frames(path, container, stream)
        if has_timestamps(container):
            yield from _with_steps(frames, format_of(container) in _JOINABLE_FORMATS)
        else:
            yield from map(SoundFrame, frames)


def stamped_seconds(path: Path, limit: Fraction | float) -> Fraction:
    """How long an MPEG stream's sound is by its packets' stamps, with none decoded. It stops once over `limit`.

    The clock can jump where recordings were joined, so a jump counts for nothing.
    """
    with open_media(path) as container:
        stream = sound_stream(path, container)
        tick = stream.time_base or Fraction(1, 90_000)
        longest_step, most = int(_LONGEST_JOINABLE_GAP / tick), int(limit / tick)
        ticks = 0
        for earlier, later in pairwise(packet.pts for packet in container.demux(stream) if packet.pts is not None):
            if abs(later - earlier) <= longest_step:
                ticks += later - earlier
            if ticks > most:
                break
        return ticks * tick


def _whole_frames(path: Path, container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    frames = decode(path, container, stream)
    held = next(frames, None)
    if held is None:
        raise InputError(f"{quote(path)} has no sound in its sound track; use a sound file, or a video with sound")
    for frame in frames:
        yield held
        held = frame
    yield _without_padding(held) if format_of(container) == "mov" else held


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


def _with_steps(frames: Iterator[av.AudioFrame], joinable: bool) -> Iterator[SoundFrame]:
    lateness = _lateness(frames)
    coming = deque(islice(lateness, _LASTING_FRAMES))
    # A codec's delay can misplace the first frame's stamp, so the clock is set by the second.
    followed = coming[min(1, len(coming) - 1)][1]
    yield SoundFrame(coming.popleft()[0])
    while coming:
        frame, late = coming.popleft()
        coming.extend(islice(lateness, 1))
        step = late - followed
        onward = (math.copysign(1, step) * (later - followed) for _, later in coming)
        # The last frame's stamp alone proves nothing, since padding shifts it.
        if abs(step) > GAP_SECONDS and coming and min(onward) > GAP_SECONDS:
            followed = late
            restarts = step < -_LONGEST_OVERLAP or (joinable and step > _LONGEST_JOINABLE_GAP)
            yield SoundFrame(frame, Fraction(0 if restarts else round(step * frame.sample_rate), frame.sample_rate))
        else:
            yield SoundFrame(frame)


def _lateness(frames: Iterator[av.AudioFrame]) -> Iterator[tuple[av.AudioFrame, float]]:
    """Each frame, with its stamp less the length of all the sound before it."""
    heard = late = 0.0
    for frame in frames:
        if frame.pts is not None and frame.time_base is not None:
            late = frame.pts * float(frame.time_base) - heard
        yield frame, late
        heard += frame.samples / frame.sample_rate
