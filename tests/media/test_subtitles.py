from fractions import Fraction

import av
import numpy as np
import pytest

from ltxchain.media.joining import join_pieces
from ltxchain.media.subtitles import cut_to, srt_text
from ltxchain.media.timecode import timecode
from ltxchain.media.timed_text import Cue, read_cues
from ltxchain.media.writer import VideoWriter
from tests.support.subtitles import subtitles_of, timecode_of

NTSC = Fraction(24000, 1001)


def cue(start, end, words):
    return Cue(Fraction(str(start)), Fraction(str(end)), words)


def joined(folder, suffix, fps=NTSC, **extras):
    with VideoWriter(folder / f"piece{suffix}", (32, 32), fps) as writer:
        writer.write(np.zeros((48, 32, 32, 3), np.uint8))
    sound = [np.zeros((2, round(48 / fps * 48_000)), np.float32)]
    join_pieces(folder / f"film{suffix}", suffix, [folder / f"piece{suffix}"], fps, sound, 48_000, **extras)
    return folder / f"film{suffix}"


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_a_file_has_its_cues_and_its_timecode(tmp_path, suffix):
    cues = [cue(0.25, 1, "Ünï 灯\ntwo"), cue(0.75, 1.25, "<i>a</i> & b"), cue(1.99, 2.002, "last")]
    film = joined(tmp_path, suffix, cues=cues, timecode="01:00:02:03")
    assert subtitles_of(film) == [
        (0.25, 0.75, "Ünï 灯\ntwo"),
        (0.75, 1.0, "Ünï 灯\ntwo\n<i>a</i> & b"),
        (1.0, 1.25, "<i>a</i> & b"),
        (1.99, 2.002, "last"),
    ]
    assert timecode_of(film) == "01:00:02:03"
    with av.open(film) as container:
        assert sum(1 for _ in container.decode(video=0)) == 48


@pytest.mark.parametrize("fps", [Fraction(1), Fraction(25, 2), Fraction(30000, 1001), Fraction(120)])
def test_a_timecode_is_read_back_as_the_same_frame(tmp_path, fps):
    frame = 433_811
    with av.open(joined(tmp_path, ".mov", fps, timecode=timecode(frame, fps))) as container:
        assert int.from_bytes(bytes(next(container.demux(container.streams.data[0]))), "big") == frame


def test_cues_follow_the_stretches_that_a_file_shows():
    cues = [cue(0, 1, "gone"), cue(0.5, 1.5, "head"), cue(1.5, 5.5, "across"), cue(3, 4, "gap"), cue(5.5, 9, "tail")]
    stretches = [(Fraction(1), Fraction(2)), (Fraction(5), Fraction(6))]
    assert cut_to(cues, stretches) == [cue(0, 0.5, "head"), cue(0.5, 1.5, "across"), cue(1.5, 2, "tail")]


def test_words_stay_words_in_srt(tmp_path):
    cues = [cue(1, 2, "<b>bold</b> {\\an8}"), cue(3661.5, 3662, "0:01 --> 0:02\n7")]
    (tmp_path / "a.srt").write_text(srt_text(cues), encoding="utf-8")
    assert "\n2\n01:01:01,500 --> 01:01:02,000\n" in srt_text(cues)
    read = read_cues(tmp_path / "a.srt")
    assert [Cue(one.start, one.end, one.words.replace("\N{WORD JOINER}", "")) for one in read] == cues
