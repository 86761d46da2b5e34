"""Messages, errors and events as data that JSON can hold, so that they cross to another process and lose nothing.

What is read may come from another machine. Data of any other shape raises a `ValueError`.
"""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar

from ltxchain.base.errors import InputError, LtxchainError, NotEnoughMemoryError, Place
from ltxchain.base.events import Event, Failed, Finished, Notice, Preview, Started, Step
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import Command, Install, Message, Part, Phrase, Setting

Result = TypeVar("Result")

_PARTS: dict[str, type[Setting | Command | Install | Phrase]] = {
    kind.__name__.lower(): kind for kind in (Setting, Command, Install, Phrase)
}
_ERRORS = InputError, NotEnoughMemoryError, LtxchainError  # the public classes, with their base last


def message_to_parts(message: str) -> list[str | dict[str, Any]]:
    """Words stay strings. A remedy or a phrase is an object, whose `kind` says which it is."""
    return [_part_to_json(part) for part in Message(message).parts if part != ""]


def message_from_parts(parts: object) -> Message:
    if not isinstance(parts, list):
        raise _unknown("a message", parts)
    return Message(*map(_part_from_json, parts))


def error_to_dict(error: LtxchainError) -> dict[str, Any]:
    """`message` is spelt for the shell. `parts` is the same message, with its remedies as data."""
    data: dict[str, Any] = {
        "class": next(kind.__name__ for kind in _ERRORS if isinstance(error, kind)),
        "message": str.__str__(str(error)),
        "parts": message_to_parts(str(error)),
        "remedies": list(map(_part_to_json, error.remedies)),
    }
    if isinstance(error, InputError):
        data |= {
            "argument": error.argument,
            "place": error.place._asdict() if error.place else None,
            "problem": message_to_parts(error.problem),
            "suggestion": error.suggestion,
            "mistakes": list(map(error_to_dict, error.mistakes)),
        }
    return data


def error_from_dict(data: Any) -> LtxchainError:
    """Only `message` is needed. A class that is not known gives an `LtxchainError`."""
    try:
        message = message_from_parts(data.get("parts") or [data["message"]])
        if data.get("class") != InputError.__name__:
            return next((kind for kind in _ERRORS if kind.__name__ == data.get("class")), LtxchainError)(message)
        return InputError(
            message,
            data.get("argument"),
            place=Place(**data["place"]) if data.get("place") else None,
            problem=message_from_parts(data.get("problem", [])),
            suggestion=data.get("suggestion"),
            mistakes=[
                error for error in map(error_from_dict, data.get("mistakes", [])) if isinstance(error, InputError)
            ],
        )
    except (AttributeError, KeyError, TypeError):
        raise _unknown("an error", data) from None


def event_to_dict(event: Event) -> dict[str, Any]:
    """`event` names its class in lower case, and the other keys are its fields."""
    data: dict[str, Any]
    match event:
        case Finished(video=video):
            data = {"video": video.to_dict()}
        case Failed(output=output, error=error):
            data = {"output": str(output), "error": error_to_dict(error)}
        case Notice(text=text):
            data = {"text": str.__str__(text), "parts": message_to_parts(text), "must_be_seen": event.must_be_seen}
        case _:
            data = {name: str(value) if isinstance(value, Path) else value for name, value in vars(event).items()}
    return {"event": type(event).__name__.lower(), **data}


def event_from_dict(data: object) -> Event:
    """Any but `Finished`, whose video is a file that its reader must first fetch."""
    match data:
        case {"event": "started", "output": str(output), "new_chunks": int(new), "reused_chunks": int(reused), **rest}:
            return Started(Path(output), new, reused, str(rest.get("summary", "")))
        case {
            "event": "step",
            "label": str(label),
            "detail": str(detail),
            "done": int() | float() as done,
            "total": int() | float() as total,
            **rest,
        }:
            number = rest.get("shot")
            return Step(label, detail, done, total, number if isinstance(number, int) else None)
        case {
            "event": "preview",
            "path": str(path),
            "shot": int(shot),
            "name": str() | None as name,
            "start": int(start),
            "end": int(end),
        }:
            return Preview(Path(path), shot, name, start, end)
        case {"event": "notice", "text": str(text), **rest}:
            return Notice(message_from_parts(rest.get("parts") or [text]), bool(rest.get("must_be_seen")))
        case {"event": "failed", "output": str(output), "error": error}:
            return Failed(Path(output), error_from_dict(error))
    raise _unknown("an event", data)


def from_dict(kind: type[Result], data: Any) -> Result:
    """A dataclass such as a `Video` or a `Plan`, from what its `to_dict` gave. Keys that it lacks are passed over."""
    declared = fields(kind)  # type: ignore[arg-type]
    try:
        given = {field.name: data[field.name] for field in declared if field.name in data}
        paths = {field.name: Path(given[field.name]) for field in declared if field.type is Path}
        return kind(**given | paths)
    except (KeyError, TypeError):
        raise _unknown(f"a {kind.__name__.lower()}", data) from None


def _part_to_json(part: Part) -> str | dict[str, Any]:
    return part if isinstance(part, str) else {"kind": type(part).__name__.lower(), **asdict(part)}


def _part_from_json(data: object) -> Part:
    match data:
        case str():
            return data
        case {"kind": str(kind), **values} if kind in _PARTS:
            arguments: Any = values
            try:
                part = _PARTS[kind](**arguments)
                str(part)  # which fails if a field has the wrong type
            except (TypeError, AttributeError):
                raise _unknown("part of a message", data) from None
            return part
    raise _unknown("part of a message", data)


def _unknown(expected: str, data: object) -> ValueError:
    return ValueError(f"{quote(data)} is not {expected}")
