"""How a film is cut into pieces of output, and which latents each piece depends on. Pure arithmetic.

A piece's frames count from the film's start. A run's timeline also holds its footage, and counts from that.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Self

from ltxchain.checkpoint.modules import Network
from ltxchain.model import audio_codec
from ltxchain.model.audio_codec import DECODER_RATE
from ltxchain.model.video_decoder import VideoDecoder
from ltxchain.track.track import Track
from ltxchain.track.windows import AUDIO_LATENTS_PER_SECOND, Run, sample_of

# 18.7 s at 24 fps. A short edit and its reach then touch at most two pieces.
PIECE_FRAMES = 448


@dataclass(frozen=True)
class Piece:
    run: int
    shot: int
    frames: range


class Needed(NamedTuple):
    """Of one run's latents."""

    video: range
    audio: range


@dataclass(frozen=True)
class Stream:
    """One pass of the video decoder, which makes these pieces of one run."""

    pieces: tuple[Piece, ...]
    needed: range  # the latents that can reach them
    fed: range  # those and a margin, in which any values will do
    decoded: range  # the timeline's frames that come out, with the context before the first piece


def plan_pieces(track: Track, runs: Sequence[Run], shots: Collection[int] | None = None) -> list[Piece]:
    """The pieces of these shots, or of all. They are measured from each shot's start, so they move with it."""
    wanted = range(len(track.shots)) if shots is None else set(shots)
    pieces = []
    run = 0
    for number, shot in enumerate(track.shots):
        if shot.start >= runs[run].frames.stop:
            run += 1
        if number in wanted:
            starts = range(shot.start, shot.end, PIECE_FRAMES)
            pieces += [Piece(run, number, range(start, min(start + PIECE_FRAMES, shot.end))) for start in starts]
    return pieces


def on_timeline(run: Run, frames: range) -> range:
    shift = run.lead - run.frames.start
    return range(frames.start + shift, frames.stop + shift)


def samples_on_timeline(run: Run, frames: range, fps: Fraction) -> range:
    """Where the sound of these frames lies in all that the run's audio latents decode to."""
    shift = sample_of(run.lead, fps, DECODER_RATE) - sample_of(run.frames.start, fps, DECODER_RATE)
    return range(sample_of(frames.start, fps, DECODER_RATE) + shift, sample_of(frames.stop, fps, DECODER_RATE) + shift)


def sound_blocks(run: Run, frames: range, fps: Fraction) -> range:
    """The first latent of each block of sound that these frames have a part of. A block is decoded whole."""
    samples = samples_on_timeline(run, frames, fps)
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

    def latents_needed(self, run: Run, frames: range, fps: Fraction) -> Needed:
        """All that the picture and the generated sound of these frames depend on."""
        blocks = sound_blocks(run, frames, fps)
        audio = range(self.audio_latents(run, blocks[0]).start, self.audio_latents(run, blocks[-1]).stop)
        return Needed(self.video_latents(run, frames), audio)

    def video_latents(self, run: Run, frames: range) -> range:
        reached = self.decoder.reach(on_timeline(run, frames))
        return range(max(reached.start, 0), min(reached.stop, run.latents))

    def audio_latents(self, run: Run, block: int) -> range:
        stop = block + audio_codec.DECODE_BLOCK_LATENTS + self.sound_after
        return range(max(block - self.sound_before, 0), min(stop, run.audio_latents))

    def stream(self, run: Run, pieces: Sequence[Piece]) -> Stream:
        """A convolution's rounding can depend on how many frames it is given at once.

        So the latents go in the same groups as from the run's start, and one group more goes first, since
        each layer's first output is a short one.
        """
        frames = range(pieces[0].frames.start, pieces[-1].frames.stop)
        needed = self.video_latents(run, frames)
        step = self.decoder.group_latents
        fed = range(max(needed.start // step - 1, 0) * step, min(-(-needed.stop // step) * step, run.latents))
        return Stream(tuple(pieces), needed, fed, range(8 * fed.start, on_timeline(run, frames).stop))

    def streams(self, runs: Sequence[Run], pieces: Iterable[Piece]) -> Iterator[Stream]:
        """For pieces in order. One shares the stream before it where that is no dearer than its own context."""
        group: list[Piece] = []
        for piece in pieces:
            run = runs[piece.run]
            if group and (
                piece.run != group[-1].run
                or self.stream(run, [piece]).decoded.start > on_timeline(run, group[-1].frames).stop
            ):
                yield self.stream(runs[group[0].run], group)
                group = []
            group.append(piece)
        if group:
            yield self.stream(runs[group[0].run], group)

    def frames_decoded(self, runs: Sequence[Run], pieces: Iterable[Piece]) -> int:
        """To make these pieces, with their context."""
        return sum(len(stream.decoded) for stream in self.streams(runs, pieces))
