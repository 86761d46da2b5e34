"""Queuing jobs, and following them."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse

from ltxchain.server.answers import Answer, Data, Refusal
from ltxchain.server.job_queue import UNFINISHED, Job
from ltxchain.server.service import Service, TheService
from ltxchain.server.shapes import Films, JobList, Prompt, TakesOf, WholeJob

router = APIRouter(prefix="/v1", tags=["jobs"])

_LOOK_SECONDS = 0.02
_KEEP_ALIVE_SECONDS = 10
_STOP_SECONDS = 150  # longer than a worker is given to stop

After = Annotated[int, Query(ge=0, lt=2**63, description="The id of the last event that the client has.")]


@router.post("/jobs", response_model=WholeJob)
def render(asked: Films, service: TheService) -> Answer:
    """Render films, all of which are checked first. The same body finds the same job, until that is collected."""
    if len(asked.films) > (most := service.settings.limits.films_in_job):
        raise Refusal(413, f"A job holds at most {most:,} films, and this has {len(asked.films):,}. Split it.")
    return Answer(_whole(service, *service.submit("render", asked)))


@router.post("/takes", response_model=WholeJob)
def takes(asked: TakesOf, service: TheService) -> Answer:
    """Render shots with seeds that they have not had, and a sheet for each that compares them."""
    return Answer(_whole(service, *service.submit("takes", asked)))


@router.post("/encodings", response_model=WholeJob)
def encode(asked: Prompt, service: TheService) -> Answer:
    """Run Gemma once, for any number of renders."""
    return Answer(_whole(service, *service.submit("encode", asked)))


@router.get("/jobs", response_model=JobList)
async def list_jobs(
    service: TheService, limit: Annotated[int, Query(ge=1, le=1000)] = 100, after: str | None = None
) -> Answer:
    """With the newest first."""
    jobs = service.queue.listed(limit + 1, after)
    return Answer({"data": [_summary(service, job) for job in jobs[:limit]], "has_more": len(jobs) > limit})


@router.get("/jobs/{id}", response_model=WholeJob)
async def get_job(id: str, service: TheService) -> Answer:
    return Answer(_whole(service, service.queue.get(id)))


@router.post("/jobs/{id}/cancel", response_model=WholeJob)
def cancel(id: str, service: TheService) -> Answer:
    """A job that is running stops at its next step. Its finished chunks stay."""
    return Answer(_whole(service, service.queue.cancel(id)))


@router.post("/jobs/{id}/collected", response_model=WholeJob)
def collected(id: str, service: TheService) -> Answer:
    """Say that the client has the job's files, so that they may be dropped to make room."""
    if service.queue.get(id).status in UNFINISHED:
        raise Refusal(409, f"{id} has not ended. Wait for it, or cancel it.")
    service.queue.collect(id)
    return Answer(_whole(service, service.queue.get(id)))


@router.delete("/jobs/{id}")
async def delete_job(id: str, service: TheService) -> Answer:
    """Cancel it, and forget it and its files."""
    await cancel_and_forget(service, id)
    return Answer({"id": id, "deleted": True})


@router.get(
    "/jobs/{id}/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def events(
    id: str, service: TheService, after: After = 0, last_event_id: Annotated[int, Header(ge=0, lt=2**63)] = 0
) -> StreamingResponse:
    """The job's events from its start, as server-sent events. The last is `ended`."""
    service.queue.get(id)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}  # or a proxy would hold them back
    return StreamingResponse(_stream(service, id, last_event_id or after), 200, headers, "text/event-stream")


@router.get("/jobs/{id}/log")
async def log(id: str, service: TheService, after: After = 0, wait: Annotated[float, Query(ge=0, le=60)] = 0) -> Answer:
    """The same events as a list. If there are none yet, it waits for up to `wait` seconds."""
    job, news = await news_of(service, id, after, wait)
    return Answer({"events": news, "status": job.status})


async def cancel_and_forget(service: Service, id: str) -> None:
    job = service.queue.cancel(id)
    deadline = time.monotonic() + _STOP_SECONDS
    while job.status in UNFINISHED:
        if service.is_stopping or time.monotonic() > deadline:
            raise Refusal(409, f"{id} is cancelled, and has not stopped yet. Delete it when it has.")
        await asyncio.sleep(_LOOK_SECONDS)
        job = service.queue.get(id)
    await asyncio.to_thread(service.forget, id)


async def _stream(service: Service, id: str, after: int) -> AsyncIterator[str]:
    with suppress(Refusal):  # The job has been deleted.
        while not service.is_stopping:
            job, news = await news_of(service, id, after, _KEEP_ALIVE_SECONDS)
            texts = (f"id: {event['id']}\nevent: {event['event']}\ndata: {json.dumps(event)}\n\n" for event in news)
            yield "".join(texts) or ": waiting\n\n"
            if job.status not in UNFINISHED:
                return
            after = news[-1]["id"] if news else after


async def news_of(service: Service, id: str, after: int, seconds: float) -> tuple[Job, list[Data]]:
    """The job and its later events, as soon as there are any. A job that has ended comes with its last one."""
    queue = service.queue
    deadline = time.monotonic() + seconds
    while True:
        version = queue.version
        job = queue.get(id)
        news = queue.events(id, after)
        if news and news[-1]["event"] == "ended":
            job = queue.get(id)
            news[-1]["job"] = _whole(service, job)
        if news or job.status not in UNFINISHED:
            return job, news
        while queue.version == version:
            if time.monotonic() >= deadline or service.is_stopping:
                return job, []
            await asyncio.sleep(_LOOK_SECONDS)


def _summary(service: Service, job: Job) -> Data:
    return {
        "id": job.id,
        "kind": job.kind,
        "label": job.about["label"],
        "status": job.status,
        "place": job.place,
        "collected": bool(job.is_collected),
        "created_at": job.created_at,
        "started_at": job.started_at,
        "ended_at": job.ended_at,
        "progress": service.queue.latest_step(job.id) if job.status == "running" else None,
        "error": job.error,
    }


def _whole(service: Service, job: Job, attached: bool = False) -> Data:
    outcomes = service.queue.outcomes(job.id)
    results = [{key: value for key, value in outcome.items() if key not in ("id", "event")} for outcome in outcomes]
    more = {"attached": attached, "warnings": job.about["warnings"], "results": results, "files": job.files}
    return _summary(service, job) | more
