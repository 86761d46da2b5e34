"""Where the shots start: pure arithmetic on beats, pauses and lines, and on what a shot costs in chunks."""

from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from ltxchain.base.errors import InputError, warn
from ltxchain.base.quoting import quote
from ltxchain.script.schema import TABLES
from ltxchain.script.values import nearest_frame, shown_time
from ltxchain.storyboarding.beats import BEATS_PER_BAR, Beats
from ltxchain.storyboarding.lyrics import Line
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
    rule: str  # How the cuts were chosen, as a sentence for the script's reader.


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


def on_bars(beats: Beats, frames: int, fps: Fraction) -> CutList:
    bar = 60 * BEATS_PER_BAR / beats.bpm

    def worth(bars: int) -> float:
        length = int(bars * bar * fps) + 1
        return _BARS[bars] * length / chunks(length)

    fitting = [bars for bars in _BARS if _SHORTEST_SHOT <= bars * bar <= _LONGEST_SHOT]
    bars = max(fitting or [1], key=worth)
    bar_at = {
        nearest_frame(Fraction(time), fps): 1 + number * bars
        for number, time in enumerate(beats.times[:: bars * BEATS_PER_BAR])
    }
    cuts = [Cut(frame, f"bar-{bar_at[frame]}") for frame in _inside(list(bar_at), frames, fps)]
    opening = Cut(0, "intro" if cuts and cuts[0].name == "bar-1" else "bar-1")
    every = "bar" if bars == 1 else f"{bars} bars"
    return CutList(
        [opening, *cuts], frames, f"Music at about {beats.bpm:.0f} BPM, with a cut every {every} of 4 beats."
    )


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
    return CutList(_numbered(chosen[::-1]), frames, "Speech, with every cut in a pause.")


def at_lines(path: Path, lines: list[Line], frames: int, fps: Fraction) -> CutList:
    heard = [line for line in lines if nearest_frame(line.start, fps) < frames]
    if len(heard) < len(lines):
        problem = (
            f"{quote(path)} has {len(lines) - len(heard)} of its {len(lines)} lines after the sound ends, "
            f"at {shown_time(frames / fps)}"
        )
        if not heard:
            raise InputError(f"lyrics {problem}; use the lyrics of this recording", "lyrics")
        warn(f"{problem}, and they are left out; check that the lyrics are this recording's")
    groups: list[tuple[int, list[str]]] = [(0, [])]
    for line in heard:
        frame = nearest_frame(line.start, fps)
        if frame - groups[-1][0] >= _SHORTEST_LINE * fps:
            groups.append((frame, []))
        groups[-1][1].append(line.words)
    first_number = 1 if groups[0][1] else 0
    cuts = [
        Cut(frame, f"line-{number}", " ".join(dict.fromkeys(words)))
        for number, (frame, words) in enumerate(groups, first_number)
    ]
    if first_number == 0:
        cuts[0] = replace(cuts[0], name="intro")
    return CutList(cuts, frames, "Each line of the lyrics starts a shot.")


def _even_length(fps: Fraction) -> int:
    """Whole chunks that last about 5 s."""
    return min(map(full_frames, range(1, 8)), key=lambda length: abs(length / fps - 5))


def _inside(starts: list[int], frames: int, fps: Fraction) -> list[int]:
    """Those that leave no stub of a shot at either end."""
    return [start for start in starts if _SHORTEST_SHOT <= start / fps <= frames / fps - _SHORTEST_SHOT]


def _numbered(starts: list[int]) -> list[Cut]:
    return [Cut(frame, f"part-{number}") for number, frame in enumerate(starts, 1)]
