"""The chain: each window is given what its stage's timeline holds around it, and extends or overlays that.

A stage sees only its own timeline, and a window's later stage starts from its earlier one. So the stages can be
rendered one after another, each over the whole film. Nothing here writes, and what has been found is passed in.
"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import torch

from ltxchain.chain.cast_media import CastMedia
from ltxchain.chain.inputs import Encode, Inputs
from ltxchain.chain.prompt_store import PromptStore
from ltxchain.chain.references import References
from ltxchain.chain.timeline import Timeline
from ltxchain.chain.window_task import WindowTask
from ltxchain.chain.workload import WindowId, Workload
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.model.window import Guide, Latents, WindowInputs
from ltxchain.track.windows import Window
from ltxchain.work.keys import Keys
from ltxchain.work.store import Store

Stored = Mapping[tuple[WindowId, int], str]  # the key of each stage of each window that the work folder holds


class Obstacle(StrEnum):
    """Why a window's key cannot be worked out yet."""

    NEW_PROMPT = "new prompt"
    NEW_MEDIA = "new picture or sound"
    NEW_WEIGHTS = "needs weights that are not downloaded yet"
    FOLLOWS_NEW = "depends on a new chunk"


@dataclass(frozen=True)
class Survey:
    """What the work folder holds of a film, and why it lacks the rest."""

    stored: Stored = field(default_factory=dict)
    obstacles: Mapping[WindowId, Obstacle] = field(default_factory=dict)

    def lacking(self, workload: Workload) -> dict[WindowId, list[int]]:
        """The stages that each window still needs, for those that need any."""
        return {
            place: stages
            for place, _ in workload.wanted_windows()
            if (stages := [stage for stage in workload.stages if (place, stage) not in self.stored])
        }


class Chain:
    def __init__(self, workload: Workload, store: Store, keys: Keys, embeds: ConnectorEmbeds | None = None) -> None:
        self.inputs = Inputs(workload, store, keys)
        self._cast = CastMedia(workload.geometry, self.inputs.files, store, keys)
        self.prompts = PromptStore(store, keys, embeds)
        self._references = None
        if factor := keys.checkpoint.reference_factor:
            self._references = References(workload.track, workload.film_geometry, factor, keys, store)
        self._workload = workload
        self._store = store
        self._keys = keys

    def survey(self, absent: Set[TensorFile] = frozenset()) -> Survey:
        """Of every stage, so that a draft knows which of its shots are finished.

        `absent` are files that only some stages need, and that have no fingerprint yet.
        """
        workload = self._workload
        stored: dict[tuple[WindowId, int], str] = {}
        obstacles: dict[WindowId, Obstacle] = {}
        for run, wanted in workload.wanted.items():
            for stage in range(workload.geometry.stages):
                opening = self.inputs.opening(workload.runs[run], stage)
                if opening and not self._store.has(opening):
                    obstacles |= dict.fromkeys(wanted - obstacles.keys(), Obstacle.NEW_MEDIA)
                    break
                if stage == 0 and self._may_be_format_1:
                    stored |= self._format_1(run, absent)
                timeline = self.opening(run, stage)
                for place, window in workload.windows_of(run):
                    if place in wanted and (place, stage) not in stored:
                        task = self.task(place, stage, timeline, stored, absent)
                        if isinstance(task, WindowTask) and self._store.has(task.key):
                            stored[place, stage] = task.key
                        elif isinstance(task, Obstacle):
                            obstacles.setdefault(place, task)
                    timeline.place(stored.get((place, stage)), window)
        return Survey(stored, obstacles)

    def missing_media(self, runs: Iterable[int]) -> list[Encode]:
        windows = [(self._workload.runs[place.run], window) for place, window in self._workload.wanted_windows(runs)]
        missing = self.inputs.missing(windows) + (self._references.missing(windows) if self._references else [])
        for stage in self._workload.stages:
            missing += self._cast.missing((self._workload.setup(window, stage) for _, window in windows), stage)
        return missing

    def opening(self, run: int, stage: int) -> Timeline:
        """A run's timeline before its first window: empty, but for the image or the footage that it starts from."""
        key = self.inputs.opening(self._workload.runs[run], stage)
        return Timeline(self._workload.runs[run], stage, self._store, key if key and self._store.has(key) else None)

    def timeline(self, run: int, stage: int, stored: Stored) -> Timeline:
        timeline = self.opening(run, stage)
        for place, window in self._workload.windows_of(run):
            timeline.place(stored.get((place, stage)), window)
        return timeline

    def task(
        self, place: WindowId, stage: int, timeline: Timeline, stored: Stored, absent: Set[TensorFile] = frozenset()
    ) -> WindowTask | Obstacle | None:
        """`timeline` holds the windows before this one. None if the window lacks its own stage before."""
        if stage and (place, stage - 1) not in stored:
            return None
        workload = self._workload
        window = workload.window(place)
        setup = workload.setup(window, stage)
        anchor = workload.anchor(place)
        if not all(map(self.prompts.has, setup.prompts)):
            return Obstacle.NEW_PROMPT
        if isinstance(inputs := self._inputs(place, stage, timeline), Obstacle):
            return inputs
        if anchor and (anchor, stage) not in stored:
            return Obstacle.FOLLOWS_NEW
        if setup.files & absent:
            return Obstacle.NEW_WEIGHTS

        earlier = self._result(stored[place, stage - 1], stage - 1) if stage else None
        pull = (self._store.get(stored[anchor, stage])[f"video.{stage}"], workload.track.drift) if anchor else None
        prompts = list(map(self.prompts.digest, setup.prompts))
        key = self._keys.window(window, stage, prompts, inputs, earlier, pull, setup.stage, setup.branches)
        return WindowTask(key, *place, window, stage, setup, inputs, earlier, pull, stage >= workload.film_stages[-1])

    def _inputs(self, place: WindowId, stage: int, timeline: Timeline) -> WindowInputs | Obstacle:
        workload = self._workload
        window = workload.window(place)
        setup = workload.setup(window, stage)
        images = [self.inputs.image(keyframe.image, stage) for keyframe in window.keyframes]
        sounds = [self.inputs.sound(sound) for sound in window.sounds]
        references: tuple[Guide, ...] | None = ()
        if self._references and setup.stage.references:
            references = self._references.guides(workload.runs[place.run], window)
        if not all(map(self._store.has, images)) or any(latents is None for latents in sounds) or references is None:
            return Obstacle.NEW_MEDIA
        if self._cast.missing([setup], stage):
            return Obstacle.NEW_MEDIA
        if not timeline.video.can_give(window.video) or not timeline.audio.can_give(window.audio):
            return Obstacle.FOLLOWS_NEW

        video, video_mask = timeline.video.given(window.video, (*workload.geometry.grids[stage], workload.channels[0]))
        audio, audio_mask = timeline.audio.given(window.audio, (workload.channels[1],))
        for sound, latents in zip(window.sounds, sounds, strict=True):
            assert latents is not None
            start = sound.latents.start - window.audio.seen.start
            audio[start : start + len(latents)] = latents
            audio_mask[start : start + len(latents)] = 0
        keyframes = tuple(
            Guide.keyframe(self._store.get(image)[f"video.{stage}"], keyframe.frame, keyframe.strength)
            for image, keyframe in zip(images, window.keyframes, strict=True)
        )
        slots = workload.slots(window, stage)
        keyframes += tuple(
            Guide.keyframe(timeline.video.slot(window.video.seen.start + frame // 8), frame, 1.0)
            for frame in slots.carried
        )
        if setup.sheet:
            references += (Guide.sheet(self._cast.sheet(setup.sheet, stage), len(video)),)
        return WindowInputs(
            video,
            video_mask,
            audio,
            audio_mask,
            fps=workload.recipe.position_fps(float(workload.track.fps)),
            guides=keyframes + references,
            frozen_audio=setup.frozen_audio,
            frozen_video=setup.frozen_video,
            voice=self._cast.voice(setup.voice) if setup.voice else None,
            slots=slots.new,
        )

    def _result(self, key: str, stage: int) -> Latents:
        """With its slots. Within the film's own stages, it is as it was before any pull against drift."""
        record = self._store.get(key)
        video = record.get(f"unpulled.{stage}", record[f"video.{stage}"])
        return Latents(torch.cat([video, record["slots"]]) if "slots" in record else video, record[f"audio.{stage}"])

    @cached_property
    def _may_be_format_1(self) -> bool:
        """Looking for such a record builds and hashes the inputs of every stage once more."""
        return self._keys.could_be_format_1 and self._store.manifest().may_hold_format_1

    def _format_1(self, run: int, absent: Set[TensorFile]) -> Stored:
        """Such a record holds all stages of a window, under a key of what all of them were given."""
        workload = self._workload
        timelines = [self.opening(run, stage) for stage in workload.film_stages]
        keys: dict[WindowId, str] = {}
        for place, window in workload.windows_of(run):
            anchor = workload.anchor(place)
            stages = [self._inputs(place, stage, timeline) for stage, timeline in enumerate(timelines)]
            ready = [inputs for inputs in stages if isinstance(inputs, WindowInputs)]
            is_plain = not window.only and not workload.setup(window, 0).branches  # That format knew no other kind.
            has_files = not workload.setup(window, workload.film_stages[-1]).files & absent
            is_ready = has_files and len(ready) == len(stages) and self.prompts.has(window.prompt)
            if is_plain and is_ready and (anchor is None or anchor in keys):
                given = [part for inputs in ready for part in _as_format_1(window, inputs)]
                pull = (keys[anchor], workload.track.drift) if anchor else None
                key = self._keys.format_1_window(window, self.prompts.digest(window.prompt), given, pull)
                if self._store.has(key):
                    keys[place] = key
            if not keys:  # every other window depends on the first
                break
            for timeline in timelines:
                timeline.place(keys.get(place), window)
        return {(place, stage): key for place, key in keys.items() for stage in range(len(timelines))}


def _as_format_1(window: Window, inputs: WindowInputs) -> tuple[object, ...]:
    """Keyframes were further frames of the video."""
    video = torch.cat([inputs.video, *(guide.latents for guide in inputs.guides)])
    mask = torch.cat([inputs.video_mask, torch.tensor([1 - keyframe.strength for keyframe in window.keyframes])])
    frames = tuple(keyframe.frame for keyframe in window.keyframes)
    return video, mask, inputs.audio, inputs.audio_mask, inputs.fps, frames, inputs.frozen_audio
