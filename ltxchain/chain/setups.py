"""How each stage of each window is run: the recipe's stage, as the window's cast and its kind of retake change it."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ltxchain import recipe
from ltxchain.chain.prompt_forms import as_read
from ltxchain.checkpoint.branches import Branches
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.media.voices import speech_in
from ltxchain.model.audio_codec import ENCODER_RATE
from ltxchain.track.casting import Casting
from ltxchain.track.track import Track
from ltxchain.track.windows import AUDIO_LATENTS_PER_SECOND, Window


class Sheet(NamedTuple):
    images: tuple[Path, ...]
    is_ready: bool  # whether its one image is a sheet already


class Voice(NamedTuple):
    path: Path
    samples: range  # that are used, at the encoder's rate

    @property
    def latents(self) -> int:
        return len(self.samples) * AUDIO_LATENTS_PER_SECOND // ENCODER_RATE + 1


@dataclass(frozen=True)
class Setup:
    stage: recipe.Stage
    branches: Branches  # the stage's, as files
    files: frozenset[TensorFile]  # of the weights that not every stage needs: its upsampler's and its own LoRAs'
    prompt: str  # as the model reads it
    negative_prompt: str | None  # None if no pass reads one. An empty one is a prompt like any other.
    passes: int  # through the transformer in each step
    sheet: Sheet | None
    voice: Voice | None
    frozen_audio: bool
    frozen_video: bool

    @property
    def prompts(self) -> list[str]:
        return [self.prompt] if self.negative_prompt is None else [self.prompt, self.negative_prompt]


def sheet_of(casting: Casting) -> Sheet | None:
    if casting.sheet:
        return Sheet((casting.sheet,), is_ready=True)
    images = dict.fromkeys(image for member in casting.pictured for image in member.images)
    return Sheet(tuple(images), is_ready=False) if images else None


class Setups:
    """Windows that differ only in their place share one."""

    def __init__(self, track: Track, chosen: recipe.Recipe, checkpoint: Checkpoint) -> None:
        self._track = track
        self._recipe = chosen
        self._checkpoint = checkpoint
        self._depth = checkpoint["transformer"].skeleton.config.num_layers
        self._made: dict[tuple[object, ...], Setup] = {}
        self._voice = cache(lambda path: Voice(path, speech_in(path, ENCODER_RATE)))

    def of(self, window: Window, stage: int) -> Setup:
        """Refuses a LoRA that is not known or does not fit."""
        kind = window.prompt, window.negative_prompt, window.casting, window.only, window.driven, stage
        if kind not in self._made:
            self._made[kind] = self._make(window, stage)
        return self._made[kind]

    def _make(self, window: Window, number: int) -> Setup:
        casting = window.casting
        voice = casting.speaker and casting.speaker.voice
        stage = self._stage(window, number)
        frozen_audio = window.driven or window.only == "picture"
        passes = stage.guidance_for(self._depth, frozen_audio).passes
        negative = window.negative_prompt
        if negative is None:
            negative = self._checkpoint.default_negative_prompt
        branches = self._checkpoint.branches.chosen(stage.branches, self._track.options)
        files = self._checkpoint.files_for([stage.upsampler] if stage.upsampler else [], stage.loras)
        return Setup(
            stage=stage,
            branches=branches,
            files=frozenset([*files, *(lora.file for lora in branches)]) - {*self._checkpoint.lora_files},
            prompt=as_read(window.prompt, casting, self._track.style),
            negative_prompt=negative if "negative" in passes else None,
            passes=len(passes),
            sheet=sheet_of(casting) if "sheet" in stage.branches else None,
            voice=self._voice(voice) if voice and "voice" in stage.branches else None,
            frozen_audio=frozen_audio,
            frozen_video=window.only == "sound",
        )

    def _stage(self, window: Window, number: int) -> recipe.Stage:
        casting = window.casting
        stage = self._recipe.stages[number]
        own_loras = dict.fromkeys(member.lora for member in casting.members if member.lora)
        stage = replace(stage, branches=(*stage.branches, *own_loras))
        if sheet_of(casting):
            (lora,) = self._checkpoint.branches.chosen(["sheet"], self._track.options)
            # A stage that has the one before as its reference can have no other, and sees the cast there.
            stage = recipe.with_sheet(
                stage, sees_it=number == 0 or (lora.serves_every_stage and not stage.sees_earlier)
            )
        if casting.speaker:
            identity = self._track.identity_guidance
            usual = recipe.IDENTITY_GUIDANCE[self._recipe.name]
            stage = recipe.with_voice(stage, is_first=number == 0, identity=usual if identity is None else identity)
        if window.only:
            stage = recipe.for_sound_only(stage) if window.only == "sound" else recipe.for_picture_only(stage)
        return stage
