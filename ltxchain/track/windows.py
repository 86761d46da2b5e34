"""From a track to the windows that render it: pure arithmetic on absolute time.

Video latent 0 is frame 0, and latent k is frames 8k-7 to 8k. A window that starts at latent a treats
it as its own first frame, so the window's frame 0 is the timeline's frame 8a.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

from ltxchain.script.parts import Keyframe, Shot
from ltxchain.track.track import Track

AUDIO_LATENTS_PER_SECOND = 25
PIXELS_PER_LATENT = 32


@dataclass(frozen=True)
class Span:
    """Of one modality's timeline: the latents that a window sees, and those of them that it generates."""

    seen: range
    generated: range


@dataclass(frozen=True)
class Sound:
    """A stretch of a run whose sound is given by a file, with silence before the file's start and after its end."""

    file: Path
    latents: range  # of the run's audio timeline
    offset: int  # the file's latent at the first of those
    frames: range  # of the output, which carry this sound
    start: Fraction  # seconds into the file, at the first of those frames

    def over(self, latents: range) -> "Sound":
        """The same file at the same times, along other latents."""
        return replace(self, latents=latents, offset=self.offset + latents.start - self.latents.start)


@dataclass(frozen=True)
class Window:
    """A window that is no retake may see past what it delivers. Those latents are generated, and then dropped."""

    shot: int  # its shot's index
    index: int  # within its shot; for a retake, its first latent
    prompt: str
    seed: int
    video: Span
    audio: Span
    frames: range  # of the output
    keyframes: tuple[Keyframe, ...]  # with frames counted from the window's start
    retake: bool = False
    take: int = 0  # its shot's seed
    negative_prompt: str | None = None
    retake_number: int | None = None  # its retake's index
    sounds: tuple[Sound, ...] = ()  # the given sound, along the audio latents that it sees
    driven: bool = False  # whether its own shot's sound is given


@dataclass(frozen=True)
class Run:
    """The shots between two cuts, which share a timeline and depend on nothing else."""

    opening: Shot
    shots: range  # their indexes
    frames: range  # of the output
    lead: int  # frames of footage that come first on the timeline, and are not delivered
    latents: int
    audio_latents: int
    soundtrack_start: int  # the soundtrack's latent at the timeline's start; negative behind footage
    windows: tuple[Window, ...] = ()  # in order, with the retakes last
    sounds: tuple[Sound, ...] = ()  # in order; where there is none, the sound is generated


@dataclass(frozen=True)
class Geometry:
    size: tuple[int, int]  # delivered: width, height
    shrinks: tuple[int, ...]  # for each stage, what the canvas's sides are divided by
    reference_factor: int = field(default=1, repr=False)  # how many times smaller a reference video is encoded

    @property
    def stages(self) -> int:
        return len(self.shrinks)

    @property
    def canvas(self) -> tuple[int, int]:
        """What is generated: the next size up that is on the grid in every stage, and for the reference."""
        grid = PIXELS_PER_LATENT * max(self.shrinks) * self.reference_factor
        return -(-self.size[0] // grid) * grid, -(-self.size[1] // grid) * grid

    @property
    def crop(self) -> tuple[slice, slice]:
        """The canvas's rows and columns that are delivered."""
        left, top = ((canvas - size) // 2 for canvas, size in zip(self.canvas, self.size, strict=True))
        return slice(top, top + self.size[1]), slice(left, left + self.size[0])

    def framing(self, stage: int) -> tuple[tuple[int, int], tuple[slice, slice]]:
        """A stage's delivered size, and its rows and columns. A draft's sides are made even, for the codecs."""
        rows, columns = (side * PIXELS_PER_LATENT for side in self.grids[stage])
        if (columns, rows) == self.canvas:
            return self.size, self.crop
        scale = self.canvas[0] // columns
        width, height = (-(-side // (2 * scale)) * 2 for side in self.size)
        top = (rows - height) // 2
        left = (columns - width) // 2
        return (width, height), (slice(top, top + height), slice(left, left + width))

    @property
    def grids(self) -> list[tuple[int, int]]:
        """Each stage's rows and columns of latents."""
        columns, rows = (side // PIXELS_PER_LATENT for side in self.canvas)
        return [(rows // shrink, columns // shrink) for shrink in self.shrinks]


def latent_of(frame: int) -> int:
    return (frame + 7) // 8


def sample_of(frame: int, fps: Fraction, rate: int) -> int:
    return round(Fraction(frame * rate * fps.denominator, fps.numerator))


def run_up_frames(fps: Fraction) -> int:
    """A window starts from frames that are fixed, and needs about a second more to reach a keyframe without a lurch."""
    return min(max(round(fps), 16), 48)


def keyframes_in(track: Track, frames: range) -> tuple[Keyframe, ...]:
    keyframes = track.keyframes
    first, stop = (bisect_left(keyframes, frame, key=attrgetter("frame")) for frame in (frames.start, frames.stop))
    return keyframes[first:stop]


def plan_runs(track: Track) -> list[Run]:
    cuts = [number for number, shot in enumerate(track.shots) if shot.join == "cut"]
    starts = [track.shots[number].start for number in cuts]
    retakes: list[list[int]] = [[] for _ in cuts]
    for number, retake in enumerate(track.retakes):
        for run in range(bisect_right(starts, retake.start) - 1, bisect_left(starts, retake.end)):
            retakes[run].append(number)
    shots = [range(*ends) for ends in pairwise([*cuts, len(track.shots)])]
    return [_RunPlanner(track, own).plan(numbers) for own, numbers in zip(shots, retakes, strict=True)]


class _RunPlanner:
    def __init__(self, track: Track, shots: range) -> None:
        self._track = track
        self._shots = shots
        self._capacity = latent_of(track.window)
        self._carry = latent_of(track.overlap)
        self._run_up = run_up_frames(track.fps)
        self._opening = track.shots[shots.start]
        self._frames = range(self._opening.start, track.shots[shots[-1]].end)
        self._lead = track.overlap if self._opening.video else 0
        self._latents = latent_of(self._lead + len(self._frames) - 1) + 1
        # n audio latents decode to 4n - 3 hundredths of a second; the 1/100 more covers rounding to samples.
        covering = math.ceil(((self._lead + len(self._frames)) / track.fps * 100 + 3 + Fraction(1, 100)) / 4)
        self._audio_latents = max(covering, self._audio_at(8 * self._latents - 7))
        self._soundtrack_start = self._audio_at(self._frames.start - self._lead)

        given = self._carry if self._opening.video else int(self._opening.image is not None)
        # A prompt changes at the latent whose first frame is nearest to its shot's.
        changes = [max(given, (self._on_timeline(track.shots[n].start) + 11) // 8) for n in shots[1:]]
        self._owned = dict(zip(shots, (range(*e) for e in pairwise([given, *changes, self._latents])), strict=True))
        self._sound_of = {shot: sound for shot in shots if (sound := self._shot_sound(shot))}
        self._sounds = _joined(self._sound_of.values())

    def plan(self, retakes: list[int]) -> Run:
        windows = [window for shot in self._shots for window in self._chain(shot)]
        if not windows:  # a lone frame that is an image still needs its sound
            windows = [self._window(self._shots.start, 0, Span(range(1), range(1, 1)))]
        windows += [window for number in retakes for window in self._retake(number)]
        return Run(
            self._opening,
            self._shots,
            self._frames,
            self._lead,
            self._latents,
            self._audio_latents,
            self._soundtrack_start,
            tuple(windows),
            self._sounds,
        )

    def _chain(self, shot: int) -> Iterator[Window]:
        owned = self._owned[shot]
        start, index = owned.start, 0
        while start < owned.stop:
            first = max(0, start - self._carry)
            join, stop = self._ends(start, first + self._capacity, owned.stop)
            yield self._window(shot, index, Span(range(first, stop), range(start, join)))
            start, index = join, index + 1

    def _ends(self, start: int, limit: int, shot_end: int) -> tuple[int, int]:
        """Where a window that generates from `start` hands over to the next, and how far it sees, up to `limit`.

        The join is the latest that leaves the next keyframe a full run-up, or lets this window look ahead to it.
        """
        joins = range(min(limit, shot_end), start, -1)
        for join in joins:
            soon = self._keyframes_soon_after(join)
            if not soon:
                return join, join
            if visible := [frame for frame in soon if latent_of(frame) < limit]:
                return join, latent_of(visible[-1]) + 1
        # The window is too short for either, so the next gets the longest run-up that it has room for.
        keyframe = latent_of(self._keyframes_soon_after(joins[0])[0])
        reaching = (join for join in joins if keyframe < max(0, join - self._carry) + self._capacity)
        join = min(reaching, default=joins[0])
        return join, join

    def _retake(self, number: int) -> Iterator[Window]:
        """Windows of even length. Each is given its head, and the last its tail too.

        So is one that ends just before a keyframe, since the earlier take is already on its way there.
        """
        retake = self._track.retakes[number]
        tail = min(self._carry, max(1, (self._capacity - self._carry) // 2))
        head = min(self._carry, self._capacity - tail - 1)
        low = latent_of(self._on_timeline(max(retake.start, self._frames.start)))
        high = min(latent_of(self._on_timeline(retake.end - 1)) + 1, self._latents)
        first_shot = bisect_right(self._track.shots, retake.start - 8, key=lambda shot: shot.end)
        for shot in range(max(first_shot, self._shots.start), self._shots.stop):
            owned = self._owned[shot]
            if owned.start >= high:
                break
            start = max(low, owned.start)
            length = min(high, owned.stop) - start
            count = math.ceil(length / (self._capacity - head - tail))
            for part in range(count):
                begin, end = start + length * part // count, start + length * (part + 1) // count
                held = end == high or bool(self._keyframes_soon_after(end))
                seen = range(max(0, begin - head), min(end + tail * held, self._latents))
                window = self._window(shot, begin, Span(seen, range(begin, end)), retake=True)
                seed = window.seed if retake.seed is None else retake.seed
                yield replace(window, prompt=retake.prompt or window.prompt, seed=seed, retake_number=number)

    def _window(self, index_of_shot: int, index: int, video: Span, retake: bool = False) -> Window:
        track = self._track
        shot = track.shots[index_of_shot]
        audio = Span(
            range(self._audio_at(8 * video.seen.start), self._audio_before(video.seen.stop)),
            range(self._audio_before(video.generated.start), self._audio_before(video.generated.stop)),
        )
        # A start image is its first window's to deliver.
        opens = not retake and video.generated.start == self._owned[self._shots.start].start
        first = self._frames.start if opens else self._frame_before(video.generated.start)
        guided = range(first, self._frame_before(video.generated.stop if retake else video.seen.stop))
        return Window(
            shot=index_of_shot,
            index=index,
            prompt=shot.prompt,
            seed=track.seed,
            video=video,
            audio=audio,
            frames=range(first, self._frame_before(video.generated.stop)),
            keyframes=tuple(
                replace(keyframe, frame=self._on_timeline(keyframe.frame) - 8 * video.seen.start)
                for keyframe in keyframes_in(self._track, guided)
            ),
            retake=retake,
            take=shot.seed,
            negative_prompt=track.negative_prompt if shot.negative_prompt is None else shot.negative_prompt,
            sounds=self._window_sounds(index_of_shot, audio, retake),
            driven=index_of_shot in self._sound_of,
        )

    def _shot_sound(self, index: int) -> Sound | None:
        """The sound changes where the prompt does, so that no window of one shot hears the next shot's."""
        track = self._track
        shot = track.shots[index]
        owned = self._owned[index]
        first = 0 if index == self._shots.start else self._audio_before(owned.start)
        latents = range(first, self._audio_before(owned.stop))
        frames = range(shot.start, shot.end)
        if shot.audio:
            return Sound(
                shot.audio, latents, first - self._audio_at(self._on_timeline(shot.start)), frames, Fraction(0)
            )
        if track.audio:
            return Sound(track.audio, latents, first + self._soundtrack_start, frames, shot.start / track.fps)
        return None

    def _window_sounds(self, shot: int, audio: Span, retake: bool) -> tuple[Sound, ...]:
        """Where a window looks ahead, its own shot's sound goes on."""
        stop = audio.seen.stop if retake else audio.generated.stop
        sounds = []
        for number in range(
            bisect_right(self._sounds, audio.seen.start, key=attrgetter("latents.stop")), len(self._sounds)
        ):
            sound = self._sounds[number]
            if sound.latents.start >= stop:
                break
            sounds.append(sound.over(range(max(sound.latents.start, audio.seen.start), min(sound.latents.stop, stop))))
        if stop < audio.seen.stop and shot in self._sound_of:
            sounds.append(self._sound_of[shot].over(range(stop, audio.seen.stop)))
        return tuple(sound for sound in sounds if sound.latents)

    def _keyframes_soon_after(self, join: int) -> list[int]:
        """The timeline's frames whose keyframes lack a run-up in a window that generates from this latent on."""
        first = self._frame_before(join)
        nearby = keyframes_in(self._track, range(first, min(first + self._run_up - 1, self._frames.stop)))
        return [self._on_timeline(keyframe.frame) for keyframe in nearby]

    def _frame_before(self, latent: int) -> int:
        """How many frames of the output come before this latent's."""
        return min(max(8 * latent - 7 - self._lead, 0) + self._frames.start, self._frames.stop)

    def _audio_before(self, latent: int) -> int:
        if latent == self._latents:
            return self._audio_latents
        return max(1, self._audio_at(8 * latent - 7)) if latent else 0

    def _on_timeline(self, frame: int) -> int:
        return frame - self._frames.start + self._lead

    def _audio_at(self, frame: int) -> int:
        return sample_of(frame, self._track.fps, AUDIO_LATENTS_PER_SECOND)


def _joined(sounds: Iterable[Sound]) -> tuple[Sound, ...]:
    """Neighbouring shots under the track's soundtrack share one stretch of it. A shot's own starts at 0 s."""
    joined: list[Sound] = []
    for sound in sounds:
        last = joined[-1] if joined else None
        goes_on = last and sound.start and last.file == sound.file and last.frames.stop == sound.frames.start
        if last and goes_on and last.over(sound.latents).offset == sound.offset:
            latents = range(last.latents.start, sound.latents.stop)
            joined[-1] = replace(last, latents=latents, frames=range(last.frames.start, sound.frames.stop))
        else:
            joined.append(sound)
    return tuple(joined)
