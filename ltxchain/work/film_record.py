"""The shots of the last film that was finished in a work folder, by which an edited one's are recognised."""

import json
from pathlib import Path

from ltxchain.base.errors import warn
from ltxchain.base.quoting import quote
from ltxchain.track.pinning import FilmRecord, is_film_record
from ltxchain.work.films import Film, KnownFilm, digest
from ltxchain.work.ledger import Ledger

FORMAT_2_FILMS = "ltxchain.films.json"


def work_ledger(work: Path, film: Film) -> Ledger:
    return Ledger(work, film, _format_2_films(work))


def finished_film(ledger: Ledger) -> FilmRecord | None:
    record = ledger.notes.get("finished")
    return record if is_film_record(record) else None


def _format_2_films(work: Path) -> list[KnownFilm]:
    """That format noted each film under its script's base name, and not which files were whose."""
    try:
        records = dict(json.loads((work / FORMAT_2_FILMS).read_bytes()))
        if not all(map(is_film_record, records.values())):
            raise TypeError
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, ValueError, TypeError, RecursionError):
        warn(f"{quote(work / FORMAT_2_FILMS)} is damaged, so the shots of the last film are not known.")
        return []
    return [
        KnownFilm(
            digest(["format 2", name]),
            prompts=[] if name else [digest(shot["prompt"]) for shot in record["shots"]],
            script_name=name,
            notes={"finished": record, "has_unlisted_work": True},
        )
        for name, record in records.items()
    ]
