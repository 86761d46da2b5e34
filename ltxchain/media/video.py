"""Decoding video: timed frames from any point in a file, and their pixels as a player shows them."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, Interpolation, VideoReformatter
from PIL import Image

from ltxchain.errors import InputError
from ltxchain.media.files import decode, open_media
from ltxchain.media.images import Pixels, over_black
from ltxchain.media.quoting import quote

# The default conversion between YUV and RGB is a few levels off, and differs between processors.
ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.BITEXACT
_UNTAGGED = 2  # FFmpeg's value for an unspecified colour matrix


@dataclass(frozen=True)
class TimedFrame:
    frame: av.VideoFrame
    start: Fraction  # seconds on the file's clock
    seconds: Fraction


def video_stream(path: Path, container: InputContainer) -> av.VideoStream:
    for stream in container.streams.video:
        if not stream.disposition & Disposition.attached_pic:  # An album's cover is not footage.
            return stream
    raise InputError(f"{quote(path)} has no video in it; use a video file")


def frames_from(path: Path, time: Fraction | None = None) -> Generator[TimedFrame, None, None]:
    """Frames to the end, from one that starts by `time`, or from the first. There is at least one."""
    # A file with no index can land after the time asked for, or between keyframes: then go further back.
    for target in (None,) if time is None else (time, time - 20, None):
        with open_media(path) as container:
            stream = video_stream(path, container)
            if target is not None and not _seek(container, stream, target):
                continue
            frames = _timed(decode(path, container, stream), stream)
            first = next(frames, None)
            if first and (time is None or target is None or first.start <= time):
                yield first
                yield from frames
                return
    raise InputError(f"{quote(path)} has no frame that can be decoded; export it again")


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def shown(frame: av.VideoFrame, converter: VideoReformatter, pixel_aspect: Fraction = Fraction(1)) -> Pixels:
    """The frame in RGB: upright, with square pixels, and in standard dynamic range."""
    has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
    # Players take untagged HD video for BT.709, where FFmpeg would take it for BT.601.
    untagged_hd = frame.colorspace == _UNTAGGED and (frame.width >= 1280 or frame.height > 576)
    image = Image.fromarray(
        converter.reformat(
            frame,
            format="rgba" if has_alpha else "rgb24",
            src_colorspace=Colorspace.ITU709 if untagged_hd else None,
            dst_color_trc=ColorTrc.BT709 if is_hdr(frame) else None,
            dst_color_primaries=ColorPrimaries.BT709 if is_hdr(frame) else None,
            interpolation=ACCURATE,
        ).to_ndarray()
    )
    if has_alpha:
        image = over_black(image)
    if pixel_aspect != 1:
        image = image.resize((max(1, round(image.width * pixel_aspect)), image.height))
    return _upright(np.asarray(image), frame)


def _seek(container: InputContainer, stream: av.VideoStream, time: Fraction) -> bool:
    if time <= 0 or stream.time_base is None:
        return False
    try:
        container.seek(min(int(time / stream.time_base), 2**62), stream=stream)
    except av.FFmpegError:  # Not every format can seek, and decoding from the start gives the same frames.
        return False
    return True


def _timed(frames: Iterator[av.VideoFrame], stream: av.VideoStream) -> Iterator[TimedFrame]:
    tick = stream.time_base or Fraction(0)
    usual = 1 / (stream.guessed_rate or Fraction(25))
    end = Fraction(0)
    for frame in frames:
        # AVI stores no presentation times, and FFmpeg's guesses at them are out of order.
        stamp = frame.dts if stream.container.format.name == "avi" else frame.pts
        start = end if stamp is None else stamp * tick
        seconds = frame.duration * tick or usual
        if stream.duration:  # MP4 lists durations in decoding order, so the last frame can get another's.
            seconds = min(seconds, max(((stream.start_time or 0) + stream.duration) * tick - start, usual))
        end = start + seconds
        yield TimedFrame(frame, start, seconds)


def _upright(pixels: Pixels, frame: av.VideoFrame) -> Pixels:
    """Apply the display matrix, which can mirror as well as turn: (x, y) goes to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
