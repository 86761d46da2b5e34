"""What every request passes before any of its body is read: its Host, its Origin, its token and its size."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ltxchain.base.quoting import quote
from ltxchain.memory.budget import format_bytes
from ltxchain.server.answers import Refusal
from ltxchain.server.settings import Settings
from ltxchain.server.tokens import VARIABLE

_HOST = re.compile(r"(?:\[(?P<address>[\da-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?")
_READING = "GET", "HEAD"
_ON_EVERY_ANSWER = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; object-src 'none'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def session_cookie(token: str) -> tuple[str, str]:
    """Its name and value. Browsers send a cookie to every port of a host, so it is not the token, and only reads."""
    digest = hmac.new(token.encode(), b"session", "sha256").hexdigest()
    return f"ltxchain-{digest[:8]}", digest[8:]


class Guards:
    """`public` has the paths that may be read without a token."""

    def __init__(self, app: ASGIApp, settings: Settings, token: str, public: Collection[str]) -> None:
        self._app = app
        self._settings = settings
        self._token = token
        self._cookie = session_cookie(token)
        self._public = public
        names = "localhost", socket.gethostname(), settings.host, *settings.allowed_hosts
        self._names = {name.lower() for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_ON_EVERY_ANSWER)
            await send(message)

        request = HTTPConnection(scope)
        most = self._most_bytes(scope)
        if refusal := self._refusal(request, most):
            headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else None
            return await refusal.answer(headers)(scope, receive, send_with_headers)
        await self._app(scope, _limited(receive, most), send_with_headers)

    def _refusal(self, request: HTTPConnection, most: int) -> Refusal | None:
        host = request.headers.get("host", "").lower()
        if not self._is_own(host):
            problem = f"This server is not known as {quote(host)}. Use its address, or start it with --allow-host NAME."
            return Refusal(403, problem)
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return Refusal(403, f"A page from {quote(origin)} may not use this server.")
        if not self._is_admitted(request):
            return Refusal(401, f"The token is missing or wrong. Set {VARIABLE} to the one that the server printed.")
        if int(request.headers.get("content-length", 0)) > most:
            return Refusal(413, _too_large(most))
        return None

    def _is_own(self, host: str) -> bool:
        """Another site can make its own name lead to this machine, but cannot pass for a bare address."""
        if not (match := _HOST.fullmatch(host)):
            return False
        try:
            ipaddress.ip_address(match["address"] or match["name"])
        except ValueError:
            return match["name"] in self._names
        return True

    def _is_admitted(self, request: HTTPConnection) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(token.strip(), self._token):
            return True
        name, value = self._cookie
        return request.scope.get("method") in _READING and (
            request.scope["path"] in self._public or _same(request.cookies.get(name, ""), value)
        )

    def _most_bytes(self, scope: Scope) -> int:
        limits = self._settings.limits
        if scope.get("method") == "PUT":
            return min(limits.upload_bytes, self._settings.kept_bytes)
        return limits.video_body_bytes if scope["path"] == "/v1/videos" else limits.body_bytes


def _limited(receive: Receive, most: int) -> Receive:
    """For a body that is sent in chunks, with no length."""
    count = 0

    async def receive_within_limit() -> Message:
        nonlocal count
        message = await receive()
        count += len(message.get("body", b""))
        if count > most:
            raise HTTPException(413, _too_large(most))  # the one kind that FastAPI lets through as it reads a body
        return message

    return receive_within_limit


def _too_large(most: int) -> str:
    return f"This is over the server's limit of {format_bytes(most)} for one request. Send less at once."


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
