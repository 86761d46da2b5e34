"""The shots of the last film that each script finished in a work folder, by which an edited one's are recognised."""

import json
from pathlib import Path
from typing import Any

from ltxchain.errors import warn
from ltxchain.media.quoting import quote

FILM_RECORDS = "ltxchain.films.json"
_SHOT: dict[str, Any] = {"name": str | None, "prompt": str, "frames": int, "seed": int}


def read_film_record(work: Path, script: Path | None) -> Any:
    """That script's, or else the latest, since a script may be a copy of another. None if no film was finished."""
    records = _read(work)
    return records.get(_name(script)) or next(reversed(records.values()), None)


def records_with(work: Path, script: Path | None, record: Any) -> dict[str, Any]:
    """The folder's records, with this one as the latest."""
    return {name: other for name, other in _read(work).items() if name != _name(script)} | {_name(script): record}


def _name(script: Path | None) -> str:
    return script.name if script else ""


def _read(work: Path) -> dict[str, Any]:
    try:
        records = dict(json.loads((work / FILM_RECORDS).read_bytes()))
        shots = [shot for record in records.values() for shot in record["shots"]]
        if not all(isinstance(shot[key], kind) for shot in shots for key, kind in _SHOT.items()):
            raise TypeError
        return records
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, KeyError, TypeError):
        warn(f"{quote(work / FILM_RECORDS)} is damaged, so the shots of the last film are not known.")
        return {}
