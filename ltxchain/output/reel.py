"""One track's output at one stage, as stored pieces: which are there, making the rest, and joining them.

A piece is a file of picture in the work folder, and a record under the same key with the file's checksum
and the figures of its frames. The record is written last, so a piece that has one is complete.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import torch

from ltxchain.base.errors import LtxchainError, warn
from ltxchain.base.files import sha256_of
from ltxchain.base.hashing import content_hash
from ltxchain.base.quoting import quote
from ltxchain.chain.media_files import MediaFiles
from ltxchain.chain.pieces import Piece, Stream, on_timeline
from ltxchain.chain.timeline import Timeline
from ltxchain.chain.workload import Workload
from ltxchain.media.files import explaining_failure
from ltxchain.media.formats import FORMATS
from ltxchain.media.images import Pixels
from ltxchain.media.joining import Chapter, join_pieces, write_wav
from ltxchain.media.sound import Samples
from ltxchain.media.writer import VideoWriter
from ltxchain.output.decoding import Decoders, decode_frames, decode_sound
from ltxchain.output.figures import Figures, extended, measure
from ltxchain.output.soundtrack import Soundtrack
from ltxchain.work.keys import Keys
from ltxchain.work.store import Store


class Reel:
    """It remembers keys, so the latents that it has read must not change while it is in use."""

    def __init__(
        self,
        workload: Workload,
        stage: int,
        suffix: str,
        store: Store,
        keys: Keys,
        timeline: Callable[[int], Timeline],
        files: MediaFiles,
    ) -> None:
        """`timeline` gives a run's, by its number."""
        self.track = workload.track
        self.runs = workload.runs
        self.suffix = suffix.lower()
        self.size, self._crop = workload.geometry.framing(stage)
        self.decoded_frames = 0
        self._format = FORMATS[self.suffix]
        self._store = store
        self._timeline = lru_cache(1)(timeline)
        self._reach = workload.reach
        self._keys = keys
        self._files = files
        self._soundtrack = Soundtrack(self.track, self.runs, self._generated_sound)
        self._piece_keys: dict[Piece, str] = {}
        self._whole: dict[str, bool] = {}  # by key, for pieces and for blocks of sound

    def frames_to_decode(self, pieces: Sequence[Piece]) -> int:
        """With their context."""
        return self._reach.frames_decoded(self.runs, (piece for piece in pieces if not self._has_picture(piece)))

    def forecast(self, pieces: Sequence[Piece]) -> int:
        """As `frames_to_decode`, while some latents may be still to render. Files are looked for, and not checked."""

        def is_stored(piece: Piece) -> bool:
            latents = self._reach.video_latents(self.runs[piece.run], piece.frames)
            is_known = self._timeline(piece.run).video.knows(latents)
            return is_known and self._file(piece).exists() and self._store.has(self._key(piece))

        return self._reach.frames_decoded(self.runs, (piece for piece in pieces if not is_stored(piece)))

    def missing(self, pieces: Sequence[Piece], sound: bool = False) -> bool:
        """Whether anything is left to decode. With `sound`, that counts even if the format has none."""
        return bool(self._missing_sound(pieces, sound)) or not all(map(self._has_picture, pieces))

    def decode(
        self, pieces: Sequence[Piece], decoders: Decoders, advance: Callable[[int], None], sound: bool = False
    ) -> None:
        """Make what is missing, storing each part as it ends. `advance` is told of the frames."""
        for (number, block), key in self._missing_sound(pieces, sound).items():
            samples = decode_sound(decoders, self._timeline(number).audio, self.runs[number], block, self.track.fps)
            self._store.put(key, {"sound": samples})
            self._whole[key] = True
        for stream in self._reach.streams(self.runs, [piece for piece in pieces if not self._has_picture(piece)]):
            with closing(self._batches(stream, decoders, advance)) as batches:
                for piece in stream.pieces:
                    self._store_piece(piece, batches)
                next(batches, None)  # It reports the last batch, and lets the device finish.

    def figures(self, piece: Piece) -> Figures:
        record = self._store.get(self._key(piece))
        return Figures(*(record[name].numpy() for name in Figures._fields))

    def sample_rate(self) -> int | None:
        codec = self._format.sound
        return codec.rate_for(self._soundtrack.natural_rate) if codec else None

    def write(self, path: Path, pieces: Sequence[Piece], tags: str | None = None) -> None:
        """Join decoded pieces into a file, with a chapter for each shot if there are several.

        The soundtrack stays open until `close`, so files that are written in the film's order read it once.
        """
        rate = self.sample_rate()
        sound = self._soundtrack.samples(pieces, rate) if rate else ()
        stored = [self._present(piece) for piece in pieces]
        with self._same_sounds(pieces):
            join_pieces(path, self.suffix, stored, self.track.fps, sound, rate, self._chapters(pieces), tags)

    def write_sound(self, path: Path, pieces: Sequence[Piece]) -> None:
        """As WAV."""
        rate = self._soundtrack.natural_rate
        with self._same_sounds(pieces):
            write_wav(path, self._soundtrack.samples(pieces, rate), rate)

    def identity(self, pieces: Sequence[Piece]) -> str:
        """Of the picture and the sound of these pieces, wherever in the film they are."""
        generated = [self._sound_key(*block) for block in self._soundtrack.blocks(pieces)]
        given = [(self._files.hash(file), str(start)) for file, start in self._soundtrack.starts(pieces)]
        return content_hash(list(map(self._key, pieces)), generated, given)

    def close(self) -> None:
        self._soundtrack.close()

    @contextmanager
    def _same_sounds(self, pieces: Sequence[Piece]) -> Iterator[None]:
        """A file is delivered only if its sounds are still those that drove the picture."""
        with ExitStack() as checks:
            for file in {file for file, _ in self._soundtrack.starts(pieces)}:
                checks.enter_context(self._files.unchanged(file))
            yield

    def _batches(
        self, stream: Stream, decoders: Decoders, advance: Callable[[int], None]
    ) -> Generator[Pixels, None, None]:
        """The frames of the stream's pieces and no others, in batches that each lie within one piece."""
        number = stream.pieces[0].run
        waiting = deque(piece.frames for piece in stream.pieces)
        latents = self._timeline(number).video
        for start, frames in decode_frames(decoders, latents, self.runs[number], stream, self._crop, self.track.fps):
            self.decoded_frames += len(frames)
            stop = start + len(frames)
            while waiting and waiting[0].start < stop:
                yield frames[max(waiting[0].start - start, 0) : waiting[0].stop - start]
                if waiting[0].stop > stop:
                    break
                waiting.popleft()
            advance(len(frames))

    def _store_piece(self, piece: Piece, batches: Iterator[Pixels]) -> None:
        file = self._file(piece)
        figures = None
        with VideoWriter(file, self.size, self.track.fps, explain=self._storing) as writer:
            while writer.frames_written < len(piece.frames):
                frames = next(batches)
                writer.write(frames)
                figures = extended(figures, measure(frames)) if figures else measure(frames)
        assert figures is not None
        record = {name: torch.from_numpy(figure) for name, figure in figures._asdict().items()}
        with self._storing(file):
            record["checksum"] = torch.tensor(list(_checksum(file)), dtype=torch.uint8)
        self._store.claim(file)
        self._store.put(self._key(piece), record)
        self._whole[self._key(piece)] = True

    @contextmanager
    def _storing(self, file: Path) -> Iterator[None]:
        with explaining_failure(file), self._store.writing():
            yield

    def _has_picture(self, piece: Piece) -> bool:
        key = self._key(piece)
        if key not in self._whole:
            file = self._file(piece)
            self._whole[key] = self._store.has(key) and file.exists() and self._is_intact(key, file)
        return self._whole[key]

    def _is_intact(self, key: str, file: Path) -> bool:
        with suppress(OSError):
            if _checksum(file) == bytes(self._store.get(key)["checksum"].tolist()):
                return True
        warn(f"A damaged piece of the output in {quote(self._store.folder)} is being decoded again.")
        return False

    def _present(self, piece: Piece) -> Path:
        file = self._file(piece)
        if not file.exists():
            raise LtxchainError(f"{quote(file)} was lost during the render. Run it again.")
        return file

    def _file(self, piece: Piece) -> Path:
        return self._store.file(self._key(piece), self._format.piece_suffix)

    def _key(self, piece: Piece) -> str:
        """Positions count from the piece's own stream, so the key does not follow its place in the film."""
        if piece not in self._piece_keys:
            run = self.runs[piece.run]
            stream = self._reach.stream(run, [piece])
            self._piece_keys[piece] = self._keys.piece(
                self._reach.decoder.component,
                FORMATS[self._format.piece_suffix].picture.identity,
                (self._crop[0].start, self._crop[1].start, *self.size, str(self.track.fps)),
                (on_timeline(run, piece.frames).start - stream.decoded.start, len(piece.frames)),
                (stream.needed.start - stream.fed.start, len(stream.fed), stream.fed.stop == run.latents),
                self._timeline(piece.run).video.read(stream.needed.start, stream.needed.stop),
            )
        return self._piece_keys[piece]

    def _missing_sound(self, pieces: Sequence[Piece], wanted: bool) -> dict[tuple[int, int], str]:
        """The keys, by run and block."""
        blocks = self._soundtrack.blocks(pieces) if wanted or self._format.sound else []
        keys = {block: self._sound_key(*block) for block in blocks}
        self._whole |= {key: self._store.has(key) for key in keys.values() if key not in self._whole}
        return {block: key for block, key in keys.items() if not self._whole[key]}

    def _sound_key(self, number: int, block: int) -> str:
        heard = self._reach.audio_latents(self.runs[number], block)
        latents = self._timeline(number).audio.read(heard.start, heard.stop)
        return self._keys.decoded_sound(block - heard.start, latents)

    def _generated_sound(self, number: int, block: int) -> Samples:
        return self._store.get(self._sound_key(number, block))["sound"].numpy()

    def _chapters(self, pieces: Sequence[Piece]) -> list[Chapter]:
        chapters = []
        start = 0
        for number, group in groupby(pieces, lambda piece: piece.shot):
            stop = start + sum(len(piece.frames) for piece in group)
            chapters.append(Chapter(self.track.shots[number].name or f"Shot {number + 1}", range(start, stop)))
            start = stop
        return chapters if len(chapters) > 1 else []


def _checksum(file: Path) -> bytes:
    return bytes.fromhex(sha256_of(file))
