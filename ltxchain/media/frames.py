"""Reading by position: frames by number, from a video that ltxchain wrote, and sound by sample."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.encoders import RATE_TAG
from ltxchain.media.files import open_media
from ltxchain.media.formats import KEYFRAME_INTERVAL
from ltxchain.media.images import Pixels
from ltxchain.media.sound import SampleQueue, Samples, read_sound
from ltxchain.media.video import frames_from, shown, video_stream

_BATCH = 2**15  # samples in memory at a time


class NoSuchFrameError(InputError):
    def __init__(self, path: Path, index: int, nearest: int) -> None:
        problem = f"has no frame {index}; frames count from 0, and the nearest is {nearest}"
        super().__init__(f"{quote(path)} {problem}", "indices")
        self.nearest = nearest


def read_frames(path: Path, indices: Sequence[int] | None = None) -> Pixels:
    """The frames numbered `indices`, from 0 and in any order, or all of them: [n, H, W, 3]."""
    if indices is None:
        converter = VideoReformatter()
        return np.stack([shown(timed.frame, converter) for timed in frames_from(path)])
    if len(indices) == 0:
        return read_frames(path, [0])[:0]
    found = dict(numbered_frames(path, indices))
    return np.stack([found[index] for index in indices])


def numbered_frames(path: Path, indices: Iterable[int]) -> Iterator[tuple[int, Pixels]]:
    """Each of those frames once, in the video's order, with one in memory at a time."""
    with open_media(path) as container:
        stream = video_stream(path, container)
        fps = Fraction(container.metadata.get(RATE_TAG) or stream.average_rate or 1)
        # A GIF has no rate, only delays in hundredths of a second, so its frames are counted from the first.
        counted = container.format.name == "gif"
    converter = VideoReformatter()
    source = frames_from(path) if counted else None
    position = -1
    for index in sorted(set(map(int, indices))):
        if source is None or (not counted and index - position > KEYFRAME_INTERVAL // 4):
            source = frames_from(path, (index + Fraction(1, 2)) / fps)
        for timed in source:
            position = position + 1 if counted else round(timed.start * fps)
            if position >= index:
                break
        if position != index:
            raise NoSuchFrameError(path, index, position)
        yield index, shown(timed.frame, converter)


class SoundCursor:
    """Reads a file forwards, with silence after its end."""

    def __init__(self, file: Path, rate: int) -> None:
        self.rate = rate
        self.position = 0
        self._queue = SampleQueue(read_sound(file, rate))

    def read(self, first: int, count: int) -> Iterator[Samples]:
        while self.position < first:
            self._take(first)
        while self.position < first + count:
            yield self._take(first + count)

    def _take(self, stop: int) -> Samples:
        count = min(_BATCH, stop - self.position)
        self.position += count
        return self._queue.take(count)
