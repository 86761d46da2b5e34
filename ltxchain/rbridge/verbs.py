"""What R can ask for. Each public method takes the arguments of the R function of the same name."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import ltxchain
from ltxchain.errors import InputError, LtxchainError, NotEnoughMemoryError
from ltxchain.media.files import check_file
from ltxchain.media.frames import read_frames
from ltxchain.media.quoting import quote
from ltxchain.memory.budget import format_bytes
from ltxchain.options import Options
from ltxchain.rbridge import to_r
from ltxchain.rbridge.embedded import RObject, r
from ltxchain.rbridge.from_r import Rows
from ltxchain.rbridge.models import Models
from ltxchain.rbridge.pictures import pixel_array
from ltxchain.rbridge.tracks import blaming_tables, track_of, track_of_shots, track_with, with_tables
from ltxchain.request import Request
from ltxchain.track import values
from ltxchain.track.track import Track, one_shot

Handle = dict[str, Any]  # an R pipeline: its id, and the options and folder that it was loaded with

_OPTIONS = [field.name for field in dataclasses.fields(Options)]
_BYTES_A_LEVEL = 16  # at the peak, while R turns raw bytes into integers and then doubles


@dataclasses.dataclass(frozen=True)
class Verbs:
    models: Models
    report: Callable[[str, float, float], None]
    scratch: Path

    def load_pipeline(self, pipeline: Handle) -> str:
        _refuse_unknown(pipeline["options"], [])
        return repr(self.models.choose(pipeline, {}))[len("<Pipeline ") : -1]

    def close(self) -> bool:
        """Whether nothing is left loaded. The pipeline itself went with the request's other dropped ones."""
        return self.models.is_empty()

    def encode_prompt(self, pipeline: Handle, prompt: Any = None, file: object = None) -> RObject:
        path = self.scratch / "embeds.safetensors" if file is None else _path(file, "file")
        embeds = self.models.choose(pipeline, {}).encode(prompt, progress=self.report)
        try:
            embeds.save(path)
        except InputError as error:
            raise InputError(str(error), "file") from None
        fields = {"prompt": embeds.prompt, "model": embeds.model, "bytes": path.read_bytes()}
        return to_r.record(fields, "ltxchain_embeds")

    def txt2vid(self, output: Any, prompt: Any = None, pipeline: Handle | None = None, **given: Any) -> RObject:
        options, fields = _split(given)
        if isinstance(prompt, Path):  # which is how embeddings arrive
            raise InputError("prompt must be text; give embeddings as connector_embeds", "prompt")
        if isinstance(prompt, list) and not isinstance(prompt, Rows):
            raise InputError("prompt must be text, and one string; give several shots as a data frame", "prompt")
        if isinstance(prompt, Rows):
            keep_work = fields.pop("keep_work", False)
            track = track_of_shots(prompt, fields, "prompt")
            chosen = self.models.choose(pipeline, options)
            return _video(chosen.render(track, output, keep_work=keep_work, progress=self.report))
        with blaming_tables("prompt"):
            fields = with_tables(fields)
            if pipeline is None:  # Checked first, so that a slip such as `modle` does not unload the last model.
                Request.of_prompt(prompt, output, **fields)
            return _video(self.models.choose(pipeline, options).txt2vid(prompt, output, progress=self.report, **fields))

    def render_track(self, output: Any, track: object = None, pipeline: Handle | None = None, **given: Any) -> RObject:
        options, fields = _split(given)
        keep_work = fields.pop("keep_work", True)
        checked = track_with(track, fields)
        chosen = self.models.choose(pipeline, options)
        return _video(chosen.render(checked, output, keep_work=keep_work, progress=self.report))

    def render_tracks(self, outputs: Any, tracks: Any = None, pipeline: Handle | None = None, **given: Any) -> RObject:
        _refuse_unknown(given, ["keep_work"])
        if isinstance(tracks, Rows) or not tracks:
            raise InputError(
                "tracks must be the paths of scripts, or a list of tracks; a data frame is one track", "tracks"
            )
        tracks, outputs = _several(tracks), [_path(output, "outputs") for output in _several(outputs)]
        if len(set(outputs)) != len(tracks) or len(outputs) != len(tracks):
            raise InputError(f"outputs must name a different file for each of the {len(tracks)} tracks", "outputs")
        (options, keep), checked = _split(given), [_numbered_track(track, n) for n, track in enumerate(tracks, 1)]
        try:
            outcomes = self.models.choose(pipeline, options).render_all(
                dict(zip(outputs, checked, strict=True)), progress=self.report, **keep
            )
        except InputError as error:
            error.argument = "outputs" if error.argument == "output" else error.argument
            raise
        return r("list", *(to_r.condition(o) if isinstance(o, LtxchainError) else _video(o) for o in outcomes))

    def plan_track(self, track: object = None, pipeline: Handle | None = None, **given: Any) -> RObject:
        options, fields = _split(given)
        if track is None:
            with blaming_tables("track"):
                checked = one_shot(fields.pop("prompt", "any prompt"), **with_tables(fields))
        else:
            checked = track_with(track, fields)
        plan = self.models.choose(pipeline, options).plan(checked) if pipeline else ltxchain.plan(checked, **options)
        return to_r.data_frame([plan.to_dict()])

    def doctor(self, device: Any = None) -> RObject:
        return to_r.data_frame(ltxchain.doctor(device, progress=self.report).to_dict()["checks"])

    def read_frames(self, video: object = None, frames: object = None) -> RObject:
        path, numbers = _video_file(video), _several(frames)
        if wrong := [number for number in numbers if type(number) is not int or number < 1]:
            raise InputError(f"frames must be whole numbers from 1, not {quote(wrong[0])}", "frames")
        needed, free = len(numbers) * read_frames(path, [0]).size * _BYTES_A_LEVEL, psutil.virtual_memory().available
        if needed > free:
            raise NotEnoughMemoryError(
                f"{len(numbers):,} frames need {format_bytes(needed)} of RAM, and {format_bytes(free)} is free. "
                "Read fewer at a time."
            )
        try:
            return pixel_array(read_frames(path, [number - 1 for number in numbers]))
        except InputError as error:
            if error.argument != "indices":
                raise
            last = int(str(error).rpartition(" ")[2]) + 1
            raise InputError(f"frames go up to {max(numbers)}, and the video has {last}", "frames") from None

    def contact_sheet(self, video: dict[str, Any], file: object = None) -> RObject:
        try:
            sheet = _rebuilt(video).sheet(None if file is None else _path(file, "file"))
        except InputError as error:
            if error.argument == "indices":
                raise InputError("video no longer matches its file, which has been replaced", "video") from None
            error.argument = "file" if error.argument == "sheet" else error.argument
            raise
        return pixel_array(np.asarray(sheet))

    def knit_print(self, video: dict[str, Any]) -> str:
        return _rebuilt(video)._repr_html_()


def _split(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of `load`, and the rest."""
    options = {name: value for name, value in given.items() if name in _OPTIONS}
    return options, {name: value for name, value in given.items() if name not in options}


def _refuse_unknown(given: dict[str, Any], others: list[str]) -> None:
    known = [*_OPTIONS, *others]
    if name := next((name for name in given if name not in known), None):
        raise InputError(f"{name} is not an argument here; those in ... are {', '.join(known)}", name)


def _several(given: Any) -> list[Any]:
    """R has no scalars, so a vector of one arrives as its element."""
    return list(given.values()) if isinstance(given, dict) else given if isinstance(given, list) else [given]


def _numbered_track(given: object, number: int) -> Track:
    try:
        return track_of(given, "it")
    except InputError as error:
        raise InputError(f"track {number}: {error}", "tracks") from None


def _path(given: object, argument: str) -> Path:
    try:
        return values.path(given, Path.cwd())
    except InputError as error:
        raise InputError(f"{argument} {error}", argument) from None


def _video_file(given: object) -> Path:
    path = _path(given, "video")
    try:
        check_file(path)
    except InputError as error:
        raise InputError(f"video {error}", "video") from None
    return path


def _video(video: "ltxchain.Video") -> RObject:
    tables = {"chunks": to_r.data_frame(video.chunks), "phases": to_r.data_frame(video.phases)}
    return to_r.record(video.to_dict() | tables | {"path": video.path}, "ltxchain_video")


def _rebuilt(fields: dict[str, Any]) -> "ltxchain.Video":
    known = {field.name: fields.get(field.name) for field in dataclasses.fields(ltxchain.Video)}
    known |= {"shots": [], "retakes": [], "keyframes": []}
    return ltxchain.Video(**known | {"path": _video_file(fields["path"])})  # type: ignore[arg-type]
