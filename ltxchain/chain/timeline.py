"""One stage of a run's latents, as a map from each position to the stored record that holds it.

A record names its latents `video.S` and `audio.S`, for the stage S counted from 0. With the detailed recipe it also
has `slots`, and in `slot_frames` where in its window each lies.
"""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from ltxchain.track.windows import Run, Span, Window
from ltxchain.work.store import Store

_EMPTY = -1  # no window has reached it
_UNKNOWN = -2  # its window is not rendered


class Timeline:
    def __init__(self, run: Run, stage: int, store: Store, opening: str | None) -> None:
        """`opening` is the key of the image or footage that the run starts from."""
        self.video = Lane(f"video.{stage}", run.latents, store)
        self.audio = Lane(f"audio.{stage}", run.audio_latents, store)
        if opening is not None:
            record = store.get(opening)
            for lane in (self.video, self.audio):
                if (latents := record.get(lane.name)) is not None:
                    lane.place(opening, Span(range(len(latents)), range(len(latents))))

    def place(self, key: str | None, window: Window) -> None:
        """With no key, the window's latents are marked as not known."""
        self.video.place(key, window.video)
        self.audio.place(key, window.audio)


class Lane:
    """One modality's timeline."""

    def __init__(self, name: str, length: int, store: Store) -> None:
        self.name = name
        self._store = store
        self._owners = np.full(length, _EMPTY)
        self._records: list[tuple[str, int]] = []  # the key, and where on the timeline the record starts

    def place(self, key: str | None, span: Span) -> None:
        """A window that looks ahead generates latents past its own, and those are thrown away."""
        claimed = self._to_generate(span) & (np.arange(span.seen.start, span.seen.stop) < span.generated.stop)
        self._owners[span.seen.start : span.seen.stop][claimed] = _UNKNOWN if key is None else len(self._records)
        if key is not None:
            self._records.append((key, span.seen.start))

    def knows(self, positions: range) -> bool:
        return bool((self._owners[positions.start : positions.stop] >= 0).all())

    def can_give(self, span: Span) -> bool:
        return _UNKNOWN not in self._owners[span.seen.start : span.seen.stop][~self._to_generate(span)]

    def given(self, span: Span, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """The window's latents, each of that shape and zero where it generates them, and its mask."""
        generated = torch.from_numpy(self._to_generate(span))
        clean = torch.zeros(len(span.seen), *shape)
        start = 0
        for is_generated, group in groupby(generated.tolist()):
            stop = start + len(list(group))
            if not is_generated:
                clean[start:stop] = self.read(span.seen.start + start, span.seen.start + stop)
            start = stop
        return clean, generated.float()

    def read(self, start: int, stop: int) -> Tensor:
        pieces = []
        for owner, group in groupby(self._owners[start:stop].tolist()):
            assert owner >= 0
            key, origin = self._records[owner]
            count = len(list(group))
            pieces.append(self._store.get(key)[self.name][start - origin : start - origin + count])
            start += count
        return torch.cat(pieces)

    def slot(self, position: int) -> Tensor:
        """The slot that was generated with that latent, as one latent frame."""
        key, origin = self._records[self._owners[position]]
        record = self._store.get(key)
        return record["slots"][record["slot_frames"] == 8 * (position - origin)]

    def _to_generate(self, span: Span) -> np.ndarray:
        """For each latent that the window sees: whether it is the window's own, or nobody's yet."""
        positions = np.arange(span.seen.start, span.seen.stop)
        own = (span.generated.start <= positions) & (positions < span.generated.stop)
        return np.asarray(own | (self._owners[positions] == _EMPTY))
