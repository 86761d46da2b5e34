"""Answering a call on R's own machine, where its files are what their names say."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import psutil
from PIL import Image

from ltxchain.base.errors import InputError, LtxchainError, NotEnoughMemoryError
from ltxchain.base.events import Event, Listener
from ltxchain.base.quoting import quote
from ltxchain.destinations import located, ready_to_render
from ltxchain.memory.budget import format_bytes
from ltxchain.options import Options
from ltxchain.output.result import Video
from ltxchain.pipeline.plan import Plan
from ltxchain.rbridge.channel import Channel
from ltxchain.rbridge.models import Handle, Models
from ltxchain.rcalls.results import Told, encoded, outcome_record, rendered, told
from ltxchain.rcalls.site import Order, Site
from ltxchain.rcalls.to_r import RValue
from ltxchain.request import Request
from ltxchain.script.fields import Fields
from ltxchain.track.track import Track, from_script_fields, one_shot

if TYPE_CHECKING:
    from ltxchain.pipeline.pipeline import Pipeline


class OwnMachine(Site, Listener):
    """`handle` is the call's pipeline, if it has one."""

    def __init__(self, channel: Channel, models: Models, handle: Handle | None) -> None:
        super().__init__(handle["options"] if handle else None)
        self.models = models
        self._channel = channel
        self._handle = handle

    def hear(self, event: Event) -> None:
        """Stopping here, between steps, never leaves an import or an upload half done."""
        if events := told(event):
            self._channel.stop_if_asked()
            self.tell(events)

    def tell(self, events: list[Told]) -> None:
        for event in events:
            self._channel.record(event)

    def file(self, name: str) -> Path:
        return Path(name)

    def real_path(self, path: Path) -> Path:
        return path.resolve()

    def track(self, fields: Fields, script: str | None = None, flat: bool = False) -> Track:
        if flat:
            return one_shot(**{"prompt": None} | fields)
        return Track(**fields) if script is None else from_script_fields(fields, Path(script), quote(Path(script)))

    def script_of(self, track: Track) -> Fields:
        return track.to_dict()

    def check_room(self, subject: str, size: int, size_in_r: int, remedy: str) -> None:
        if size_in_r > (free := psutil.virtual_memory().available):
            raise NotEnoughMemoryError(
                f"{subject} {format_bytes(size_in_r)} of RAM, and {format_bytes(free)} is free. {remedy}"
            )

    def options(self, given: Fields) -> Options:
        return self.flags(given)

    def load(self) -> str:
        return repr(self._opened())[len("<Pipeline ") : -1]

    def located(self, request: Request) -> Request:
        return request

    def price(self, order: Order) -> Plan:
        request = located(self._request(order))
        return self._for_questions(order).price(request)

    def cast_sheet(self, order: Order, shot: Any) -> Image.Image:
        with TemporaryDirectory() as folder:
            sheet = self._for_questions(order).cast_sheet(order.request.track, Path(folder, "sheet.png"), shot=shot)
            with Image.open(sheet) as image:
                return image.copy()

    def render(self, orders: Sequence[Order], embeds: str | None = None) -> Fields:
        # All are checked first, so that a slip does not unload the last model.
        requests = ready_to_render(list(map(self._request, orders)))
        batches: dict[Options, list[int]] = {}  # so that each model is loaded once
        for index, order in enumerate(orders):
            batches.setdefault(self._for_script(order), []).append(index)
        if len(batches) > 1:
            for first, *_ in batches.values():
                self.price(orders[first])  # A wrong model is found before any render.
        from ltxchain.model.embeds import ConnectorEmbeds

        loaded = None if embeds is None else ConnectorEmbeds.load(embeds)
        records: dict[int, RValue] = {}
        for batch in batches.values():
            outcomes = self._chosen(orders[batch[0]]).run([requests[index] for index in batch], self, embeds=loaded)
            records |= zip(batch, map(_record, outcomes), strict=True)
        return rendered(records[index] for index in range(len(orders)))

    def takes(self, order: Order, folder: str, **arguments: Any) -> Fields:
        for name in order.options if self._handle else ():
            raise InputError(f"{name} cannot be given beside pipeline for takes; give it to load_pipeline()", name)
        request = order.request
        asked: Fields = {"work": request.work, "draft": request.draft, "tags": request.tags} | arguments
        takes = self._chosen(order).takes(request.track, folder, progress=self, **asked)
        return rendered((_record(video, shot_seed=seed) for seed, video in takes.videos.items()), takes.sheets)

    def encode(self, prompt: str) -> Fields:
        with TemporaryDirectory() as folder:
            self._opened().encode(prompt, progress=self).save(file := Path(folder, "embeds.safetensors"))
            return encoded(file)

    def _request(self, order: Order) -> Request:
        flags = self.flags(order.options)
        return replace(order.request, recipe=flags.recipe, decoder=flags.decoder)

    def _opened(self) -> "Pipeline":
        assert self._handle is not None
        return self.models.opened(self._handle)

    def _chosen(self, order: Order) -> "Pipeline":
        options = self._for_script(order)
        return self._opened() if self._handle else self.models.named(options)

    def _for_questions(self, order: Order) -> "Pipeline":
        """Without a pipeline, only the model's headers are read."""
        options = self._for_script(order)
        from ltxchain.pipeline.pipeline import Pipeline

        return self._opened() if self._handle else Pipeline(options, planning=True, once=True)

    def _for_script(self, order: Order) -> Options:
        return self.flags(order.options).for_scripts([order.request.track.options])


def _record(outcome: Video | LtxchainError, **more: object) -> RValue:
    return outcome_record(outcome, **more, file_stamp=_stamp(outcome.path) if isinstance(outcome, Video) else None)


def _stamp(path: Path) -> dict[str, object]:
    """By which R tells that the file has been replaced. MD5 is the one digest that every R can compute."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    status = path.stat()
    return {"size_bytes": status.st_size, "modified": status.st_mtime, "md5": digest.hexdigest()}
