"""What R can ask of a model or a track. Each public method takes the arguments of the R function of the same name."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PIL import Image

import ltxchain
from ltxchain.api import seeds_to_pin
from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.destinations import located
from ltxchain.media.objects import image_file
from ltxchain.media.writer import check_output
from ltxchain.options import Options
from ltxchain.rbridge import to_r
from ltxchain.rbridge.embedded import RObject, r
from ltxchain.rbridge.listener import Listener
from ltxchain.rbridge.models import Models
from ltxchain.rbridge.reading import path_of, several
from ltxchain.rbridge.results import video_record
from ltxchain.rbridge.sweeps import Entry, entries_of, outputs_of
from ltxchain.rbridge.tracks import TrackReader, seeds_by_row, split, unknown_argument
from ltxchain.rbridge.wording import in_r
from ltxchain.request import Request, shot_request
from ltxchain.script.fields import Fields, with_paths
from ltxchain.script.sheets import Frame
from ltxchain.track.pinning import write_seeds
from ltxchain.track.track import Track

Handle = dict[str, Any]  # an R pipeline: its id, and the options and folder that it was loaded with

_EVERY_RENDER = "work", "draft", "tags"
_ONE_RENDER = *_EVERY_RENDER, "keep_work", "preview"


@dataclass(frozen=True)
class Verbs:
    models: Models
    listener: Listener
    scratch: Path

    def load_pipeline(self, pipeline: Handle) -> str:
        for name in pipeline["options"]:
            if name not in Options.names():
                raise unknown_argument(name, {}, Options.names())
        return repr(self.models.choose(pipeline, {}))[len("<Pipeline ") : -1]

    def close(self) -> bool:
        """Whether nothing is left loaded. The pipeline itself went with the request's other dropped ones."""
        return self.models.is_empty()

    def encode_prompt(self, pipeline: Handle, prompt: Any = None, file: object = None) -> RObject:
        path = self.scratch / "embeds.safetensors" if file is None else path_of(file, "file")
        embeds = self.models.choose(pipeline, {}).encode(prompt, progress=self.listener)
        try:
            embeds.save(path)
        except InputError as error:
            raise InputError(str(error), "file") from None
        fields = {"prompt": embeds.prompt, "model": embeds.model, "bytes": path.read_bytes()}
        return to_r.record(fields, "ltxchain_embeds")

    def txt2vid(self, output: Any, prompt: Any = None, pipeline: Handle | None = None, **given: Any) -> RObject:
        temporary = given.pop("temporary", False)
        options, own, settings = split(given, [*_ONE_RENDER, "connector_embeds"])
        reader = TrackReader("prompt", self.listener.notice)
        if isinstance(prompt, Path):  # which is how embeddings arrive
            raise InputError("prompt must be text; give embeddings as connector_embeds", "prompt")
        if isinstance(prompt, list):
            raise InputError("prompt must be text, and one string; give several shots as a data frame", "prompt")
        if isinstance(prompt, Frame):
            if "connector_embeds" in own:
                problem = "cannot be given beside a data frame of shots; leave one out"
                raise InputError(f"connector_embeds {problem}", "connector_embeds")
            asked = {"keep_work": False, "temporary": temporary} | own
            return self._render(Request.of(reader.track(prompt, settings), output, **asked), pipeline, options)
        arguments = reader.tables(settings) | own
        with reader.blaming():
            request, embeds = shot_request(prompt, output, arguments)
            return self._render(replace(request, temporary=temporary), pipeline, options, embeds)

    def render_track(self, output: Any, track: object = None, pipeline: Handle | None = None, **given: Any) -> RObject:
        options, own, settings = split(given, [*_ONE_RENDER, "shots", "clips", "prune", "temporary"])
        return self._render(Request.of(self._track(track, settings), output, **own), pipeline, options)

    def render_tracks(
        self, tracks: Any = None, outputs: Any = None, spare: Any = (), pipeline: Handle | None = None, **given: Any
    ) -> RObject:
        options, own, settings = split(given, [*_EVERY_RENDER, "keep_work"])
        entries = entries_of(tracks, settings, self.listener.notice)
        paths = outputs_of(entries, outputs, several(spare))
        batches: dict[Options, dict[Path, Entry]] = {}  # so that each model is loaded once
        results = {}
        try:
            for path, entry in zip(paths, entries, strict=True):
                batches.setdefault(Options.parse(**options | entry.options), {})[check_output(path)] = entry
            if len(batches) > 1 and pipeline is None:
                for entry in (next(iter(batch.values())) for batch in batches.values()):
                    ltxchain.plan(entry.track, **options | entry.options)  # A wrong model is found before any render.
            for batch in batches.values():
                chosen = self.models.choose(pipeline, options | next(iter(batch.values())).options)
                requests = [
                    Request.of(entry.track, path, temporary=bool(spare), **own) for path, entry in batch.items()
                ]
                outcomes = chosen.run(requests, self.listener)
                for (path, entry), outcome in zip(batch.items(), outcomes, strict=True):
                    results[entry.number] = _outcome(outcome, path, entry.track)
        except InputError as error:
            error.argument = "outputs" if error.argument == "output" else error.argument
            raise
        numbers = sorted(results)
        return to_r.record({"videos": r("list", *(results[number] for number in numbers)), "numbers": numbers})

    def render_takes(
        self, output: Any, track: object = None, shot: Any = None, pipeline: Handle | None = None, **given: Any
    ) -> RObject:
        options, own, settings = split(given, [*_EVERY_RENDER, "n"])
        checked = self._track(track, settings)
        chosen = self.models.choose(pipeline, options)
        takes = chosen.takes(checked, output, shot=shot, progress=self.listener, **own)
        videos = r("list", *map(video_record, takes.videos.values()))
        return to_r.record({"videos": videos, "seeds": list(takes.videos), "sheet": takes.sheet})

    def plan_track(self, track: object = None, pipeline: Handle | None = None, **given: Any) -> RObject:
        options, own, settings = split(given, ["output", "work", "draft", "shots"])
        if track is None:
            prompt = settings.pop("prompt", "any prompt")
            checked = TrackReader("track", self.listener.notice).one_shot(prompt, settings)
        else:
            checked = self._track(track, settings)
        if pipeline:
            plan = self.models.choose(pipeline, options).plan(checked, **own)
        else:
            plan = ltxchain.plan(checked, **own, **options)
        worded: Fields = {
            "problem": plan.problem and in_r(plan.problem),
        }
        worded |= {name: list(map(in_r, getattr(plan, name))) for name in ("notices", "savings")}
        return to_r.data_frame([plan.to_dict() | worded])

    def pin_seeds(self, track: object = None, **where: Any) -> RObject:
        reader = TrackReader("track", self.listener.notice)
        checked = reader.track(track, {})
        seeds = seeds_to_pin(Request.of(checked, **where))
        if checked.script:
            write_seeds(checked, seeds)
        return to_r.data_frame(seeds_by_row(reader, {shot + 1: seed for shot, seed in seeds.items()}), ("shot", "seed"))

    def write_track(self, script: Any, track: object = None, **given: Any) -> Path:
        options, _, settings = split(given)
        for name in options:
            raise InputError(f"{name} is the model's, and a script does not hold it; leave it out", name)

        def lasting(path: Path) -> Path:
            """Such a file is copied to the script's folder."""
            return image_file(Image.open(path)) if path.parent == self.scratch else path

        return Track(**with_paths(self._track(track, settings).to_dict(), lasting)).save(script)

    def doctor(self, device: Any = None) -> RObject:
        found = ltxchain.doctor(device, progress=self.listener)
        checks = to_r.data_frame([{**check, "detail": in_r(check["detail"])} for check in found.checks])
        return to_r.record({"checks": checks, "report": [in_r(line) for line in found.lines]})

    def describe_device(self) -> str:
        from ltxchain.memory.builds import no_gpu_message
        from ltxchain.memory.device import Device

        device = Device()
        return f"{device.name}." if device.is_cuda else f"{device.name}, and no CUDA GPU. {in_r(no_gpu_message())}"

    def _track(self, given: object, settings: Fields) -> Track:
        return TrackReader("track", self.listener.notice).track(given, settings)

    def _render(
        self,
        request: Request,
        pipeline: Handle | None,
        options: Fields,
        embeds: "ltxchain.ConnectorEmbeds | None" = None,
    ) -> RObject:
        request = located(request)  # Checked first, so that a slip does not unload the last model.
        (outcome,) = self.models.choose(pipeline, options).run([request], self.listener, embeds=embeds)
        if isinstance(outcome, LtxchainError):
            raise outcome
        return video_record(outcome)


def _outcome(outcome: "ltxchain.Video | LtxchainError", path: Path, track: Track) -> RObject:
    if isinstance(outcome, LtxchainError):
        return to_r.condition(
            outcome, path=path, shots=[{"prompt": shot.prompt} for shot in track.shots], seed=track.seed
        )
    return video_record(outcome)
