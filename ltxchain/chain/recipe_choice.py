"""The recipe that a model and a track call for, and the keys of a track that the model cannot honour."""

from ltxchain.base.errors import InputError, Place
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import setting
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.media.reference import reference_frames
from ltxchain.recipe import Recipe, detailed, guided, with_references
from ltxchain.script.values import MOST_PIXELS
from ltxchain.track.track import Track

_GUIDED_KEYS = "steps", "guidance", "negative_prompt"


def recipe_for(track: Track, checkpoint: Checkpoint) -> Recipe:
    """The model's own two stages."""
    if checkpoint.guided:
        depth = checkpoint["transformer"].skeleton.config.num_layers
        recipe = guided(track.steps, track.guidance, **track.scales.given, depth=depth)
    else:
        _refuse_guidance(track, checkpoint.family.name)
        recipe = checkpoint.family.recipe
    has_ic_lora = checkpoint.reference_factor is not None
    _check_references(track, has_ic_lora)
    return with_references(recipe) if has_ic_lora else recipe


def as_asked(recipe: Recipe, track: Track, is_detailed: bool, upscale: int) -> Recipe:
    """From the model's own recipe."""
    if is_detailed and track.stages == 1:
        raise InputError(
            "The detailed recipe adds its detail in stage 2, and this track has stages = 1. Leave out one or the "
            "other.",
            "recipe",
        )
    return (detailed(recipe) if is_detailed else recipe).for_track(track.stages, upscale)


def refuse_too_large(size: tuple[int, int], upscale: int) -> None:
    width, height = (side * upscale for side in size)
    if max(width, height) > MOST_PIXELS:
        raise InputError(
            f"upscale would make this film {width}x{height}, and a side may have at most {MOST_PIXELS:,} pixels. "
            "Leave it out, or give the film a smaller size.",
            "upscale",
        )


def _check_references(track: Track, has_ic_lora: bool) -> None:
    """Refuse references and an IC-LoRA that lack each other, and a reference that ends before its shot."""
    rows = enumerate(zip(track.shots, track.takes, strict=True), 1)
    shots = [(row, shot.reference, take.length) for row, (shot, take) in rows if take and shot.reference]
    if has_ic_lora and not shots:
        raise InputError(
            "An IC-LoRA makes the picture follow a reference video, but no shot has a reference. "
            "Give a shot a reference, or leave out the IC-LoRA.",
            "ic_lora",
        )
    for row, path, needed in shots:
        problem: str
        if not has_ic_lora:
            problem = (
                "a reference has no effect without an IC-LoRA that was trained for its kind of video; "
                "give one as " + setting("ic_lora") + ", or remove the reference"
            )
        elif (frames := reference_frames(path, track.fps)) < needed:
            problem = (
                f"the reference {quote(path)} lasts {float(frames / track.fps):.2f} s ({frames} frames at "
                f"{float(track.fps):g} fps), but the shot lasts {float(needed / track.fps):.2f} s ({needed} frames); "
                "shorten the shot, or use a longer reference"
            )
        else:
            continue
        raise InputError(
            f"Shot {row}: " + problem + ".", "reference", place=Place("shot", row, "reference"), problem=problem
        )


def _refuse_guidance(track: Track, family: str) -> None:
    places = [Place(None, None, key) for key in _GUIDED_KEYS if getattr(track, key) is not None]
    if track.scales.given:
        places.append(Place(None, None, "scales"))
    for number, shot in enumerate(track.shots, 1):
        if shot.negative_prompt is not None:
            places.append(Place("shot", number, "negative_prompt"))
    for place in places:
        problem = (
            f"{place.key} needs guidance, and this model is distilled: it takes a fixed few steps with none. Leave it "
            "out, use "
            + setting("model", f"{family}-dev")
            + ", or give "
            + setting("recipe", "guided")
            + " if your file is a dev checkpoint."
        )
        message = f"shot {place.row}: " + problem if place.table else problem
        raise InputError(message, place.key, place=place, problem=problem)
