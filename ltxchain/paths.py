"""Paths as people type them."""

import os
from pathlib import Path


def expand_home(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser` would raise on a name such as "~draft.mp4"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
