"""The HTTP API of which the page is a client."""

import asyncio
import mimetypes
import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse

from ltxchain.media.files import explaining_failure
from ltxchain.server.answers import Answer
from ltxchain.server.root import plain_name
from ltxchain.server.routes.status import open_session
from ltxchain.studio import media
from ltxchain.studio.edits import Edit
from ltxchain.studio.merging import new_id
from ltxchain.studio.orders import Order
from ltxchain.studio.starting import Start
from ltxchain.studio.studio import Studio

router = APIRouter(prefix="/api")
router.post("/session")(open_session)

_LOOK_SECONDS = 0.02
_WAIT_SECONDS = 20
_NEVER_CHANGES = {"Cache-Control": "private, max-age=31536000, immutable"}


async def _the_studio(request: Request) -> Studio:
    studio: Studio = request.app.state.studio
    return studio


TheStudio = Annotated[Studio, Depends(_the_studio)]


@router.get("/state")
async def state(studio: TheStudio, run: str = "", after: int = 0) -> Answer:
    """The parts that have changed since that version of that run. If there are none, it waits for a while."""
    feed = studio.feed
    deadline = time.monotonic() + _WAIT_SECONDS
    while (run, after) == (feed.run, feed.version) and time.monotonic() < deadline and not studio.closing.is_set():
        await asyncio.sleep(_LOOK_SECONDS)
    return Answer(feed.news(run, after), headers={"Cache-Control": "no-store"})


@router.post("/start")
def start(asked: Start, studio: TheStudio, run: str = "", after: int = 0) -> Answer:
    """Write a first script. Like each route that changes something, it answers as /state does."""
    studio.start(asked)
    return Answer(studio.feed.news(run, after))


@router.post("/edits")
def change(edit: Edit, studio: TheStudio, run: str = "", after: int = 0) -> Answer:
    studio.edit(edit)
    return Answer(studio.feed.news(run, after))


@router.post("/jobs")
def render(order: Order, studio: TheStudio, run: str = "", after: int = 0) -> Answer:
    studio.order(order)
    return Answer(studio.feed.news(run, after))


@router.post("/jobs/{id}/cancel")
def cancel(id: str, studio: TheStudio, run: str = "", after: int = 0) -> Answer:
    studio.jobs.cancel(id)
    return Answer(studio.feed.news(run, after))


@router.post("/prices")
def price(order: Order, studio: TheStudio) -> Answer:
    return Answer(studio.price(order))


@router.put("/media")
async def upload(name: str, request: Request, studio: TheStudio) -> Answer:
    """Keep a picture, a sound or a video beside the script. Gives its `kind`, and its `name` for the script."""
    name = plain_name(name).strip(". ")
    arrived = studio.folder.films / f"{new_id()}-{name}"
    try:
        with explaining_failure(studio.folder.path), arrived.open("xb") as file:
            async for data in request.stream():
                await asyncio.to_thread(file.write, data)
        kind = await asyncio.to_thread(media.kind_of, arrived, name)
        kept = await asyncio.to_thread(media.keep_upload, arrived, name, studio.folder.script)
    finally:
        with suppress(OSError):
            arrived.unlink()
    return Answer({"name": kept, "kind": kind})


@router.get("/files/{key}")
def download(key: str, studio: TheStudio) -> FileResponse:
    """Anything but sound and video is sent as plain bytes, so that no file can become a page of this site."""
    path = studio.file(key)
    kind = mimetypes.guess_type(path.name)[0] or ""
    return FileResponse(path, media_type=kind if kind.startswith(("video/", "audio/")) else "application/octet-stream")


@router.get("/files/{key}/picture")
def picture(key: str, studio: TheStudio, at: Annotated[float | None, Query(ge=0, le=10**6)] = None) -> Response:
    """Of an image, or of a video `at` so many seconds."""
    return Response(media.picture(studio.file(key), at), headers=_NEVER_CHANGES, media_type="image/jpeg")


@router.get("/files/{key}/peaks")
def peaks(key: str, studio: TheStudio) -> Response:
    """A byte for each 50th of a second."""
    return Response(media.peaks(studio.file(key)), headers=_NEVER_CHANGES, media_type="application/octet-stream")
