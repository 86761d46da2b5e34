"""Where the shots start: pure arithmetic on bars, pauses and lines, and on what a shot costs in chunks."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np

from ltxchain.media.timed_text import Cue
from ltxchain.script.schema import TABLES
from ltxchain.script.values import nearest_frame
from ltxchain.storyboarding.metre import Bars
from ltxchain.storyboarding.pauses import Stretch
from ltxchain.track.windows import latent_of

_WINDOW = int(str(TABLES["track"]["window"].default))
_OVERLAP = int(str(TABLES["track"]["overlap"].default))
_SHORTEST_SHOT = 1.5  # seconds
_LONGEST_SHOT = 11  # seconds
_SHORTEST_LINE = Fraction(1, 2)  # seconds. Lines that come closer share a shot.
# How well each number of bars suits a phrase of music, as a factor on the frames that a chunk delivers.
_BARS = {1: 0.9, 2: 1.0, 3: 0.8, 4: 1.0, 6: 0.8, 8: 1.0}
_PLACES_BACK = 45  # How many earlier places to cut are weighed as a shot's start.


@dataclass(frozen=True)
class Cut:
    frame: int
    name: str
    words: str = ""


@dataclass(frozen=True)
class CutList:
    cuts: list[Cut]  # The first is at frame 0.
    frames: int
    rule: str  # How the cuts were chosen and how sure they are, in lines for the script's reader.


def chunks(frames: int) -> int:
    """What a shot of this length costs after a cut, with the default window and overlap."""
    beyond = latent_of(frames - 1) + 1 - latent_of(_WINDOW)
    return 1 + max(0, -(-beyond // (latent_of(_WINDOW) - latent_of(_OVERLAP))))


def full_frames(count: int) -> int:
    """The longest shot that costs `count` chunks."""
    return _WINDOW + (count - 1) * (_WINDOW - _OVERLAP)


def starter(fps: Fraction) -> CutList:
    length = _even_length(fps)
    cuts = [Cut(number * length, name) for number, name in enumerate(("opening", "middle", "ending"))]
    return CutList(cuts, 3 * length, "Three shots to start from. Change the prompts, and add shots of your own.")


def evenly(frames: int, fps: Fraction) -> CutList:
    starts = [0, *_inside(list(range(0, frames, _even_length(fps))), frames, fps)]
    return CutList(_numbered(starts), frames, "No steady beat was found, so the shots are of even length.")


def on_bars(
    bars: Bars, every: int | None, frames: int, fps: Fraction, *, has_bpm: bool, has_first: bool, is_numbered: bool
) -> CutList:
    """A cut `every` so many bars, or else at each section and at the length that suits the chunks in between.

    `is_numbered` says that each bar's number is known.
    """
    bar = 60 * bars.beats / bars.bpm  # seconds
    length = every or _usual_bars(bar, fps)
    if every is None:
        lines = _through_sections(bars, length)
    else:
        first = 0 if has_first else max(range(every), key=lambda line: bars.sections[line::every].sum())
        lines = list(range(first, len(bars.times), every))
    line_at = {nearest_frame(Fraction(float(bars.times[line])), fps): line for line in lines}
    starts = [0, *_inside(list(line_at), frames, fps, min(_SHORTEST_SHOT, 0.9 * length * bar))]
    cuts = _numbered(starts)
    if is_numbered:
        cuts = [Cut(frame, f"bar-{line_at[frame] + 1}") for frame in starts[1:]]
        cuts.insert(0, Cut(0, "intro" if cuts and cuts[0].name == "bar-1" else "bar-1"))
    spacing = "every bar" if length == 1 else f"every {length} bars"
    sections = " and at changes of section" if every is None and bars.sections.any() else ""
    rule = f"Music in bars of {bars.beats} beats, with a cut {spacing}{sections}."
    return CutList(cuts, frames, "\n".join([rule, *_sureness(bars, has_bpm=has_bpm, has_first=has_first)]))


def _usual_bars(bar: float, fps: Fraction) -> int:
    def worth(bars: int) -> float:
        length = int(bars * bar * fps) + 1
        return _BARS[bars] * length / chunks(length)

    return max([bars for bars in _BARS if _SHORTEST_SHOT <= bars * bar <= _LONGEST_SHOT] or [1], key=worth)


def _through_sections(bars: Bars, length: int) -> list[int]:
    """The bar lines to cut on. The count starts again with each section."""
    lines: list[int] = []
    for start, end in pairwise([0, *np.flatnonzero(bars.sections).tolist(), len(bars.times)]):
        lines += range(start, end, length)
        if end < len(bars.times) and lines[-1] > start and bars.times[end] - bars.times[lines[-1]] < _SHORTEST_SHOT:
            lines.pop()
    return lines


def _sureness(bars: Bars, *, has_bpm: bool, has_first: bool) -> list[str]:
    if has_bpm:
        tempo = f"Tempo: {bars.bpm:g} BPM, as given."
    elif bars.is_steady:
        tempo = f"Tempo: {bars.bpm:.2f} BPM, heard and steady throughout. The players may count half or twice that."
    else:
        tempo = f"Tempo: about {bars.bpm:.0f} BPM, heard and not steady, so a cut may miss its beat."
    if has_first:
        return [tempo, f"Bar lines: counted from {max(bars.times[0], 0):.2f} s, as given."]
    sureness = "heard, and fairly sure" if bars.is_clear else "a guess"
    first = bars.times[0] + (bars.times[0] < -0.05) * 60 * bars.beats / bars.bpm
    return [tempo, f"Bar lines: {sureness}. One is at {max(first, 0):.2f} s; if that is wrong, give --first-bar."]


def in_pauses(pauses: list[Stretch], frames: int, fps: Fraction) -> CutList:
    """The cuts that cost the fewest chunks, leaning toward long pauses and shots of a usual length."""
    reward = {0: 0.0, frames: 0.0}
    for start, end in pauses:
        margin = min(0.15, (end - start) / 3)
        for time, liking in ((start + margin, 0.0), ((start + end) / 2, 0.01), (end - margin, 0.02)):
            frame = nearest_frame(Fraction(time), fps)
            if start < frame / fps < end:
                reward.setdefault(frame, 0.3 * min(end - start, 1) + liking)

    def cost(length: int) -> float:
        seconds = length / float(fps)
        return chunks(length) + 5 * (seconds < _SHORTEST_SHOT) + 0.5 * max(0, seconds - _LONGEST_SHOT)

    places = sorted(reward)
    best = {0: (0.0, 0)}  # for each place, the least cost up to it, and the cut before it
    for number, place in enumerate(places[1:], 1):
        starts = places[max(0, number - _PLACES_BACK) : number]
        best[place] = min((best[start][0] + cost(place - start) - reward[place], start) for start in starts)
    chosen = [best[frames][1]]
    while chosen[-1]:
        chosen.append(best[chosen[-1]][1])
    return CutList(_numbered(chosen[::-1]), frames, "Speech, with the cuts in the pauses that seem to end a sentence.")


def at_lines(lines: list[Cue], frames: int, fps: Fraction) -> CutList:
    """The lines are in order, and all start before the sound ends."""
    groups: dict[int, list[Cue]] = {0: []}  # by the frame at which their shot starts
    start = 0
    for line in lines:
        frame = nearest_frame(line.start, fps)
        if frame - start >= _SHORTEST_LINE * fps:
            start = frame
        groups.setdefault(start, []).append(line)
    cuts, breaks = [], 0
    for number, (start, end) in enumerate(pairwise([*groups, frames]), 1 if groups[0] else 0):
        words = " ".join(dict.fromkeys(line.words.replace("\n", " ") for line in groups[start]))
        cuts.append(Cut(start, f"line-{number}" if words else "intro", words))
        if end - start <= _LONGEST_SHOT * fps:
            continue
        sung = max((nearest_frame(line.end, fps) for line in groups[start]), default=_even_length(fps))
        for frame in range(max(sung, start + round(_SHORTEST_SHOT * fps)), end, _even_length(fps)):
            if end - frame >= _SHORTEST_SHOT * fps:
                breaks += 1
                cuts.append(Cut(frame, f"break-{breaks}"))
    about_breaks = " Long breaks have their own." if breaks else ""
    return CutList(cuts, frames, f"Each line of the lyrics starts a shot.{about_breaks}")


def _even_length(fps: Fraction) -> int:
    """Whole chunks that last about 5 s."""
    return min(map(full_frames, range(1, 8)), key=lambda length: abs(length / fps - 5))


def _inside(starts: list[int], frames: int, fps: Fraction, shortest: float = _SHORTEST_SHOT) -> list[int]:
    """Those that leave no stub of a shot at either end."""
    return [start for start in starts if shortest <= start / fps <= frames / fps - shortest]


def _numbered(starts: list[int]) -> list[Cut]:
    return [Cut(frame, f"part-{number}") for number, frame in enumerate(starts, 1)]
