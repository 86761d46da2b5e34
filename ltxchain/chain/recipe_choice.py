"""The recipe that a model and a track call for, and the keys of a track that the model cannot honour."""

from ltxchain.base.errors import InputError, Place
from ltxchain.base.remedies import setting
from ltxchain.chain.references import check_references
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.recipe import Recipe, guided, with_references
from ltxchain.track.track import Track

_GUIDED_KEYS = "steps", "guidance", "negative_prompt"


def recipe_for(track: Track, checkpoint: Checkpoint) -> Recipe:
    if checkpoint.guided:
        depth = checkpoint["transformer"].skeleton.config.num_layers
        recipe = guided(track.steps, track.guidance, **track.scales.given, depth=depth)
    else:
        _refuse_guidance(track, checkpoint.family.name)
        recipe = checkpoint.family.recipe
    has_ic_lora = checkpoint.reference_factor is not None
    check_references(track, has_ic_lora)
    return (with_references(recipe) if has_ic_lora else recipe).for_track(track.stages)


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
