"""Finished videos as R's lists, and back."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import ltxchain
from ltxchain.rbridge import to_r
from ltxchain.rbridge.embedded import RObject
from ltxchain.rbridge.wording import in_r
from ltxchain.script.sheets import Frame


def video_record(video: "ltxchain.Video", **more: object) -> RObject:
    shot_columns = "shot", "name", "prompt", "start", "end", "join", "seed"
    fields = {
        "path": video.path,
        "warnings": [in_r(warning) for warning in video.warnings],
        "shots": to_r.data_frame(video.shots, shot_columns),
        "retakes": to_r.data_frame(video.retakes, ("start", "end", "retake")),
        "file_stamp": _stamp(video.path),
    }
    return to_r.record(video.to_dict() | fields | more, "ltxchain_video")


def rebuilt(fields: dict[str, Any], path: Path) -> "ltxchain.Video":
    """Enough of a video to read its file and draw its sheet."""
    names = {field.name for field in dataclasses.fields(ltxchain.Video)}
    known = {name: _rows(value) for name, value in fields.items() if name in names and value is not None}
    known.update(path=path, warnings=[], phases=[])
    return ltxchain.Video(**known)


def _rows(value: Any) -> Any:
    if not isinstance(value, Frame):
        return value
    return [{column.name: column.cells[row] for column in value.columns} for row in range(value.count)]


def _stamp(path: Path) -> dict[str, object]:
    """By which R tells that the file has been replaced. MD5 is the one digest that every R can compute."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    status = path.stat()
    return {"size_bytes": status.st_size, "modified": status.st_mtime, "md5": digest.hexdigest()}
