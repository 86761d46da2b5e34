"""Files joined from pieces, in every format."""

from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ltxchain.base.errors import InputError
from ltxchain.media.formats import FORMATS, check_format
from ltxchain.media.frames import read_frames
from ltxchain.media.joining import Chapter, join_pieces
from ltxchain.media.sound import read_sound
from ltxchain.media.tagging import MOST_TAG_BYTES, read_tag
from ltxchain.media.writer import VideoWriter
from tests.support.media_files import flat, numbered, numbers

NTSC = Fraction(24000, 1001)
EDGES = [0, 1, 30, 32, 70]  # Pieces of one and two frames are too short for x264 to reorder.
EVERY_FORMAT = pytest.mark.parametrize("suffix", FORMATS)
WITH_SOUND = pytest.mark.parametrize("suffix", [suffix for suffix, kind in FORMATS.items() if kind.sound])


def sweep(count):
    """It never repeats, so a shift of one sample shows."""
    seconds = np.arange(count) / 48_000
    wave = 0.4 * np.sin(2 * np.pi * (300 + 400 * seconds) * seconds)
    return np.stack([wave, -wave / 2]).astype(np.float32)


def joined(folder, suffix, frames, edges=EDGES, fps=NTSC, **extras):
    pieces = []
    for start, stop in pairwise(edges):
        pieces.append(folder / f"{start}{FORMATS[suffix].piece_suffix}")
        with VideoWriter(pieces[-1], frames.shape[2:0:-1], fps) as piece:
            piece.write(frames[start:stop])
    sound = np.array_split(sweep(round(len(frames) / fps * 48_000)), 7, axis=1)
    join_pieces(folder / f"film{suffix}", suffix, pieces, fps, sound, 48_000, **extras)
    return folder / f"film{suffix}"


@EVERY_FORMAT
@pytest.mark.parametrize("fps", [NTSC, Fraction(50)])
def test_every_frame_is_there_and_on_time(tmp_path, suffix, fps):
    path = joined(tmp_path, suffix, numbered(70), fps=fps)
    assert numbers(read_frames(path)) == list(range(70))
    assert numbers(read_frames(path, [69, 30, 1, 31])) == [69, 30, 1, 31]
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.options = {"err_detect": "explode+crccheck+bitstream"}
        frames = list(container.decode(stream))
        # MP4 and QuickTime are exact. The others round to their clock's tick.
        slack = 0 if suffix in (".mp4", ".mov") else stream.time_base / 2
        assert max(abs(frame.pts * stream.time_base - number / fps) for number, frame in enumerate(frames)) <= slack
        assert suffix == ".gif" or stream.average_rate == fps
    assert not any(frame.is_corrupt for frame in frames)


@WITH_SOUND
@pytest.mark.parametrize("count", [1, 9])
def test_a_file_too_short_to_show_its_rate_states_it(tmp_path, suffix, count):
    with av.open(joined(tmp_path, suffix, numbered(count), [0, count], Fraction(30))) as container:
        assert container.streams.video[0].average_rate == 30


@WITH_SOUND
def test_pieces_are_copied(tmp_path, suffix):
    def packets(*paths):
        for path in paths:
            with av.open(path) as container:
                yield from (bytes(packet) for packet in container.demux(video=0) if packet.size)

    path = joined(tmp_path, suffix, numbered(70))
    assert list(packets(path)) == list(packets(*(tmp_path / f"{start}{suffix}" for start in EDGES[:-1])))


@WITH_SOUND
def test_sound_is_whole_and_in_step(tmp_path, suffix):
    heard = np.hstack(list(read_sound(joined(tmp_path, suffix, numbered(70)), 48_000)))
    assert heard.shape[1] == 140_140
    # A shift of one sample would show as 0.1.
    assert_allclose(heard[:, 2048:-2048], sweep(140_140)[:, 2048:-2048], atol=0.03)


@EVERY_FORMAT
def test_colours_are_kept(tmp_path, suffix):
    colours = [(200, 140, 110), (255, 0, 0), (0, 160, 60), (30, 60, 220), (0, 0, 0), (255, 255, 255), (200, 140, 110)]
    frames = np.stack([flat(colour, (66, 34)) for colour in colours])
    path = joined(tmp_path, suffix, frames, [0, 3, 7])
    assert_allclose(read_frames(path).astype(int), frames, atol=0 if suffix in (".mkv", ".gif") else 3)
    with av.open(path) as container:
        first = next(container.decode(video=0))
    if first.format.name.startswith("yuv"):
        assert (first.colorspace, first.color_primaries, first.color_trc, first.color_range) == (1, 1, 1, 1)


def test_a_mov_is_prores_hq_with_pcm(tmp_path):
    with av.open(joined(tmp_path, ".mov", numbered(2), [0, 2])) as container:
        picture, sound = container.streams
        assert (picture.codec_tag, picture.pix_fmt, sound.name) == ("apch", "yuv422p10le", "pcm_s24le")


@WITH_SOUND
def test_chapters(tmp_path, suffix):
    chapters = [Chapter("caf\u00e9", range(30)), Chapter("Shot 2", range(30, 70))]
    with av.open(joined(tmp_path, suffix, numbered(70), chapters=chapters)) as container:
        found = [
            Chapter(
                row["metadata"]["title"],
                range(*(round(row[end] * row["time_base"] * NTSC) for end in ("start", "end"))),
            )
            for row in container.chapters()
        ]
    assert found == chapters


@EVERY_FORMAT
def test_tags_are_kept_up_to_their_limit(tmp_path, suffix):
    assert read_tag(joined(tmp_path, suffix, numbered(1), [0, 1])) is None
    path = joined(tmp_path, suffix, numbered(1), [0, 1], tags="x" * MOST_TAG_BYTES)
    assert read_tag(path) == "x" * MOST_TAG_BYTES and numbers(read_frames(path)) == [0]
    with pytest.raises(InputError, match="limit of 2 MB"):
        read_tag(joined(tmp_path, suffix, numbered(1), [0, 1], tags="x" * (MOST_TAG_BYTES + 2**17)))


def test_a_gif_that_browsers_would_slow_down_is_refused(tmp_path):
    check_format(tmp_path / "a.gif", Fraction(50))
    with pytest.raises(InputError, match=r"60 fps.*at most 50"):
        check_format(tmp_path / "a.GIF", Fraction(60))
