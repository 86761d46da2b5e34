"""A track, and what is asked for it, as plain data. Making a request touches no disk and reads no working directory."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import TRUE_OR_FALSE, Message, Phrase
from ltxchain.options import Options, RecipeName
from ltxchain.script.arguments import OneShotKeys
from ltxchain.track.names import select_shots
from ltxchain.track.track import Track, as_given, from_given, one_shot

if TYPE_CHECKING:
    from ltxchain.model.embeds import ConnectorEmbeds

PathLike: TypeAlias = str | os.PathLike[str]
ShotChoice: TypeAlias = str | int | Sequence[str | int]  # numbers from 1, names, or text such as "3-4,chorus"
Upscale: TypeAlias = Literal[1, 2]

PATHS = "output", "work", "preview", "clips"
JOB_OPTIONS = "decoder", "recipe"  # the options of `load` that one request may set for itself


class JobOptions(TypedDict, total=False):
    decoder: str | None
    recipe: RecipeName | None


class ShotArguments(OneShotKeys, total=False):
    """Of `txt2vid`."""

    connector_embeds: "ConnectorEmbeds | PathLike | None"
    keep_work: bool | None
    work: PathLike | None
    draft: bool | None
    preview: PathLike | None
    tags: bool | None
    upscale: Upscale | None


class PlanArguments(OneShotKeys, total=False):
    prompt: str | None
    output: PathLike | None
    work: PathLike | None
    draft: bool | None
    shots: ShotChoice | None
    upscale: Upscale | None


class JobShotArguments(ShotArguments, JobOptions, total=False):
    """Of a loaded pipeline's `txt2vid`."""


class JobPlanArguments(PlanArguments, JobOptions, total=False):
    """Of a loaded pipeline's `plan`."""


@dataclass(frozen=True)
class Request:
    track: Track
    output: Path | None = None  # A render with none goes to a temporary folder.
    work: Path | None = None
    preview: Path | None = None
    clips: Path | None = None
    shots: tuple[int, ...] | None = None  # to deliver, from 0; None is all
    take: int | None = None  # a seed for the one shot that is delivered, in place of its own
    draft: bool = False
    upscale: int = 1  # 2 adds a stage to the finished film, at twice its width and height
    decoder: str | None = None  # in place of the pipeline's
    recipe: str | None = None  # likewise
    keep_work: bool = True
    prune: bool = False
    tags: bool | None = None  # True embeds the script, None keeps it on this machine, and False stores nothing
    temporary: bool = False  # The user did not choose the output's name, so the film is not known by it.

    @classmethod
    def of(cls, track: Track, output: object = None, **asked: object) -> "Request":
        """From a caller's arguments, where None means that one is not given."""
        given: dict[str, Any] = without_none({"output": output, **asked})
        for name, value in given.items():
            if name in PATHS:
                given[name] = as_path(value, name)
            elif name == "shots":
                given[name] = tuple(select_shots(track, value))
            elif name == "upscale":
                given[name] = _upscale(value)
            elif name in JOB_OPTIONS:
                given[name] = getattr(Options.parse(**{name: value}), name)
            elif name != "take" and not isinstance(value, bool):
                raise InputError(f"{name} must be " + TRUE_OR_FALSE + ", not " + quote(value), name)
        request = cls(track, **given)
        if request.draft and track.stages == 1:
            raise InputError(
                "a draft is the first of two stages, and this track has stages = 1; leave out one or the other", "draft"
            )
        if request.draft and request.upscale > 1:
            raise InputError(
                "a draft stops before the film is finished, and upscale enlarges the finished film; leave out one or "
                "the other",
                "upscale",
            )
        if request.prune and (request.draft or request.shots is not None):
            raise InputError(
                "prune drops all that a render does not use, so it needs the whole film: leave out draft and shots",
                "prune",
            )
        return request

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Request":
        """The track's media are checked again."""
        asked = dict(data)
        script = asked.pop("script")
        return cls.of(from_given(asked.pop("track"), script and Path(script)), **asked)

    def to_dict(self) -> dict[str, Any]:
        """What JSON can hold."""
        data = {field.name: getattr(self, field.name) for field in fields(self)}
        data |= {"track": as_given(self.track), "script": self.track.script}
        data["shots"] = self.shots and [shot + 1 for shot in self.shots]
        return {name: str(value) if isinstance(value, Path) else value for name, value in data.items()}

    def for_take(self, shot: int, seed: int, output: Path) -> "Request":
        return replace(self, shots=(shot,), take=seed, output=output)

    @property
    def work_folder(self) -> Path | None:
        """The one that is named, or else the output's own."""
        return self.work or (self.output and self.output.with_name(f"{self.output.name}.work"))

    @property
    def keeps_work(self) -> bool:
        return self.keep_work or self.draft or self.work is not None


def shot_request(
    prompt: object, output: object, arguments: Mapping[str, object]
) -> "tuple[Request, ConnectorEmbeds | None]":
    """From the arguments of `txt2vid`. Embeddings only save running Gemma, so they travel beside the request."""
    keys = without_none(arguments)
    for name in keys.keys() & Options.names() - set(JOB_OPTIONS):
        raise InputError(f"{name} belongs to the pipeline, not to one render; give it to load()", name)
    if "connector_embeds" in keys and prompt is not None:
        raise InputError("prompt and connector_embeds are both given; give one of them", "connector_embeds")
    embeds = _embeds(keys.pop("connector_embeds")) if "connector_embeds" in keys else None
    asked = _taken(keys, "keep_work", "work", "draft", "preview", "tags", "upscale", *JOB_OPTIONS)
    track = one_shot(embeds.prompt if embeds else prompt, **keys)
    return Request.of(track, output, **{"keep_work": False} | asked), embeds


def plan_request(track: object, arguments: Mapping[str, object]) -> Request:
    """From the arguments of `plan`: about a track or a script, or else one shot with these keys."""
    keys = without_none(arguments)
    asked = _taken(keys, "output", "work", "draft", "shots", "upscale", *JOB_OPTIONS)
    checked = one_shot(keys.pop("prompt", None) or "any prompt", **keys) if track is None else as_track(track, **keys)
    return Request.of(checked, **asked)


def as_track(track: object, **overrides: object) -> Track:
    """A track or a script, with another seed or size where one is given."""
    given = without_none(overrides)
    for name in given.keys() - {"seed", "size"}:
        raise InputError(f"{name} cannot be given beside a track or a script, which sets its own", name)
    if isinstance(track, str | os.PathLike):
        return Track.read(track, **given)
    if not isinstance(track, Track):
        raise InputError(f"track must be a Track or the path of a script, not {quote(track)}", "track")
    return track.replace(**given) if given else track


def as_path(given: object, argument: str) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        raise InputError(f"{argument} must be a path, not " + quote(given), argument)
    return Path(given)


def without_none(arguments: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if value is not None}


def _taken(keys: dict[str, object], *names: str) -> dict[str, object]:
    return {name: keys.pop(name) for name in names if name in keys}


def _upscale(given: object) -> int:
    """A flag gives text, and R a float."""
    if isinstance(given, bool) or not isinstance(given, str | int | float) or given not in (1, 2, "1", "2"):
        raise InputError("upscale must be 2, or 1 for the film's own size, not " + quote(given), "upscale")
    return int(given)


def _embeds(given: object) -> "ConnectorEmbeds":
    from ltxchain.model.embeds import ConnectorEmbeds

    if isinstance(given, str | os.PathLike):
        return ConnectorEmbeds.load(given)
    if not isinstance(given, ConnectorEmbeds):
        encode = Phrase("encode()", in_r="encode_prompt()")
        raise InputError(
            Message("connector_embeds must come from ", encode, ", or be a file of saved ones, not ", quote(given)),
            "connector_embeds",
        )
    return given
