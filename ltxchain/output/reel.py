"""One track's output at one stage, in one format: its pieces of picture, its sound, and joining them into files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from ltxchain.base.hashing import content_hash
from ltxchain.chain.media_files import MediaFiles
from ltxchain.chain.pieces import Piece, Reach
from ltxchain.chain.timeline import Timeline
from ltxchain.chain.workload import Workload
from ltxchain.media.formats import FORMATS
from ltxchain.media.joining import Chapter, join_pieces, write_wav
from ltxchain.media.sound import Samples
from ltxchain.media.timed_text import Cue
from ltxchain.output.decoding import Decoders, decode_sound
from ltxchain.output.pictures import Advance, Pictures
from ltxchain.output.soundtrack import Block, Soundtrack
from ltxchain.work.keys import Keys
from ltxchain.work.store import Store

_OPEN_TIMELINES = 16  # Scenes that alternate would otherwise have theirs built again for each shot.


class Reel:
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
        """`timeline` gives a run's, by its number."""
        self.track = workload.track
        self.decoder = reach.decoder
        self._suffix = suffix.lower()
        self._format = FORMATS[self._suffix]
        self._runs = workload.runs
        self._store = store
        self._timeline = lru_cache(_OPEN_TIMELINES)(timeline)
        self._reach = reach
        self._keys = keys
        self._files = files
        self._soundtrack = Soundtrack(self.track, self._runs, self._generated_sound)
        self._has_sound: dict[str, bool] = {}  # by key
        self.pictures = Pictures(workload, stage, reach, self._format.piece_suffix, store, keys, self._timeline, files)

    def needs_decoders(self, pieces: Sequence[Piece], sound: bool = False) -> bool:
        """Whether anything is left to decode. With `sound`, that counts even if the format has none."""
        return bool(self._missing_sound(pieces, sound) or self.pictures.frames_to_decode(pieces))

    def decode(self, pieces: Sequence[Piece], decoders: Decoders, advance: Advance, sound: bool = False) -> None:
        """Decode what is missing, storing each part as it ends."""
        for block, (key, offset) in self._missing_sound(pieces, sound).items():
            latents = self._timeline(block.run).audio
            samples = decode_sound(decoders, latents, self._runs[block.run], block.start, self.track.fps, offset)
            self._store.put(key, {"sound": samples})
            self._has_sound[key] = True
        self.pictures.decode(pieces, decoders, advance)

    def sample_rate(self) -> int | None:
        codec = self._format.sound
        return codec.rate_for(self._soundtrack.natural_rate) if codec else None

    def write(
        self,
        path: Path,
        pieces: Sequence[Piece],
        tags: str | None = None,
        cues: Sequence[Cue] = (),
        timecode: str | None = None,
    ) -> None:
        """Join stored pieces into a file, with a chapter for each shot if there are several.

        The soundtrack stays open until `close`, so files that are written in the film's order read it once.
        """
        rate = self.sample_rate()
        sound = self._soundtrack.samples(pieces, rate) if rate else ()
        stored = list(map(self.pictures.path, pieces))
        chapters = self._chapters(pieces)
        with self._same_sounds(pieces):
            join_pieces(path, self._suffix, stored, self.track.fps, sound, rate, chapters, tags, cues, timecode)

    def write_sound(self, path: Path, pieces: Sequence[Piece]) -> None:
        """As WAV."""
        rate = self._soundtrack.natural_rate
        with self._same_sounds(pieces):
            write_wav(path, self._soundtrack.samples(pieces, rate), rate)

    def identity(self, pieces: Sequence[Piece]) -> str:
        """Of the picture and the sound of these plain pieces, wherever in the film they are."""
        generated = list(map(self._sound_key, self._soundtrack.blocks(pieces)))
        given = [(self._files.hash(file), str(start)) for file, start in self._soundtrack.starts(pieces)]
        return content_hash(list(map(self.pictures.key, pieces)), generated, given)

    def close(self) -> None:
        self._soundtrack.close()

    @contextmanager
    def _same_sounds(self, pieces: Sequence[Piece]) -> Iterator[None]:
        """A file is delivered only if its sounds are still those that drove the picture."""
        with ExitStack() as checks:
            for file in {file for file, _ in self._soundtrack.starts(pieces)}:
                checks.enter_context(self._files.unchanged(file))
            yield

    def _missing_sound(self, pieces: Sequence[Piece], wanted: bool) -> dict[Block, tuple[str, int]]:
        """Each with its key, and with its timeline's offset from the film."""
        blocks = self._soundtrack.blocks(pieces) if wanted or self._format.sound else {}
        keys = {block: self._sound_key(block) for block in blocks}
        self._has_sound |= {key: self._store.has(key) for key in keys.values() if key not in self._has_sound}
        return {block: (key, blocks[block]) for block, key in keys.items() if not self._has_sound[key]}

    def _sound_key(self, block: Block) -> str:
        heard = self._reach.audio_latents(self._runs[block.run], block.start)
        latents = self._timeline(block.run).audio.read(heard.start, heard.stop)
        return self._keys.decoded_sound(block.start - heard.start, latents)

    def _generated_sound(self, block: Block) -> Samples:
        return self._store.get(self._sound_key(block))["sound"].numpy()

    def _chapters(self, pieces: Sequence[Piece]) -> list[Chapter]:
        chapters = []
        start = 0
        for number, group in groupby(pieces, lambda piece: piece.shot):
            stop = start + sum(len(piece.frames) for piece in group)
            chapters.append(Chapter(self.track.shots[number].name or f"Shot {number + 1}", range(start, stop)))
            start = stop
        return chapters if len(chapters) > 1 else []
