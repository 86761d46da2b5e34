"""The server itself: whether it is up, what it has loaded, and its work folders."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from fastapi import APIRouter, Request

import ltxchain
from ltxchain.server.answers import Answer, Data
from ltxchain.server.films import shown_options
from ltxchain.server.guards import session_cookie
from ltxchain.server.service import TheService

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
            "limits": asdict(settings.limits) | {"kept_bytes": settings.kept_bytes},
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
    rows = []
    for folder in sorted(service.root.work.iterdir()):
        with suppress(FileNotFoundError, NotADirectoryError):  # a film being written, or a folder being removed
            rows.append(_work_row(folder))
    return Answer({"data": rows})


@router.delete("/v1/work/{name}")
def delete_work(name: str, service: TheService) -> Answer:
    service.remove_work(name)
    return Answer({"name": name, "deleted": True})


def _work_row(folder: Path) -> Data:
    size = 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return {"name": folder.name, "bytes": size, "modified_at": folder.stat().st_mtime}
