"""Paths as people type them."""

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
