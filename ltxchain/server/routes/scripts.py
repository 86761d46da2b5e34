"""Questions about a script, which are answered at once."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastapi import APIRouter, Response

from ltxchain.base.errors import InputError
from ltxchain.pipeline.recorded import record_to_pin, recorded_film
from ltxchain.script.text_editing import with_shot_keys
from ltxchain.script.writing import script_text
from ltxchain.server.answers import Answer
from ltxchain.server.routes.files import giving
from ltxchain.server.service import TheService
from ltxchain.server.shapes import CastSheetOf, Film
from ltxchain.server.tasks import DrawCastSheet, Price
from ltxchain.track.pinning import pins_for

router = APIRouter(prefix="/v1", tags=["scripts"])

# Prices take turns at their worker. Those that wait must not use up the threads of every other route.
_pricing = ThreadPoolExecutor(1, "prices")


@router.post("/check")
def check(film: Film, service: TheService) -> Answer:
    """The script as data and as TOML, and where its shots fall. Its mistakes are refused together."""
    reader = service.reader()
    with reader.reading():
        track = reader.question(film).track
        fields = reader.as_sent(track, film)
        toml = script_text(fields)
    facts = "name", "prompt", "caption", "start", "end", "join", "seed", "pinned"
    shots = [{"shot": n} | {fact: getattr(shot, fact) for fact in facts} for n, shot in enumerate(track.shots, 1)]
    return Answer(
        {
            "track": fields,
            "toml": toml,
            "frames": track.frames,
            "fps": float(track.fps),
            "size": track.size,
            "shots": shots,
            "media": list(reader.names.values()),
            "warnings": reader.warnings,
        }
    )


@router.post("/plan")
async def plan(film: Film, service: TheService) -> Answer:
    """What `ltxchain plan --json` prints. It does not wait for a render."""

    def price() -> Answer:
        reader = service.reader()
        with reader.reading():
            request = reader.question(film, needs_prompt=False)
        plan = service.ask(Price(request), reader)
        messages = {name: reader.mask(plan[name]) for name in ("problem", "notices", "savings")}
        return Answer(plan | messages | {"warnings": reader.warnings})

    return await asyncio.wrap_future(_pricing.submit(price))


@router.post("/cast-sheets", **giving("image/png"))
async def cast_sheet(asked: CastSheetOf, service: TheService) -> Response:
    """A shot's reference sheet, as the model will see it."""

    def draw() -> Response:
        reader = service.reader()
        with reader.reading():
            track = reader.track(asked)
        return Response(service.ask(DrawCastSheet(track, asked.shot), reader), media_type="image/png")

    return await asyncio.wrap_future(_pricing.submit(draw))


@router.post("/pin")
def pin(film: Film, service: TheService) -> Answer:
    """The keys that keep each shot's take, by its number from 1; and the text with them in it, if that was sent."""
    reader = service.reader()
    with reader.reading():
        request = reader.question(film)
        pins = pins_for(request.track, record_to_pin(request))
        text = film.text and with_shot_keys(film.text, request.track.script or Path("script.toml"), pins)
    seeds = {shot + 1: keys["seed"] for shot, keys in pins.items() if "seed" in keys}
    return Answer({"seeds": seeds, "pins": {shot + 1: keys for shot, keys in pins.items()}, "text": text})


@router.post("/record")
def record(film: Film, service: TheService) -> Answer:
    """The film as it was last finished in its work folder, and how many films there could be this one."""
    reader = service.reader()
    with reader.reading():
        request = reader.question(film)
        if request.work_folder is None:
            raise InputError("a record is kept in a work folder; give work or output", "work")
        return Answer(recorded_film(request)._asdict())
