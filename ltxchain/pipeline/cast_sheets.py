"""A shot's reference sheet as a picture, to look at before a render."""

from pathlib import Path

import numpy as np
from PIL import Image

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.chain.cast_media import sheet_pixels, sheet_size
from ltxchain.chain.recipe_choice import recipe_for
from ltxchain.chain.setups import sheet_of
from ltxchain.destinations import refuse_clashes
from ltxchain.media.sheet import check_sheet_path, save_sheet
from ltxchain.pipeline.model import Model
from ltxchain.request import Request
from ltxchain.track.casting import shot_casting
from ltxchain.track.names import describe_shot, select_shots
from ltxchain.track.track import Track
from ltxchain.track.windows import Geometry


def save_cast_sheet(model: Model, track: Track, shot: str | int, output: Path) -> Path:
    """Just as the shot's first stage sees it, so at that stage's size."""
    output = check_sheet_path(output)
    refuse_clashes([Request(track)], [("output", output)])
    index, *others = select_shots(track, shot, "shot")
    if others:
        raise InputError(f"shot must name one shot, and {quote(shot)} names {1 + len(others)}", "shot")
    _, casting = shot_casting(track, index)
    if (sheet := sheet_of(casting)) is None:
        raise InputError(
            f"{describe_shot(track, index)} has no sheet. A generated shot has one if its prompt names a member who "
            "has images, or if it has the key sheet, unless it follows a reference video.",
            "shot",
        )
    checkpoint = model.checkpoint
    checkpoint.refuse_other(track.options)
    shrinks = recipe_for(track, checkpoint).for_track(track.stages).shrinks
    geometry = Geometry(track.size or checkpoint.default_size, shrinks, checkpoint.reference_factor or 1)
    pixels = sheet_pixels(sheet, sheet_size(geometry, 0))
    return save_sheet(Image.fromarray(pixels.round().astype(np.uint8)), output)
