"""The chain: each window is given what its stage's timeline holds around it, and extends or overlays that.

A stage sees only its own timeline, and a window's later stage starts from its earlier one. So the stages can be
rendered one after another, each over the whole film.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch

from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.model.window import Guide, Latents, WindowInputs
from ltxchain.render.inputs import Encode, Inputs
from ltxchain.render.keys import Keys
from ltxchain.render.prompt_store import PromptStore
from ltxchain.render.references import References
from ltxchain.render.store import Store
from ltxchain.render.timeline import Timeline
from ltxchain.render.window_task import WindowTask
from ltxchain.render.workload import WindowId, Workload
from ltxchain.track.windows import Window

# Why the store cannot hold a window.
NEW_PROMPT = "new prompt"
NEW_MEDIA = "new picture or sound"
FOLLOWS_NEW = "depends on a new chunk"


@dataclass(frozen=True)
class Chunk:
    """A window of a finished render."""

    window: Window
    reused_stages: int
    reused: bool  # in every stage


class Chain:
    def __init__(self, workload: Workload, store: Store, keys: Keys, embeds: ConnectorEmbeds | None = None) -> None:
        self.keys = keys
        self.inputs = Inputs(workload.track, workload.runs, store, keys)
        self.prompts = PromptStore(store, keys, embeds)
        self._references = None
        if factor := keys.checkpoint.reference_factor:
            self._references = References(workload.track, workload.geometry, factor, keys.video_codec, store)
        self.obstacles: dict[WindowId, str] = {}  # what kept a window's key from being worked out
        self._workload = workload
        self._store = store
        self._found: list[dict[WindowId, str]] = [{} for _ in workload.recipe.stages]  # keys in the store, by stage

    def missing_media(self, runs: Iterable[int]) -> list[Encode]:
        windows = [(self._workload.runs[place.run], window) for place, window in self._workload.wanted_windows(runs)]
        return self.inputs.missing(windows) + (self._references.missing(windows) if self._references else [])

    def missing(self, runs: Iterable[int], stage: int) -> Iterator[WindowTask]:
        """The windows that the store lacks, in order. Those that depend on one follow only if it is then stored."""
        for run in runs:
            opening = self.inputs.opening(self._workload.runs[run])
            if opening and not self._store.has(opening):
                self.obstacles |= dict.fromkeys(self._workload.wanted[run], NEW_MEDIA)
                continue
            if stage == 0 and self.keys.could_be_format_1:
                self._find_format_1(run)
            timeline = Timeline(self._workload.runs[run], stage, self._store, opening)
            for place, window in self._workload.windows_of(run):
                is_needed = place in self._workload.wanted[run] and place not in self._found[stage]
                if is_needed and (task := self._task(place, stage, timeline)):
                    if not self._store.has(task.key):
                        yield task
                    if self._store.has(task.key):
                        self._found[stage][place] = task.key
                timeline.place(self._found[stage].get(place), window)

    def find_stored(self) -> None:
        """Look up all that the store holds of the film, and render nothing."""
        for stage in self._workload.stages:
            for _ in self.missing(self._workload.wanted, stage):
                pass

    def stored_stages(self, place: WindowId) -> int:
        """Of those that are to be rendered, and as far as has been looked."""
        return sum(place in self._found[stage] for stage in self._workload.stages)

    def timeline(self, run: int, stage: int) -> Timeline:
        """With what has been found so far."""
        opening = self.inputs.opening(self._workload.runs[run])
        stored = opening if opening and self._store.has(opening) else None
        timeline = Timeline(self._workload.runs[run], stage, self._store, stored)
        for place, window in self._workload.windows_of(run):
            timeline.place(self._found[stage].get(place), window)
        return timeline

    def _task(self, place: WindowId, stage: int, timeline: Timeline) -> WindowTask | None:
        """None while something that the window depends on is not in the store."""
        if stage and place not in self._found[stage - 1]:
            return None
        workload = self._workload
        window = workload.window(place)
        negative = workload.negative_prompt(window, stage)
        prompts = [window.prompt] if negative is None else [window.prompt, negative]
        anchor = workload.anchor(place)
        if not all(map(self.prompts.has, prompts)):
            self.obstacles[place] = NEW_PROMPT
            return None
        if (inputs := self._inputs(place, stage, timeline)) is None:
            return None
        if anchor and anchor not in self._found[stage]:
            self.obstacles.setdefault(place, FOLLOWS_NEW)
            return None

        earlier = self._start_of(place, stage) if stage else None
        pull = (self._store.get(self._found[stage][anchor])[f"video.{stage}"], workload.track.drift) if anchor else None
        key = self.keys.window(window, stage, list(map(self.prompts.digest, prompts)), inputs, earlier, pull)
        is_last_stage = stage == len(workload.recipe.stages) - 1
        return WindowTask(key, *place, window, stage, negative, inputs, earlier, pull, is_last_stage)

    def _inputs(self, place: WindowId, stage: int, timeline: Timeline) -> WindowInputs | None:
        workload = self._workload
        window = workload.window(place)
        images = [self.inputs.image(keyframe.image) for keyframe in window.keyframes]
        sounds = [self.inputs.sound(sound) for sound in window.sounds]
        references: tuple[Guide, ...] | None = ()
        if self._references and workload.recipe.stages[stage].references:
            references = self._references.guides(workload.runs[place.run], window)
        if not all(map(self._store.has, images)) or any(latents is None for latents in sounds) or references is None:
            self.obstacles[place] = NEW_MEDIA
            return None
        if not timeline.video.can_give(window.video) or not timeline.audio.can_give(window.audio):
            self.obstacles.setdefault(place, FOLLOWS_NEW)
            return None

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
        fps = float(workload.track.fps)
        return WindowInputs(video, video_mask, audio, audio_mask, fps, keyframes + references, window.driven)

    def _start_of(self, place: WindowId, stage: int) -> Latents:
        """The result of the window's stage before, as it was before any pull against drift."""
        record = self._store.get(self._found[stage - 1][place])
        return Latents(record.get(f"unpulled.{stage - 1}", record[f"video.{stage - 1}"]), record[f"audio.{stage - 1}"])

    def _find_format_1(self, run: int) -> None:
        """Such a record holds all stages of a window, under a key of what all of them were given."""
        workload = self._workload
        opening = self.inputs.opening(workload.runs[run])
        timelines = [Timeline(workload.runs[run], stage, self._store, opening) for stage in range(len(self._found))]
        keys: dict[WindowId, str] = {}
        for place, window in workload.windows_of(run):
            anchor = workload.anchor(place)
            stages = [self._inputs(place, stage, timeline) for stage, timeline in enumerate(timelines)]
            if all(stages) and self.prompts.has(window.prompt) and (anchor is None or anchor in keys):
                given = [part for inputs in stages if inputs for part in _as_format_1(window, inputs)]
                pull = (keys[anchor], workload.track.drift) if anchor else None
                key = self.keys.format_1_window(window, self.prompts.digest(window.prompt), given, pull)
                if self._store.has(key):
                    keys[place] = key
            self.obstacles.pop(place, None)
            if not keys:  # every other window depends on the first
                return
            for timeline in timelines:
                timeline.place(keys.get(place), window)
        for found in self._found:
            found |= keys


def _as_format_1(window: Window, inputs: WindowInputs) -> tuple[object, ...]:
    """Keyframes were further frames of the video."""
    video = torch.cat([inputs.video, *(guide.latents for guide in inputs.guides)])
    mask = torch.cat([inputs.video_mask, torch.tensor([1 - keyframe.strength for keyframe in window.keyframes])])
    frames = tuple(keyframe.frame for keyframe in window.keyframes)
    return video, mask, inputs.audio, inputs.audio_mask, inputs.fps, frames, inputs.frozen_audio
