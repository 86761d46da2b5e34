"""The shapes of requests and answers, as the OpenAPI document gives them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, model_validator

from ltxchain.server.file_store import SHA256
from ltxchain.server.job_queue import Kind, Status

Sha256 = Annotated[str, Field(pattern=SHA256)]
# These are checked by the code that checks a local call, so that a mistake gets the same message.
Switch = SkipValidation[bool | None]
Whole = SkipValidation[int | None]
Choice = SkipValidation[str | None]
Shots = SkipValidation[str | int | list[str | int] | None]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Named(Body):
    """A file of the client's. The server never opens it."""

    name: str = Field(description="For messages. Its suffix gives the format.")
    key: str | None = Field(None, description="What tells it from others of that name. By default, the name.")

    @property
    def identity(self) -> str:
        return self.key or self.name


class Overrides(Body):
    seed: Whole = None
    size: SkipValidation[str | list[int] | None] = None


class Source(Body):
    """A track, as one of `track`, `text` and `one_shot`, and which film it is."""

    track: dict[str, Any] | None = Field(None, description="A script, as data.")
    text: str | None = Field(None, description="A script's text, in the form that script.name ends in, or as TOML.")
    one_shot: dict[str, Any] | None = Field(None, description="A prompt, and the keys of its shot and its track.")
    overrides: Overrides | None = None
    files: dict[str, Sha256 | None] | None = Field(
        None, description="The hash of each file that the track names, or null if the client has no such file."
    )
    options: dict[str, Any] | None = Field(
        None, description="Options of `load` that name weights. They win over the track's, and must be the server's."
    )
    digests: dict[str, Sha256] | None = Field(
        None, description="Of each such file that the client has: the SHA-256 of the SHA-256s of its 1 MiB blocks."
    )
    script: Named | None = None
    output: Named | None = None
    work: str | None = Field(None, description="A work folder on the server. By default, the output's own.")

    @model_validator(mode="after")
    def _has_one_track(self) -> "Source":
        if [self.track, self.text, self.one_shot].count(None) != 2:
            raise ValueError("give exactly one of track, text and one_shot")
        return self


class Film(Source):
    """A track, and what is asked for it."""

    preview: bool | None = None
    clips: bool | Literal["fresh"] | None = Field(None, description="fresh numbers the clips anew.")
    shots: Shots = None
    take: int | None = Field(None, ge=0, lt=2**63, description="Another seed for the one shot that is asked for.")
    draft: Switch = None
    upscale: Whole = None
    decoder: Choice = None
    recipe: Choice = None
    keep_work: Switch = None
    prune: Switch = None
    tags: Switch = None
    temporary: Switch = None


class Films(Body):
    films: list[Film] = Field(min_length=1)
    embeds: Sha256 | None = Field(None, description="A file from /v1/encodings, which saves running Gemma.")


class TakesOf(Source):
    """`output` names the client's folder of takes."""

    shot: Shots
    n: Whole = None
    format: Choice = None
    draft: Switch = None
    tags: Switch = None


class CastSheetOf(Source):
    shot: Shots


class Prompt(Body):
    prompt: SkipValidation[str]


class VideoFacts(BaseModel):
    """A result's `video`."""

    model_config = ConfigDict(extra="allow")

    frames: int = Field(ge=1, le=10**7)
    fps: float = Field(ge=0.01, le=1000)
    sample_rate: int | None = Field(None, ge=8000, le=192_000)


class KeptVideo(Body):
    sha256: Sha256
    video: VideoFacts


class SoundRange(KeptVideo):
    start: Whole = None
    stop: Whole = None


class Error(BaseModel):
    """A mistake in a track also has `argument`, `place`, `problem`, `suggestion` and `mistakes`."""

    model_config = ConfigDict(extra="allow")

    kind: str = Field(alias="class")
    message: str
    parts: list[str | dict[str, Any]] = Field(description="The message, with its remedies as data.")


class MissingFile(BaseModel):
    name: str
    sha256: str | None


class Refused(BaseModel):
    error: Error
    missing: list[MissingFile] | None = None


class File(BaseModel):
    role: Literal["output", "preview", "clip", "sheet", "embeds"]
    name: str
    sha256: str
    bytes: int
    url: str
    shot: int | None = Field(None, description="Of a sheet of takes.")


class Result(BaseModel):
    """It has `video` and `files`, or else `output` and `error`."""

    film: int
    video: dict[str, Any] | None = None
    shot_seed: int | None = None
    files: list[File] | None = None
    scripts: dict[str, Any] | None = Field(None, description="What the files' tags point to, by its identifier.")
    output: str | None = None
    error: Error | None = None


class JobSummary(BaseModel):
    id: str
    kind: Kind
    label: str
    status: Status
    place: int | None = Field(description="In the queue, where 1 is next.")
    collected: bool
    created_at: float
    started_at: float | None
    ended_at: float | None
    progress: dict[str, Any] | None = Field(description="The latest step.")
    error: Error | None


class WholeJob(JobSummary):
    attached: bool = Field(description="Whether this request found the job, and did not make it.")
    warnings: list[str] = Field(description="From reading its scripts. Those of the render are among its events.")
    results: list[Result]
    files: list[File]


class JobList(BaseModel):
    data: list[JobSummary]
    has_more: bool
