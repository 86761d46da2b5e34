"""A run's latents, as a map from each position to the stored record that holds it.

A record has `video.S` and `audio.S` for each stage S, counted from 0.
"""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from ltxchain.render.store import Store
from ltxchain.track.windows import Run, Span, Window

_EMPTY = -1


class Timeline:
    def __init__(self, run: Run, store: Store, opening: str | None) -> None:
        """`opening` is the key of the image or footage that the run starts from."""
        self.video, self.audio = Lane("video", run.latents, store), Lane("audio", run.audio_latents, store)
        if opening is not None:
            record = store.get(opening)
            for lane in (self.video, self.audio):
                if (latents := record.get(f"{lane.name}.0")) is not None:
                    lane.place(opening, Span(range(len(latents)), range(len(latents))))

    def place(self, key: str, window: Window) -> None:
        self.video.place(key, window.video)
        self.audio.place(key, window.audio)


class Lane:
    """One modality's timeline."""

    def __init__(self, name: str, length: int, store: Store) -> None:
        self.name, self._store = name, store
        self._owners = np.full(length, _EMPTY)
        self._records: list[tuple[str, int]] = []  # the key, and where on the timeline the record starts

    def to_generate(self, span: Span) -> Tensor:
        """For each latent that the window sees: whether it is the window's own, or nobody's yet."""
        positions = np.arange(span.seen.start, span.seen.stop)
        own = (span.generated.start <= positions) & (positions < span.generated.stop)
        return torch.from_numpy(own | (self._owners[positions] == _EMPTY))

    def place(self, key: str, span: Span) -> None:
        self._owners[span.seen.start : span.seen.stop][self.to_generate(span).numpy()] = len(self._records)
        self._records.append((key, span.seen.start))

    def given(self, span: Span, stage: int, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """The window's latents, each of that shape and zero where it generates them, and its mask."""
        generated = self.to_generate(span)
        clean, start = torch.zeros(len(span.seen), *shape), 0
        for is_generated, group in groupby(generated.tolist()):
            stop = start + len(list(group))
            if not is_generated:
                clean[start:stop] = self.read(span.seen.start + start, span.seen.start + stop, stage)
            start = stop
        return clean, generated.float()

    def read(self, start: int, stop: int, stage: int) -> Tensor:
        pieces = []
        for owner, group in groupby(self._owners[start:stop].tolist()):
            assert owner != _EMPTY
            (key, origin), count = self._records[owner], len(list(group))
            pieces.append(self._store.get(key)[f"{self.name}.{stage}"][start - origin : start - origin + count])
            start += count
        return torch.cat(pieces)
