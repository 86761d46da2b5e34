"""How the server answers in JSON, and how it refuses."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.json_forms import error_to_dict
from ltxchain.base.quoting import quote

Data = dict[str, Any]

log = logging.getLogger("ltxchain.server")


class Answer(JSONResponse):
    def render(self, content: object) -> bytes:
        """In ASCII, since a client's file may have a name that is not valid text."""
        return json.dumps(content, separators=(",", ":")).encode()


class Refusal(Exception):
    """An error with the status that it gets. `more` goes into the answer beside the error."""

    def __init__(self, status: int, error: LtxchainError | str, code: str | None = None, **more: object) -> None:
        if isinstance(error, str):
            error = InputError(error) if status in (400, 404, 409, 413) else LtxchainError(error)
        super().__init__(str(error))
        self.status = status
        self.error = error
        self.code = code or HTTPStatus(status).name.lower()
        self.more = more

    @classmethod
    def of(cls, error: LtxchainError) -> "Refusal":
        return cls(400 if isinstance(error, InputError) else 503, error)

    def answer(self, headers: Mapping[str, str] | None = None) -> Answer:
        """`type`, `code` and `param` are for OpenAI's clients."""
        error = error_to_dict(self.error)
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        error |= {"type": kind, "code": self.code, "param": error.get("argument")}
        return Answer({"error": error, **self.more}, self.status, headers)


def as_error(trouble: Exception) -> LtxchainError:
    """What a client is told of any exception."""
    if isinstance(trouble, Refusal):
        return trouble.error
    if isinstance(trouble, LtxchainError):
        return trouble
    log.error("The server has met a fault.", exc_info=trouble)
    if isinstance(trouble, OSError):
        return LtxchainError(f"The server's disk failed ({trouble.strerror}). Make room there, and ask again.")
    return LtxchainError(f"The server met a fault of its own ({type(trouble).__name__}). Its log has it.")


def misshapen(invalid: RequestValidationError) -> InputError:
    """For a request that does not have the shape in the OpenAPI document."""
    first = invalid.errors()[0]
    if first["type"] == "json_invalid":
        return InputError(f"The body is not valid JSON: {first['ctx']['error']}, at character {first['loc'][-1]}.")
    names = [part for part in first["loc"][1:] if isinstance(part, str)]
    place = quote(".".join(map(str, first["loc"][1:]))) if names else "The body, sent as application/json,"
    return InputError(f"{place} is refused: {first['msg']}. See /openapi.json.", names[-1] if names else None)
