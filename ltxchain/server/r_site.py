"""Answering a call of the R package's on the server. R's paths are only labels here, and renders are ordinary jobs."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from ltxchain.base.errors import InputError, NotEnoughMemoryError, warn
from ltxchain.base.json_forms import from_dict, message_from_parts, message_to_parts
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import Command, Message, setting
from ltxchain.checkpoint.named_weights import WEIGHT_OPTIONS
from ltxchain.memory.budget import MIB, format_bytes
from ltxchain.options import FIXED_AT_LOAD, IN_SCRIPTS, PLACEMENT, Options
from ltxchain.pipeline.plan import Plan
from ltxchain.rcalls.results import Told
from ltxchain.rcalls.site import Order, Site
from ltxchain.request import JOB_OPTIONS, Request
from ltxchain.script.fields import Fields, spelling, with_paths
from ltxchain.server.answers import Data
from ltxchain.server.job_queue import Job
from ltxchain.server.r_weights import WHOLE_PATH, NamedWeights, beside
from ltxchain.server.service import Service
from ltxchain.server.shapes import Film, Films, Named, Prompt, TakesOf
from ltxchain.server.tasks import DrawCastSheet, Price
from ltxchain.server.weights import shown_options
from ltxchain.track.track import Track, as_given, with_located_files

_MOST_ANSWER_BYTES = 256 * MIB


class OnServer(Site):
    """`files` has the hashes of R's files, and `weights` its answers. `user` tells its paths from another client's."""

    def __init__(
        self,
        service: Service,
        files: Mapping[str, str | None],
        weights: Mapping[str, str | bool],
        user: str,
        loaded: Fields | None,
    ) -> None:
        super().__init__(loaded)
        self.reader = service.reader()
        self.events: list[Told] = []
        self.job: Job | None = None
        self.weights = NamedWeights(service.settings.options, weights)
        self._service = service
        self._files = files
        self._user = user
        self._models: dict[int, tuple[Track, Fields]] = {}  # what each track's script says of the model, by its id
        self._scripts: dict[Path, str] = {}

    def masked(self, message: str) -> str:
        """With its remedies still as data."""
        return message_from_parts(self.reader.mask(message_to_parts(message)))

    def tell(self, events: list[Told]) -> None:
        self.events += events

    def file(self, name: str) -> Path:
        return self.reader.file(name, self._files)

    def track(self, fields: Fields, script: str | None = None, flat: bool = False) -> Track:
        def locate(name: str) -> Path:
            return self.file(beside(script, name))

        path = None if script is None else self.reader.script(self._named(script))
        model = {key: value for key, value in fields.items() if spelling(key) in FIXED_AT_LOAD}
        rest = {key: value for key, value in fields.items() if key not in model}
        track = with_located_files(rest, locate, script=path, label=quote(path) if path else None, flat=flat)
        named = {spelling(key): value for key, value in model.items() if value is not None}
        self._models[id(track)] = track, {key: self.weights.of_script(key, named[key], script) for key in named}
        if path and script:
            self._scripts[path] = script
        return track

    def script_of(self, track: Track) -> Fields:
        return self._model_of(track) | with_paths(track.to_dict(), self.reader.names.__getitem__)

    def check_room(self, subject: str, size: int, size_in_r: int, remedy: str) -> None:
        if size > _MOST_ANSWER_BYTES:
            most = format_bytes(_MOST_ANSWER_BYTES)
            raise NotEnoughMemoryError(f"{subject} {format_bytes(size)}, and a server sends {most} at most. {remedy}")

    def options(self, given: Fields) -> Options:
        served, flags = self._service.settings.options, self.flags(given)
        for name in (name for name in WEIGHT_OPTIONS if name in flags.given):
            self.weights.compare(name, getattr(flags, name), is_in_script=False)
        ours, theirs = shown_options(served), shown_options(flags)
        for name in sorted(
            name for name in flags.given - {*JOB_OPTIONS, *WEIGHT_OPTIONS} if ours[name] != theirs[name]
        ):
            if name in PLACEMENT:
                warn(setting(name) + " plays no part, since the server keeps to its own.")
                continue
            problem = f" is {quote(theirs[name])}, and the server has {quote(ours[name]) if ours[name] else 'none'}"
            remedy = ". Leave it out, or give it to " + Message(Command("serve")) + "."
            raise InputError(setting(name) + problem + remedy, name)
        return replace(served, **{name: getattr(flags, name) for name in JOB_OPTIONS if name in flags.given})

    def load(self) -> str:
        return quote(shown_options(self.options({}))["model"])

    def located(self, request: Request) -> Request:
        output = request.output and self.reader.output(self._named(str(request.output)))
        if output:
            self.reader.mask.show(output.with_name(f"{output.name}.work"), f"{request.output}.work")
        work = self._work_name(request.work)
        return replace(request, output=output, work=self._service.root.work_folder(work) if work else None)

    def price(self, order: Order) -> Plan:
        film = self._film(order)
        self.weights.stop_if_asking()
        request = self.reader.question(film)
        plan = from_dict(Plan, self._service.ask(Price(request), self.reader))
        return replace(
            plan,
            problem=plan.problem and self.masked(plan.problem),
            notices=list(map(self.masked, plan.notices)),
            savings=list(map(self.masked, plan.savings)),
        )

    def cast_sheet(self, order: Order, shot: Any) -> Image.Image:
        track = self.reader.track(self._film(order))
        return Image.open(io.BytesIO(self._service.ask(DrawCastSheet(track, shot), self.reader)))

    def render(self, orders: Sequence[Order], embeds: str | None = None) -> Fields:
        if len(orders) > (most := self._service.settings.limits.films_in_job):
            raise InputError(f"tracks has {len(orders):,} videos, and a server takes {most:,}; split it", "tracks")
        asked = Films(films=list(map(self._film, orders)), embeds=self._files.get(embeds or ""))
        return self._submit("render", asked)

    def takes(self, order: Order, folder: str, **arguments: Any) -> Fields:
        served, chosen = self._service.settings.options, self.options(order.options)
        for name in (name for name in JOB_OPTIONS if getattr(served, name) != getattr(chosen, name)):
            raise InputError(f"{name} cannot be chosen for takes on a server, which uses its own; leave it out", name)
        asked: Data = {"output": self._named(folder), "draft": order.request.draft, "tags": order.request.tags}
        return self._submit("takes", TakesOf(**self._source(order) | asked | arguments))

    def encode(self, prompt: str) -> Fields:
        self.options({})
        return self._submit("encode", Prompt(prompt=prompt))

    def _submit(self, kind: Any, asked: Films | TakesOf | Prompt) -> Fields:
        self.weights.stop_if_asking()
        self.job, _ = self._service.submit(kind, asked)
        return {}

    def _film(self, order: Order) -> Film:
        request, options = order.request, self.options(order.options)
        names = "draft", "upscale", "keep_work", "prune", "tags", "temporary"
        return Film(
            **self._source(order),
            **{name: getattr(request, name) for name in names},
            **{name: getattr(options, name) for name in JOB_OPTIONS},
            output=self._named(str(request.output)) if request.output else None,
            shots=None if request.shots is None else [shot + 1 for shot in request.shots],
            preview=request.preview is not None,
            clips=request.clips is not None,
        )

    def _source(self, order: Order) -> Data:
        """An argument wins over what a script says of the model."""
        track = order.request.track
        files: dict[str, str | None] = {}

        def name_of(path: Path) -> str:
            name = self.reader.names[path]
            files[name] = self._files[name]
            return name

        flags = self.flags(order.options)
        fields = self._model_of(track) | with_paths(as_given(track), name_of)
        fields = {key: value for key, value in fields.items() if key not in flags.given & set(IN_SCRIPTS)}
        for name in (name for name in FIXED_AT_LOAD if name in fields):
            self.weights.compare(name, fields[name], is_in_script=True)
        return {
            "track": fields,
            "files": files,
            "options": {name: getattr(flags, name) for name in WEIGHT_OPTIONS if name in flags.given} or None,
            "digests": self.weights.digests or None,
            "script": self._named(self._scripts[track.script]) if track.script else None,
            "work": self._work_name(order.request.work),
        }

    def _model_of(self, track: Track) -> Fields:
        return self._models.get(id(track), (track, {}))[1]

    def _named(self, name: str) -> Named:
        return Named(name=name, key=f"{self._user}:{name}")

    def _work_name(self, work: Path | None) -> str | None:
        """A bare name is the server's folder of that name. A path stands for one, and OUTPUT.work for that output's."""
        if work is None:
            return None
        name = str(work)
        if not WHOLE_PATH.match(name):
            return name
        owner = self._named(name.removesuffix(".work"))
        folder = self._service.root.output(owner.identity, owner.name).name + ".work" * name.endswith(".work")
        self.reader.mask.show(self._service.root.work_folder(folder), name)
        return folder
