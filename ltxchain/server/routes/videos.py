"""OpenAI's video API, for clients that speak it. Each video is a job of one shot."""

import asyncio
import base64
import io
import json
from typing import IO, Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse
from PIL import Image
from pydantic import BaseModel
from starlette.datastructures import UploadFile

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media.frames import read_frames
from ltxchain.server.answers import Answer, Data, Refusal
from ltxchain.server.job_queue import Job
from ltxchain.server.root import last_part
from ltxchain.server.routes.files import found, giving, kept_video, picture
from ltxchain.server.routes.jobs import cancel_and_forget
from ltxchain.server.service import Service, TheService
from ltxchain.server.shapes import Film, Films, KeptVideo

router = APIRouter(prefix="/v1/videos", tags=["OpenAI's video API"])

_REFERENCE = "input_reference"
_KEYS = "prompt", "seconds", "size", "seed"
_STATUSES = {"running": "in_progress", "cancelled": "failed"}
_DENOISING_SHARE = 95  # of a video's progress, in percent


def _body(reference: Data) -> Data:
    """The route reads two kinds of body, so FastAPI cannot describe them by itself."""
    text, number = {"type": "string"}, {"type": ["string", "number"]}
    keys = {"prompt": text, "seconds": number, "size": text, "seed": number, "model": text, _REFERENCE: reference}
    return {"schema": {"type": "object", "properties": keys, "required": ["prompt"]}}


_BODIES = {
    "application/json": _body({"type": "object", "properties": {"image_url": {"type": "string", "pattern": "^data:"}}}),
    "multipart/form-data": _body({"type": "string", "format": "binary"}),
}


class VideoJob(BaseModel):
    id: str
    object: Literal["video"]
    model: str
    status: Literal["queued", "in_progress", "completed", "failed"]
    progress: int
    created_at: int
    completed_at: int | None
    expires_at: None
    remixed_from_video_id: None
    prompt: str
    seconds: str
    size: str
    error: dict[str, str] | None


@router.post("", response_model=VideoJob, openapi_extra={"requestBody": {"required": True, "content": _BODIES}})
async def create_video(request: Request, service: TheService) -> Answer:
    """`seconds` and `size` may be any that a script can have. `input_reference` is the first frame."""
    if "form" in request.headers.get("content-type", "").lower():
        async with request.form(
            max_files=1, max_fields=20, max_part_size=service.settings.limits.video_body_bytes
        ) as form:
            return await asyncio.to_thread(_create, service, dict(form))
    return await asyncio.to_thread(_create, service, _json_object(await request.body()))


@router.get("")
async def list_videos(
    service: TheService,
    limit: Annotated[int, Query(ge=0, le=100)] = 20,
    after: str | None = None,
    order: Literal["asc", "desc"] = "desc",
) -> Answer:
    jobs = service.queue.listed(limit + 1, after, order == "desc", "video")
    videos = [_video(service, job) for job in jobs[:limit]]
    first, last = (videos[0]["id"], videos[-1]["id"]) if videos else (None, None)
    return Answer({"object": "list", "data": videos, "first_id": first, "last_id": last, "has_more": len(jobs) > limit})


@router.get("/{id}", response_model=VideoJob)
async def get_video(id: str, service: TheService) -> Answer:
    return Answer(_video(service, _job(service, id)))


@router.delete("/{id}")
async def delete_video(id: str, service: TheService) -> Answer:
    """One that has not ended is cancelled."""
    await cancel_and_forget(service, _job(service, id).id)
    return Answer({"id": id, "object": "video.deleted", "deleted": True})


@router.get("/{id}/content", **giving("*/*"))
def content(id: str, service: TheService, variant: Literal["video", "thumbnail", "spritesheet"] = "video") -> Response:
    """The MP4, with ranges; its first frame; or its contact sheet. Fetching the MP4 collects the job."""
    job = _job(service, id)
    if job.status != "completed":
        raise Refusal(409, f"{id} has no content, since its status is {_STATUSES.get(job.status, job.status)}.")
    (result,) = service.queue.outcomes(id)
    sha256 = result["files"][0]["sha256"]
    path = found(service, sha256)
    if variant == "thumbnail":
        return picture(Image.fromarray(read_frames(path, [0])[0]), "webp")
    if variant == "spritesheet":
        with kept_video(service, KeptVideo(sha256=sha256, video=result["video"])) as video:
            return picture(video.sheet(), "jpeg")
    service.queue.collect(id)
    return FileResponse(path, media_type="video/mp4", filename=f"{id}.mp4")


def _create(service: Service, given: dict[str, Any]) -> Answer:
    reference = given.pop(_REFERENCE, None) or given.pop(f"{_REFERENCE}[image_url]", None)
    _check_model(service, given.pop("model", None))
    for key, value in given.items():
        if key not in _KEYS and value is not None:
            raise InputError(f"{quote(key)} is not known; give {', '.join(_KEYS)} or {_REFERENCE}", key)
        if isinstance(value, UploadFile):
            raise InputError(f"{key} must be text, not a file", key)
    files = {}
    if reference:
        image, size = _reference(reference)
        service.make_room(size)
        files[_REFERENCE], _ = service.files.add(image)
        given["image"] = _REFERENCE
    film = Film.model_validate({"one_shot": given, "files": files})
    reader = service.reader()
    with reader.reading():
        track = reader.track(film)
    about = {
        "prompt": given["prompt"],
        "seconds": f"{round(float(track.frames / track.fps), 3):g}"
        if given.get("seconds") is None
        else str(given["seconds"]),
        "size": "{}x{}".format(*track.size) if track.size else "auto",
    }
    job, _ = service.submit("video", Films(films=[film], embeds=None), about)
    return Answer(_video(service, job))


def _check_model(service: Service, model: object) -> None:
    """Clients that were written for OpenAI name one of its models, and mean whichever is here."""
    own = last_part(service.settings.options.model)
    if model not in (None, "", own) and not (isinstance(model, str) and model.startswith("sora-")):
        raise InputError(f"model is {quote(model)}, and this server has {quote(own)}; leave it out", "model")


def _reference(given: object) -> tuple[IO[bytes], int]:
    """The picture, and its size in bytes."""
    if isinstance(given, UploadFile):
        return given.file, given.size or 0
    url = given.get("image_url") if isinstance(given, dict) else given
    kind, _, text = url.partition(",") if isinstance(url, str) else ("", "", "")
    try:
        if not (kind.startswith("data:") and kind.endswith(";base64")):
            raise ValueError
        data = base64.b64decode(text)
    except ValueError:
        problem = "must be an uploaded file or a data: URL in base64, since the server fetches nothing"
        raise InputError(f"{_REFERENCE} {problem}", _REFERENCE) from None
    return io.BytesIO(data), len(data)


def _json_object(body: bytes) -> Data:
    try:
        given = json.loads(body)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise InputError('The body must be a form, or a JSON object such as {"prompt": "A lighthouse"}.')
    return given


def _job(service: Service, id: str) -> Job:
    if (job := service.queue.get(id)).kind != "video":
        raise Refusal(404, f"{id} is not a video. See /v1/jobs/{id}.")
    return job


def _video(service: Service, job: Job) -> Data:
    size, progress, error = job.about["size"], 0, None
    if job.status == "completed":
        size, progress = "{width}x{height}".format(**service.queue.outcomes(job.id)[0]["video"]), 100
    elif step := service.queue.latest_step(job.id, "Denoising"):
        progress = int(_DENOISING_SHARE * step["done"] / step["total"])
    if job.error:
        error = {"code": job.error["class"], "message": job.error["message"]}
    elif job.status == "cancelled":
        error = {"code": "cancelled", "message": "It was cancelled."}
    return {
        "id": job.id,
        "object": "video",
        "model": last_part(service.settings.options.model),
        "status": _STATUSES.get(job.status, job.status),
        "progress": progress,
        "created_at": int(job.created_at),
        "completed_at": job.ended_at and int(job.ended_at),
        "expires_at": None,
        "remixed_from_video_id": None,
        "prompt": job.about["prompt"],
        "seconds": job.about["seconds"],
        "size": size,
        "error": error,
    }
