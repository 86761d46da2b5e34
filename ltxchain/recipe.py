"""Recipes: the stages that a window goes through, and how each is sampled. docs/guidance.md has the formulas."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

from ltxchain.base.errors import InputError

# A LoRA that runs beside the weights: "sheet", "voice" or "detail", or the file and the strength of a member's own.
Branch = str | tuple[str, float]


@dataclass(frozen=True)
class ModalityScales:
    """How far one modality is pushed away from each of the other passes. The defaults do nothing."""

    cfg: float = 1.0
    stg: float = 0.0
    modality: float = 1.0
    rescale: float = 0.0

    @property
    def weights(self) -> dict[str, float]:
        """By the name of the pass."""
        return {"negative": self.cfg - 1, "perturbed": self.stg, "isolated": self.modality - 1}


@dataclass(frozen=True)
class Guidance:
    video: ModalityScales = ModalityScales()
    audio: ModalityScales = ModalityScales()
    stg_blocks: tuple[int, ...] = ()  # from 0
    identity: float = 0.0  # how far the sound is pushed away from a pass that does not hear the voice

    @property
    def passes(self) -> tuple[str, ...]:
        """The positive pass, then each of the others that has a weight."""
        weighted = [name for name, weight in self.video.weights.items() if weight or self.audio.weights[name]]
        if self.identity:
            weighted.append("voiceless")
        return "positive", *(name for name in weighted if name != "perturbed" or self.stg_blocks)


@dataclass(frozen=True)
class Stage:
    shrink: int  # the film's generated width and height are divided by this
    sigmas: tuple[float, ...]
    upsampler: str | None = None  # the component that brings the stage before to this one's size
    ancestral: bool = False
    guidance: Guidance | None = None
    loras: tuple[str, ...] = ()  # "distilled" and "reference", which are added to the user's own
    references: bool = False
    refines_audio: bool = True  # if not, the previous stage's audio is frozen and is also the result
    branches: tuple[Branch, ...] = ()
    slots: bool = False  # whether it generates single frames beside the video, which hold finer detail
    sees_earlier: bool = False  # whether the window's previous stage is its reference
    drops_audio: bool = False  # whether the audio is refined only for the picture's sake, and the earlier is the result

    @property
    def steps(self) -> int:
        return len(self.sigmas) - 1

    def guidance_for(self, depth: int, frozen_audio: bool = False) -> Guidance:
        """What of the guidance has an effect, in a transformer of `depth` blocks."""
        guidance = self.guidance or Guidance()
        audio = ModalityScales() if frozen_audio else guidance.audio
        blocks = tuple(block for block in guidance.stg_blocks if block < depth)
        identity = 0.0 if frozen_audio else guidance.identity
        if blocks and (guidance.video.stg or audio.stg):
            return Guidance(guidance.video, audio, blocks, identity)
        return Guidance(replace(guidance.video, stg=0.0), replace(audio, stg=0.0), identity=identity)

    @property
    def identity(self) -> str:
        """For stored keys. Work folders outlive releases, so a new field must add nothing at its default.

        The upsampler and the branches count there by their weights.
        """
        words = [f"shrink={self.shrink}", f"sigmas={_listed(self.sigmas)}"]
        if self.ancestral:
            words.append("ancestral")
        if self.guidance:
            words.append(f"video={_listed(astuple(self.guidance.video))}")
            words.append(f"audio={_listed(astuple(self.guidance.audio))}")
            words.append(f"stg_blocks={','.join(map(str, self.guidance.stg_blocks))}")
            if self.guidance.identity:
                words.append(f"identity={float(self.guidance.identity)!r}")
        if self.loras:
            words.append(f"loras={','.join(self.loras)}")
        if self.references:
            words.append("references")
        if not self.refines_audio:
            words.append("keeps_audio")
        words += [name for name in ("slots", "sees_earlier", "drops_audio") if getattr(self, name)]
        return " ".join(words)


@dataclass(frozen=True)
class Recipe:
    name: str  # "distilled", "guided" or "detailed"
    stages: tuple[Stage, ...]
    upscale: int = 1  # At 2, the last stage enlarges the finished film.

    @property
    def film_stages(self) -> tuple[Stage, ...]:
        """Those that make the film at its own size. An upscale leaves them as they are, so that it can reuse them."""
        return self.stages[:-1] if self.upscale > 1 else self.stages

    @property
    def film_shrinks(self) -> tuple[int, ...]:
        return tuple(stage.shrink for stage in self.film_stages)

    @property
    def shrinks(self) -> tuple[int, ...]:
        """What each stage divides the last one's sides by."""
        enlarged = tuple(shrink * self.upscale for shrink in self.film_shrinks)
        return (*enlarged, 1) if self.upscale > 1 else enlarged

    def position_fps(self, fps: float) -> float:
        """The rate at which the model is told that the frames pass. Lightricks' DFR takes any above 30 for 60."""
        return 60.0 if self.name == "detailed" and fps > 30 else fps

    def for_track(self, stages: int, upscale: int = 1) -> "Recipe":
        """From a model's two stages. A track of one runs the first at full size, and an upscale repeats the second."""
        first, second = self.stages
        own = (replace(first, shrink=1),) if stages == 1 else (first, second)
        return Recipe(self.name, (*own, second) if upscale > 1 else own, upscale)


_REFINING_SIGMAS = (0.909375, 0.725, 0.421875, 0.0)
DISTILLED = Recipe(
    "distilled",
    (Stage(2, (1.0, 0.99375, 0.9875, 0.98125, 0.975, *_REFINING_SIGMAS)), Stage(1, _REFINING_SIGMAS, "upsampler")),
)
ANCESTRAL = Recipe("distilled", tuple(replace(stage, ancestral=True) for stage in DISTILLED.stages))  # LTX-2.5's

# ID-LoRA's own scale is for the dev model. Its users find that a distilled one takes 0.5 to 1.
IDENTITY_GUIDANCE = {"guided": 3.0, "distilled": 0.75, "detailed": 0.75}

OFFICIAL_STEPS = 30
OFFICIAL_GUIDANCE = Guidance(ModalityScales(3.0, 1.0, 3.0, 0.7), ModalityScales(7.0, 1.0, 3.0, 0.7), (28,))


def guided(
    steps: int | None = None,
    guidance: float | None = None,
    *,
    audio_guidance: float | None = None,
    stg: float | None = None,
    audio_stg: float | None = None,
    modality: float | None = None,
    audio_modality: float | None = None,
    rescale: float | None = None,
    audio_rescale: float | None = None,
    stg_blocks: Sequence[int] | None = None,
    depth: int | None = None,
) -> Recipe:
    """The dev models' recipe, where None is Lightricks' value. `stg_blocks` is checked against `depth` blocks."""
    if depth is not None and stg_blocks and max(stg_blocks) >= depth:
        raise InputError(
            f"stg_blocks names block {max(stg_blocks)}, but this model's blocks are 0 to {depth - 1}. "
            "Choose among those.",
            "stg_blocks",
        )
    scales = Guidance(
        _overridden(OFFICIAL_GUIDANCE.video, cfg=guidance, stg=stg, modality=modality, rescale=rescale),
        _overridden(
            OFFICIAL_GUIDANCE.audio, cfg=audio_guidance, stg=audio_stg, modality=audio_modality, rescale=audio_rescale
        ),
        OFFICIAL_GUIDANCE.stg_blocks if stg_blocks is None else tuple(sorted(set(stg_blocks))),
    )
    first = Stage(2, guided_sigmas(OFFICIAL_STEPS if steps is None else steps), guidance=scales)
    return Recipe("guided", (first, Stage(1, _REFINING_SIGMAS, "upsampler", loras=("distilled",), refines_audio=False)))


def guided_sigmas(steps: int, tokens: int = 4096) -> tuple[float, ...]:
    """From 1 down to 0.1, and then 0. Lightricks shifts the schedule as for 4096 tokens at every size."""
    if steps < 2:
        raise InputError(f"Guided sampling needs at least 2 steps, not {steps}.", "steps")
    shift = math.exp(0.95 + 1.1 * (tokens - 1024) / 3072)
    gone = [1 - shift / (shift + step / (steps - step)) for step in range(steps)]
    # The rounding keeps a platform's last bit out of stored keys.
    return *(round(1 - 0.9 * share / gone[-1], 9) for share in gone), 0.0


def with_references(recipe: Recipe) -> Recipe:
    """The first stage sees the references, through the IC-LoRA. Every step is plain Euler, on LTX-2.5 too."""
    first, *rest = (replace(stage, ancestral=False) for stage in recipe.stages)
    return replace(recipe, stages=(replace(first, references=True, loras=(*first.loras, "reference")), *rest))


def detailed(distilled: Recipe) -> Recipe:
    """Lightricks' DFR. Both stages have slots, and the second looks at the first through the detail LoRA."""
    first, second = (replace(stage, slots=True) for stage in distilled.stages)
    return Recipe("detailed", (first, replace(second, branches=("detail",), sees_earlier=True, drops_audio=True)))


def with_sheet(stage: Stage, sees_it: bool) -> Stage:
    """Any stage of a window that has a sheet takes plain steps, whether or not it sees the sheet."""
    return replace(stage, ancestral=False, branches=(*stage.branches, "sheet") if sees_it else stage.branches)


def with_voice(stage: Stage, is_first: bool, identity: float) -> Stage:
    """Only the first stage hears a voice, so the later ones must leave its sound alone."""
    if not is_first:
        return replace(stage, ancestral=False, refines_audio=False)
    guidance = replace(stage.guidance or Guidance(), identity=identity) if identity else stage.guidance
    return replace(stage, ancestral=False, guidance=guidance, branches=(*stage.branches, "voice"))


def for_sound_only(stage: Stage) -> Stage:
    """Beside a frozen picture. A stage that would not change the sound then has nothing to do."""
    if stage.drops_audio or not stage.refines_audio:
        return Stage(stage.shrink, (0.0,), loras=stage.loras, refines_audio=False)
    guidance = stage.guidance and replace(stage.guidance, video=ModalityScales())
    return replace(stage, ancestral=False, guidance=guidance, references=False, slots=False)


def for_picture_only(stage: Stage) -> Stage:
    return replace(stage, ancestral=False)


def _overridden(scales: ModalityScales, **chosen: float | None) -> ModalityScales:
    return replace(scales, **{name: float(value) for name, value in chosen.items() if value is not None})


def _listed(numbers: Sequence[float]) -> str:
    return ",".join(repr(float(number)) for number in numbers)
