"""The picture of each piece: its name in the work folder, and how it is made.

A take that is shown as it is goes from the decoder straight into its piece. For a dissolve or a fade, each take's
frames are first stored without loss. So the device never holds two streams, and a blend needs no model.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ltxchain.chain.media_files import MediaFiles
from ltxchain.chain.pieces import FULL, Piece, Reach, Stream
from ltxchain.chain.timeline import Timeline
from ltxchain.chain.workload import Workload
from ltxchain.media.formats import FORMATS
from ltxchain.media.images import Pixels
from ltxchain.media.joining import lossless_frames
from ltxchain.output.blending import blended
from ltxchain.output.decoding import Decoders, decode_frames
from ltxchain.output.figures import Figures
from ltxchain.output.piece_files import PieceFiles, PieceName
from ltxchain.output.ready_made import ReadyMade
from ltxchain.track.edit_list import Layer, edits
from ltxchain.work.keys import Keys
from ltxchain.work.store import Store

Advance = Callable[[int], None]  # is told of frames as they are done

_LOSSLESS = ".mkv"


class _Picture(NamedTuple):
    """What one stored file shows, wherever in the film that is."""

    layers: tuple[Layer, ...]
    suffix: str


class Pictures:
    """It remembers keys, so the latents that it has read must not change while it is in use."""

    def __init__(
        self,
        workload: Workload,
        stage: int,
        reach: Reach,
        suffix: str,
        store: Store,
        keys: Keys,
        timeline: Callable[[int], Timeline],
        files: MediaFiles,
    ) -> None:
        """`suffix` is that of the pieces' format."""
        self.size, self._crop = workload.geometry.framing(stage)
        self.decoded_frames = 0
        self._fps = workload.track.fps
        self._edits = edits(workload.track)
        self._runs = workload.runs
        self._reach = reach
        self._suffix = suffix
        self._keys = keys
        self._timeline = timeline
        self._files = PieceFiles(store, self.size, self._fps)
        self._ready_made = ReadyMade(workload.track, self.size, files)
        self._names: dict[_Picture, PieceName] = {}

    def key(self, piece: Piece) -> str:
        return self._name(self._picture(piece)).key

    def path(self, piece: Piece) -> Path:
        return self._files.path(self._name(self._picture(piece)))

    def figures(self, piece: Piece) -> Figures:
        return self._files.figures(self._name(self._picture(piece)))

    def frames_to_decode(self, pieces: Sequence[Piece]) -> int:
        """With their context."""
        return self._reach.frames_decoded(self._runs, self._to_decode(pieces, self._has))

    def forecast(self, pieces: Sequence[Piece]) -> list[Stream]:
        """What `decode` will run, while some latents may be still to render. Files are looked for, and not checked."""

        def is_known(layer: Layer) -> bool:
            if layer.run is None:
                return True
            return self._timeline(layer.run).video.knows(self._reach.video_latents(self._runs[layer.run], layer.frames))

        def is_stored(picture: _Picture) -> bool:
            return all(map(is_known, picture.layers)) and self._files.seems_to_have(self._name(picture))

        return list(self._reach.streams(self._runs, self._to_decode(pieces, is_stored)))

    def decode(self, pieces: Sequence[Piece], decoders: Decoders, advance: Advance) -> None:
        """Store what these pieces lack of their takes, each part as it ends."""
        missing = self._to_decode(pieces, self._has)
        for stream in self._reach.streams(self._runs, missing):
            targets = [_Picture((layer,), suffix) for layer in stream.layers for suffix in sorted(missing[layer])]
            with closing(self._batches(stream, decoders)) as batches:
                self._store_all(targets, batches, advance)

    def frames_to_compose(self, pieces: Sequence[Piece]) -> int:
        return sum(len(picture.layers[0].frames) for picture in self._to_compose(pieces))

    def compose(self, pieces: Sequence[Piece], advance: Advance) -> None:
        """After `decode`, make the rest: titles, stills, footage, dissolves and fades."""
        for picture in self._to_compose(pieces):
            with ExitStack() as stack:
                sources = [stack.enter_context(closing(self._source(layer))) for layer in picture.layers]
                write = stack.enter_context(self._files.writing(self._name(picture)))
                for frame in sources[0] if _is_plain(picture) else blended(picture.layers, sources):
                    write(frame[None])
                    advance(1)

    def _picture(self, piece: Piece) -> _Picture:
        return _Picture(piece.layers, self._suffix)

    def _has(self, picture: _Picture) -> bool:
        return self._files.has(self._name(picture))

    def _to_decode(self, pieces: Sequence[Piece], is_stored: Callable[[_Picture], bool]) -> dict[Layer, set[str]]:
        """The frames of takes that are missing, each with the formats in which they are."""
        missing: dict[Layer, set[str]] = {}
        for picture in map(self._picture, pieces):
            takes = [layer for layer in picture.layers if layer.run is not None]
            if not takes or is_stored(picture):
                continue
            for part in [picture] if _is_plain(picture) else map(_unblended, takes):
                if not is_stored(part):
                    missing.setdefault(part.layers[0], set()).add(part.suffix)
        return missing

    def _to_compose(self, pieces: Sequence[Piece]) -> Iterable[_Picture]:
        composed = (self._picture(piece) for piece in pieces if not piece.is_plain or piece.layers[0].run is None)
        return {self._name(picture): picture for picture in composed if not self._has(picture)}.values()

    def _batches(self, stream: Stream, decoders: Decoders) -> Generator[tuple[int, Pixels], None, None]:
        latents = self._timeline(stream.run).video
        offset = self._edits[stream.layers[0].shot].offset
        run = self._runs[stream.run]
        return decode_frames(decoders, latents, run, stream.coverage, self._crop, self._fps, offset)

    def _store_all(self, targets: Sequence[_Picture], batches: Iterator[tuple[int, Pixels]], advance: Advance) -> None:
        """`targets` are in order of their starts. A handle and its neighbour may want the same frames."""
        waiting = deque(targets)
        begun: dict[_Picture, tuple[ExitStack, Callable[[Pixels], None]]] = {}
        with ExitStack() as unfinished:
            for start, frames in batches:
                self.decoded_frames += len(frames)
                stop = start + len(frames)
                due = list(begun)
                while waiting and waiting[0].layers[0].frames.start < stop:
                    due.append(waiting.popleft())
                for picture in due:
                    if picture not in begun:
                        file = unfinished.enter_context(ExitStack())
                        begun[picture] = file, file.enter_context(self._files.writing(self._name(picture)))
                    file, write = begun[picture]
                    wanted = picture.layers[0].frames
                    write(frames[max(wanted.start - start, 0) : wanted.stop - start])
                    if wanted.stop <= stop:
                        del begun[picture]
                        file.close()
                advance(len(frames))

    def _source(self, layer: Layer) -> Generator[Pixels, None, None]:
        if layer.run is None:
            return self._ready_made.frames(layer)
        return lossless_frames([self._files.path(self._name(_unblended(layer)))])

    def _name(self, picture: _Picture) -> PieceName:
        if picture not in self._names:
            self._names[picture] = PieceName(self._key(picture), picture.suffix)
        return self._names[picture]

    def _key(self, picture: _Picture) -> str:
        """No key follows a picture's place in the film."""
        codec = FORMATS[picture.suffix].picture.identity
        if not _is_plain(picture):
            parts = [(self._name(_unblended(layer)).key, *map(str, layer.gains)) for layer in picture.layers]
            return self._keys.blended_piece(codec, parts)
        [layer] = picture.layers
        framing = *self.size, str(self._fps)
        if layer.run is None:
            return self._keys.ready_made_piece(codec, framing, self._ready_made.identity(layer))
        run = self._runs[layer.run]
        decoder = self._reach.decoder
        needed = self._reach.video_latents(run, layer.frames)
        return self._keys.piece(
            decoder.component,
            codec,
            (self._crop[0].start, self._crop[1].start, *framing),
            *decoder.position(layer.frames, run.latents),
            self._timeline(layer.run).video.read(needed.start, needed.stop),
        )


def _is_plain(picture: _Picture) -> bool:
    return picture.layers[0].gains == FULL


def _unblended(layer: Layer) -> _Picture:
    return _Picture((replace(layer, gains=FULL),), _LOSSLESS)
