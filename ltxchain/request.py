"""A track and where it goes. Checked before any model is opened."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ltxchain.errors import InputError
from ltxchain.media.quoting import quote
from ltxchain.media.writer import check_output
from ltxchain.options import Options
from ltxchain.track.track import Track, one_shot

if TYPE_CHECKING:
    from ltxchain.model.embeds import ConnectorEmbeds

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    track: Track
    output: Path
    keep_work: bool
    embeds: "ConnectorEmbeds | None" = None  # stands in for their prompt

    @classmethod
    def of_track(cls, track: Track | PathLike, output: PathLike | None, keep_work: bool = True) -> "Request":
        return cls(as_track(track), _output(output), _flag(keep_work))

    @classmethod
    def of_prompt(
        cls,
        prompt: str | None,
        output: PathLike | None,
        connector_embeds: "ConnectorEmbeds | PathLike | None" = None,
        keep_work: bool = False,
        **fields: object,
    ) -> "Request":
        for name in fields.keys() & Options.names():
            raise InputError(f"{name} belongs to the pipeline, not to one render; give it to load()", name)
        if connector_embeds is None:
            return cls(one_shot(prompt, **fields), _output(output), _flag(keep_work))
        if prompt is not None:
            raise InputError("prompt and connector_embeds are both given; give one of them", "connector_embeds")
        embeds = _embeds(connector_embeds)
        return cls(one_shot(embeds.prompt, **fields), _output(output), _flag(keep_work), embeds)


def refuse_clashes(requests: Sequence[Request], sheets: Sequence[Path] = ()) -> None:
    """No two of the files to be written may be one, and none may replace a track's own media."""
    taken: dict[Path, str] = {}
    for track in (request.track for request in requests):
        media = [track.audio, *(keyframe.image for keyframe in track.keyframes)]
        media += [path for shot in track.shots for path in (shot.image, shot.video)]
        taken |= {path.resolve(): "is also an input, which would be lost" for path in set(media) if path}
    written = [("output", request.output) for request in requests] + [("sheet", sheet) for sheet in sheets]
    for argument, path in written:
        if problem := taken.get(path.resolve()):
            raise InputError(f"{argument} {quote(path)} {problem}; name another file", argument)
        taken[path.resolve()] = "would be written by two tracks"


def as_track(track: object) -> Track:
    if isinstance(track, str | os.PathLike):
        return Track.read(track)
    if not isinstance(track, Track):
        raise InputError(f"track must be a Track or the path of a script, not {quote(track)}", "track")
    return track


def track_to_plan(track: Track | PathLike | None, fields: dict[str, object]) -> Track:
    """A track or a script, or else one shot with these keys."""
    if track is None:
        return one_shot(fields.pop("prompt", None) or "any prompt", **fields)
    for name in (name for name, value in fields.items() if value is not None):
        raise InputError(f"{name} cannot be given beside a track or a script, which sets its own", name)
    return as_track(track)


def _output(output: object) -> Path:
    if output is None:
        return Path(tempfile.mkdtemp(prefix="ltxchain-")) / "video.mp4"
    if not isinstance(output, str | os.PathLike):
        raise InputError(f"output must be a path, not {quote(output)}", "output")
    return check_output(output)


def _flag(keep_work: object) -> bool:
    if not isinstance(keep_work, bool):
        raise InputError(f"keep_work must be true or false, not {quote(keep_work)}", "keep_work")
    return keep_work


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
