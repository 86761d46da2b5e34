"""The secret that a request must carry."""

import os
import re
import secrets

from ltxchain.base.errors import InputError
from ltxchain.base.files import replacing
from ltxchain.base.paths import token_file
from ltxchain.base.quoting import quote

VARIABLE = "LTXCHAIN_TOKEN"


def given_token() -> str | None:
    token = os.environ.get(VARIABLE, "").strip()
    return _checked(token, VARIABLE) if token else None


def kept_token() -> str:
    """The one in the token file, which is made if there is none."""
    path = token_file()
    try:
        if not path.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with replacing(path) as partial:
                partial.chmod(0o600)
                partial.write_text(secrets.token_hex(24) + "\n")
        path.chmod(0o600)
        return _checked(path.read_text("utf-8-sig", "replace").strip(), f"The token in {quote(path)}")
    except OSError as error:
        raise InputError(f"The token cannot be kept in {quote(path)} ({error.strerror}). Set {VARIABLE}.") from error


def _checked(token: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"{source} must be ASCII letters, digits and signs, with no spaces. Choose another.")
    return token
