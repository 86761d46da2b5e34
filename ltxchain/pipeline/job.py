"""From a request to a job: one preparation, for `plan` and `render` alike. It loads nothing and writes nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ltxchain.base.errors import InputError, Place
from ltxchain.base.remedies import setting
from ltxchain.chain.chain import Chain, Survey
from ltxchain.chain.pieces import Reach
from ltxchain.chain.timeline import Timeline
from ltxchain.chain.workload import Workload
from ltxchain.checkpoint import downloads
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.destinations import Destination, film_of
from ltxchain.kernels.precision import PRECISIONS
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.output import previews
from ltxchain.output.clips import ClipFolder
from ltxchain.output.reel import Reel
from ltxchain.pipeline.choices import Choices, recorded_choices
from ltxchain.pipeline.demand import demand_of
from ltxchain.pipeline.fetching import files_for
from ltxchain.pipeline.model import Model
from ltxchain.placement.memory_plan import MemoryPlan
from ltxchain.placement.needs import Demand
from ltxchain.request import Request
from ltxchain.track.advice import advice
from ltxchain.track.names import describe_shot
from ltxchain.track.pinning import FilmRecord
from ltxchain.track.track import Track, with_shot_seed
from ltxchain.work.film_record import finished_film
from ltxchain.work.films import Film
from ltxchain.work.keys import Keys, subject_of
from ltxchain.work.ledger import Ledger
from ltxchain.work.sources import Sources
from ltxchain.work.store import Store


@dataclass(frozen=True, eq=False)
class Job:
    request: Request
    film: Film
    workload: Workload
    prompts: dict[str, int]  # that Gemma may have to encode, each with the first shot that has it
    embeds: ConnectorEmbeds | None
    subject: str  # what choices are recorded for
    earlier: Choices | None  # that the plan keeps to
    demand: Demand
    plan: MemoryPlan  # It may have a shortfall.
    weight_files: list[TensorFile]
    keys: Keys
    own_store: Store | None  # None only for a plan that names no output and no work folder
    advice: list[str]
    destinations: list[Destination]

    @property
    def store(self) -> Store:
        assert self.own_store is not None
        return self.own_store

    @property
    def output(self) -> Path:
        assert self.request.output is not None
        return self.request.output

    @property
    def can_look(self) -> bool:
        """Whether stored chunks can be found. A file that is still to be downloaded has no fingerprint for its keys.

        One that only some stages or the decode need hides nothing else.
        """
        if self.own_store is None:
            return False
        absent = set(downloads.missing(self.weight_files))
        workload, checkpoint = self.workload, self.keys.checkpoint
        for window in workload.windows if absent else ():
            absent.difference_update(
                *(workload.setup(window, stage).files for stage in range(workload.geometry.stages))
            )
        for_decode_alone = {*checkpoint[workload.film_decoder.component].files} - {*checkpoint["vae"].files}
        return absent <= for_decode_alone

    @property
    def can_look_at_pieces(self) -> bool:
        return self.can_look and not downloads.missing(self.keys.checkpoint[self.workload.decoder.component].files)

    @cached_property
    def chain(self) -> Chain:
        return Chain(self.workload, self.store, self.keys, self.embeds)

    def survey(self) -> Survey:
        return self.chain.survey({*downloads.missing(self.weight_files)}) if self.can_look else Survey()

    def with_takes_of(self, track: Track) -> "Job":
        """To survey the same film with other seeds and extents. It is not prepared for rendering."""
        return replace(self, workload=_workload(self.request, track, self.keys.checkpoint))

    def finished_film(self) -> FilmRecord | None:
        return finished_film(self.own_store.ledger) if self.own_store else None

    def reel(self, stage: int, reach: Reach, suffix: str, timeline: Callable[[int], Timeline]) -> Reel:
        return Reel(self.workload, stage, reach, suffix, self.store, self.keys, timeline, self.chain.inputs.files)

    def clip_folder(self) -> ClipFolder | None:
        """As that folder is now."""
        return _clip_folder(self.request, self.film)


def prepare(
    model: Model, request: Request, embeds: ConnectorEmbeds | None = None, chosen: Choices | None = None
) -> Job:
    """The request must be located. `chosen` is what another process has chosen for it."""
    checkpoint = model.checkpoint
    options = model.options
    track = request.track
    checkpoint.refuse_other(track.options)
    film = film_of(request)
    if request.take is not None and request.shots:
        track = with_shot_seed(track, request.shots[0], request.take)
    workload = _workload(request, track, checkpoint)
    prompts = {prompt: shot for prompt, shot in workload.prompts().items() if not embeds or prompt != embeds.prompt}
    if prompts and checkpoint.can_tokenize_offline:
        refuse_long_prompts(checkpoint, track, prompts)

    folder = request.work_folder
    store = Store(folder, film, is_outputs_own=request.work is None) if folder else None
    subject = subject_of(checkpoint, workload.film_geometry)
    earlier = chosen or (recorded_choices(store, subject, options.precision) if store else None)
    demand = demand_of(workload, len(prompts), has_previews=request.preview is not None)
    planner = model.placement.planner
    if earlier:
        plan = planner.with_layers(earlier.kernels.layers).plan(demand, PRECISIONS[earlier.precision], earlier.portions)
    else:
        plan = planner.plan(demand, model.placement.host.precision)
    precisions = plan.precision, plan.precisions.of("gemma")
    return Job(
        request=request,
        film=film,
        workload=workload,
        prompts=prompts,
        embeds=embeds,
        subject=subject,
        earlier=earlier,
        demand=demand,
        plan=plan,
        weight_files=files_for(model, [plan], workload.loras) if workload.runs else [],
        keys=Keys(checkpoint, workload.recipe, workload.film_geometry, *precisions, options.attention, Sources(folder)),
        own_store=store,
        advice=advice(track, workload.runs, workload.film_geometry.size) + _kept_nf4(model, demand, earlier),
        destinations=_destinations(request, film, workload),
    )


def _workload(request: Request, track: Track, checkpoint: Checkpoint) -> Workload:
    return Workload(
        track,
        checkpoint,
        request.draft,
        request.shots,
        clips=request.clips is not None,
        transitions=request.take is None,
        upscale=request.upscale,
        recipe=request.recipe,
        decoder=request.decoder,
    )


def refuse_long_prompts(checkpoint: Checkpoint, track: Track, prompts: dict[str, int]) -> None:
    for prompt, shot in prompts.items():
        try:
            checkpoint.tokenize(prompt)
        except InputError as error:
            if error.argument != "prompt":
                raise
            raise _placed(error, track, prompt, shot) from None


def _kept_nf4(model: Model, demand: Demand, earlier: Choices | None) -> list[str]:
    """A folder keeps its precision for the sake of its takes, even one that was chosen while memory was short."""
    if earlier is None or earlier.precision != "nf4" or model.options.precision != "auto":
        return []
    fresh = model.placement.planner.plan(demand)
    if fresh.shortfall or fresh.precision.name == "nf4":
        return []
    return [
        "This work folder keeps nf4, which was chosen when there was less memory, and is slower and less exact. "
        + setting("precision", fresh.precision.name)
        + " fits now, and renders every chunk again."
    ]


def _placed(too_long: InputError, track: Track, prompt: str, shot: int) -> InputError:
    """Names the key that holds the prompt, and its shot if there are several."""
    own = track.shots[shot].negative_prompt
    is_negative = prompt == (track.negative_prompt if own is None else own)
    key = "negative_prompt" if is_negative else "prompt"
    problem = f"negative_prompt is too long. {too_long}" if is_negative else str(too_long)
    if len(track.shots) == 1:
        return InputError(problem, key)
    if is_negative and own is None:
        return InputError(problem, key, place=Place(None, None, key))
    message = f"{describe_shot(track, shot)}: {problem}"
    return InputError(message, key, place=Place("shot", shot + 1, key), problem=problem)


def _destinations(request: Request, film: Film, workload: Workload) -> list[Destination]:
    """Every file that the render will write, once it is known that none but the output is in the way."""
    files = [("output", request.output)] if request.output else []
    if request.output and request.take is not None:
        Ledger(request.output.parent, film).refuse_obstacles([request.output], "take", "output")
    if request.preview:
        paths = previews.preview_paths(workload, request.preview).values()
        previews.refuse_obstacles(request.preview, film, paths)
        files += [("preview", path) for path in paths]
    if clips := _clip_folder(request, film):
        files += [("clips", path) for path in clips.files]
    return files


def _clip_folder(request: Request, film: Film) -> ClipFolder | None:
    if request.clips is None or request.output is None:
        return None
    return ClipFolder.laid_out(request.clips, film, request.track, request.output.suffix, request.shots, request.draft)
