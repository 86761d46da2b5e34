"""Reference videos as latents. Each window's slice is encoded on its own, and stored under the hash of its pixels."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.chain.inputs import Encoders
from ltxchain.media.images import Pixels
from ltxchain.media.reference import read_reference
from ltxchain.model import video_codec
from ltxchain.model.window import Guide
from ltxchain.track.track import Track
from ltxchain.track.windows import PIXELS_PER_LATENT, Geometry, Run, Window
from ltxchain.work.keys import Keys
from ltxchain.work.store import Record, Store

_DIGEST_BYTES = 16


@dataclass(frozen=True)
class _Slice:
    """A window's part of a reference. Where the window reaches outside the shot, the nearest frame is held."""

    path: Path
    shot_frames: int
    wanted: range  # of the reference's frames, from the window's first
    first: int  # the latents before this one are carried over, and get no reference

    @property
    def read(self) -> range:
        low, high = (min(max(frame, 0), self.shot_frames - 1) for frame in (self.wanted[0], self.wanted[-1]))
        return range(low, high + 1)

    @property
    def held_before(self) -> int:
        return min(max(-self.wanted.start, 0), len(self.wanted) - 1)


class References:
    """For the first stage. `factor` is the IC-LoRA's."""

    def __init__(self, track: Track, geometry: Geometry, factor: int, keys: Keys, store: Store) -> None:
        self._track = track
        self._factor = factor
        self._keys = keys
        self._store = store
        self._digests: dict[tuple[Path, int], bytes] = {}
        # The picture sits where it will be cropped from, and its edges run on to the canvas's.
        height, width = (side * PIXELS_PER_LATENT // factor for side in geometry.grids[0])
        shrink = geometry.canvas[0] // width
        top, left = (side.start // shrink for side in geometry.crop)
        bottom, right = (-(-side.stop // shrink) for side in geometry.crop)
        self._size = right - left, bottom - top
        self._margins = (top, height - bottom), (left, width - right), (0, 0)

    def missing(self, windows: Iterable[tuple[Run, Window]]) -> list[Callable[[Encoders], dict[str, Record]]]:
        """How to make each slice that these windows use, and that the store lacks."""
        slices = {self._key(part): part for run, window in windows if (part := self._slice(run, window))}
        return [partial(self._encode, part) for key, part in slices.items() if not self._store.has(key)]

    def guides(self, run: Run, window: Window) -> tuple[Guide, ...] | None:
        """The window's reference, if its shot has one. None while the store lacks it."""
        if (part := self._slice(run, window)) is None:
            return ()
        if not self._store.has(key := self._key(part)):
            return None
        latents = self._store.get(key)["video"][part.first :]
        strength = self._track.shots[window.shot].reference_strength
        return (Guide.reference(latents, part.first, self._factor, strength),)

    def _slice(self, run: Run, window: Window) -> _Slice | None:
        shot = self._track.shots[window.shot]
        seen, generated = window.video.seen, window.video.generated
        take = self._track.takes[window.shot]
        if shot.reference is None or take is None or not generated:
            return None
        start = 8 * seen.start - take.origin
        wanted = range(start, start + 8 * (generated.stop - seen.start) - 7)
        # A start image is not carried over from anywhere, so the reference covers it.
        first = 0 if run.opening.image and generated.start == 1 else generated.start - seen.start
        return _Slice(shot.reference, take.length, wanted, first)

    def _key(self, part: _Slice) -> str:
        holding = part.held_before, len(part.wanted)
        return self._keys.reference(self._size, self._margins, holding, self._content(part))

    def _content(self, part: _Slice) -> bytes:
        """The digests of the frames that the slice reads. One pass over the file serves all of a shot's slices."""
        whole = part.path, part.shot_frames
        if whole not in self._digests:
            frames = read_reference(part.path, self._track.fps, self._size, 0, part.shot_frames)
            self._digests[whole] = b"".join(map(_digest, frames))
        return self._digests[whole][part.read.start * _DIGEST_BYTES : part.read.stop * _DIGEST_BYTES]

    def _encode(self, part: _Slice, encoders: Encoders) -> dict[str, Record]:
        def pieces() -> Iterator[Tensor]:
            frames = (np.pad(frame, self._margins, mode="edge") for frame in self._frames(part))
            for count in (1, *[8] * (len(part.wanted) // 8)):
                yield torch.from_numpy(np.stack(list(islice(frames, count)))) / 127.5 - 1

        return {self._key(part): {"video": video_codec.encode(encoders.vae, pieces(), encoders.portion_bytes).cpu()}}

    def _frames(self, part: _Slice) -> Iterator[Pixels]:
        """From the window's first frame on, with no end."""
        expected = self._content(part)
        frames = read_reference(part.path, self._track.fps, self._size, part.read.start, len(part.read))
        for number, frame in enumerate(frames):
            if not expected.startswith(_digest(frame), number * _DIGEST_BYTES):
                raise InputError(
                    f"The reference {quote(part.path)} changed during the render, or its format cannot be read "
                    f"exactly from frame {part.read.start}. Run the same command again, and if this recurs, convert "
                    "the file to MP4 or MKV.",
                    "reference",
                )
            yield from repeat(frame, 1 if number else 1 + part.held_before)
        yield from repeat(frame)


def _digest(frame: Pixels) -> bytes:
    return hashlib.sha256(frame.tobytes()).digest()[:_DIGEST_BYTES]
