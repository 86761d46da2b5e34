"""Arrays of pixels and of samples, encoded into the streams of an open container."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from ltxchain.media.formats import PictureCodec, SoundCodec
from ltxchain.media.images import Pixels, Size
from ltxchain.media.sound import Samples
from ltxchain.media.video import ACCURATE

Packets = list["av.Packet[Any]"]

RATE_TAG = "EXACT_FRAME_RATE"  # Matroska counts in milliseconds, so 60000/1001 reads back as 19001/317.

_THREADS = "4"  # x264's output depends on this, so it must not follow the machine.


@contextmanager
def open_output(path: Path, muxer: str, fps: Fraction, sample_rate: int | None) -> Iterator[OutputContainer]:
    """A container to add streams to. If the block fails, the file is removed."""
    options = {"fflags": "+bitexact"}  # no dates or random identifiers
    if muxer in ("mp4", "mov") and sample_rate:
        # The default clock of 1 kHz would round the length of the sound.
        options |= {"movflags": "+faststart+use_metadata_tags", "movie_timescale": str(sample_rate)}
    elif muxer in ("mp4", "mov"):
        options["movie_timescale"] = str(fps.numerator)
    elif muxer == "wav":
        options["rf64"] = "auto"  # A plain WAV ends at 4 GiB.
    container = av.open(f"file:{path}", "w", muxer, container_options=options)
    if muxer in ("matroska", "webm"):
        container.metadata[RATE_TAG] = str(fps)
    try:
        yield container
    except BaseException:
        # Removed first, or closing an abandoned MP4 would rewrite all of it to move its index.
        with suppress(OSError):
            path.unlink()
        with suppress(OSError, av.FFmpegError):
            container.close()
        raise
    container.close()


class PictureEncoder:
    def __init__(self, container: OutputContainer, codec: PictureCodec, size: Size, fps: Fraction) -> None:
        options = {**codec.options, "threads": _THREADS}
        if codec.encoder == "ffv1" and min(size) < 16:
            options["level"] = "1"  # Version 3 encodes slices in parallel, but cannot cut them from a tiny frame.
        stream = container.add_stream(codec.encoder, fps, options)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = size
        stream.pix_fmt = codec.pixel_format
        stream.thread_type = "AUTO"
        self._stream = stream
        self._pixel_format = codec.pixel_format
        self._fps = fps
        self._converter = VideoReformatter()
        self._frames = 0

    def encode(self, pixels: Pixels) -> Packets:
        """The packets that are ready once the encoder has this frame [H, W, 3]."""
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts = self._frames
        frame.time_base = 1 / self._fps
        if self._pixel_format == "pal8":
            frame = _with_own_palette(frame)
        elif self._pixel_format.startswith("yuv"):
            frame = self._converter.reformat(
                frame,
                format=self._pixel_format,
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=ACCURATE,
                threads=1,
            )
            # Labels, not a conversion. ProRes takes them from each frame, and not from the stream.
            frame.color_primaries = ColorPrimaries.BT709
            frame.color_trc = ColorTrc.BT709
        frame.duration = 1
        self._frames += 1
        return self._stream.encode(frame)

    def finish(self) -> Packets:
        return self._stream.encode(None)


class SoundEncoder:
    def __init__(self, container: OutputContainer, codec: SoundCodec, rate: int) -> None:
        stream = container.add_stream(codec.encoder, rate, layout="stereo")
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.options = dict(codec.options)
        if codec.sample_format == "s32":
            stream.format = av.AudioFormat("s32")
        self._stream = stream
        self._sample_format = codec.sample_format
        self._rate = rate
        self.samples = 0

    def encode(self, sound: Samples) -> Packets:
        if not sound.size:
            return []
        interleaved = sound.T.reshape(1, -1).clip(-1, 1).astype(np.float32, order="C")
        if self._sample_format == "s32":  # The encoder keeps the top 24 bits: round to them, or it would truncate.
            integers = np.rint(interleaved * 2**23).clip(max=2**23 - 1).astype(np.int32) << 8
            frame = av.AudioFrame.from_ndarray(integers, "s32", "stereo")
        else:
            frame = av.AudioFrame.from_ndarray(interleaved, "flt", "stereo")
        frame.sample_rate = self._rate
        frame.time_base = Fraction(1, self._rate)
        frame.pts = self.samples
        self.samples += frame.samples
        return self._stream.encode(frame)

    def finish(self) -> Packets:
        return self._stream.encode(None)


def _with_own_palette(frame: av.VideoFrame) -> av.VideoFrame:
    """In the 256 colours that suit it best. An ordered dither stays still from frame to frame."""
    graph = av.filter.Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=frame.time_base)
    split = graph.add("split")
    choose = graph.add("palettegen", "reserve_transparent=0")
    apply = graph.add("paletteuse", "dither=bayer:bayer_scale=5")
    source.link_to(split)
    split.link_to(apply, 0, 0)
    split.link_to(choose, 1, 0)
    choose.link_to(apply, 0, 1)
    apply.link_to(graph.add("buffersink"))
    graph.configure()
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()
