"""How a film is cut into pieces of output, and which latents each piece depends on. Pure arithmetic.

A piece's frames count from the film's start. A layer's count in its source, which for a take is its run's timeline.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby, pairwise
from typing import NamedTuple, Self

from ltxchain.checkpoint.modules import Network
from ltxchain.model import audio_codec
from ltxchain.model.audio_codec import DECODER_RATE
from ltxchain.model.video_decoder import Coverage, VideoDecoder
from ltxchain.track.edit_list import Edit, Layer, edits, segments
from ltxchain.track.track import Track
from ltxchain.track.windows import AUDIO_LATENTS_PER_SECOND, Run, sample_of

# 18.7 s at 24 fps. A short edit and its reach then touch at most two pieces.
PIECE_FRAMES = 448
FULL = Fraction(1), Fraction(1)  # the gains of a layer that is shown as it is


@dataclass(frozen=True)
class Piece:
    shot: int
    frames: range  # Those of a clip's handle lie outside its shot, and may lie outside the film.
    layers: tuple[Layer, ...]  # two in a dissolve, and otherwise one

    @property
    def is_plain(self) -> bool:
        """Whether it is part of no dissolve or fade."""
        return all(layer.gains == FULL for layer in self.layers)

    def offset(self, layer: Layer) -> int:
        """The source's frame, less the film's."""
        return layer.frames.start - self.frames.start


class Needed(NamedTuple):
    """Of one run's latents."""

    video: range
    audio: range


@dataclass(frozen=True)
class Stream:
    """One pass of the video decoder, which gives these layers of one run. They are in order, and may overlap."""

    run: int
    layers: tuple[Layer, ...]
    coverage: Coverage


def plan_pieces(track: Track, shots: Collection[int] | None = None, transitions: bool = True) -> list[Piece]:
    """The pieces of these shots, or of all. Without `transitions`, each shot is shown by itself, as between cuts."""
    if transitions:
        whole = [Piece(segment.shot, segment.frames, segment.layers) for segment in segments(track)]
    else:
        whole = [_plain(edit, edit.shown) for edit in edits(track)]
    wanted = range(len(track.shots)) if shots is None else set(shots)
    return [piece for one in whole if one.shot in wanted for piece in _split(track, one)]


def clip_pieces(track: Track, pieces: Sequence[Piece]) -> list[Piece]:
    """The same shots for an editor: with all that each may show, and with no transition. Plain pieces are shared."""
    listed = edits(track)
    found: list[Piece] = []
    for shot, own in groupby(pieces, lambda piece: piece.shot):
        edit = listed[shot]
        shared = [piece for piece in own if piece.is_plain]
        start, stop = edit.usable.start - edit.offset, edit.usable.stop - edit.offset
        before = range(start, shared[0].frames.start if shared else stop)
        after = range(shared[-1].frames.stop if shared else stop, stop)
        found += [*_split(track, _plain(edit, before)), *shared, *_split(track, _plain(edit, after))]
    return found


def _plain(edit: Edit, frames: range) -> Piece:
    return Piece(edit.shot, frames, (Layer(edit.shot, edit.run, edit.source_frames(frames), FULL),))


def _split(track: Track, whole: Piece) -> Iterator[Piece]:
    """At places that count from the start of the shot's source, so that neither a move nor a trim shifts them."""
    length = len(whole.frames)
    if not length:
        return
    take = track.takes[whole.shot]
    [first] = (layer.frames.start - (take.origin if take else 0) for layer in whole.layers if layer.shot == whole.shot)
    inner = range(PIECE_FRAMES * (max(first, 0) // PIECE_FRAMES + 1) - first, length, PIECE_FRAMES)
    for start, stop in pairwise([0, *inner, length]):
        layers = []
        for layer in whole.layers:
            opening, closing = layer.gains
            slope = (closing - opening) / length
            gains = opening + slope * start, opening + slope * stop
            layers.append(replace(layer, frames=layer.frames[start:stop], gains=gains))
        yield Piece(whole.shot, whole.frames[start:stop], tuple(layers))


def samples_on_timeline(run: Run, frames: range, offset: int, fps: Fraction) -> range:
    """Where the sound of these frames of the film lies in all that the run's audio latents decode to."""
    shift = sample_of(run.lead, fps, DECODER_RATE) - sample_of(run.lead - offset, fps, DECODER_RATE)
    return range(sample_of(frames.start, fps, DECODER_RATE) + shift, sample_of(frames.stop, fps, DECODER_RATE) + shift)


def sound_blocks(run: Run, samples: range) -> range:
    """The first latent of each block of sound that these samples have a part of. A block is decoded whole."""
    step = audio_codec.DECODE_BLOCK_LATENTS
    first, last = (sample * AUDIO_LATENTS_PER_SECOND // DECODER_RATE for sample in (samples[0], samples[-1]))
    return range(first - first % step, min(last + 1, run.audio_latents), step)


@dataclass(frozen=True)
class Reach:
    """How far the decoders see."""

    decoder: VideoDecoder
    sound_before: int  # audio latents read before a block
    sound_after: int

    @classmethod
    def of(cls, decoder: VideoDecoder, audio_vae: Network, vocoder: Network) -> Self:
        """The networks need no weights."""
        return cls(decoder, *audio_codec.decode_reach(audio_vae, vocoder))

    def needed(self, runs: Sequence[Run], pieces: Iterable[Piece], fps: Fraction) -> dict[int, Needed]:
        """By run, in order: the stretches that hold all that these pieces' picture and generated sound depend on."""
        found: dict[int, list[Needed]] = {}
        for piece in pieces:
            for layer in piece.layers:
                if layer.run is not None:
                    run = runs[layer.run]
                    blocks = sound_blocks(run, samples_on_timeline(run, piece.frames, piece.offset(layer), fps))
                    audio = _spanning([self.audio_latents(run, blocks[0]), self.audio_latents(run, blocks[-1])])
                    found.setdefault(layer.run, []).append(Needed(self.video_latents(run, layer.frames), audio))
        return {number: Needed(*map(_spanning, zip(*found[number], strict=True))) for number in sorted(found)}

    def video_latents(self, run: Run, frames: range) -> range:
        """For frames of the run's timeline."""
        return self.decoder.coverage(frames, run.latents).needed

    def audio_latents(self, run: Run, block: int) -> range:
        stop = block + audio_codec.DECODE_BLOCK_LATENTS + self.sound_after
        return range(max(block - self.sound_before, 0), min(stop, run.audio_latents))

    def streams(self, runs: Sequence[Run], layers: Iterable[Layer]) -> Iterator[Stream]:
        """For those that show takes. One shares the stream before it where that is no dearer than its own context."""
        by_run: dict[int, list[Layer]] = {}
        for layer in layers:
            if layer.run is not None:
                by_run.setdefault(layer.run, []).append(layer)
        for number, own in by_run.items():
            latents = runs[number].latents
            groups: list[list[Layer]] = []
            reached = 0
            for layer in sorted(own, key=lambda layer: layer.frames.start):
                if not groups or self.decoder.coverage(layer.frames, latents).decoded.start > reached:
                    groups.append([])
                groups[-1].append(layer)
                reached = max(reached, layer.frames.stop)
            for group in groups:
                frames = _spanning([layer.frames for layer in group])
                yield Stream(number, tuple(group), self.decoder.coverage(frames, latents))

    def frames_decoded(self, runs: Sequence[Run], layers: Iterable[Layer]) -> int:
        """To give these layers, with their context."""
        return sum(len(stream.coverage.decoded) for stream in self.streams(runs, layers))


def _spanning(ranges: Sequence[range]) -> range:
    return range(min(one.start for one in ranges), max(one.stop for one in ranges))
