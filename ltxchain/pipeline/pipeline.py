"""A model that stays loaded between renders. Every front end goes through it."""

import gc
import threading
from collections.abc import Mapping, Sequence
from typing import Self, Unpack

from ltxchain.base.display import OnPreview, Watcher, showing
from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.events import Event, Failed, Finished
from ltxchain.base.signatures import spelt_out
from ltxchain.destinations import located, ready_to_render
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.options import Options, RecipeName
from ltxchain.output.result import Video
from ltxchain.pipeline import driver, prompts
from ltxchain.pipeline.driver import Outcome
from ltxchain.pipeline.fetching import download_for
from ltxchain.pipeline.forecast import Plan, forecast
from ltxchain.pipeline.job import prepare
from ltxchain.pipeline.model import Model, describe_model, open_model
from ltxchain.pipeline.processes import Processes
from ltxchain.pipeline.rendering import explained
from ltxchain.pipeline.takes import Takes, TakesRequest
from ltxchain.placement.needs import PROMPT_ONLY
from ltxchain.request import (
    JobPlanArguments,
    JobShotArguments,
    PathLike,
    Request,
    ShotChoice,
    Upscale,
    as_track,
    plan_request,
    shot_request,
)
from ltxchain.script.arguments import Size
from ltxchain.track.track import Track, one_shot


class Pipeline:
    """Made by `ltxchain.load`. Weights are loaded when first needed, and stay on the host until `close`.

    Wherever there is a `progress`, True draws on stderr, False is silent, and a function is called with
    a label, the work done and the total. For a notice, the total is 0. Threads take turns.
    """

    def __init__(self, options: Options, planning: bool = False, once: bool = False) -> None:
        """`once` says that it will render one film, without previews, and then be closed."""
        self._name = options.model
        self._processes = Processes() if planning else Processes.launched()
        self._open: Model | None = describe_model(options) if planning else open_model(options, self._processes, once)
        self._busy = threading.RLock()

    def encode(self, prompt: str, *, progress: Watcher = True) -> ConnectorEmbeds:
        """Run Gemma and the connectors once, for any number of renders."""
        text = one_shot(prompt).shots[0].prompt
        with self._busy, showing(progress) as shown, explained("text"):
            model = self._model
            model.checkpoint.tokenize(text)
            plan = model.placement.plan_for(PROMPT_ONLY)
            download_for(model, [plan], [()], shown)
            with model.placement.following(plan, progress=shown):
                (embeds,) = prompts.encode(model, [text], shown)
            return prompts.to_keep(model, embeds, shown)

    @spelt_out
    def txt2vid(
        self,
        prompt: str | None = None,
        output: PathLike | None = None,
        *,
        on_preview: OnPreview | None = None,
        progress: Watcher = True,
        **arguments: Unpack[JobShotArguments],
    ) -> Video:
        """Render one shot, to a temporary folder unless `output` names a file.

        It takes a script's keys, and the arguments of `render`. The work folder goes afterwards, unless `keep_work`.
        """
        request, embeds = shot_request(prompt, output, arguments)
        return only_video(self.run([request], progress, on_preview, embeds, alone=True))

    def render(
        self,
        track: Track | PathLike,
        output: PathLike | None = None,
        *,
        keep_work: bool = True,
        work: PathLike | None = None,
        draft: bool = False,
        shots: ShotChoice | None = None,
        seed: int | None = None,
        size: Size | None = None,
        preview: PathLike | None = None,
        on_preview: OnPreview | None = None,
        clips: PathLike | None = None,
        tags: bool | None = None,
        prune: bool = False,
        upscale: Upscale = 1,
        decoder: str | None = None,
        recipe: RecipeName | None = None,
        progress: Watcher = True,
    ) -> Video:
        """Render a track or a script, reusing whatever its work folder holds: `work`, or else `OUTPUT.work`.

        `draft` stops after the first stage, at half size. `shots` delivers only those, such as "3-4" or "chorus".
        `preview` is a folder for each shot's draft, written as the film renders, and `on_preview` is told of each.
        `clips` is a folder for an editor's timeline. `tags=True` puts the script into the file, and `tags=False` keeps
        it nowhere. `prune` drops this film's work that it no longer uses. `upscale=2` doubles the finished film's size.
        `decoder` and `recipe` take the place of the pipeline's, for this film.
        """
        request = Request.of(
            as_track(track, seed=seed, size=size),
            output,
            keep_work=keep_work,
            work=work,
            draft=draft,
            shots=shots,
            preview=preview,
            clips=clips,
            tags=tags,
            prune=prune,
            upscale=upscale,
            decoder=decoder,
            recipe=recipe,
        )
        return only_video(self.run([request], progress, on_preview))

    def render_all(
        self,
        tracks: Mapping[PathLike, Track | PathLike],
        *,
        keep_work: bool = True,
        work: PathLike | None = None,
        draft: bool = False,
        tags: bool | None = None,
        upscale: Upscale = 1,
        decoder: str | None = None,
        recipe: RecipeName | None = None,
        progress: Watcher = True,
    ) -> Sequence[Video | LtxchainError]:
        """Render `{output: track}`. All are checked first; one that fails later warns, and its result is its error."""
        if not isinstance(tracks, Mapping):
            raise InputError("tracks must map each output to its track, as in {'a.mp4': 'a.toml'}", "tracks")
        finish = {"upscale": upscale, "decoder": decoder, "recipe": recipe}
        requests = [
            Request.of(as_track(track), output, keep_work=keep_work, work=work, draft=draft, tags=tags, **finish)
            for output, track in tracks.items()
        ]
        return self.run(requests, progress)

    def takes(
        self,
        track: Track | PathLike,
        output: PathLike,
        *,
        shot: str | int,
        n: int = 3,
        work: PathLike | None = None,
        draft: bool = False,
        tags: bool | None = None,
        progress: Watcher = True,
    ) -> Takes:
        """Render one shot with `n` unused seeds into the folder `output`, with a sheet that compares them.

        With the film's `work` folder, giving the shot one of those seeds then costs none of its chunks.
        """
        asked = TakesRequest.of(as_track(track), shot, output, n, work, draft=draft, tags=tags)
        return asked.compared([only_video([one]) for one in self.run(list(asked.requests.values()), progress)])

    @spelt_out
    def plan(self, track: Track | PathLike | None = None, **arguments: Unpack[JobPlanArguments]) -> Plan:
        """What a track, a script, or one shot with these keys would take with this pipeline.

        With `output` or `work`, it counts only the work that is not done yet.
        """
        return self.price(plan_request(track, arguments))

    def run(
        self,
        requests: Sequence[Request],
        progress: Watcher,
        on_preview: OnPreview | None = None,
        embeds: ConnectorEmbeds | None = None,
        alone: bool = False,
    ) -> list[Outcome]:
        """For ltxchain's own front ends. Under a launcher all processes share the requests, unless it works `alone`."""
        processes = Processes() if alone else self._processes
        outcomes: list[Outcome] = []

        def collect(event: Event) -> None:
            if isinstance(event, Finished | Failed):
                outcomes.append(event.video if isinstance(event, Finished) else event.error)

        with self._busy, showing(progress if processes.rank == 0 else False, on_preview, collect) as shown:
            driver.render(self._model, processes, ready_to_render(requests), embeds, shown)
        return outcomes

    def price(self, request: Request) -> Plan:
        """Likewise."""
        job = prepare(self._model, located(request))
        return forecast(self._model, job, job.survey())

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Pipeline {self._name!r}, {f'on {self._open.device.torch}' if self._open else 'closed'}>"

    @property
    def _model(self) -> Model:
        if self._open is None:
            raise InputError("This pipeline is closed. Load it again.", "pipeline")
        return self._open


def only_video(outcomes: Sequence[Outcome]) -> Video:
    (outcome,) = outcomes
    if isinstance(outcome, LtxchainError):
        raise outcome
    return outcome
