"""One file from stored pieces of picture and a stream of sound. Pieces are copied, not encoded again."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from ltxchain.media.encoders import PictureEncoder, SoundEncoder, open_output
from ltxchain.media.files import open_media
from ltxchain.media.formats import FORMATS, PCM, PictureCodec
from ltxchain.media.images import Pixels
from ltxchain.media.sound import Samples
from ltxchain.media.subtitles import SubtitleTrack
from ltxchain.media.tagging import TAG, with_gif_comment
from ltxchain.media.timed_text import Cue


@dataclass(frozen=True)
class Chapter:
    title: str
    frames: range  # of the file


def join_pieces(
    partial: Path,
    suffix: str,
    pieces: Sequence[Path],
    fps: Fraction,
    sound: Iterable[Samples],
    sample_rate: int | None,
    chapters: Sequence[Chapter] = (),
    tags: str | None = None,
    cues: Sequence[Cue] = (),
    timecode: str | None = None,
) -> None:
    """Write `partial` in the format of `suffix`. One piece is open at a time. A GIF takes only the picture and tags."""
    kind = FORMATS[suffix]
    with open_output(partial, kind.muxer, fps, sample_rate) as container:
        if kind.muxer == "gif":
            _write_gif(container, kind.picture, pieces, fps, tags)
            return
        assert kind.sound is not None and sample_rate is not None
        if tags is not None:
            container.metadata[TAG] = tags
        container.set_chapters(
            [
                {
                    "id": number,
                    "start": chapter.frames.start,
                    "end": chapter.frames.stop,
                    "time_base": 1 / fps,
                    "metadata": {"title": chapter.title},
                }
                for number, chapter in enumerate(chapters, 1)
            ]
        )
        with open_media(pieces[0]) as first:
            picture = container.add_stream_from_template(first.streams.video[0], opaque=True)
        picture.time_base = 1 / fps
        picture.codec_context.framerate = fps  # Matroska states no rate without it, and players then guess one.
        if timecode:
            picture.metadata["timecode"] = timecode
        encoder = SoundEncoder(container, kind.sound, sample_rate)
        subtitles = SubtitleTrack(container, kind.subtitles, cues) if cues and kind.subtitles else None
        blocks = iter(sound)
        with closing(_packets(pieces, fps, kind.picture.reordering)) as packets:
            for frame, packet in enumerate(packets):
                # The sound keeps level with the picture, or the muxer would hold one back to wait for the other.
                while encoder.samples <= frame / fps * sample_rate and (block := next(blocks, None)) is not None:
                    container.mux(encoder.encode(block))
                if subtitles:
                    container.mux(list(subtitles.packets_until((frame + 1) / fps)))
                packet.stream = picture
                container.mux(packet)
        for block in blocks:
            container.mux(encoder.encode(block))
        container.mux(encoder.finish())


def write_wav(partial: Path, sound: Iterable[Samples], sample_rate: int) -> None:
    with open_output(partial, "wav", Fraction(1), sample_rate) as container:
        encoder = SoundEncoder(container, PCM, sample_rate)
        for block in sound:
            container.mux(encoder.encode(block))
        container.mux(encoder.finish())


def _packets(pieces: Sequence[Path], fps: Fraction, reordering: int) -> Generator["av.Packet[Any]", None, None]:
    """A packet for each frame, in the order of decoding, timed in whole frames from the first piece's start."""
    count = 0
    for piece in pieces:
        start = count
        with open_media(piece) as container:
            for packet in container.demux(video=0):
                if packet.pts is None:  # the demuxer's mark of the end
                    continue
                packet.pts = start + round(packet.pts * packet.time_base * fps)
                # A very short piece is encoded with less delay than the others, so its own times would not do.
                packet.dts = count - reordering
                packet.duration = 1
                packet.time_base = 1 / fps
                count += 1
                yield packet


def _write_gif(
    container: OutputContainer, codec: PictureCodec, pieces: Sequence[Path], fps: Fraction, tags: str | None
) -> None:
    """A GIF is cheap to encode and awkward to splice, so it is made from lossless pieces."""
    with closing(lossless_frames(pieces)) as frames:
        first = next(frames)
        encoder = PictureEncoder(container, codec, (first.shape[1], first.shape[0]), fps)
        for pixels in chain([first], frames):
            for packet in encoder.encode(pixels):
                container.mux(with_gif_comment(packet, tags) if tags is not None and packet.pts == 0 else packet)
        container.mux(encoder.finish())


def lossless_frames(pieces: Sequence[Path]) -> Generator[Pixels, None, None]:
    for piece in pieces:
        with open_media(piece) as container:
            for frame in container.decode(video=0):
                yield np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)
