"""Running a server until it is stopped."""

import ipaddress
import secrets
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI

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


def serve(settings: Settings, on_ready: Callable[[str, str], object] | None = None) -> None:
    """Until SIGINT or SIGTERM. `on_ready` is given the address and the token, which are otherwise printed."""
    token = given_token() or kept_token()
    with suppress(KeyboardInterrupt), _opened(settings, token) as (server, listener, url):
        (on_ready or _announce)(url, token)  # The socket already holds any request until it is answered.
        server.run([listener])


@contextmanager
def in_background(settings: Settings) -> Iterator[tuple[str, str]]:
    """A server in a thread, for this process alone. Gives its address, and a token that is kept nowhere."""
    token = secrets.token_hex(24)
    with _opened(settings, token) as (server, listener, url):
        thread = threading.Thread(target=server.run, args=[[listener]], name="server", daemon=True)
        thread.start()
        try:
            yield url, token
        finally:
            server.should_exit = True
            thread.join()


class WebServer(uvicorn.Server):
    """`on_stop` must end the answers that wait for news, for which uvicorn would wait."""

    def __init__(
        self, app: FastAPI, on_stop: Callable[[], object], certificate: str | None = None, key: str | None = None
    ) -> None:
        config = uvicorn.Config(
            app,
            log_level="warning",
            server_header=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        super().__init__(config)
        self._on_stop = on_stop

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._on_stop()
        await super().shutdown(sockets)


def listening(host: str, port: int, remedy: str = "Name another --port or --host.") -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise InputError(f"The server cannot listen on {quote(host)}, port {port}: {error}. {remedy}", "port") from None
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _opened(settings: Settings, token: str) -> Iterator[tuple[WebServer, socket.socket, str]]:
    """With the model open and the socket listening, and nothing answered yet."""
    certificate, key = (str(absolute(file)) if file else None for file in (settings.certificate, settings.key))
    if certificate:
        _check_certificate(certificate, key)
    with closing(Service(settings)) as service, listening(settings.host, settings.port) as listener:
        try:
            service.start()
        except WorkerDiedError as death:
            raise LtxchainError(f"The worker died as it opened the model ({death}). Its own words are above.") from None
        address, port = listener.getsockname()[:2]
        if not certificate and not ipaddress.ip_address(address).is_loopback:
            _say("warning: Without a certificate, the token and the films cross the network in the clear.")
        server = WebServer(create_app(service, token), service.stop, certificate, key)
        yield server, listener, _url(settings, address, port)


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
    host = settings.host
    if ipaddress.ip_address(address).is_unspecified:  # A certificate is likelier to hold the name that was given.
        host = next(iter(settings.allowed_hosts), socket.gethostname())
    return f"{'https' if settings.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def _announce(url: str, token: str) -> None:
    if given_token() is None:
        _say(f"The token is kept in {token_file()}. On another machine, set {VARIABLE}={token}")
    _say(f"Listening on {url}")


def _say(line: str) -> None:
    print(one_line(line), file=sys.stderr, flush=True)
