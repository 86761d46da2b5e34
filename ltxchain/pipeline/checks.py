"""From requests to jobs. Whatever can be refused is refused here, before a weight is downloaded or loaded."""

from collections.abc import Sequence

from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.errors import InputError, Place, warn
from ltxchain.media.needs import reading_bytes
from ltxchain.memory.phases import Phases
from ltxchain.pipeline.choices import Choices, kept_from, recorded_choices, subject_of
from ltxchain.pipeline.job import Job, Log
from ltxchain.pipeline.model import Model
from ltxchain.pipeline.processes import Processes
from ltxchain.placement.demand import Demand
from ltxchain.placement.memory_plan import MemoryPlan
from ltxchain.progress import Progress
from ltxchain.render.keys import Keys
from ltxchain.render.preview_names import preview_paths
from ltxchain.render.store import Store
from ltxchain.render.workload import Workload
from ltxchain.request import Request, refuse_clashes
from ltxchain.track.advice import advice
from ltxchain.track.names import describe_shot
from ltxchain.track.track import Track


def check_all(model: Model, processes: Processes, requests: Sequence[Request], progress: Progress) -> list[Job]:
    """The first process chooses, and the others plan within its choices."""
    _refuse_disagreement(model, processes, requests)
    refuse_clashes(requests)
    first = processes.first_alone(lambda: [_check(model, request, progress) for request in requests])
    chosen = processes.from_first(lambda: [job.choices for job in first or ()])
    return processes.each(
        lambda: (
            first
            or [_check(model, request, progress, choices) for request, choices in zip(requests, chosen, strict=True)]
        )
    )


def demand_of(workload: Workload, checkpoint: Checkpoint, prompts: int) -> Demand:
    """Of the whole film, even for a draft or a few shots, so that they make the same choices as it does."""
    track = workload.track
    runs = workload.runs
    windows = [window for run in runs for window in run.windows]
    images = {keyframe.image for keyframe in track.keyframes} | {shot.image for shot in track.shots if shot.image}
    clips = {shot.video for shot in track.shots if shot.video}
    references = {shot.reference for shot in track.shots if shot.reference}
    first_stage = workload.recipe.stages[0]
    return Demand(
        workload.geometry,
        window_frames=max(len(window.video.seen) + len(window.keyframes) for window in windows),
        window_audio=max(len(window.audio.seen) for window in windows),
        prompts=prompts,
        picture_frames=max(int(bool(images)), track.overlap * bool(clips), 9 * bool(references)),
        encodes_sound=bool(clips) or any(run.sounds for run in runs),
        keyframes=max(len(window.keyframes) for window in windows),
        timeline_audio=max(run.audio_latents for run in runs),
        passes=len(first_stage.guidance_for(checkpoint["transformer"].skeleton.config.num_layers).passes),
        references=first_stage.references,
        reading_bytes=max(
            [0, *(reading_bytes(path, "image") for path in images)]
            + [reading_bytes(path, "footage") for path in clips | references]
        ),
    )


def keys_of(model: Model, workload: Workload, plan: MemoryPlan, int8_attention: bool) -> Keys:
    gemma = plan.precisions.of("gemma")
    is_sparse = model.options.attention == "sparse"
    return Keys(model.checkpoint, workload.recipe, workload.geometry, plan.precision, gemma, int8_attention, is_sparse)


def refuse_long_prompts(workload: Workload, checkpoint: Checkpoint, prompts: dict[str, int]) -> None:
    for prompt, shot in prompts.items():
        try:
            checkpoint.tokenize(prompt)
        except InputError as error:
            if error.argument != "prompt":
                raise
            raise _placed(error, workload.track, prompt, shot) from None


def _placed(too_long: InputError, track: Track, prompt: str, shot: int) -> InputError:
    """Names the key that holds the prompt, and its shot if there are several."""
    own = track.shots[shot].negative_prompt
    is_negative = prompt == (track.negative_prompt if own is None else own)
    key = "negative_prompt" if is_negative else "prompt"
    problem = "negative_prompt is too long. " * is_negative + str(too_long)
    if len(track.shots) == 1:
        return InputError(problem, key)
    if is_negative and own is None:
        return InputError(problem, key, place=Place(None, None, key))
    message = f"{describe_shot(track, shot)}: {problem}"
    return InputError(message, key, place=Place("shot", shot + 1, key), problem=problem)


def _check(model: Model, request: Request, progress: Progress, chosen: Choices | None = None) -> Job:
    checkpoint = model.checkpoint
    log = Log(Phases(model.device))
    store = Store(request.work)
    with log.phase("plan"):
        workload = Workload(request.track, checkpoint, request.draft, request.shots)
        if request.preview:
            refuse_clashes([request], [("preview", path) for path in preview_paths(workload, request.preview).values()])
        prompts = workload.prompts()
        if request.embeds:
            prompts.pop(request.embeds.prompt, None)
        refuse_long_prompts(workload, checkpoint, prompts)
        for sentence in advice(request.track, workload.runs, workload.geometry.size):
            warn(sentence)

        if chosen is None:
            with store.locked():  # to refuse a folder that is in use
                pass
        subject = subject_of(checkpoint, workload.geometry)
        earlier = chosen or recorded_choices(store, subject)
        demand = demand_of(workload, checkpoint, len(prompts))
        plan = model.placement.plan_for(demand, *kept_from(earlier))
        weights = model.placement.host.weights("transformer", plan.precisions)
        kernels = model.kernels.choose(weights, earlier.kernels if earlier else None, workload.film_operations)
        # The kernels settle how much working memory a block needs, and so how many blocks stay on the device.
        plan = model.placement.plan_for(demand, plan.precision, earlier.pieces if earlier else None, kernels.layers)
    choices = Choices(plan.precision.name, plan.pieces, kernels)
    keys = keys_of(model, workload, plan, model.options.attention == "int8")
    return Job(request, workload, store, subject, choices, plan, keys, log, progress)


def _refuse_disagreement(model: Model, processes: Processes, requests: Sequence[Request]) -> None:
    options = model.options
    films = [(request.track, request.output.name, request.draft, request.shots) for request in requests]
    asked = films, options.precision, options.text_precision, options.attention
    if any(theirs != asked for theirs in processes.gather(asked)):
        raise InputError(
            "Under a launcher the processes share each render, so all must give the same tracks, outputs and "
            "precision, and here they differ. For work of a process's own, use txt2vid."
        )
