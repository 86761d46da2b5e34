"""Files by their hashes: sending them, fetching them, and looking into films."""

import asyncio
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi import Path as InPath
from fastapi.responses import FileResponse
from PIL import Image

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.json_forms import from_dict
from ltxchain.media.formats import FORMATS
from ltxchain.media.frames import read_frames
from ltxchain.media.objects import wav_bytes
from ltxchain.output.result import Video
from ltxchain.output.tags import info
from ltxchain.server.answers import Answer, Refusal
from ltxchain.server.file_store import SHA256
from ltxchain.server.root import plain_name
from ltxchain.server.service import Service, TheService
from ltxchain.server.shapes import KeptVideo, SoundRange

router = APIRouter(prefix="/v1", tags=["files"])

Hash = Annotated[str, InPath(pattern=SHA256)]

# Anything else is sent as plain bytes, so that no upload can become a page or a script of this site.
_TYPES = {suffix: kind.browser_type for suffix, kind in FORMATS.items()} | {
    ".mkv": "video/x-matroska",
    ".mov": "video/quicktime",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".webp": "image/webp",
    ".wav": "audio/wav",
    ".mp3": "audio/mpeg",
    ".m4a": "audio/mp4",
    ".flac": "audio/flac",
    ".ogg": "audio/ogg",
    ".vtt": "text/vtt",
}
_NEVER_CHANGES = {"Cache-Control": "private, max-age=31536000, immutable"}


def giving(media_type: str) -> dict[str, Any]:
    """Arguments for a route that does not answer in JSON."""
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.put("/files/{sha256}", openapi_extra={"requestBody": {"content": {"application/octet-stream": {"schema": {}}}}})
async def upload(
    sha256: Hash,
    request: Request,
    service: TheService,
    content_length: Annotated[int, Header(include_in_schema=False)] = 0,
) -> Answer:
    is_new = service.files.find(sha256) is None
    if is_new:
        await asyncio.to_thread(service.make_room, content_length)
    with service.files.arrival() as arrival:
        async for data in request.stream():
            await asyncio.to_thread(arrival.write, data)
        if arrival.sha256 != sha256:
            raise InputError(f"The upload's SHA-256 is {arrival.sha256}, and not the one given. Send it again.")
        if is_new:
            await asyncio.to_thread(service.make_room, arrival.size)
            await asyncio.to_thread(service.files.keep, arrival)
    return Answer({"sha256": sha256, "bytes": arrival.size})


@router.head("/files/{sha256}", response_class=Response)
def has(sha256: Hash, service: TheService) -> Response:
    return Response(headers={"Content-Length": str(found(service, sha256).stat().st_size)})


@router.get("/files/{sha256}/as/{name}", **giving("*/*"))
def download(sha256: Hash, name: str, service: TheService) -> FileResponse:
    """With ranges. The name gives the type."""
    name = plain_name(name)
    kind = _TYPES.get(Path(name).suffix.lower()) or "application/octet-stream"
    return FileResponse(
        found(service, sha256), 200, _NEVER_CHANGES, kind, filename=name, content_disposition_type="inline"
    )


@router.get("/files/{sha256}/frames/{frame}", **giving("image/*"))
def frame(
    sha256: Hash,
    frame: Annotated[int, InPath(ge=0, le=10**7)],
    service: TheService,
    width: Annotated[int | None, Query(ge=1, le=8192, description="The most that is wanted.")] = None,
    format: Literal["png", "jpeg"] = "png",
) -> Response:
    """One frame of a film, counted from 0."""
    with _opened(service, sha256) as path:
        image = Image.fromarray(read_frames(path, [frame])[0])
    image.thumbnail((width or image.width, image.height))
    return picture(image, format)


@router.get("/files/{sha256}/info")
def how_made(sha256: Hash, service: TheService) -> Answer:
    """What `ltxchain info --json` prints."""
    with _opened(service, sha256) as path:
        return Answer(info(path).to_dict())


@router.post("/sheets", **giving("image/png"))
def sheet(asked: KeptVideo, service: TheService) -> Response:
    """A film's contact sheet."""
    with kept_video(service, asked) as video:
        return picture(video.sheet(), "png")


@router.post("/sounds", **giving("audio/wav"))
def sound(asked: SoundRange, service: TheService) -> Response:
    """The sound of a film's frames from `start` up to `stop`, as 32-bit floats."""
    start, stop = asked.start or 0, asked.video.frames if asked.stop is None else asked.stop
    most = service.settings.limits.sound_seconds
    if (
        isinstance(start, int)
        and isinstance(stop, int)
        and min(stop, asked.video.frames) - start > most * asked.video.fps
    ):
        raise Refusal(413, f"One answer holds at most {most} s of sound. Ask for it in parts.")
    with kept_video(service, asked) as video:
        return Response(wav_bytes((video.read_sound(start, stop), video.sample_rate)), media_type="audio/wav")


def found(service: Service, sha256: str) -> Path:
    if (path := service.files.find(sha256)) is None:
        raise Refusal(404, f"The server has no file with the hash {sha256}. Upload it, or render it again.")
    return path


def picture(image: Image.Image, format: str) -> Response:
    data = io.BytesIO()
    image.save(data, format)
    return Response(data.getvalue(), headers=_NEVER_CHANGES, media_type=f"image/{format}")


@contextmanager
def kept_video(service: Service, asked: KeptVideo) -> Iterator[Video]:
    """Its rows come from the client, and may have any shape."""
    with _opened(service, asked.sha256) as path:
        try:
            yield from_dict(Video, asked.video.model_dump() | {"path": str(path)})
        except LtxchainError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError):
            raise InputError("video must be the `video` of a job's result, as it was given", "video") from None


@contextmanager
def _opened(service: Service, sha256: str) -> Iterator[Path]:
    path = found(service, sha256)
    mask = service.mask()
    mask.show(path, sha256[:12])
    try:
        yield path
    except LtxchainError as error:
        raise mask.error(error) from None
