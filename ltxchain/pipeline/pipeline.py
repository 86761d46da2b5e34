"""A model that stays loaded between renders. Every front end goes through it."""

import gc
import threading
from collections.abc import Mapping, Sequence
from typing import Literal, Never, Self

from ltxchain.errors import InputError, LtxchainError
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.options import Options
from ltxchain.pipeline import driver, prompts
from ltxchain.pipeline.failures import explained
from ltxchain.pipeline.forecast import Plan, forecast
from ltxchain.pipeline.job import Outcome
from ltxchain.pipeline.model import Model, describe_model, open_model
from ltxchain.pipeline.phases import download_for
from ltxchain.pipeline.processes import Processes
from ltxchain.pipeline.takes import Takes, TakesRequest
from ltxchain.placement.demand import PROMPT_ONLY
from ltxchain.progress import OnPreview, Report, showing
from ltxchain.render.result import Video
from ltxchain.request import PathLike, Question, Request, ShotChoice, given_arguments, overridden
from ltxchain.track.arguments import File, ImageSource, Keyframes, Rate, Retakes, ScalesTable, Size, SoundSource, Time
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

    def encode(self, prompt: str, *, progress: bool | Report = True) -> ConnectorEmbeds:
        """Run Gemma and the connectors once, for any number of renders."""
        text = one_shot(prompt).shots[0].prompt
        with self._busy, showing(progress) as shown, explained("text"):
            model = self._model
            model.checkpoint.tokenize(text)
            plan = model.placement.plan_for(PROMPT_ONLY)
            download_for(model, [plan], [()], shown)
            with model.placement.following(plan, progress=shown):
                (embeds,) = prompts.encode(model, [text], shown)
        return embeds

    def txt2vid(
        self,
        prompt: str | None = None,
        output: PathLike | None = None,
        *,
        seconds: Time | None = None,
        frames: int | None = None,
        size: Size | None = None,
        fps: Rate | None = None,
        seed: int | None = None,
        image: ImageSource | None = None,
        audio: SoundSource | None = None,
        mix: SoundSource | None = None,
        video: File | None = None,
        reference: File | None = None,
        reference_strength: float | None = None,
        keyframes: Keyframes | None = None,
        retakes: Retakes | None = None,
        window: int | None = None,
        overlap: int | None = None,
        stages: Literal[1, 2] | None = None,
        drift: float | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        negative_prompt: str | None = None,
        scales: ScalesTable | None = None,
        connector_embeds: ConnectorEmbeds | PathLike | None = None,
        keep_work: bool = False,
        work: PathLike | None = None,
        draft: bool = False,
        preview: PathLike | None = None,
        on_preview: OnPreview | None = None,
        tags: bool = True,
        progress: bool | Report = True,
        **unknown: Never,
    ) -> Video:
        """Render one shot, to a temporary folder unless `output` names a file.

        The arguments from `seconds` to `scales` are a script's keys. Those from `keep_work` on are as for `render`.
        """
        request = Request.of_prompt(**given_arguments(locals(), "self", "progress", "on_preview"))
        return only_video(self._render([request], progress, on_preview, alone=True))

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
        tags: bool = True,
        prune: bool = False,
        progress: bool | Report = True,
    ) -> Video:
        """Render a track or a script, reusing whatever its work folder holds: `work`, or else `OUTPUT.work`.

        `draft` stops after the first stage, at half size. `shots` delivers only those, such as "3-4" or "chorus".
        `preview` is a folder for each shot's draft, written as the film renders, and `on_preview` is told of each.
        `clips` is a folder for an editor's timeline. `tags=False` leaves the script out of the file, and `prune`
        drops the work that this film does not use.
        """
        request = Request.of_track(
            overridden(track, seed=seed, size=size),
            output,
            keep_work,
            script=None if isinstance(track, Track) else track,
            work=work,
            draft=draft,
            shots=shots,
            preview=preview,
            clips=clips,
            tags=tags,
            prune=prune,
        )
        return only_video(self._render([request], progress, on_preview))

    def render_all(
        self,
        tracks: Mapping[PathLike, Track | PathLike],
        *,
        keep_work: bool = True,
        work: PathLike | None = None,
        draft: bool = False,
        tags: bool = True,
        progress: bool | Report = True,
    ) -> Sequence[Video | LtxchainError]:
        """Render `{output: track}`. All are checked first; one that fails later warns, and its result is its error."""
        if not isinstance(tracks, Mapping):
            raise InputError("tracks must map each output to its track, as in {'a.mp4': 'a.toml'}", "tracks")
        requests = [
            Request.of_track(track, output, keep_work, work=work, draft=draft, tags=tags)
            for output, track in tracks.items()
        ]
        return self._render(requests, progress)

    def takes(
        self,
        track: Track | PathLike,
        output: PathLike,
        *,
        shot: str | int,
        n: int = 3,
        work: PathLike | None = None,
        draft: bool = False,
        tags: bool = True,
        progress: bool | Report = True,
    ) -> Takes:
        """Render one shot with `n` unused seeds into the folder `output`, with a sheet that compares them.

        With the film's `work` folder, giving the shot one of those seeds then costs none of its chunks.
        """
        return self._takes(TakesRequest.of(track, shot, output, n, work, draft, tags), progress)

    def plan(
        self,
        track: Track | PathLike | None = None,
        *,
        output: PathLike | None = None,
        work: PathLike | None = None,
        draft: bool = False,
        shots: ShotChoice | None = None,
        prompt: str | None = None,
        seconds: Time | None = None,
        frames: int | None = None,
        size: Size | None = None,
        fps: Rate | None = None,
        seed: int | None = None,
        image: ImageSource | None = None,
        audio: SoundSource | None = None,
        mix: SoundSource | None = None,
        video: File | None = None,
        reference: File | None = None,
        reference_strength: float | None = None,
        keyframes: Keyframes | None = None,
        retakes: Retakes | None = None,
        window: int | None = None,
        overlap: int | None = None,
        stages: Literal[1, 2] | None = None,
        drift: float | None = None,
        steps: int | None = None,
        guidance: float | None = None,
        negative_prompt: str | None = None,
        scales: ScalesTable | None = None,
        **unknown: Never,
    ) -> Plan:
        """What a track, a script, or one shot with these keys would take with this pipeline.

        With `output` or `work`, it counts only the work that is not done yet.
        """
        return self._plan(Question.of(**given_arguments(locals(), "self")))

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

    def _render(
        self,
        requests: Sequence[Request],
        progress: bool | Report,
        on_preview: OnPreview | None = None,
        alone: bool = False,
    ) -> list[Outcome]:
        """Under a launcher all processes share the requests, unless this one is to work `alone`."""
        processes = Processes() if alone else self._processes
        with self._busy, showing(progress if processes.rank == 0 else False, on_preview) as shown:
            return driver.render(self._model, processes, requests, shown)

    def _takes(self, asked: TakesRequest, progress: bool | Report) -> Takes:
        outcomes = self._render(list(asked.requests.values()), progress)
        return asked.compared([only_video([outcome]) for outcome in outcomes])

    def _plan(self, question: Question) -> Plan:
        return forecast(self._model, question)


def only_video(outcomes: Sequence[Outcome]) -> Video:
    (outcome,) = outcomes
    if isinstance(outcome, LtxchainError):
        raise outcome
    return outcome
