"""A model that stays loaded between renders. Every front end goes through it."""

import gc
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from ltxchain.base.display import OnPreview, Watcher, showing
from ltxchain.base.errors import InputError
from ltxchain.base.events import Event, Failed, Finished
from ltxchain.destinations import located, ready_to_render
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.options import Options
from ltxchain.pipeline import driver, prompts
from ltxchain.pipeline.cast_sheets import save_cast_sheet
from ltxchain.pipeline.driver import Outcome
from ltxchain.pipeline.fetching import download_for
from ltxchain.pipeline.forecast import forecast
from ltxchain.pipeline.job import prepare
from ltxchain.pipeline.methods import BasePipeline
from ltxchain.pipeline.model import Model, describe_model, open_model
from ltxchain.pipeline.plan import Plan
from ltxchain.pipeline.processes import Processes
from ltxchain.pipeline.recorded import Recorded, recorded_film
from ltxchain.pipeline.rendering import explained
from ltxchain.pipeline.takes import Takes
from ltxchain.placement.needs import PROMPT_ONLY
from ltxchain.request import (
    PathLike,
    Request,
    as_path,
    as_track,
)
from ltxchain.script.arguments import Size
from ltxchain.track.track import Track, one_shot


class Pipeline(BasePipeline):
    """Made by `ltxchain.load`. Weights are loaded when first needed, and stay on the host until `close`.

    Wherever there is a `progress`, True draws on stderr, False is silent, and a function is called with
    a label, the work done and the total. For a notice, the total is 0. Threads take turns.
    """

    def __init__(self, options: Options, planning: bool = False, once: bool = False) -> None:
        """`once` says that it will render one film, without previews, and then be closed."""
        self._name = options.model
        self._processes = Processes() if planning else Processes.launched()
        self._open: Model | None = (
            describe_model(options, once) if planning else open_model(options, self._processes, once)
        )
        self._busy = threading.RLock()

    def encode(self, prompt: str, *, progress: Watcher = True) -> ConnectorEmbeds:
        text = one_shot(prompt).shots[0].prompt
        with self._busy, showing(progress) as shown, explained("text"):
            model = self._model
            model.checkpoint.tokenize(text)
            plan = model.placement.plan_for(PROMPT_ONLY)
            download_for(model, [plan], [()], shown)
            with model.placement.following(plan, progress=shown):
                (embeds,) = prompts.encode(model, [text], shown)
            return prompts.to_keep(model, embeds, shown)

    def cast_sheet(
        self, track: Track | PathLike, output: PathLike, *, shot: str | int, size: Size | None = None
    ) -> Path:
        return save_cast_sheet(self._model, as_track(track, size=size), shot, as_path(output, "output"))

    def run(
        self,
        requests: Sequence[Request],
        progress: Watcher,
        on_preview: OnPreview | None = None,
        embeds: ConnectorEmbeds | None = None,
        alone: bool = False,
    ) -> list[Outcome]:
        processes = Processes() if alone else self._processes
        outcomes: list[Outcome] = []

        def collect(event: Event) -> None:
            if isinstance(event, Finished | Failed):
                outcomes.append(event.video if isinstance(event, Finished) else event.error)

        with self._busy, showing(progress if processes.rank == 0 else False, on_preview, collect) as shown:
            driver.render(self._model, processes, ready_to_render(requests), embeds, shown)
        return outcomes

    def price(self, request: Request) -> Plan:
        job = prepare(self._model, located(request))
        return forecast(self._model, job, job.survey())

    def recorded(self, request: Request) -> Recorded:
        return recorded_film(request)

    def budgets(self) -> dict[str, int | None]:
        """For ltxchain's own front ends: the memory that it keeps within, as the options `vram` and `ram`."""
        machine = self._model.placement.planner.machine
        return {"vram": machine.vram, "ram": machine.ram}

    def close(self) -> None:
        """Free the weights' device, pinned and pageable memory."""
        with self._busy:
            if self._open is None:
                return
            self._open.placement.close()
            self._open.kernels.close()
            device = self._open.device
            self._open = None
            if not device.is_cpu:  # a cycle of references may still hold some of its memory
                gc.collect()
            device.release()

    def __repr__(self) -> str:
        return f"<Pipeline {self._name!r}, {f'on {self._open.device.torch}' if self._open else 'closed'}>"

    def _once(self, finish: Callable[[], Takes]) -> Takes:
        return self._processes.from_first(finish)

    @property
    def _model(self) -> Model:
        if self._open is None:
            raise InputError("This pipeline is closed. Load it again.", "pipeline")
        return self._open
