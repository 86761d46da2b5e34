"""What the page may ask to be rendered, and the requests that each order stands for."""

from itertools import count, islice
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ltxchain.base.errors import InputError
from ltxchain.destinations import FormatName, ready_to_render
from ltxchain.options import DecoderName, RecipeName
from ltxchain.request import Request
from ltxchain.server.answers import Refusal
from ltxchain.server.shapes import Body
from ltxchain.studio.reading import Reading
from ltxchain.studio.shelf import Shelf
from ltxchain.track.pinning import seeds_in_use
from ltxchain.track.track import Track


class FilmOrder(Body):
    kind: Literal["draft", "final"]


class TakesOrder(Body):
    kind: Literal["takes"]
    shot: str
    n: int = Field(3, ge=1, le=8)
    draft: bool = False


class DeliveryOrder(Body):
    kind: Literal["deliver"]
    format: FormatName = "mp4"
    upscale: Literal[1, 2] = 1
    decoder: DecoderName | None = None
    recipe: RecipeName | None = None
    clips: bool = False


Order = Annotated[FilmOrder | TakesOrder | DeliveryOrder, Field(discriminator="kind")]


def film_request(track: Track, script: Path, draft: bool) -> Request:
    """The paths only tell the server which film it is. Nothing is written there."""
    return Request.of(track, script.with_suffix(".mp4"), draft=draft, preview=script.parent)


def requests_for(order: Order, reading: Reading, shelf: Shelf) -> list[Request]:
    track, script = reading.track, reading.script
    if track is None:
        raise InputError("The script has mistakes. Mend them, and ask again.")
    match order:
        case FilmOrder():
            return [film_request(track, script, order.kind == "draft")]
        case TakesOrder():
            return _takes(order, reading, track, shelf)
    clips = script.with_name(f"{script.stem}-clips") if order.clips else None
    finish = order.model_dump(include={"upscale", "decoder", "recipe"})
    output = shelf.place_for_delivery(f".{order.format}", reading.media.values())
    return ready_to_render([Request.of(track, output, clips=clips, **finish)])


def _takes(order: TakesOrder, reading: Reading, track: Track, shelf: Shelf) -> list[Request]:
    """The first is the take in the film, so that it can be compared, and chosen again."""
    if order.shot not in reading.ids:
        raise Refusal(409, "That shot is no longer in the script.", "gone")
    index = reading.ids.index(order.shot)
    shot = track.shots[index]
    if not shot.is_generated:
        raise InputError("This shot is shown and not generated, so it has no takes.", "shot")
    tried = [take.seed for take in shelf.takes if take.stretch.shot == order.shot and take.seed != shot.seed]
    used = seeds_in_use(track, shelf.record)
    seeds = islice((seed for seed in count(max(tried, default=-1) + 1) if seed not in used), order.n)
    asked = Request.of(track, draft=order.draft)
    return [asked.for_take(index, seed, reading.script.with_name(f"take-{seed}.mp4")) for seed in (shot.seed, *seeds)]
