"""The sound that is delivered: the mix, or else each shot's own sound, the track's, or the generated one."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import numpy as np

from ltxchain.chain.pieces import Piece, samples_on_timeline, sound_blocks
from ltxchain.media.frames import SoundCursor
from ltxchain.media.sound import Samples, delivery_rate
from ltxchain.model.audio_codec import DECODER_RATE
from ltxchain.track.track import Track
from ltxchain.track.windows import AUDIO_LATENTS_PER_SECOND, Run, sample_of

_FADE_SAMPLES = DECODER_RATE // 200  # 5 ms, where generated sound meets other sound
_BATCH = 2**15  # samples in memory at a time


@dataclass(frozen=True)
class _Source:
    """What a stretch of whole shots is heard with."""

    frames: range
    file: Path | None = None  # None for generated sound
    start: Fraction = Fraction(0)  # seconds into the file


class Soundtrack:
    def __init__(self, track: Track, runs: Sequence[Run], generated: Callable[[int, int], Samples]) -> None:
        """`generated(run, block)` gives a decoded block of a run's sound."""
        self._track = track
        self._runs = runs
        self._generated = generated
        if track.mix:
            self._sources = [_Source(range(track.frames), track.mix)]
        else:
            self._sources = [source for run in runs for source in _sources(run)]
        self._readers: dict[Path, SoundCursor] = {}

    @cached_property
    def natural_rate(self) -> int:
        """The rate that all its parts share, if they do."""
        files = {source.file for source in self._sources}
        rates = {DECODER_RATE if file is None else delivery_rate(file) for file in files}
        return rates.pop() if len(rates) == 1 else DECODER_RATE

    def starts(self, pieces: Iterable[Piece]) -> Iterator[tuple[Path, Fraction]]:
        """For each piece that is heard with a file: that file, and how many seconds into it the piece starts."""
        for piece in pieces:
            if (source := self._source(piece)).file:
                yield source.file, source.start + (piece.frames.start - source.frames.start) / self._track.fps

    def blocks(self, pieces: Iterable[Piece]) -> list[tuple[int, int]]:
        """The run and the block of all the generated sound that these pieces are heard with."""
        found = (
            (piece.run, block)
            for piece in pieces
            if self._source(piece).file is None
            for block in sound_blocks(self._runs[piece.run], piece.frames, self._track.fps)
        )
        return list(dict.fromkeys(found))

    def samples(self, pieces: Iterable[Piece], rate: int) -> Iterator[Samples]:
        """A file is read once, as long as its pieces are asked for in order."""
        for piece in pieces:
            source = self._source(piece)
            if source.file is None:
                assert rate == DECODER_RATE
                yield from self._faded(piece, source)
                continue
            origin, start, stop = (
                sample_of(frame, self._track.fps, rate)
                for frame in (source.frames.start, piece.frames.start, piece.frames.stop)
            )
            first = round(source.start * rate) + start - origin
            yield from self._reader(source.file, rate, first).read(first, stop - start)

    def close(self) -> None:
        self._readers.clear()

    def _source(self, piece: Piece) -> _Source:
        return self._sources[bisect_right(self._sources, piece.frames.start, key=lambda one: one.frames.start) - 1]

    def _reader(self, file: Path, rate: int, first: int) -> SoundCursor:
        reader = self._readers.get(file)
        if reader is None or reader.rate != rate or reader.position > first:
            reader = SoundCursor(file, rate)
        # The track's sound comes back between the shots' own, so it alone stays open beside the one in use.
        self._readers = {path: kept for path, kept in self._readers.items() if path == self._track.audio}
        self._readers[file] = reader
        return reader

    def _faded(self, piece: Piece, source: _Source) -> Iterator[Samples]:
        run = self._runs[piece.run]
        wanted = samples_on_timeline(run, piece.frames, self._track.fps)
        whole = samples_on_timeline(run, source.frames, self._track.fps)
        for block in sound_blocks(run, piece.frames, self._track.fps):
            decoded = self._generated(piece.run, block)
            origin = block * DECODER_RATE // AUDIO_LATENTS_PER_SECOND
            stop = min(wanted.stop, origin + decoded.shape[1])
            for start in range(max(wanted.start, origin), stop, _BATCH):
                index = np.arange(start, min(start + _BATCH, stop))
                samples = decoded[:, index - origin]
                if source.frames.start > 0:
                    samples = samples * np.clip((index - whole.start) / _FADE_SAMPLES, 0, 1)
                if source.frames.stop < self._track.frames:
                    samples = samples * np.clip((whole.stop - 1 - index) / _FADE_SAMPLES, 0, 1)
                yield samples.astype(np.float32)
        yield np.zeros((2, wanted.stop - stop), np.float32)  # Rounding may ask for a sample more than was decoded.


def _sources(run: Run) -> Iterator[_Source]:
    covered = run.frames.start
    for sound in run.sounds:
        if sound.frames.start > covered:
            yield _Source(range(covered, sound.frames.start))
        yield _Source(sound.frames, sound.file, sound.start)
        covered = sound.frames.stop
    if covered < run.frames.stop:
        yield _Source(range(covered, run.frames.stop))
