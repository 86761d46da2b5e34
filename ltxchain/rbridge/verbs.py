"""What R can ask of a model or a track. Each public method takes the arguments of the R function of the same name."""

import dataclasses
from pathlib import Path
from typing import Any

from PIL import Image

import ltxchain
from ltxchain.errors import InputError, LtxchainError
from ltxchain.media.objects import image_file
from ltxchain.media.writer import check_output
from ltxchain.options import Options
from ltxchain.rbridge import to_r
from ltxchain.rbridge.containers import Frame
from ltxchain.rbridge.embedded import RObject, r
from ltxchain.rbridge.listener import Listener
from ltxchain.rbridge.models import Models
from ltxchain.rbridge.reading import path_of, several
from ltxchain.rbridge.results import video_record
from ltxchain.rbridge.sweeps import Entry, entries_of, outputs_of
from ltxchain.rbridge.tracks import TrackReader, seeds_by_row, split, unknown_argument
from ltxchain.rbridge.wording import in_r
from ltxchain.request import Request
from ltxchain.track.fields import Fields, with_paths
from ltxchain.track.saving import save_script
from ltxchain.track.track import Track

Handle = dict[str, Any]  # an R pipeline: its id, and the options and folder that it was loaded with

_EVERY_RENDER = "work", "draft", "tags"
_ONE_RENDER = *_EVERY_RENDER, "keep_work", "preview"


@dataclasses.dataclass(frozen=True)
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
        embeds = self.models.choose(pipeline, {}).encode(prompt, progress=self.listener.report)
        try:
            embeds.save(path)
        except InputError as error:
            raise InputError(str(error), "file") from None
        fields = {"prompt": embeds.prompt, "model": embeds.model, "bytes": path.read_bytes()}
        return to_r.record(fields, "ltxchain_embeds")

    def txt2vid(self, output: Any, prompt: Any = None, pipeline: Handle | None = None, **given: Any) -> RObject:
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
            return self._render(reader.track(prompt, settings), output, pipeline, options, {"keep_work": False} | own)
        arguments = reader.tables(settings) | own
        with reader.blaming():
            if pipeline is None:  # Checked first, so that a slip does not unload the last model.
                Request.of_prompt(prompt, output, **arguments)
            return video_record(
                self.models.choose(pipeline, options).txt2vid(prompt, output, **arguments, **self._told)
            )

    def render_track(self, output: Any, track: object = None, pipeline: Handle | None = None, **given: Any) -> RObject:
        options, own, settings = split(given, [*_ONE_RENDER, "shots", "clips", "prune"])
        return self._render(self._track(track, settings), output, pipeline, options, own)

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
                tracks = {path: entry.track for path, entry in batch.items()}
                outcomes = chosen.render_all(tracks, progress=self.listener.report, **own)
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
        takes = chosen.takes(checked, output, shot=shot, progress=self.listener.report, **own)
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
        worded = {"problem": plan.problem and in_r(plan.problem), "notices": [in_r(text) for text in plan.notices]}
        return to_r.data_frame([plan.to_dict() | worded])

    def pin_seeds(self, track: object = None, **where: Any) -> RObject:
        reader = TrackReader("track", self.listener.notice)
        checked = reader.track(track, {})
        if isinstance(track, str):
            script = Path(track)
        else:
            script = self.scratch / "track.json"
            fields = checked.to_dict()
            for row, shot in zip(fields["shots"], checked.shots, strict=True):
                if not shot.pinned:
                    del row["seed"]
            save_script(fields, script)
        return to_r.data_frame(seeds_by_row(reader, ltxchain.pin(script, **where)), ("shot", "seed"))

    def write_track(self, script: Any, track: object = None, **given: Any) -> Path:
        options, _, settings = split(given)
        for name in options:
            raise InputError(f"{name} is the model's, and a script does not hold it; leave it out", name)

        def lasting(path: Path) -> Path:
            """Such a file is copied to the script's folder."""
            return image_file(Image.open(path)) if path.parent == self.scratch else path

        return Track(**with_paths(self._track(track, settings).to_dict(), lasting)).save(script)

    def doctor(self, device: Any = None) -> RObject:
        found = ltxchain.doctor(device, progress=self.listener.report)
        checks = to_r.data_frame([{**check, "detail": in_r(check["detail"])} for check in found.checks])
        return to_r.record({"checks": checks, "report": [in_r(line) for line in repr(found).splitlines()]})

    def describe_device(self) -> str:
        from ltxchain.memory.device import Device, no_gpu_message

        device = Device()
        return f"{device.name}." if device.is_cuda else f"{device.name}, and no CUDA GPU. {in_r(no_gpu_message())}"

    @property
    def _told(self) -> Fields:
        return {"progress": self.listener.report, "on_preview": self.listener.previewed}

    def _track(self, given: object, settings: Fields) -> Track:
        return TrackReader("track", self.listener.notice).track(given, settings)

    def _render(self, track: Track, output: Any, pipeline: Handle | None, options: Fields, own: Fields) -> RObject:
        return video_record(self.models.choose(pipeline, options).render(track, output, **own, **self._told))


def _outcome(outcome: "ltxchain.Video | LtxchainError", path: Path, track: Track) -> RObject:
    if isinstance(outcome, LtxchainError):
        return to_r.condition(outcome, path=path, prompts=[shot.prompt for shot in track.shots], seed=track.seed)
    return video_record(outcome)
