"""Paths as people type them, and those that several parts must agree on."""

import os
from pathlib import Path

from ltxchain.base.errors import InputError


def expand_home(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser` would raise on a name such as "~draft.mp4"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def absolute(path: str | os.PathLike[str]) -> Path:
    expanded = expand_home(path)
    return expanded if expanded.is_absolute() else working_folder() / expanded


def working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise InputError("The working directory has been removed. Change to another one.") from None


def data_folder() -> Path:
    """For what cannot be made again, and so is not in the cache."""
    return expand_home(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "ltxchain"


def token_file() -> Path:
    """Where a server keeps the token that it made, and where a client on the same machine finds it."""
    return data_folder() / "token"
