"""A track, and what is asked for it. Checked before any model is opened."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ltxchain.errors import InputError
from ltxchain.media.formats import check_format
from ltxchain.media.quoting import quote
from ltxchain.media.writer import check_output
from ltxchain.options import Options
from ltxchain.paths import absolute
from ltxchain.render.clips import check_clips_folder, clip_paths
from ltxchain.track.names import select_shots
from ltxchain.track.track import Track, media_of, one_shot

if TYPE_CHECKING:
    from ltxchain.model.embeds import ConnectorEmbeds

PathLike: TypeAlias = str | os.PathLike[str]
ShotChoice: TypeAlias = str | int | Sequence[str | int]  # numbers from 1, names, or text such as "3-4,chorus"


@dataclass(frozen=True)
class Request:
    track: Track
    output: Path
    work: Path
    keep_work: bool
    script: Path | None = None  # as the user named it, for the commands in messages
    embeds: "ConnectorEmbeds | None" = None  # stands in for their prompt
    draft: bool = False
    shots: tuple[int, ...] | None = None  # to deliver, from 0; None is all
    preview: Path | None = None
    clips: Path | None = None
    tags: bool = True
    prune: bool = False

    @property
    def files(self) -> list[tuple[str, Path]]:
        """Those that it delivers, each with the argument that asks for it."""
        clips = clip_paths(self.track, self.clips, self.output.suffix, self.shots) if self.clips else []
        return [("output", self.output), *(("clips", path) for path in clips)]

    @classmethod
    def of_track(
        cls,
        track: Track | PathLike,
        output: PathLike | None,
        keep_work: bool = True,
        *,
        script: PathLike | None = None,
        embeds: "ConnectorEmbeds | None" = None,
        work: PathLike | None = None,
        draft: bool = False,
        shots: ShotChoice | None = None,
        preview: PathLike | None = None,
        clips: PathLike | None = None,
        tags: bool = True,
        prune: bool = False,
    ) -> "Request":
        checked = as_track(track)
        _check_switches(keep_work=keep_work, draft=draft, tags=tags, prune=prune)
        _check_draft(checked, draft)
        if prune and (draft or shots is not None):
            raise InputError(
                "prune drops all that a render does not use, so it needs the whole film: leave out draft and shots",
                "prune",
            )
        chosen = _selected(checked, shots)
        path = _output(output)
        check_format(path, checked.fps)
        return cls(
            checked,
            path,
            work_folder(work, path),
            keep_work or work is not None or draft,
            _script(script or track),
            embeds,
            draft,
            chosen,
            None if preview is None else folder_of(preview, "preview"),
            None if clips is None else check_clips_folder(_path(clips, "clips")),
            tags,
            prune,
        )

    @classmethod
    def of_prompt(
        cls,
        prompt: str | None,
        output: PathLike | None,
        connector_embeds: "ConnectorEmbeds | PathLike | None" = None,
        keep_work: bool = False,
        work: PathLike | None = None,
        draft: bool = False,
        preview: PathLike | None = None,
        tags: bool = True,
        **fields: object,
    ) -> "Request":
        fields = _without_none(fields)
        for name in fields.keys() & Options.names():
            raise InputError(f"{name} belongs to the pipeline, not to one render; give it to load()", name)
        if connector_embeds is not None and prompt is not None:
            raise InputError("prompt and connector_embeds are both given; give one of them", "connector_embeds")
        embeds = None if connector_embeds is None else _embeds(connector_embeds)
        track = one_shot(embeds.prompt if embeds else prompt, **fields)
        return cls.of_track(track, output, keep_work, embeds=embeds, work=work, draft=draft, preview=preview, tags=tags)


@dataclass(frozen=True)
class Question:
    """What `plan` is asked. Making one writes nothing."""

    track: Track
    script: Path | None
    output: Path | None
    work: Path | None  # None where all is to be priced as new
    draft: bool
    shots: tuple[int, ...] | None

    @classmethod
    def of(
        cls,
        track: Track | PathLike | None,
        output: PathLike | None = None,
        work: PathLike | None = None,
        draft: bool = False,
        shots: ShotChoice | None = None,
        **fields: object,
    ) -> "Question":
        """About a track or a script, or else one shot with these keys."""
        fields = _without_none(fields)
        if track is None:
            checked = one_shot(fields.pop("prompt", None) or "any prompt", **fields)
        else:
            checked = overridden(track, **fields)
        _check_switches(draft=draft)
        _check_draft(checked, draft)
        path = None if output is None else check_output(_path(output, "output"))
        folder = None if path is None and work is None else work_folder(work, path)
        return cls(checked, _script(track), path, folder, draft, _selected(checked, shots))


def given_arguments(arguments: dict[str, Any], *left_out: str) -> dict[str, Any]:
    """From a function's `locals()`, with its `**unknown` among the rest."""
    named = {name: value for name, value in arguments.items() if name not in (*left_out, "unknown")}
    return named | dict(arguments["unknown"])


def as_track(track: object) -> Track:
    if isinstance(track, str | os.PathLike):
        return Track.read(track)
    if not isinstance(track, Track):
        raise InputError(f"track must be a Track or the path of a script, not {quote(track)}", "track")
    return track


def overridden(track: Track | PathLike, **fields: object) -> Track:
    """With another seed or size, where one is given."""
    given = _without_none(fields)
    for name in given.keys() - {"seed", "size"}:
        raise InputError(f"{name} cannot be given beside a track or a script, which sets its own", name)
    if isinstance(track, str | os.PathLike):
        return Track.read(track, **given)
    return as_track(track).replace(**given) if given else as_track(track)


def work_folder(work: PathLike | None, output: Path | None) -> Path:
    """The one that is named, or else the output's own."""
    if work is None:
        assert output is not None
        return output.with_name(f"{output.name}.work")
    path = absolute(_path(work, "work"))
    if os.path.exists(path) and not os.path.isdir(path):  # noqa: PTH110, PTH112 (these raise nothing)
        raise InputError(f"work {quote(path)} is a file; name a folder", "work")
    return path


def folder_of(given: PathLike, argument: str) -> Path:
    """It is made if it is not there."""
    path = absolute(_path(given, argument))
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = f"cannot be a folder ({error.strerror}); name another"
        raise InputError(f"{argument} {quote(path)} {problem}", argument) from error
    return path


def refuse_clashes(requests: Sequence[Request], others: Sequence[tuple[str, Path]] = ()) -> None:
    """No two of the files to be written may be one, and none may replace a track's own media.

    `others` are further files, each with the argument that asks for it.
    """
    media = {path for request in requests for path in media_of(request.track)}
    taken = {path.resolve(): "is also an input, which would be lost" for path in media}
    for argument, path in [*(file for request in requests for file in request.files), *others]:
        if problem := taken.get(path.resolve()):
            raise InputError(f"{argument} {quote(path)} {problem}; name another", argument)
        taken[path.resolve()] = "would be written by two tracks"
    folders = [request.work.resolve() for request in requests]
    if any(request.prune and folders.count(request.work.resolve()) > 1 for request in requests):
        raise InputError("prune would drop one script's work for another's; give each its own work folder", "prune")


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _path(given: object, argument: str) -> PathLike:
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        raise InputError(f"{argument} must be a path, not {quote(given)}", argument)
    return given


def _output(output: object) -> Path:
    if output is None:
        return Path(tempfile.mkdtemp(prefix="ltxchain-")) / "video.mp4"
    return check_output(_path(output, "output"))


def _script(track: object) -> Path | None:
    return Path(track) if isinstance(track, str | os.PathLike) else None


def _selected(track: Track, shots: ShotChoice | None) -> tuple[int, ...] | None:
    return None if shots is None else tuple(select_shots(track, shots))


def _check_switches(**switches: object) -> None:
    for name, value in switches.items():
        if not isinstance(value, bool):
            raise InputError(f"{name} must be true or false, not {quote(value)}", name)


def _check_draft(track: Track, draft: bool) -> None:
    if draft and track.stages == 1:
        raise InputError(
            "a draft is the first of two stages, and this track has stages = 1; leave out one or the other", "draft"
        )


def _embeds(given: object) -> "ConnectorEmbeds":
    from ltxchain.model.embeds import ConnectorEmbeds

    if isinstance(given, str | os.PathLike):
        return ConnectorEmbeds.load(given)
    if not isinstance(given, ConnectorEmbeds):
        raise InputError(
            f"connector_embeds must come from encode(), or be a file of saved ones, not {quote(given)}",
            "connector_embeds",
        )
    return given
