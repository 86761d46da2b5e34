"""The web application: its routes, behind its guards."""

from functools import partial

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import ltxchain
from ltxchain.base.errors import LtxchainError
from ltxchain.server.answers import Answer, Data, Refusal, as_error, misshapen
from ltxchain.server.guards import Guards
from ltxchain.server.routes import files, jobs, r, scripts, status, videos
from ltxchain.server.service import Service
from ltxchain.server.shapes import Refused


def create_app(service: Service, token: str) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from another site.
    app = FastAPI(docs_url=None, redoc_url=None, default_response_class=Answer, redirect_slashes=False)
    app.state.service = service
    app.state.token = token
    for router in (status.router, scripts.router, jobs.router, files.router, videos.router, r.router):
        app.include_router(router, responses={"4XX": {"model": Refused, "description": "Refused"}})
    app.add_middleware(Guards, settings=service.settings, token=token, public={"/health"})
    answer_refusals(app)
    app.openapi = partial(_document, app)  # type: ignore[method-assign]
    return app


def answer_refusals(app: FastAPI) -> None:
    """Whatever a route raises is then answered in the one form."""
    for kind in (Refusal, LtxchainError, RequestValidationError, HTTPException, ClientDisconnect, OSError, Exception):
        app.add_exception_handler(kind, _refuse)


async def _refuse(request: Request, trouble: Exception) -> Answer:
    match trouble:
        case Refusal():
            return trouble.answer()
        case RequestValidationError():
            return Refusal(400, misshapen(trouble)).answer()
        case HTTPException():
            return Refusal(trouble.status_code, trouble.detail).answer(trouble.headers)
        case ClientDisconnect():
            return Refusal(400, "The request was cut short.").answer()
    return Refusal.of(as_error(trouble)).answer()


def _document(app: FastAPI) -> Data:
    document = get_openapi(title="ltxchain", version=ltxchain.__version__, routes=app.routes)
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}]}
