"""Scripts that stay on their maker's machine, readable by them alone. A file's tag has only the identifier of one."""

import hmac
import json
import os
import re
from pathlib import Path
from typing import Any

from ltxchain.base.files import replacing
from ltxchain.base.paths import data_folder

IDENTIFIER = re.compile(r"[0-9a-f]{32}")


def folder() -> Path:
    return data_folder() / "scripts"


def identifier_for(subject: object) -> str:
    """The same for the same subject, so that a render gives the same bytes. A secret keeps others from guessing it."""
    secret = folder() / "secret"
    if not secret.exists():
        _write(secret, os.urandom(32))
    return hmac.new(secret.read_bytes(), json.dumps(subject).encode(), "sha256").hexdigest()[:32]


def keep(record: dict[str, Any], subject: object = None) -> str:
    """Gives its identifier, which follows from `subject`, or else from the record itself."""
    identifier = identifier_for(record if subject is None else subject)
    receive(identifier, record)
    return identifier


def receive(identifier: str, record: dict[str, Any]) -> None:
    """Keep it under an identifier that is given, such as a server's."""
    if not IDENTIFIER.fullmatch(identifier):
        raise ValueError("That is not the identifier of a script.")
    _write(folder() / f"{identifier}.json", json.dumps(record).encode())


def find(identifier: object) -> Any:
    """None if this machine does not have it."""
    if not isinstance(identifier, str) or not IDENTIFIER.fullmatch(identifier):
        return None
    try:
        return json.loads((folder() / f"{identifier}.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.chmod(0o600)
        partial.write_bytes(content)
