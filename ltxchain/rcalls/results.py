"""What a render tells R as it goes, and gives R at its end."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ltxchain.base.display import line_for
from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.events import Event, Notice, Preview, Step
from ltxchain.base.quoting import quote
from ltxchain.output.result import Video
from ltxchain.rcalls import to_r
from ltxchain.rcalls.to_r import RValue
from ltxchain.rcalls.wording import in_r
from ltxchain.script.fields import Fields

Told = dict[str, Any]  # its `kind` is "started", "progress", "notice" or "preview"

_SHOT_COLUMNS = "shot", "name", "prompt", "start", "end", "join", "seed"


def told(event: Event) -> list[Told]:
    """A line of news is progress with a total of 0, which R shows only where it shows progress."""
    if isinstance(event, Step):
        return [{"kind": "progress", **asdict(event)}]
    if isinstance(event, Notice) and event.must_be_seen:
        return [{"kind": "notice", "text": in_r(event.text)}]
    lines = in_r(event.text if isinstance(event, Notice) else line_for(event) or "").splitlines()
    news: list[Told] = [{"kind": "progress", "label": line, "detail": "", "done": 0, "total": 0} for line in lines]
    if isinstance(event, Preview):
        news.append({"kind": "preview", "row": to_r.data_frame([asdict(event)])})
    return news


def outcome_record(outcome: Video | LtxchainError, **more: object) -> RValue:
    if isinstance(outcome, LtxchainError):
        return to_r.condition(outcome)
    fields = {
        "path": outcome.path,
        "warnings": [in_r(warning) for warning in outcome.warnings],
        "shots": to_r.data_frame(outcome.shots, _SHOT_COLUMNS),
        "retakes": to_r.data_frame(outcome.retakes, ("start", "end", "retake")),
    }
    return to_r.record(outcome.to_dict() | fields | more, "ltxchain_video")


def rendered(outcomes: Iterable[RValue], sheets: Mapping[int, Path] | None = None) -> Fields:
    """`sheets` are those of takes, by the shot's number."""
    rows = [{"shot": shot, "path": path} for shot, path in (sheets or {}).items()]
    return {"videos": to_r.unnamed(outcomes), "sheets": to_r.data_frame(rows)}


def encoded(file: Path) -> Fields:
    return notes_of_embeds(file) | {"bytes": file.read_bytes()}


def notes_of_embeds(file: Path) -> Fields:
    """Their `prompt` and `model`, from the header alone."""
    try:
        with safe_open(file, "np") as opened:
            notes = opened.metadata() or {}
        return {name: notes[name] for name in ("prompt", "model")}
    except (SafetensorError, OSError, KeyError):
        problem = f"{quote(file)} holds no embeddings; make them with encode_prompt()"
        raise InputError(f"connector_embeds {problem}", "connector_embeds") from None
