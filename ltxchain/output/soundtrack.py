"""The sound that is delivered: the mix, or else each shot's own sound, the track's, or what comes with its picture."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ltxchain.chain.pieces import FULL, Piece, samples_on_timeline, sound_blocks
from ltxchain.media.footage import sound_at_first_frame
from ltxchain.media.frames import SoundCursor
from ltxchain.media.sound import SampleQueue, Samples, delivery_rate
from ltxchain.model.audio_codec import DECODER_RATE
from ltxchain.track.edit_list import Edit, Layer, edits
from ltxchain.track.track import Track
from ltxchain.track.windows import AUDIO_LATENTS_PER_SECOND, Run, sample_of

_SOFTENED_SECONDS = Fraction(1, 200)  # at a cut, against a click
_BATCH = 2**15  # samples in memory at a time
_OPEN_READERS = 4  # of the track's sound, and as many of other files. Clips overlap, and a reader cannot go back.


class Block(NamedTuple):
    """Of generated sound."""

    run: int
    start: int  # its first latent


@dataclass(frozen=True)
class _Source:
    """What a shot is heard with: a file, a run's generated sound, or neither. It goes on through equal ones."""

    file: Path | None = None
    run: int | None = None
    origin: int = 0  # the film's frame at which the file or the run's timeline starts
    skipped: Fraction = Fraction(0)  # seconds of the file that come before that
    is_softened: bool = False  # Sound that comes with a picture was not made to be cut there.


class Soundtrack:
    def __init__(self, track: Track, runs: Sequence[Run], generated: Callable[[Block], Samples]) -> None:
        self._track = track
        self._edits = edits(track)
        self._runs = runs
        self._generated = generated
        self._music = track.mix or track.audio
        self._sound_at_first_frame = cache(sound_at_first_frame)
        self._readers: list[tuple[Path, SoundCursor]] = []  # that are idle, the latest last

    @cached_property
    def natural_rate(self) -> int:
        """The rate that all its parts share, if they do."""
        rates = set(map(delivery_rate, {source.file for source in self._sources if source.file}))
        rates |= {DECODER_RATE for source in self._sources if source.run is not None}
        return rates.pop() if len(rates) == 1 else DECODER_RATE

    def starts(self, pieces: Iterable[Piece]) -> Iterator[tuple[Path, Fraction]]:
        """Each file that each piece is heard with, and how many seconds into it the piece starts."""
        for piece in pieces:
            for source in (self._sources[layer.shot] for layer in piece.layers):
                if source.file:
                    yield source.file, source.skipped + (piece.frames.start - source.origin) / self._track.fps

    def blocks(self, pieces: Iterable[Piece]) -> dict[Block, int]:
        """All the generated sound that these pieces are heard with, each with its timeline's offset from the film."""
        found: dict[Block, int] = {}
        for piece in pieces:
            for source in (self._sources[layer.shot] for layer in piece.layers):
                if source.run is not None:
                    for start in sound_blocks(self._runs[source.run], self._on_timeline(source, piece)):
                        found.setdefault(Block(source.run, start), -source.origin)
        return found

    def samples(self, pieces: Sequence[Piece], rate: int) -> Iterator[Samples]:
        """A file is read once, as long as its pieces are asked for in order."""
        extents: dict[int, range] = {}  # by shot: the frames in which it is heard, which for a clip are more
        for piece in pieces:
            known = extents.get(piece.shot) or _heard_frames(self._edits[piece.shot])
            extents[piece.shot] = range(min(known.start, piece.frames.start), max(known.stop, piece.frames.stop))
        for piece in pieces:
            yield from self._mixed(piece, extents[piece.shot], rate)

    def close(self) -> None:
        self._readers.clear()

    @cached_property
    def _sources(self) -> list[_Source]:
        return list(map(self._source_of, self._edits))

    def _source_of(self, edit: Edit) -> _Source:
        if self._track.mix:
            return _Source(self._track.mix)
        if edit.sound:
            return _Source(edit.sound.file, origin=edit.sound.origin - edit.offset)
        if edit.run is not None:
            return _Source(run=edit.run, origin=-edit.offset, is_softened=True)
        footage = self._track.shots[edit.shot].footage
        if footage and (skipped := self._sound_at_first_frame(footage)) is not None:
            return _Source(footage, origin=-edit.offset, skipped=skipped, is_softened=True)
        return _Source()

    def _mixed(self, piece: Piece, extent: range, rate: int) -> Iterator[Samples]:
        wanted = self._samples_of(piece.frames, rate)
        layers = {self._sources[layer.shot]: layer for layer in piece.layers}
        goes_on = len(layers) < len(piece.layers) or self._is_music_through_black(piece)
        readers: list[tuple[Path, SoundCursor]] = []
        queues = [SampleQueue(self._read(source, piece, rate, readers)) for source in layers]
        for start in range(wanted.start, wanted.stop, _BATCH):
            index = np.arange(start, min(start + _BATCH, wanted.stop))
            total = np.zeros((2, len(index)))
            for (source, layer), queue in zip(layers.items(), queues, strict=True):
                samples = queue.take(len(index)).astype(np.float64)
                if layer.gains != FULL and not goes_on:
                    samples = samples * _levels(layer, (index + 0.5 - wanted.start) / len(wanted), len(layers) > 1)
                if source.is_softened and layer.shot == piece.shot:
                    samples = samples * self._softening(piece.shot, extent, index, rate)
                total += samples
            yield total.astype(np.float32)
        self._keep(readers)

    def _is_music_through_black(self, piece: Piece) -> bool:
        """A song goes on while the picture fades between two shots. It fades with the film's own ends."""
        opening, closing = piece.layers[0].gains
        neighbour = piece.shot + (-1 if opening < closing else 1)
        if len(piece.layers) > 1 or neighbour not in range(len(self._sources)) or not self._music:
            return False
        return self._sources[piece.shot] == self._sources[neighbour] == _Source(self._music)

    def _softening(self, shot: int, extent: range, index: NDArray[np.int64], rate: int) -> NDArray[np.float64]:
        """The levels at these samples: 1, but for a moment where the shot's sound meets other sound."""
        sources = self._sources
        heard = self._samples_of(extent, rate)
        length = round(_SOFTENED_SECONDS * rate)
        levels = np.ones(len(index))
        if shot > 0 and sources[shot - 1] != sources[shot]:
            levels *= np.clip((index - heard.start) / length, 0, 1)
        if shot + 1 < len(sources) and sources[shot + 1] != sources[shot]:
            levels *= np.clip((heard.stop - 1 - index) / length, 0, 1)
        return levels

    def _read(
        self, source: _Source, piece: Piece, rate: int, readers: list[tuple[Path, SoundCursor]]
    ) -> Iterable[Samples]:
        """It may end early, and silence then follows. A reader that it takes is added to `readers`."""
        if source.run is not None:
            assert rate == DECODER_RATE
            return self._decoded(source.run, self._on_timeline(source, piece))
        if source.file is None:
            return ()
        wanted = self._samples_of(piece.frames, rate)
        first = round(source.skipped * rate) + wanted.start - sample_of(source.origin, self._track.fps, rate)
        early = min(max(-first, 0), len(wanted))  # A handle may start before the file does.
        reader = self._take_reader(source.file, rate, max(first, 0))
        readers.append((source.file, reader))
        return chain([np.zeros((2, early), np.float32)], reader.read(max(first, 0), len(wanted) - early))

    def _decoded(self, run: int, wanted: range) -> Iterator[Samples]:
        for start in sound_blocks(self._runs[run], wanted):
            origin = start * DECODER_RATE // AUDIO_LATENTS_PER_SECOND
            yield self._generated(Block(run, start))[:, max(wanted.start - origin, 0) : wanted.stop - origin]

    def _take_reader(self, file: Path, rate: int, first: int) -> SoundCursor:
        """The one that has least to skip."""
        usable = [one for path, one in self._readers if path == file and one.rate == rate and one.position <= first]
        if not usable:
            return SoundCursor(file, rate)
        reader = max(usable, key=lambda one: one.position)
        self._readers.remove((file, reader))
        return reader

    def _keep(self, readers: list[tuple[Path, SoundCursor]]) -> None:
        """The track's sound comes back between the shots' own, so theirs never push its readers out."""
        idle = self._readers + readers
        music = [(path, reader) for path, reader in idle if path == self._music]
        others = [(path, reader) for path, reader in idle if path != self._music]
        self._readers = music[-_OPEN_READERS:] + others[-_OPEN_READERS:]

    def _on_timeline(self, source: _Source, piece: Piece) -> range:
        assert source.run is not None
        return samples_on_timeline(self._runs[source.run], piece.frames, -source.origin, self._track.fps)

    def _samples_of(self, frames: range, rate: int) -> range:
        return range(sample_of(frames.start, self._track.fps, rate), sample_of(frames.stop, self._track.fps, rate))


def _heard_frames(edit: Edit) -> range:
    """A dissolve carries a shot's sound past its cut."""
    before = edit.into.before if edit.into and edit.into.kind == "dissolve" else 0
    after = edit.out_of.after if edit.out_of and edit.out_of.kind == "dissolve" else 0
    return range(edit.shown.start - before, edit.shown.stop + after)


def _levels(layer: Layer, shares: NDArray[np.float64], is_dissolve: bool) -> NDArray[np.float64]:
    """That far through the layer. A dissolve keeps the power of two unrelated sounds, and so has no dip."""
    opening, closing = map(float, layer.gains)
    gains = opening + (closing - opening) * shares
    return np.sin(gains * np.pi / 2) if is_dissolve else gains
