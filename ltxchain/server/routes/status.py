"""The server itself: whether it is up, what it has loaded, and its work folders."""

from dataclasses import asdict

from fastapi import APIRouter, Request

import ltxchain
from ltxchain.server.answers import Answer
from ltxchain.server.guards import session_cookie
from ltxchain.server.service import TheService
from ltxchain.server.weights import shown_options

router = APIRouter(tags=["server"])


@router.get("/health", openapi_extra={"security": []})
async def health() -> Answer:
    """It needs no token."""
    return Answer({"status": "ok"})


@router.get("/v1/server")
async def describe(service: TheService) -> Answer:
    """The options that the model was loaded with, the limits, and how busy it is."""
    settings = service.settings
    options = shown_options(settings.options)
    return Answer(
        {
            "version": ltxchain.__version__,
            "model": options["model"],
            "options": options,
            "limits": asdict(settings.limits) | {"kept_bytes": settings.kept_bytes, "work_bytes": settings.work_bytes},
            "loaded": service.renderer.is_running,
            "queued": service.queue.waiting(),
            "file_bytes": service.files.total_bytes,
        }
    )


@router.post("/v1/session")
async def open_session(request: Request) -> Answer:
    """Set a cookie with which a page's players, pictures and event streams can read. They cannot send a header."""
    answer = Answer({})
    name, value = session_cookie(request.app.state.token)
    answer.set_cookie(name, value, httponly=True, samesite="strict", secure=request.scope["scheme"] == "https")
    return answer


@router.get("/v1/work")
def list_work(service: TheService) -> Answer:
    """Work folders stay until they are deleted."""
    return Answer({"data": [folder._asdict() for folder in service.root.work_folders()]})


@router.delete("/v1/work/{name}")
def delete_work(name: str, service: TheService) -> Answer:
    service.remove_work(name)
    return Answer({"name": name, "deleted": True})
