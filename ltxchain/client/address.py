"""Which server is meant, and the token that it is shown."""

import ipaddress
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn
from urllib.parse import urlsplit

from ltxchain.base.errors import InputError
from ltxchain.base.paths import token_file
from ltxchain.base.quoting import quote

USUAL_PORT = 8760


@dataclass(frozen=True)
class Address:
    url: str  # with no slash at its end
    is_this_machine: bool

    @classmethod
    def parse(cls, given: object) -> "Address":
        """A URL, or HOST[:PORT]. None is LTXCHAIN_SERVER, or else where `ltxchain serve` listens by default."""
        text = (os.environ.get("LTXCHAIN_SERVER") or "127.0.0.1") if given is None else given
        if not isinstance(text, str) or not text.strip().isprintable() or len(text.split()) != 1:
            _refuse(text)
        text = text.strip()
        has_scheme = "://" in text
        try:
            parts = urlsplit(text if has_scheme else f"http://{text}")
            port = parts.port
        except ValueError:
            _refuse(text)
        if parts.username or parts.password or parts.query or parts.fragment:  # Any may be a secret, so none is shown.
            raise InputError("server must be an address alone; put the token in LTXCHAIN_TOKEN", "server")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            _refuse(text)
        host = parts.netloc if has_scheme or port else f"{parts.netloc}:{USUAL_PORT}"
        path = parts.path.rstrip("/").removesuffix("/v1")  # OpenAI's clients are given the address with that.
        return cls(f"{parts.scheme}://{host}{path}", _is_loopback(parts.hostname))

    def token(self, given: object) -> str | None:
        """The token that a server keeps on this machine is never sent to another."""
        token = os.environ.get("LTXCHAIN_TOKEN") or None if given is None else given
        if token is None and self.is_this_machine:
            with suppress(OSError, UnicodeError):  # The server's refusal then says what to do.
                token = token_file().read_text()
        if token is None:
            return None
        if not isinstance(token, str) or not token.strip().isascii() or not token.strip().isprintable():
            raise InputError("The token must be one line of ASCII text. Copy the server's again.", "token")
        return token.strip() or None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _refuse(given: object) -> NoReturn:
    raise InputError(f"server must be an address such as http://127.0.0.1:{USUAL_PORT}, not " + quote(given), "server")
