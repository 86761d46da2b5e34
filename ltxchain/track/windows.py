"""From a track to the windows that render it: pure arithmetic on absolute time.

Video latent 0 is frame 0, and latent k is frames 8k-7 to 8k. A window that starts at latent a treats
it as its own first frame, so the window's frame 0 is the timeline's frame 8a.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path

from ltxchain.script.parts import Keyframe, Modality, Retake, Shot, Take
from ltxchain.script.values import MOST_WINDOW
from ltxchain.track.casting import Caster, Casting
from ltxchain.track.run_marks import keyframes_by_run, retakes_by_run, takes_by_run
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
    # Latents that a handle or a skip reaches before the file. Silence there moves all that the encoder makes of the
    # file, so such a take hears an encoding of its own, and no other take changes.
    early: int = 0

    def over(self, latents: range) -> "Sound":
        """The same file at the same times, along other latents."""
        return replace(self, latents=latents, offset=self.offset + latents.start - self.latents.start)


@dataclass(frozen=True)
class Window:
    """A window that is no retake may see past what it delivers. Those latents are generated, and then dropped."""

    shot: int  # its shot's index
    index: int  # within its shot; for a retake, its first latent
    prompt: str  # with the style and the looks written into it
    seed: int
    video: Span
    audio: Span
    frames: range  # of the film, where what it delivers is seen; empty if all of that is trimmed away
    keyframes: tuple[Keyframe, ...]  # with frames counted from the window's start
    retake: bool = False
    take: int = 0  # its shot's seed
    negative_prompt: str | None = None
    retake_number: int | None = None  # its retake's index
    sounds: tuple[Sound, ...] = ()  # the given sound, along the audio latents that it sees
    driven: bool = False  # whether its own shot's sound is given
    casting: Casting = field(default_factory=Casting)
    only: Modality | None = None  # what a retake generates, if it keeps the other


@dataclass(frozen=True)
class Run:
    """Shots that carry on from one another, which share a timeline and depend on nothing else."""

    opening: Shot
    shots: tuple[int, ...]  # their indexes. Other shots may be shown between them.
    length: int  # of the timeline, in frames
    lead: int  # frames of footage that come first on the timeline, and are not delivered
    latents: int
    audio_latents: int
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


def video_latents_touching(start: Fraction, stop: Fraction, fps: Fraction) -> range:
    """Those that have any part of these seconds of a timeline."""
    return range(latent_of(math.floor(start * fps)), latent_of(math.ceil(stop * fps) - 1) + 1)


def audio_latents_touching(start: Fraction, stop: Fraction) -> range:
    """The same for sound, whose latent t lasts from 4t - 3 to 4t + 1 hundredths of a second."""
    return range(math.floor((100 * start - 1) / 4) + 1, math.ceil((100 * stop + 3) / 4))


def plan_runs(track: Track) -> list[Run]:
    runs = takes_by_run(track)
    keyframes, retakes = keyframes_by_run(track), retakes_by_run(track, runs)
    caster = Caster(track)
    return [
        _RunPlanner(track, takes, keyframes.get(run, []), caster).plan(retakes.get(run, []))
        for run, takes in enumerate(runs)
    ]


class _RunPlanner:
    """Frames count along the run's timeline. Nothing that a window is given depends on what is shown of it."""

    def __init__(self, track: Track, takes: dict[int, Take], keyframes: Sequence[Keyframe], caster: Caster) -> None:
        self._track = track
        self._takes = takes
        self._keyframes = keyframes
        self._caster = caster
        self._shots = tuple(takes)
        self._carry = latent_of(track.overlap)
        self._run_up = run_up_frames(track.fps)
        self._opening = track.shots[self._shots[0]]
        self._lead = takes[self._shots[0]].frames.start
        self._length = takes[self._shots[-1]].frames.stop
        self._latents = latent_of(self._length - 1) + 1

        given = self._carry if self._opening.video else int(self._opening.image is not None)
        # A prompt changes at the latent whose first frame is nearest to its take's.
        changes = [min(max(given, (takes[n].frames.start + 11) // 8), self._latents) for n in self._shots[1:]]
        self._owned = dict(zip(takes, (range(*e) for e in pairwise([given, *changes, self._latents])), strict=True))
        # A take that ends with a handle has the sound that it would have if it ended the run.
        self._audio_ends = {
            self._owned[shot].stop: self._audio_covering(take.frames.stop)
            for shot, take in takes.items()
            if take.extent.tail and self._owned[shot]
        } | {self._latents: self._audio_covering(self._length)}
        self._sound_of = {shot: sound for shot in takes if (sound := self._shot_sound(shot))}
        self._sounds = _joined(self._sound_of.values())
        self._seen = _seen_unbroken(track, takes)

    def plan(self, retakes: Sequence[tuple[int, range]]) -> Run:
        windows = [window for shot in self._shots for window in self._chain(shot)]
        if not windows:  # a lone frame that is an image still needs its sound
            windows = [self._window(self._shots[0], 0, Span(range(1), range(1, 1)))]
        windows += [window for number, frames in retakes for window in self._retake(number, frames)]
        return Run(
            self._opening,
            self._shots,
            self._length,
            self._lead,
            self._latents,
            self._audio_before(self._latents),
            tuple(windows),
            self._sounds,
        )

    def _chain(self, shot: int) -> Iterator[Window]:
        owned = self._owned[shot]
        capacity = self._capacity(shot, None, len(owned) + min(self._carry, owned.start))
        start, index = owned.start, 0
        while start < owned.stop:
            first = max(0, start - self._carry)
            join, stop = self._ends(start, first + capacity, owned.stop, capacity)
            yield self._window(shot, index, Span(range(first, stop), range(start, join)))
            start, index = join, index + 1

    def _capacity(self, index: int, retake: Retake | None, whole: int) -> int:
        """Latents in a window. Each chunk would say a voiced shot's line again, so one holds the `whole` if it can."""
        window = self._track.shots[index].window
        most = latent_of(MOST_WINDOW)
        if not window and whole <= most and self._has_voice(index, retake):
            return most
        return latent_of(window or self._track.window)

    def _has_voice(self, index: int, retake: Retake | None) -> bool:
        return self._caster.cast(self._track.shots[index], retake)[1].speaker is not None

    def _ends(self, start: int, limit: int, shot_end: int, capacity: int) -> tuple[int, int]:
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
        reaching = (join for join in joins if keyframe < max(0, join - self._carry) + capacity)
        join = min(reaching, default=joins[0])
        return join, join

    def _retake(self, number: int, frames: range) -> Iterator[Window]:
        """Windows of even length. Each is given its head, and the last its tail too.

        So is one that ends just before a keyframe, since the earlier take is already on its way there.
        """
        retake = self._track.retakes[number]
        fps = self._track.fps
        latents = video_latents_touching(frames.start / fps, frames.stop / fps, fps)
        first_shot = bisect_right(self._shots, latents.start, key=lambda shot: self._owned[shot].stop)
        for position in range(first_shot, len(self._shots)):
            shot = self._shots[position]
            owned = self._owned[shot]
            if owned.start >= latents.stop:
                break
            if retake.only == "sound" and shot in self._sound_of:
                continue
            start = max(latents.start, owned.start)
            length = min(latents.stop, owned.stop) - start
            whole = min(start + length + self._carry, self._latents) - max(0, start - self._carry)
            capacity = self._capacity(shot, retake, whole)
            tail = min(self._carry, max(1, (capacity - self._carry) // 2))
            head = min(self._carry, capacity - tail - 1)
            count = math.ceil(length / (capacity - head - tail))
            if whole <= capacity and self._has_voice(shot, retake):
                count = min(count, 1)  # At the timeline's ends there is no head or tail to leave room for.
            for part in range(count):
                begin, end = start + length * part // count, start + length * (part + 1) // count
                held = end == latents.stop or bool(self._keyframes_soon_after(end))
                seen = range(max(0, begin - head), min(end + tail if held else end, self._latents))
                window = self._window(shot, begin, Span(seen, range(begin, end)), retake)
                seed = window.seed if retake.seed is None else retake.seed
                yield self._of_one_modality(replace(window, seed=seed, retake_number=number), frames, latents)

    def _of_one_modality(self, window: Window, frames: range, latents: range) -> Window:
        """What is kept is not generated. Sound alone is redone by its own, finer latents at the retake's two ends."""
        video, audio = window.video, window.audio
        if window.only == "picture":
            return replace(window, audio=replace(audio, generated=audio.generated[:0]))
        if window.only != "sound":
            return window
        touched = audio_latents_touching(frames.start / self._track.fps, frames.stop / self._track.fps)
        is_first = video.generated.start == max(latents.start, self._owned[self._shots[0]].start)
        start = max(touched.start, audio.seen.start) if is_first else audio.generated.start
        stop = min(touched.stop, audio.seen.stop) if video.generated.stop == latents.stop else audio.generated.stop
        audio = replace(audio, generated=range(start, max(start, stop)))
        return replace(window, video=replace(video, generated=video.generated[:0]), audio=audio, keyframes=())

    def _window(self, index_of_shot: int, index: int, video: Span, retake: Retake | None = None) -> Window:
        track = self._track
        shot = track.shots[index_of_shot]
        audio = Span(
            range(self._audio_at(8 * video.seen.start), self._audio_before(video.seen.stop)),
            range(self._audio_before(video.generated.start), self._audio_before(video.generated.stop)),
        )
        # A start image is its first window's to deliver.
        opens = not retake and video.generated.start == self._owned[self._shots[0]].start
        first = self._lead if opens else self._frame_before(video.generated.start)
        guided = range(first, self._frame_before(video.generated.stop if retake else video.seen.stop))
        prompt, casting = self._caster.cast(shot, retake)
        return Window(
            shot=index_of_shot,
            index=index,
            prompt=prompt,
            seed=track.seed,
            video=video,
            audio=audio,
            frames=self._in_film(index_of_shot, range(first, self._frame_before(video.generated.stop))),
            keyframes=tuple(
                replace(keyframe, frame=keyframe.frame - 8 * video.seen.start)
                for keyframe in self._keyframes_in(guided)
            ),
            retake=retake is not None,
            take=shot.seed,
            negative_prompt=track.negative_prompt if shot.negative_prompt is None else shot.negative_prompt,
            sounds=self._window_sounds(index_of_shot, audio, retake is not None),
            driven=index_of_shot in self._sound_of,
            casting=casting,
            only=retake.only if retake else None,
        )

    def _shot_sound(self, index: int) -> Sound | None:
        """The sound changes where the prompt does, so that no window of one shot hears the next shot's."""
        track = self._track
        shot, take, owned = track.shots[index], self._takes[index], self._owned[index]
        first = 0 if index == self._shots[0] else self._audio_before(owned.start)
        latents = range(first, self._audio_before(owned.stop))
        if (file := shot.audio or track.audio) is None:
            return None
        offset = first - self._audio_at(take.origin) if shot.audio else first + self._audio_at(-take.offset)
        may_start_early = take.extent.head > 0 or (take.extent.at or 0) < 0
        return Sound(file, latents, offset, max(-offset, 0) if may_start_early else 0)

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
        return [keyframe.frame for keyframe in self._keyframes_in(range(first, first + self._run_up - 1))]

    def _keyframes_in(self, frames: range) -> Sequence[Keyframe]:
        first, stop = (
            bisect_left(self._keyframes, end, key=attrgetter("frame")) for end in (frames.start, frames.stop)
        )
        return self._keyframes[first:stop]

    def _frame_before(self, latent: int) -> int:
        """How many frames come before this latent's, where the lead counts as one block."""
        return min(max(8 * latent - 7, self._lead), self._length)

    def _in_film(self, shot: int, frames: range) -> range:
        seen, offset = self._seen[shot], self._takes[shot].offset
        return range(*(min(max(end - offset, seen.start), seen.stop) for end in (frames.start, frames.stop)))

    def _audio_before(self, latent: int) -> int:
        if latent in self._audio_ends:
            return self._audio_ends[latent]
        return max(1, self._audio_at(8 * latent - 7)) if latent else 0

    def _audio_covering(self, frames: int) -> int:
        """n audio latents decode to 4n - 3 hundredths of a second; the 1/100 more covers rounding to samples."""
        covering = math.ceil((frames / self._track.fps * 100 + 3 + Fraction(1, 100)) / 4)
        return max(covering, self._audio_at(8 * latent_of(frames - 1) + 1))

    def _audio_at(self, frame: int) -> int:
        return sample_of(frame, self._track.fps, AUDIO_LATENTS_PER_SECOND)


def _seen_unbroken(track: Track, takes: dict[int, Take]) -> dict[int, range]:
    """For each shot, the film's frames around it in which the timeline plays on with no cut and no jump."""
    seen: dict[int, range] = {}
    for _, group in groupby(enumerate(takes), lambda entry: (entry[1] - entry[0], takes[entry[1]].offset)):
        shots = [shot for _, shot in group]
        seen |= dict.fromkeys(shots, range(track.shots[shots[0]].start, track.shots[shots[-1]].end))
    return seen


def _joined(sounds: Iterable[Sound]) -> tuple[Sound, ...]:
    """Neighbouring shots under the track's soundtrack share one stretch of it."""
    joined: list[Sound] = []
    for sound in sounds:
        if joined and joined[-1].latents.stop == sound.latents.start and joined[-1].over(sound.latents) == sound:
            joined[-1] = sound.over(range(joined[-1].latents.start, sound.latents.stop))
        else:
            joined.append(sound)
    return tuple(joined)
