"""Asking a server over HTTP. Its refusals are raised as the errors that the same call would raise here."""

import json
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.json_forms import error_from_dict
from ltxchain.base.quoting import one_line
from ltxchain.base.remedies import Command, Message
from ltxchain.client.address import Address

PATIENCE_SECONDS = 120  # for a server that is being restarted, or a network that has dropped
_RETRY_SECONDS = 0.5
_ANSWER_TIMEOUT = httpx.Timeout(600, connect=10)  # A server that has just started must first open its model.
_STREAM_TIMEOUT = httpx.Timeout(45, connect=10)  # It sends something at least every ten seconds.


class UnreachableError(LtxchainError):
    """Asking again may work."""


class FilesMissingError(LtxchainError):
    """The request needs these files. Each name has the hash that it was sent with, or None."""

    def __init__(self, message: str, hashes: dict[str, object]) -> None:
        super().__init__(message)
        self.hashes = hashes


class Connection:
    def __init__(self, url: object, token: object) -> None:
        address = Address.parse(url)
        secret = address.token(token)
        self.url = address.url
        try:
            self._http = httpx.Client(
                base_url=f"{self.url}/v1",
                headers={"Authorization": f"Bearer {secret}"} if secret else {},
                # Plain HTTP is spared the time of loading the system's certificates.
                verify=self.url.startswith("https:") and ssl.create_default_context(),
                trust_env=not address.is_this_machine,  # A proxy would be shown the token, and reach the wrong machine.
            )
        except httpx.InvalidURL as error:
            raise InputError(f"server is not an address that can be used: {one_line(str(error))}", "server") from None

    @property
    def is_closed(self) -> bool:
        return self._http.is_closed

    def ask(self, method: str, path: str, body: object = None, read: Callable[[bytes], Any] = json.loads) -> Any:
        """The body is sent as JSON."""
        content = None if body is None else json.dumps(body)  # in ASCII, which holds any file's name
        headers = {} if body is None else {"Content-Type": "application/json"}
        with self._open(method, path, _ANSWER_TIMEOUT, headers, content) as answer, self.understanding():
            return read(answer.read())

    def put(self, path: str, size: int, blocks: Iterable[bytes]) -> None:
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
        with self._open("PUT", path, _ANSWER_TIMEOUT, headers, blocks) as answer:
            answer.read()

    def stream(self, path: str, resuming: Callable[[], dict[str, str]], on_lost: Callable[[], None]) -> Iterator[bytes]:
        """A long answer's blocks, until its reader has had enough. An empty block marks each new connection.

        When the answer ends or breaks off, it is asked for again with the headers that `resuming` gives.
        """
        lost_at: float | None = None
        while True:
            try:
                with self._open("GET", path, _STREAM_TIMEOUT, resuming()) as answer:
                    yield b""
                    for block in answer.iter_bytes():
                        lost_at = None
                        yield block
                raise self._unreachable("its answer broke off")
            except UnreachableError:
                if lost_at is None:
                    lost_at = time.monotonic()
                    on_lost()
                if time.monotonic() - lost_at >= PATIENCE_SECONDS:
                    raise
            time.sleep(_RETRY_SECONDS)

    @contextmanager
    def understanding(self) -> Iterator[None]:
        """For code that reads an answer, and calls none of the user's functions."""
        try:
            yield
        except LtxchainError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise self.not_understood(one_line(str(error))[:200]) from error

    def not_understood(self, cause: str) -> LtxchainError:
        return LtxchainError(
            f"The answer of {self.url} is not understood ({cause}). Check that it is an ltxchain server, of the same "
            "version as this."
        )

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        timeout: httpx.Timeout,
        headers: dict[str, str],
        content: str | Iterable[bytes] | None = None,
    ) -> Iterator[httpx.Response]:
        if self.is_closed:
            raise InputError("This pipeline is closed. Connect again.", "pipeline")
        try:
            with self._http.stream(method, path, content=content, headers=headers, timeout=timeout) as answer:
                if not answer.is_success:
                    raise self._refusal(answer)
                yield answer
        except httpx.RequestError as error:
            if doubt := _certificate_error(error):
                raise LtxchainError(
                    f"The certificate of {self.url} is not trusted ({doubt.verify_message.rstrip('.')}). Set "
                    "SSL_CERT_FILE to a copy of it, and reach the server by a name that the certificate holds."
                ) from error
            raise self._unreachable(one_line(str(error)) or type(error).__name__) from error

    def _unreachable(self, cause: str) -> UnreachableError:
        serve = Message(Command("serve"))
        return UnreachableError(
            f"{self.url} cannot be reached ({cause}). Check the address, with its http or https, and that "
            + serve
            + " runs."
        )

    def _refusal(self, answer: httpx.Response) -> LtxchainError:
        status = f"HTTP {answer.status_code}"
        if answer.status_code == httpx.codes.UNAUTHORIZED:
            problem = "refused the token" if "Authorization" in self._http.headers else "needs a token"
            return InputError(f"{self.url} {problem}. Set LTXCHAIN_TOKEN to the one that the server printed.", "token")
        try:
            body = json.loads(answer.read())
            error = error_from_dict(body["error"])
            if body["error"].get("code") == "missing_files":
                return FilesMissingError(str(error), {file["name"]: file["sha256"] for file in body["missing"]})
        except (ValueError, LookupError, TypeError, RecursionError):  # Something before the server has answered.
            return self._unreachable(status) if answer.is_server_error else self.not_understood(status)
        return error


def _certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    """Among the error's causes."""
    if error is None or isinstance(error, ssl.SSLCertVerificationError):
        return error
    return _certificate_error(error.__cause__ or error.__context__)
