"""Video out. Encoding runs beside the caller, and the file has its name only once it is complete."""

import os
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from ltxchain.errors import InputError, LtxchainError
from ltxchain.media.files import reason
from ltxchain.media.images import Pixels, Size
from ltxchain.media.quoting import quote
from ltxchain.media.sound import Samples
from ltxchain.media.video import ACCURATE
from ltxchain.paths import expand_home

KEYFRAME_INTERVAL = 120  # frames, in H.264
RATE_TAG = "EXACT_FRAME_RATE"  # Matroska counts in milliseconds, so 60000/1001 reads back as 19001/317.

_CODECS = {".mp4": ("libx264", "aac"), ".mkv": ("ffv1", "flac")}
_THREADS = "4"  # x264's output depends on this, so it must not follow the machine.
_PIECES_WAITING = 2


def available_encoders() -> dict[str, bool]:
    return {name: _can_encode(name) for names in _CODECS.values() for name in names}


def check_output(path: str | os.PathLike[str]) -> Path:
    """The output's absolute path, once it is known that a video can be written there."""
    path = expand_home(path).absolute()
    if problem := _output_problem(path):
        raise InputError(f"output {quote(path)} {problem}", "output")
    return path


class VideoWriter:
    """Writes to `partial`, and moves that to `path` when the `with` block ends without an error."""

    def __init__(self, path: Path, partial: Path, size: Size, fps: Fraction, sample_rate: int) -> None:
        self.frames_written = 0
        self._path, self._partial, self._size = path, partial, size
        self._fps, self._sample_rate = fps, sample_rate
        self._thread = ThreadPoolExecutor(1, "ltxchain-encoder")
        self._waiting: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        lossless = self._path.suffix.lower() == ".mkv"
        with self._explained():
            self._encoder = _Encoder(self._partial, lossless, self._size, self._fps, self._sample_rate)
        return self

    def write(self, frames: Pixels, sound: Samples) -> None:
        """Queue frames [n, H, W, 3] and their sound [2, m]. Waits only while the encoder is behind."""
        width, height = self._size
        if frames.shape[1:] != (height, width, 3) or frames.dtype != np.uint8 or sound.shape[:-1] != (2,):
            raise LtxchainError(
                f"expected uint8 frames [n, {height}, {width}, 3] and sound [2, m], "
                f"but got {frames.dtype} {list(frames.shape)} and {list(sound.shape)}"
            )
        if not np.isfinite(sound).all():
            raise LtxchainError(
                f"the sound from {float(self.frames_written / self._fps):.2f} s on has samples that are "
                "not numbers; render again with another seed or a higher precision"
            )
        self._wait(_PIECES_WAITING - 1)
        # Copies, since the caller may refill its buffers before the encoder gets to them.
        self._waiting.append(self._thread.submit(self._encoder.encode, frames.copy(), sound.copy()))
        self.frames_written += len(frames)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._publish()
        finally:
            self._encoder.stopped.set()
            self._thread.shutdown(cancel_futures=True)
            # Removed first, or closing an abandoned MP4 would rewrite all of it to move its index.
            with suppress(OSError):
                self._partial.unlink()
            with suppress(OSError, av.FFmpegError):
                self._encoder.container.close()

    def _publish(self) -> None:
        if self.frames_written == 0:
            raise LtxchainError(f"no frames were rendered for {quote(self._path)}")
        self._wait(0)
        with self._explained():
            self._encoder.finish()
            with self._partial.open("r+b") as file:
                os.fsync(file.fileno())
            self._partial.replace(self._path)

    def _wait(self, pieces: int) -> None:
        """Wait until at most `pieces` are left to encode, raising the encoder's error if it had one."""
        with self._explained():
            while self._waiting and (len(self._waiting) > pieces or self._waiting[0].done()):
                self._waiting.popleft().result()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            raise LtxchainError(
                f"writing {quote(self._path)} failed ({reason(error)}); "
                "check that its disk has room and its folder is writable, and run the same command again"
            ) from error


class _Encoder:
    """One container with its two streams. Only one thread uses it at a time."""

    def __init__(self, path: Path, lossless: bool, size: Size, fps: Fraction, sample_rate: int) -> None:
        self.stopped = threading.Event()
        self._lossless, self._fps, self._sample_rate = lossless, fps, sample_rate
        self._frames = self._samples = 0
        self._converter = VideoReformatter()
        options = {"fflags": "+bitexact"}  # no dates or random identifiers
        if lossless:
            self.container = av.open(f"file:{path}", "w", "matroska", container_options=options)
            self.container.metadata[RATE_TAG] = str(fps)
            # Version 3 encodes slices in parallel, but cannot cut them from a tiny frame.
            level = "3" if min(size) >= 16 else "1"
            self._video = self._add_video("ffv1", "bgr0", size, {"level": level, "g": "1"})
            self._audio = self.container.add_stream("flac", sample_rate, layout="stereo", format="s32")
        else:
            # The default clock of 1 kHz would round the length of the sound.
            options |= {"movflags": "+faststart", "movie_timescale": str(sample_rate)}
            self.container = av.open(f"file:{path}", "w", "mp4", container_options=options)
            quality = {"crf": "17", "preset": "veryfast", "g": str(KEYFRAME_INTERVAL)}
            # Without this, the bytes differ from run to run at some sizes, on a processor with AVX-512.
            quality["x264-params"] = "cpu-independent=1"
            tags = dict.fromkeys(("colorspace", "color_primaries", "color_trc"), "bt709")
            self._video = self._add_video("libx264", "yuv420p", size, quality | tags | {"color_range": "tv"})
            self._audio = self.container.add_stream("aac", sample_rate, layout="stereo", bit_rate=256_000)
            # Low-pass at 20 kHz whatever the sample rate, and code noise as it is rather than imitate it.
            self._audio.codec_context.options = {"cutoff": "20000", "aac_pns": "0"}

    def encode(self, frames: Pixels, sound: Samples) -> None:
        if sound.size:
            self.container.mux(self._audio.encode(self._audio_frame(sound)))
        for pixels in frames:
            if self.stopped.is_set():
                return
            self.container.mux(self._video.encode(self._video_frame(pixels)))

    def finish(self) -> None:
        self.container.mux(self._video.encode(None))
        self.container.mux(self._audio.encode(None))
        self.container.close()

    def _add_video(self, codec: str, pixel_format: str, size: Size, options: dict[str, str]) -> av.VideoStream:
        stream = self.container.add_stream(codec, self._fps, options | {"threads": _THREADS})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = size
        stream.pix_fmt, stream.thread_type = pixel_format, "AUTO"
        return stream

    def _video_frame(self, pixels: Pixels) -> av.VideoFrame:
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        if not self._lossless:
            frame = self._converter.reformat(
                frame,
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=ACCURATE,
                threads=1,
            )
        frame.pts, frame.duration, frame.time_base = self._frames, 1, 1 / self._fps
        self._frames += 1
        return frame

    def _audio_frame(self, sound: Samples) -> av.AudioFrame:
        interleaved = sound.T.reshape(1, -1).clip(-1, 1).astype(np.float32, order="C")
        if self._lossless:  # FLAC keeps the top 24 bits: round to them, rather than let it truncate.
            integers = np.rint(interleaved * 2**23).clip(max=2**23 - 1).astype(np.int32) << 8
            frame = av.AudioFrame.from_ndarray(integers, "s32", "stereo")
        else:
            frame = av.AudioFrame.from_ndarray(interleaved, "flt", "stereo")
        frame.sample_rate, frame.time_base = self._sample_rate, Fraction(1, self._sample_rate)
        frame.pts = self._samples
        self._samples += frame.samples
        return frame


def _can_encode(name: str) -> bool:
    try:
        av.Codec(name, "w")
    except ValueError:
        return False
    return True


def _output_problem(path: Path) -> str | None:
    try:
        if path.is_dir():
            return "is a folder; name a file in it, ending in .mp4 or .mkv"
        if path.suffix.lower() not in _CODECS:
            return "must end in .mp4 (H.264) or .mkv (lossless)"
        if path.exists() and not path.is_file():
            return "is a pipe or a device; name an ordinary file"
        if not path.parent.is_dir():
            return "is in a folder that does not exist; create the folder first"
        # Permission bits say nothing of read-only mounts, quotas or access lists.
        with tempfile.TemporaryFile(dir=path.parent, buffering=0) as trial:
            trial.write(b"\0")
        with suppress(FileNotFoundError):
            path.lstat()  # A name that the system cannot take fails here.
    except (OSError, ValueError) as error:
        return f"cannot be written ({reason(error)}); choose another name or folder"
    if missing := [name for name in _CODECS[path.suffix.lower()] if not _can_encode(name)]:
        return f"needs the {missing[0]} encoder, which this PyAV lacks; install PyAV's wheel from PyPI"
    return None
