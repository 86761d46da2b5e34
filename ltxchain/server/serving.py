"""Running a server until it is stopped."""

import ipaddress
import socket
import ssl
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import uvicorn
from fastapi import APIRouter

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.paths import absolute, token_file
from ltxchain.base.quoting import one_line, quote
from ltxchain.server.app import create_app
from ltxchain.server.service import Service
from ltxchain.server.settings import Settings
from ltxchain.server.tasks import WorkerDiedError
from ltxchain.server.tokens import VARIABLE, given_token, kept_token

_CLOSING_SECONDS = 5  # for answers that are still being sent
# Longer than clients keep a connection, so that none is closed just as a request sets out on it.
_KEEP_ALIVE_SECONDS = 120


def serve(
    settings: Settings,
    routers: Sequence[APIRouter] = (),
    pages: Path | None = None,
    on_ready: Callable[[str, str], object] | None = None,
) -> None:
    """Until SIGINT or SIGTERM. `on_ready` is given the address and the token, which are otherwise printed."""
    token = given_token() or kept_token()
    certificate, key = (str(absolute(file)) if file else None for file in (settings.certificate, settings.key))
    if certificate:
        _check_certificate(certificate, key)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        service = stack.enter_context(closing(Service(settings)))
        listener = stack.enter_context(_listening(settings.host, settings.port))
        try:
            service.start()
        except WorkerDiedError as death:
            raise LtxchainError(f"The worker died as it opened the model ({death}). Its own words are above.") from None
        config = uvicorn.Config(
            create_app(service, token, routers, pages),
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        address, port = listener.getsockname()[:2]
        url = _url(settings, address, port)
        if not certificate and not ipaddress.ip_address(address).is_loopback:
            _say("warning: Without a certificate, the token and the films cross the network in the clear.")
        (on_ready or _announce)(url, token)  # The socket already holds any request until it is answered.
        _Server(config, service).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.stop()  # which ends the streams of events, for which uvicorn would wait
        await super().shutdown(sockets)


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        problem = f"The server cannot listen on {quote(host)}, port {port}: {error}."
        raise InputError(f"{problem} Name another --port or --host.", "port") from None
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _check_certificate(certificate: str, key: str | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(
            f"certificate {quote(Path(certificate))} and its key cannot be used ({error.strerror}); "
            "give two PEM files that belong together, with no passphrase",
            "certificate",
        ) from None


def _url(settings: Settings, address: str, port: int) -> str:
    host = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else settings.host
    return f"{'https' if settings.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def _announce(url: str, token: str) -> None:
    if given_token() is None:
        _say(f"The token is kept in {token_file()}. On another machine, set {VARIABLE}={token}")
    _say(f"Listening on {url}")


def _say(line: str) -> None:
    print(one_line(line), file=sys.stderr, flush=True)
