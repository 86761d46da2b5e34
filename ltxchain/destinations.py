"""Whether a request's files can go where it says. This needs no model, so a slip is reported at once."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from ltxchain.base.errors import InputError
from ltxchain.base.paths import absolute
from ltxchain.base.quoting import quote
from ltxchain.media.files import reason
from ltxchain.media.formats import FORMATS, check_format
from ltxchain.media.writer import check_output
from ltxchain.request import PATHS, Request, as_path
from ltxchain.track.track import media_of
from ltxchain.work.films import Film

FormatName: TypeAlias = Literal["mp4", "mov", "webm", "gif", "mkv"]
Destination = tuple[str, Path]  # a file to be written, with the argument that asks for it


def located(request: Request) -> Request:
    """With absolute paths, once it is known that each can be used. Nothing is written."""
    paths: dict[str, Any] = {name: absolute(path) for name in PATHS if (path := getattr(request, name))}
    request = replace(request, **paths)
    if request.output:
        check_format(check_output(request.output), request.track.fps)
    folders = {"work": request.work_folder, "preview": request.preview, "clips": request.clips}
    for argument, folder in folders.items():
        if folder:
            _check_folder(folder, argument, request.output)
    if request.clips and request.preview and request.clips.resolve() == request.preview.resolve():
        raise InputError("preview and clips are one folder, where drafts would pass for finals; name two", "preview")
    if request.clips and any("\ud800" <= letter <= "\udfff" for letter in request.clips.name):
        raise InputError(
            f"clips {quote(request.clips)} has a name that is not UTF-8, which its timeline cannot hold; rename it",
            "clips",
        )
    return request


def ready_to_render(requests: Sequence[Request], others: Sequence[Destination] = ()) -> list[Request]:
    """Located, and each with an output. `others` are further files that the caller will write."""
    requests = [located(request) for request in requests]
    refuse_clashes(requests, [*(("output", request.output) for request in requests if request.output), *others])
    return [request if request.output else _in_temporary_folder(request) for request in requests]


def refuse_clashes(requests: Sequence[Request], files: Iterable[Destination]) -> None:
    """No two of the files to be written may be one, and none may replace a track's own media."""
    media = {path for request in requests for path in media_of(request.track)}
    taken = {path.resolve(): "is also an input, which would be lost" for path in media}
    for argument, path in files:
        if problem := taken.get(path.resolve()):
            raise InputError(f"{argument} {quote(path)} {problem}; name another", argument)
        taken[path.resolve()] = "would be written by two tracks"


def film_of(request: Request) -> Film:
    """A take is of its film, and its file is not that film's output."""
    is_take = request.take is not None
    output = None if is_take or request.temporary else request.output
    return Film.of(request.track, output, is_asking=is_take or request.output is None)


def suffix_of(format: object) -> str:
    """Of a format that is named as "mov", or as ".MOV"."""
    suffix = "." + format.strip().lower().removeprefix(".") if isinstance(format, str) else ""
    if suffix not in FORMATS:
        names = ", ".join(known.removeprefix(".") for known in FORMATS)
        raise InputError(f"format must be one of {names}, not " + quote(format), "format")
    return suffix


def made_folder(given: object, argument: str) -> Path:
    path = absolute(as_path(given, argument))
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = f"cannot be a folder ({error.strerror}); name another"
        raise InputError(f"{argument} {quote(path)} {problem}", argument) from error
    return path


def _check_folder(folder: Path, argument: str, output: Path | None) -> None:
    """It must be there, or be possible to make."""
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if output and folder.resolve().is_relative_to(output.resolve()):
            problem = "that is the output's own name"
        elif not nearest.is_dir():
            problem = f"{quote(nearest)} is a file"
        elif not os.access(nearest, os.W_OK):
            problem = "Permission denied"
        else:
            return
    except (OSError, ValueError, RuntimeError) as error:
        problem = reason(error)
    raise InputError(f"{argument} {quote(folder)} cannot be a folder to write to ({problem}); name another", argument)


def _in_temporary_folder(request: Request) -> Request:
    return replace(request, output=Path(tempfile.mkdtemp(prefix="ltxchain-")) / "video.mp4", temporary=True)
