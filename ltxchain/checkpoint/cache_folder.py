"""Where ltxchain keeps what it can make again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "ltxchain"
    return Path(os.environ.get("LTXCHAIN_CACHE") or default).expanduser()
