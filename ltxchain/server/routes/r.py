"""The R package's calls. The two are of one version, so these shapes are no promise to other clients."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

import ltxchain
from ltxchain.base.errors import InputError, LtxchainError, collect_warnings
from ltxchain.base.json_forms import error_from_dict, event_from_dict, from_dict, message_from_parts
from ltxchain.base.quoting import quote
from ltxchain.output.result import Video
from ltxchain.rcalls import to_r
from ltxchain.rcalls.as_json import as_json
from ltxchain.rcalls.from_r import arguments_of
from ltxchain.rcalls.results import Told, encoded, outcome_record, rendered, told
from ltxchain.rcalls.verbs import VERBS
from ltxchain.rcalls.wording import in_r
from ltxchain.server.answers import Data, Refusal
from ltxchain.server.job_queue import UNFINISHED, Job
from ltxchain.server.r_site import OnServer
from ltxchain.server.routes.files import found
from ltxchain.server.routes.jobs import After, news_of
from ltxchain.server.service import Service, TheService
from ltxchain.server.shapes import Body, Sha256

router = APIRouter(prefix="/v1/r", tags=["R"])


class Call(Body):
    version: str
    verb: str
    arguments: Any
    options: Any  # of its pipeline, or null
    user: str
    files: dict[str, Sha256 | None]
    weights: dict[str, Sha256 | bool]  # its answers about the files of models and LoRAs


@router.post("/calls")
def call(asked: Call, service: TheService) -> Response:
    """Gives its `reply`. For a render, the rest of that comes with its `job`. It may first ask about `weights`."""
    if asked.version != ltxchain.__version__:
        problem = f"The R package is version {quote(asked.version)}, and the server {quote(ltxchain.__version__)}"
        raise Refusal(409, f"{problem}. Install both from one source.", "other_version")
    if asked.verb not in VERBS:
        raise InputError(f"{quote(asked.verb)} is not a call that a server answers.", "verb")
    site = OnServer(service, asked.files, asked.weights, asked.user, asked.options and arguments_of(asked.options))
    heard: list[str] = []
    try:
        with site.reader.reading(), collect_warnings(heard):
            value = VERBS[asked.verb](site, **arguments_of(asked.arguments))
        reply = {"value": value, "writes": to_r.unnamed(site.writes)}
    except Refusal as refusal:
        if refusal.code == "missing_files":
            raise
        reply = {"error": to_r.condition(refusal.error)}
    except LtxchainError as error:
        reply = {"error": to_r.condition(error)}
    if site.weights.questions:
        return _answer(weights=[{"name": name, "digest": is_read} for name, is_read in site.weights.questions.items()])
    warnings = list(dict.fromkeys(map(in_r, [*map(site.masked, heard), *site.reader.warnings])))
    return _answer(events=site.events, job=site.job and site.job.id, reply=to_r.record(reply | {"warnings": warnings}))


@router.get("/jobs/{id}")
async def follow(
    id: str, service: TheService, after: After = 0, wait: Annotated[float, Query(ge=0, le=60)] = 0
) -> Response:
    """A job's later events, in R's words. Once it has ended, also its `reply`, and the `files` to fetch."""
    job, events = await news_of(service, id, after, wait)
    end = {} if job.status in UNFINISHED else await asyncio.to_thread(_end, service, job)
    heard = [each for event in events for each in _told(event)]
    return _answer(events=heard, after=events[-1]["id"] if events else after, **end)


def _answer(**fields: object) -> Response:
    return Response(as_json(fields), media_type="application/json")


def _told(event: Data) -> list[Told]:
    match event["event"]:
        case "running":
            return [{"kind": "started"}]
        case "queued":
            return [{"kind": "queued", "place": event["place"]}]
        case "started" | "step" | "notice" | "preview":
            return [each | {"file": event.get("file")} for each in told(event_from_dict(event))]
    return []


def _end(service: Service, job: Job) -> Data:
    events = service.queue.events(job.id)
    # A result has its warnings only as the shell spells them.
    warnings = {each["text"]: in_r(message_from_parts(each["parts"])) for each in events if each["event"] == "warning"}
    outcomes = service.queue.outcomes(job.id)
    reply: Data
    if job.status == "cancelled":
        reply = {"cancelled": True}
    elif job.error and not outcomes:
        reply = {"error": to_r.condition(error_from_dict(job.error))}
    elif job.kind == "encode":
        reply = {"value": encoded(found(service, job.files[0]["sha256"]))}
    else:
        records = [_record(outcome, warnings) for outcome in outcomes]
        if job.error:  # The worker died before these films.
            lost = len(service.queue.body(job.id).get("films", ())) - len(records)
            records += [to_r.condition(error_from_dict(job.error))] * lost
        reply = {"value": rendered(records, {sheet["shot"]: Path(sheet["name"]) for sheet in job.files})}
    files = [
        *({"video": number, **file} for number, each in enumerate(outcomes, 1) for file in each.get("files", ())),
        *(file for file in job.files if file["role"] == "sheet"),
    ]
    return {
        "reply": to_r.record(reply | {"warnings": list(warnings.values())}),
        "files": files if "value" in reply else [],
    }


def _record(outcome: Data, warnings: dict[str, str]) -> to_r.RValue:
    if "error" in outcome:
        return outcome_record(error_from_dict(outcome["error"]))
    video = from_dict(Video, outcome["video"])
    take = {"shot_seed": outcome["shot_seed"]} if "shot_seed" in outcome else {}
    return outcome_record(replace(video, warnings=[warnings.get(text, text) for text in video.warnings]), **take)
