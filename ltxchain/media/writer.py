"""Video out. Encoding runs beside the caller, and the file has its name only once it is complete."""

import os
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import Self

import av
import numpy as np

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.files import replacing
from ltxchain.base.paths import absolute
from ltxchain.base.quoting import quote
from ltxchain.media.encoders import PictureEncoder, SoundEncoder, open_output
from ltxchain.media.files import explaining_failure, reason
from ltxchain.media.formats import FORMATS, format_of
from ltxchain.media.images import Pixels, Size
from ltxchain.media.sound import Samples

_BATCHES_WAITING = 2
_SILENCE = np.zeros((2, 0), np.float32)


def available_encoders() -> dict[str, bool]:
    return {name: _can_encode(name) for kind in FORMATS.values() for name in kind.encoders}


def check_output(path: str | os.PathLike[str]) -> Path:
    """The output's absolute path, once it is known that a video can be written there."""
    path = absolute(path)
    if problem := _output_problem(path):
        raise InputError(f"output {quote(path)} {problem}", "output")
    return path


class VideoWriter:
    """The file gets its name when the `with` block ends without an error.

    With no `sample_rate`, the file has no sound. `explain` turns the system's errors into messages.
    """

    def __init__(
        self,
        path: Path,
        size: Size,
        fps: Fraction,
        sample_rate: int | None = None,
        explain: Callable[[Path], AbstractContextManager[None]] = explaining_failure,
    ) -> None:
        self.frames_written = 0
        self._path = path
        self._size = size
        self._fps = fps
        self._sample_rate = sample_rate
        self._explain = explain
        self._thread = ThreadPoolExecutor(1, "ltxchain-encoder")
        self._waiting: deque[Future[None]] = deque()
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        kind = format_of(self._path)
        with self._explain(self._path), ExitStack() as stack:
            partial = stack.enter_context(replacing(self._path))
            self._container = stack.enter_context(open_output(partial, kind.muxer, self._fps, self._sample_rate))
            self._picture = PictureEncoder(self._container, kind.picture, self._size, self._fps)
            self._sound = None
            if kind.sound and self._sample_rate:
                self._sound = SoundEncoder(self._container, kind.sound, self._sample_rate)
            stack.callback(self._stop)
            self._open = stack.pop_all()
        return self

    def write(self, frames: Pixels, sound: Samples = _SILENCE) -> None:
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
        with self._explain(self._path):
            self._wait(_BATCHES_WAITING - 1)
        # Copies, since the caller may refill its buffers before the encoder gets to them.
        self._waiting.append(self._thread.submit(self._encode, frames.copy(), sound.copy()))
        self.frames_written += len(frames)

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error_type is not None:
            self._open.__exit__(error_type, error, trace)
            return
        with self._explain(self._path), self._open:
            if self.frames_written == 0:
                raise LtxchainError(f"no frames were rendered for {quote(self._path)}")
            self._wait(0)
            self._container.mux(self._picture.finish())
            if self._sound:
                self._container.mux(self._sound.finish())

    def _encode(self, frames: Pixels, sound: Samples) -> None:
        if self._sound:
            self._container.mux(self._sound.encode(sound))
        for pixels in frames:
            if self._stopped.is_set():
                return
            self._container.mux(self._picture.encode(pixels))

    def _wait(self, batches: int) -> None:
        """Wait until at most `batches` are left to encode, raising the encoder's error if it had one."""
        while self._waiting and (len(self._waiting) > batches or self._waiting[0].done()):
            self._waiting.popleft().result()

    def _stop(self) -> None:
        self._stopped.set()
        self._thread.shutdown(cancel_futures=True)


def _can_encode(name: str) -> bool:
    try:
        av.Codec(name, "w")
    except ValueError:
        return False
    return True


def _output_problem(path: Path) -> str | None:
    try:
        if path.is_dir():
            return "is a folder; name a file in it, such as film.mp4"
        if path.suffix.lower() not in FORMATS:
            *others, last = (f"{suffix} ({kind.description})" for suffix, kind in FORMATS.items())
            return f"must end in {', '.join(others)} or {last}"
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
    if missing := [name for name in format_of(path).encoders if not _can_encode(name)]:
        return f"needs the {missing[0]} encoder, which this PyAV lacks; install PyAV's wheel from PyPI"
    return None
