"""From a track to the windows that render it: pure arithmetic on absolute time.

Video latent 0 is frame 0, and latent k is frames 8k-7 to 8k. A window that starts at latent a treats
it as its own first frame, so the window's frame 0 is the timeline's frame 8a.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

from ltxchain.track.track import Keyframe, Retake, Shot, Track

AUDIO_LATENTS_PER_SECOND = 25
PIXELS_PER_LATENT = 32


@dataclass(frozen=True)
class Span:
    """Of one modality's timeline: the latents that a window sees, and those of them that it generates."""

    seen: range
    generated: range


@dataclass(frozen=True)
class Window:
    shot: int
    index: int  # within its shot; for a retake, its first latent
    prompt: str
    seed: int
    video: Span
    audio: Span
    frames: range  # of the output
    keyframes: tuple[Keyframe, ...]  # with frames counted from the window's start
    retake: bool = False


@dataclass(frozen=True)
class Run:
    """The shots between two cuts, which share a timeline and depend on nothing else."""

    opening: Shot
    frames: range  # of the output
    lead: int  # frames of footage that come first on the timeline, and are not delivered
    latents: int
    audio_latents: int
    soundtrack_start: int  # the soundtrack's latent at the timeline's start; negative behind footage
    windows: tuple[Window, ...] = ()  # in order, with the retakes last


@dataclass(frozen=True)
class Geometry:
    size: tuple[int, int]  # delivered: width, height
    stages: int

    @property
    def canvas(self) -> tuple[int, int]:
        """What is generated: the next size up that is on the grid in every stage."""
        grid = PIXELS_PER_LATENT * self.stages
        return -(-self.size[0] // grid) * grid, -(-self.size[1] // grid) * grid

    @property
    def crop(self) -> tuple[slice, slice]:
        """The canvas's rows and columns that are delivered."""
        left, top = ((canvas - size) // 2 for canvas, size in zip(self.canvas, self.size, strict=True))
        return slice(top, top + self.size[1]), slice(left, left + self.size[0])

    @property
    def grids(self) -> list[tuple[int, int]]:
        """Each stage's rows and columns of latents."""
        columns, rows = (side // PIXELS_PER_LATENT for side in self.canvas)
        return [(rows // 2, columns // 2), (rows, columns)][-self.stages :]


def latent_of(frame: int) -> int:
    return (frame + 7) // 8


def sample_of(frame: int, fps: Fraction, rate: int) -> int:
    return round(frame / fps * rate)


def plan_runs(track: Track) -> list[Run]:
    cuts = [number for number, shot in enumerate(track.shots) if shot.join == "cut"]
    planner = _Planner(track)
    return [planner.run(range(first, stop)) for first, stop in pairwise([*cuts, len(track.shots)])]


class _Planner:
    def __init__(self, track: Track) -> None:
        self._track = track
        self._capacity, self._carry = latent_of(track.window), latent_of(track.overlap)
        self._keyframe_frames = [keyframe.frame for keyframe in track.keyframes]
        self._retakes = sorted(enumerate(track.retakes), key=lambda item: item[1].start)

    def run(self, shots: range) -> Run:
        track = self._track
        opening = track.shots[shots.start]
        frames, lead = range(opening.start, track.shots[shots[-1]].end), track.overlap if opening.video else 0
        latents = latent_of(lead + len(frames) - 1) + 1
        # n audio latents decode to 4n - 3 hundredths of a second; the 1/100 more covers rounding to samples.
        covering = math.ceil(((lead + len(frames)) / track.fps * 100 + 3 + Fraction(1, 100)) / 4)
        audio_latents = max(covering, self._audio_at(8 * latents - 7))
        run = Run(opening, frames, lead, latents, audio_latents, self._audio_at(frames.start - lead))

        given = self._carry if opening.video else int(opening.image is not None)
        # A prompt changes at the latent whose first frame is nearest to its shot's.
        changes = [max(given, (self._on_timeline(run, track.shots[n].start) + 11) // 8) for n in shots[1:]]
        owned = dict(zip(shots, (range(*ends) for ends in pairwise([given, *changes, latents])), strict=True))
        windows = [window for shot, span in owned.items() for window in self._chain(run, shot, span)]
        if not windows:  # a lone frame that is an image still needs its sound
            windows = [self._window(run, shots.start, 0, Span(range(1), range(1, 1)))]
        # A start image is its first window's to deliver.
        first = windows[0]
        windows[0] = self._covering(run, first, range(frames.start, first.frames.stop))
        retakes = [window for retake in self._retakes_in(frames) for window in self._retake(run, retake, owned)]
        return replace(run, windows=(*windows, *retakes))

    def _chain(self, run: Run, shot: int, latents: range) -> Iterator[Window]:
        start, index = latents.start, 0
        while start < latents.stop:
            first = max(0, start - self._carry)
            stop = min(first + self._capacity, latents.stop)
            yield self._window(run, shot, index, Span(range(first, stop), range(start, stop)))
            start, index = stop, index + 1

    def _retakes_in(self, frames: range) -> list[Retake]:
        """In the script's order. Retakes do not overlap, so their ends are sorted as their starts are."""
        first = bisect_right(self._retakes, frames.start, key=lambda item: item[1].end)
        stop = bisect_left(self._retakes, frames.stop, key=lambda item: item[1].start)
        return [retake for _, retake in sorted(self._retakes[first:stop], key=lambda item: item[0])]

    def _retake(self, run: Run, retake: Retake, owned: dict[int, range]) -> Iterator[Window]:
        """Windows of even length. Each is given its head, and the last its tail too."""
        tail = min(self._carry, max(1, (self._capacity - self._carry) // 2))
        head = min(self._carry, self._capacity - tail - 1)
        low = latent_of(self._on_timeline(run, max(retake.start, run.frames.start)))
        high = min(latent_of(self._on_timeline(run, retake.end - 1)) + 1, run.latents)
        first_shot = bisect_right(self._track.shots, retake.start - 8, key=lambda shot: shot.end)
        for shot in range(max(first_shot, next(iter(owned))), next(reversed(owned)) + 1):
            if owned[shot].start >= high:
                break
            start, length = (max(low, owned[shot].start), min(high, owned[shot].stop) - max(low, owned[shot].start))
            count = math.ceil(length / (self._capacity - head - tail))
            for part in range(count):
                begin, end = start + length * part // count, start + length * (part + 1) // count
                seen = range(max(0, begin - head), min(end + tail * (end == high), run.latents))
                window = self._window(run, shot, begin, Span(seen, range(begin, end)))
                seed = window.seed if retake.seed is None else retake.seed
                yield replace(window, prompt=retake.prompt or window.prompt, seed=seed, retake=True)

    def _window(self, run: Run, shot: int, index: int, video: Span) -> Window:
        def audio_before(latent: int) -> int:
            if latent == run.latents:
                return run.audio_latents
            return max(1, self._audio_at(8 * latent - 7)) if latent else 0

        def frame_before(latent: int) -> int:
            return min(max(8 * latent - 7 - run.lead, 0) + run.frames.start, run.frames.stop)

        audio = Span(
            range(self._audio_at(8 * video.seen.start), audio_before(video.seen.stop)),
            range(audio_before(video.generated.start), audio_before(video.generated.stop)),
        )
        window = Window(shot, index, self._track.shots[shot].prompt, self._track.seed, video, audio, range(0), ())
        return self._covering(
            run, window, range(frame_before(video.generated.start), frame_before(video.generated.stop))
        )

    def _covering(self, run: Run, window: Window, frames: range) -> Window:
        """The window that delivers these frames, and is guided by their keyframes."""
        first, stop = (bisect_left(self._keyframe_frames, frame) for frame in (frames.start, frames.stop))
        keyframes = tuple(
            replace(keyframe, frame=self._on_timeline(run, keyframe.frame) - 8 * window.video.seen.start)
            for keyframe in self._track.keyframes[first:stop]
        )
        return replace(window, frames=frames, keyframes=keyframes)

    def _on_timeline(self, run: Run, frame: int) -> int:
        return frame - run.frames.start + run.lead

    def _audio_at(self, frame: int) -> int:
        return sample_of(frame, self._track.fps, AUDIO_LATENTS_PER_SECOND)
