"""The shots of the last film that was finished in a work folder, by which an edited script's are recognised."""

import json
from pathlib import Path
from typing import Any

from ltxchain.errors import warn
from ltxchain.media.quoting import quote

FILM_RECORD = "ltxchain.film.json"
_SHOT: dict[str, Any] = {"name": str | None, "prompt": str, "frames": int, "seed": int}


def read_film_record(work: Path) -> Any:
    """None if no film was finished there."""
    try:
        record = json.loads((work / FILM_RECORD).read_bytes())
        if not all(isinstance(shot[key], kind) for shot in record["shots"] for key, kind in _SHOT.items()):
            raise TypeError
        return record
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError):
        warn(f"{quote(work / FILM_RECORD)} is damaged, so the shots of the last film are not known.")
        return None
