"""Decoding video: timed frames from any point in a file, and their pixels as a player shows them."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter
from PIL import Image, ImageSequence

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.colour import Colours, in_standard_colours
from ltxchain.media.files import decode, open_media
from ltxchain.media.images import Pixels, Size, as_shown, over_black
from ltxchain.media.stills import open_still, still_format, tagged_colours

# The default conversion between YUV and RGB is a few levels off, and differs between processors.
ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.BITEXACT
# Colour matrices, by the numbers of ITU-T H.273. FFmpeg's scaler converts only some of them.
_UNTAGGED = (2, 3)  # unspecified, and reserved
_CONVERTIBLE = (0, 1, 4, 5, 6, 7, 9, *_UNTAGGED)
_MATRIX_NAMES = {8: "YCgCo", 10: "constant-luminance BT.2020", 14: "ICtCp", 15: "Dolby's IPT-C2"}
# WebM keeps transparency in a second picture, which FFmpeg's own decoders pass over.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


@dataclass(frozen=True)
class TimedFrame:
    frame: av.VideoFrame
    start: Fraction  # seconds on the file's clock
    seconds: Fraction


@dataclass(frozen=True)
class Header:
    size: Size  # as stored
    pixel_aspect: Fraction = Fraction(1)
    rate: Fraction | None = None
    end: Fraction = Fraction(0)  # Only a place to start looking: it may be the sound's, or wrong.
    has_sound: bool = False
    has_alpha_picture: bool = False


def read_header(path: Path) -> Header:
    if still_format(path):
        with open_still(path) as image:
            return Header(image.size)
    with open_media(path) as container:
        stream = video_stream(path, container)
        return Header(
            size=(stream.codec_context.width, stream.codec_context.height),
            pixel_aspect=stream.sample_aspect_ratio or Fraction(1),
            rate=_usual_rate(stream),
            end=Fraction((container.start_time or 0) + (container.duration or 0), 1_000_000),
            has_sound=bool(container.streams.audio),
            has_alpha_picture=_has_alpha_picture(stream),
        )


def video_stream(path: Path, container: InputContainer) -> av.VideoStream:
    for stream in container.streams.video:
        if not stream.disposition & Disposition.attached_pic:  # An album's cover is not footage.
            if stream.codec_context is None:
                raise InputError(f"{quote(path)} has video in a codec that cannot be decoded; export it as H.264")
            return stream
    raise InputError(f"{quote(path)} has no video in it; use a video file")


def frames_from(path: Path, time: Fraction | None = None) -> Generator[TimedFrame, None, None]:
    """Frames to the end, from one that starts by `time`, or from the first. There is at least one."""
    if still_format(path):
        yield from _animation(path)
        return
    # A file with no index can land after the time asked for, or between keyframes: then go further back.
    for target in (None,) if time is None else (time, time - 20, None):
        with open_media(path) as container:
            stream = video_stream(path, container)
            if target is not None and not _seek(container, stream, target):
                continue
            packets = container.demux(stream)
            if target is not None and container.format.name == "mpeg":
                # A program stream lands inside a picture, and only some of its pictures have times.
                packets = dropwhile(lambda p: not p.is_keyframe or p.pts is None, islice(packets, 1, None))
            frames = _timed(decode(path, container, stream, _alpha_decoder(stream), packets), stream)
            first = next(frames, None)
            if first and (time is None or target is None or first.start <= time):
                _check_matrix(path, first.frame)
                yield first
                yield from frames
                return
    raise InputError(f"{quote(path)} has no frame that can be decoded; export it again")


def first_frame(path: Path) -> TimedFrame:
    with closing(frames_from(path)) as frames:
        return next(frames)


def colours_of(frame: av.VideoFrame) -> Colours:
    return Colours(frame.color_primaries, frame.color_trc)


def shown(frame: av.VideoFrame, converter: VideoReformatter, pixel_aspect: Fraction = Fraction(1)) -> Pixels:
    """The frame in RGB: upright, with square pixels, and in standard colours."""
    has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
    # Players take untagged HD video for BT.709, where FFmpeg would take it for BT.601.
    guessed = Colorspace.ITU709 if frame.width >= 1280 or frame.height > 576 else Colorspace.ITU601
    colours = colours_of(frame)
    # The deep layouts are planar because, with these flags, FFmpeg ruins the colours of packed 16-bit RGB.
    layouts = ("rgb24", "rgba") if colours.standard else ("gbrp16le", "gbrap16le")
    pixels = converter.reformat(
        frame,
        format=layouts[has_alpha],
        src_colorspace=guessed if frame.colorspace in _UNTAGGED else None,
        interpolation=ACCURATE,
    ).to_ndarray()
    image = Image.fromarray(pixels if colours.standard else in_standard_colours(pixels, colours))
    if has_alpha:
        image = over_black(image)
    if pixel_aspect != 1:
        image = image.resize((max(1, round(image.width * pixel_aspect)), image.height))
    return _upright(np.asarray(image), frame)


def shown_size(path: Path) -> Size:
    """The width and height that `shown` gives the first frame, found without converting it."""
    frame = first_frame(path).frame
    width = max(1, round(frame.width * read_header(path).pixel_aspect))
    rows, columns, _ = _upright(np.empty((frame.height, width, 0), np.uint8), frame).shape
    return columns, rows


def _check_matrix(path: Path, frame: av.VideoFrame) -> None:
    is_yuv = not frame.format.is_rgb and len(frame.format.components) >= 3
    if is_yuv and frame.colorspace not in _CONVERTIBLE:
        name = _MATRIX_NAMES.get(frame.colorspace, f"matrix {frame.colorspace} of H.273")
        raise InputError(f"{quote(path)} codes its colours as {name}, which cannot be converted; export it in BT.709")


def _animation(path: Path) -> Iterator[TimedFrame]:
    """The frames of a WebP, or the main picture of a HEIC."""
    colours = tagged_colours(path)
    start = Fraction(0)
    with open_still(path) as image:
        for picture in ImageSequence.Iterator(image) if image.format == "WEBP" else [image]:
            picture.load()
            seconds = Fraction(picture.info.get("duration") or 100, 1_000)  # Browsers too take 0 ms for 100.
            pixels = np.asarray(as_shown(picture, colours, path))
            yield TimedFrame(av.VideoFrame.from_ndarray(pixels, "rgb24"), start, seconds)
            start += seconds


def _usual_rate(stream: av.VideoStream) -> Fraction | None:
    """The nominal rate, unless it is far from the true pace, as when it counts interlaced fields."""
    nominal, average = stream.guessed_rate, stream.average_rate
    if stream.frames == 1:
        return None
    return average if average and not (nominal and 0.9 < nominal / average < 1.8) else nominal


def _has_alpha_picture(stream: av.VideoStream) -> bool:
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    return stream.codec_context.name in _ALPHA_DECODERS and tags.get("alpha_mode") == "1"


def _alpha_decoder(stream: av.VideoStream) -> Any:
    if not _has_alpha_picture(stream):
        return None
    decoder = av.CodecContext.create(_ALPHA_DECODERS[stream.codec_context.name], "r")
    for tag in ("color_primaries", "color_trc", "colorspace", "color_range"):
        setattr(decoder, tag, getattr(stream.codec_context, tag))
    return decoder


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
