"""A script as the page shows it."""

from ltxchain.base.errors import InputError
from ltxchain.script.cast import Cast
from ltxchain.script.schema import Key
from ltxchain.server.answers import Data
from ltxchain.studio.reading import Reading
from ltxchain.studio.reel import file_url
from ltxchain.studio.rewriting import PAGE_KEYS, member_name
from ltxchain.studio.script_file import ScriptFile


def keys_view() -> Data:
    """What the page needs to make a field for any key."""
    return {kind: list(map(_key_view, keys.values())) for kind, keys in PAGE_KEYS.items()}


def script_view(script: ScriptFile) -> Data:
    future = script.history.future
    lost = script.overwritten
    about = {
        "name": script.path.name,
        "exists": script.exists,
        "problem": script.problem,
        "undo": script.undo_label,
        "redo": future[0].label if future else None,
        "overwritten": lost and {"labels": lost.labels, "can_merge": script.with_both() is not None},
    }
    if (reading := script.reading) is None:
        return about | {"track": {}, "shots": [], "cast": [], "media": {}, "mistakes": [], "warnings": []}
    outline = reading.outline
    rows = {"shot": reading.ids, "cast": list(map(member_name, outline.rows("cast")))}
    tables = {
        kind: [{"id": id, "fields": table.fields} for id, table in zip(ids, outline.rows(kind), strict=True)]
        for kind, ids in rows.items()
    }
    return about | {
        "track": outline.top.fields,
        "shots": tables["shot"],
        "cast": tables["cast"],
        "media": {name: file_url(key) for name, key in reading.media_keys.items()},
        "mistakes": [_mistake_view(mistake, rows) for mistake in reading.mistakes],
        "warnings": reading.warnings,
    }


def timeline_view(reading: Reading) -> Data:
    """Where things fall, in frames. `reading` has a track."""
    track = reading.track
    assert track is not None
    cast = Cast(track.cast)
    shots = [
        {
            "id": id,
            "start": shot.start,
            "end": shot.end,
            "join": shot.join,
            "seed": str(shot.seed),
            "caption": shot.name or shot.caption,
            "cast": [member.name for member in cast.named_in(shot.prompt)],
        }
        for id, shot in zip(reading.ids, track.shots, strict=True)
    ]
    retakes = [
        {"start": retake.start, "end": retake.end, "only": retake.only, "fields": table.fields}
        for retake, table in zip(track.retakes, reading.outline.rows("retake"), strict=True)
    ]
    return {
        "mark": reading.mark,
        "fps": float(track.fps),
        "frames": track.frames,
        "has_draft": track.stages > 1,
        "shots": shots,
        "retakes": retakes,
    }


def _key_view(key: Key) -> Data:
    choices = key.metavar.split("|")
    default = key.shown_default or key.default
    return {
        "name": key.name,
        "help": key.help.replace("`", ""),
        "default": f"{default:g}" if isinstance(default, float) else "" if default is None else str(default),
        "file": key.file,
        "choices": choices if len(choices) > 1 and key.metavar == key.metavar.lower() else None,
        "is_prose": key.metavar == "TEXT" and key.name != "name",
    }


def _mistake_view(mistake: InputError, rows: dict[str, list[str]]) -> Data:
    """`row` is a shot's id or a member's name."""
    table, number, key = mistake.place or (None, None, None)
    row = rows[table][number - 1] if table in rows and number and number <= len(rows[table]) else ""
    return {"table": table or "track", "row": row, "key": key, "problem": str(mistake.problem), "text": str(mistake)}
