from fractions import Fraction

import pytest

from ltxchain.base.errors import InputError, LtxchainWarning
from ltxchain.media.timed_text import read_cues, timecode_offset

pytestmark = pytest.mark.filterwarnings("error::ltxchain.base.errors.LtxchainWarning")


@pytest.fixture
def read(tmp_path):
    def read(text, **arguments):
        (tmp_path / "words").write_text(text, "utf-8")
        return [(float(cue.start), float(cue.end), cue.words) for cue in read_cues(tmp_path / "words", **arguments)]

    return read


@pytest.mark.parametrize("arrow", ["->", "-- >", "\N{EM DASH}>", "\N{EN DASH}>"])
@pytest.mark.parametrize("point", ",:")
def test_times_that_a_word_processor_has_changed_are_read(read, arrow, point):
    text = srt((1, 2, "One -> 2")) + f"2\n00:00:03{point}500 {arrow} 00:00:04{point}250\nTwo\n"
    assert read(text) == [(1, 2, "One -> 2"), (3.5, 4.25, "Two")]


def srt(*cues):
    return "".join(
        f"{number}\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{words}\n\n"
        for number, (start, end, words) in enumerate(cues, 1)
    )


@pytest.mark.parametrize("header", ["", "WEBVTT\n\n"])
def test_rolling_captions_give_each_line_once_and_a_refrain_twice(read, header):
    lines, cues = ["red kites", "fly high", "fly high", "and go"], []
    for n, line in enumerate(lines):
        timed = line.replace(" ", f"<00:00:{3 * n + 1:02}.000><c> ") + "</c>"
        cues += [
            (3 * n, 3 * n + 2.99, f"{lines[n - 1] if n else ' '}\n{timed}"),
            (3 * n + 2.99, 3 * n + 3, f"{line}\n "),
        ]
    assert read(header + srt(*cues)) == [(3 * n, 3 * n + 3, line) for n, line in enumerate(lines)]


@pytest.mark.parametrize("mark", ["<u>{}</u>", '<font color="#00ff00">{}</font>'])
def test_highlighted_words_give_a_line_for_each_time_that_it_is_sung(read, mark):
    line = [f"{mark.format('red')} kites", "red kites", f"red {mark.format('kites')}"]
    assert read(srt(*((n, n + 1, words) for n, words in enumerate(2 * line)))) == [
        (0, 3, "red kites"),
        (3, 6, "red kites"),
    ]


def test_captions_that_are_typed_out_give_whole_lines(read):
    typed = ["red", "red kites", "red kites rise", "and", "and go"]
    assert read(srt(*((n, n + 1, words) for n, words in enumerate(typed)))) == [
        (0, 3, "red kites rise"),
        (3, 5, "and go"),
    ]


def test_plain_repeats_numbers_and_line_breaks_stay(read):
    cues = [(0, 1, "Hey"), (1, 2, "Hey"), (2, 3, "1999"), (3, 4, "a < b > c\nrock&regret")]
    assert read(srt(*cues)) == cues
    assert read(srt((0, 1, "<i>Hey</i>"), (1, 2, "<i>Hey</i>"))) == cues[:2]


@pytest.mark.parametrize(
    "text",
    [
        "[00:02.00]v1: It's me\n[00:04]",
        "[00:02.00]F: <00:02.00>It&apos;s <00:03.00>me\n[00:04]",
        "1. [00:02.00]It's me\n2. [00:04]",
        "[ar:Ann][00:02.00]It's me\n[00:04]",
        "1\n00:00:02,000 --> 00:00:04,000\nIt&#39;s&nbsp;me",
        "1\n00:00:02 --> 00:00:04\nIt's me\n\n2\n00:00:04,000 --> 00:00:05,000\n",
        "1\n\n0:0:2,0-->0:0:4,0\n\nIt's me\n\n2\n\n0:0:5,0-->0:0:6,0\n",
        "WEBVTT\n\nNOTE 1 --> 2\n\n00:02 --> 00:04 line:0\n<v.loud Ann>It's me\n\nlast\n00:05 --> 00:06\n",
    ],
)
def test_only_the_words_are_read(read, text):
    assert read(text) == [(2, 4, "It's me")]


def test_a_line_of_lrc_ends_at_the_next_or_where_marked_or_after_8_s(read):
    assert read("[00:01]a\n[00:03]b\n[00:30]c\n[00:45]\n[00:50]d") == [
        (1, 3, "a"),
        (3, 11, "b"),
        (30, 45, "c"),
        (50, 58, "d"),
    ]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("[00:01]a\n[00:0x]b", 2),
        ("[00:01]a\n\n00:09 b", 3),
        ("[00:01]a\nb [00:09]", 2),
        (srt((1, 2, "a")) + "2\n00:00:0x,000 --> 00:00:04,000\nb", 6),
    ],
)
def test_an_unread_line_is_counted(read, text, line):
    with pytest.warns(LtxchainWarning, match=f"on 1 of its lines, first on line {line},"):
        assert [words for _, _, words in read(text)] == ["a"]


def test_a_timeline_that_starts_at_one_hour_is_told_and_can_be_moved(read, tmp_path):
    assert read("1\n01:00:02,000 --> 01:00:04,000\n<b>a</b>", offset=Fraction(3_600)) == [(2, 4, "a")]
    cues = read_cues(tmp_path / "words")
    assert [timecode_offset(cues, Fraction(seconds)) for seconds in (1, 20, 4_000)] == [None, 3_600, None]
    with pytest.raises(InputError, match="no words after its offset of 7200 s"):
        read_cues(tmp_path / "words", Fraction(7_200))


def test_many_times_on_a_long_line_are_refused(read):
    with pytest.raises(InputError, match="limit of 1 MB of words"):
        read("[00:01.00]" * 25_000 + "la " * 16_000)
