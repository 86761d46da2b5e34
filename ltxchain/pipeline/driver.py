"""The one render path, from top to bottom: any number of tracks, over any number of processes.

Every process runs all of it. Each call on `processes`, but for `batches` and `share`, waits for the others.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from ltxchain.base.errors import InputError, LtxchainError, warn
from ltxchain.base.events import Failed, Finished
from ltxchain.base.progress import Progress
from ltxchain.base.quoting import quote
from ltxchain.destinations import refuse_clashes
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.output.result import Video
from ltxchain.pipeline.delivery import write_video
from ltxchain.pipeline.fetching import download_for
from ltxchain.pipeline.model import Model
from ltxchain.pipeline.phases import Rendered, denoise, encode_media, encode_prompts
from ltxchain.pipeline.processes import Processes
from ltxchain.pipeline.rendering import Rendering, accept
from ltxchain.pipeline.work_folders import Start, begin_all, finish, follow
from ltxchain.request import Request

Outcome = Video | LtxchainError


def render(
    model: Model, processes: Processes, requests: Sequence[Request], embeds: ConnectorEmbeds | None, progress: Progress
) -> None:
    """Raises if any request is refused, before one is rendered. After that, each ends in `Finished` or `Failed`."""
    films = _accept_all(model, processes, requests, embeds, progress)  # loads nothing
    generated = [film for film in films if film.job.workload.runs]  # Titles and stills alone need no weights.
    plans = [film.plan for film in generated]
    loras = list({roles for film in generated for roles in film.job.workload.loras})
    if generated:  # The others may share the first one's cache.
        processes.first_then_each(lambda: download_for(model, plans, loras, progress))
    for batch in processes.batches(films):  # A lone process finishes each film before the next.
        with ExitStack() as locks:
            starts = processes.from_first(begin_all, batch, locks, processes.size > 1)  # says what is new
            outcomes = _render_batch(processes, dict(zip(batch, starts, strict=True)), progress)
        for film, outcome in zip(batch, outcomes, strict=True):
            output = film.job.output
            progress.tell(Failed(output, outcome) if isinstance(outcome, LtxchainError) else Finished(outcome))
            if isinstance(outcome, LtxchainError) and len(films) > 1 and processes.rank == 0:
                warn(f"{quote(output)} failed: " + str(outcome))


def _render_batch(
    processes: Processes, begun: dict[Rendering, Start | LtxchainError], progress: Progress
) -> list[Outcome]:
    """A film that fails is left out of the later phases, and the others go on."""
    starts = {film: start for film, start in begun.items() if isinstance(start, Start)}
    ended: dict[Rendering, Outcome] = {film: error for film, error in begun.items() if isinstance(error, LtxchainError)}
    costs = {(film, run): cost for film, start in starts.items() for run, cost in start.operations.items()}
    own_runs: dict[Rendering, list[int]] = {film: [] for film in starts}
    for film, run in processes.share(costs):
        own_runs[film].append(run)

    for film, runs in own_runs.items():
        try:
            if processes.rank:
                follow(film, starts[film])
            with film.placed():
                encode_prompts(film, runs)
                encode_media(film, runs)
        except LtxchainError as error:
            ended[film] = error

    rendered: dict[Rendering, Rendered] = {film: set() for film in begun}
    with processes.task(progress, "Denoising", sum(costs.values())) as bar:
        for film in [film for film in starts if film not in ended]:
            try:
                with film.placed():
                    rendered[film] = denoise(film, own_runs[film], starts[film].survey, bar)
            except LtxchainError as error:
                ended[film] = error
        bar.failed = bool(ended)

    for theirs in processes.gather([(rendered[film], ended.get(film)) for film in begun]):
        for film, (chunks, failure) in zip(begun, theirs, strict=True):
            rendered[film] = rendered[film] | chunks
            if failure:
                ended.setdefault(film, failure)

    waiting = {film: film.job.workload for film in begun if film not in ended}
    for film in processes.share({film: work.decode_operations(work.frames) for film, work in waiting.items()}):
        try:
            with film.placed():
                ended[film] = finish(film, starts[film], write_video(film, rendered[film]))
        except LtxchainError as error:
            ended[film] = error
    return _from_all(processes, list(begun), ended)


def _accept_all(
    model: Model, processes: Processes, requests: Sequence[Request], embeds: ConnectorEmbeds | None, progress: Progress
) -> list[Rendering]:
    """The first process chooses, and the others plan within its choices."""
    options = model.options
    wanted = [
        (
            one.track,
            one.output and one.output.name,
            one.draft,
            one.shots,
            one.take,
            one.upscale,
            one.recipe,
            one.decoder,
        )
        for one in requests
    ]
    asked = wanted, options.precision, options.text_precision, options.attention
    if any(theirs != asked for theirs in processes.gather(asked)):
        raise InputError(
            "Under a launcher the processes share each render, so all must give the same tracks, outputs and "
            "precision, and here they differ. For work of a process's own, use txt2vid."
        )
    first = processes.first_alone(lambda: [accept(model, request, embeds, progress) for request in requests])
    chosen = zip(requests, processes.from_first(lambda: [film.choices for film in first or ()]), strict=True)
    films = processes.each(lambda: first or [accept(model, one, embeds, progress, choices) for one, choices in chosen])
    refuse_clashes(requests, [file for film in films for file in film.job.destinations])
    return films


def _from_all(processes: Processes, films: list[Rendering], ended: dict[Rendering, Outcome]) -> list[Outcome]:
    """Each film's outcome, with the warnings and the phases of every process."""
    logs = processes.gather([(ended.get(film), film.log.warnings, film.log.phases.rows) for film in films])
    outcomes = []
    for shares in zip(*logs, strict=True):
        outcome = next(outcome for outcome, _, _ in shares if outcome)
        if isinstance(outcome, Video):
            warnings = dict.fromkeys(warning for _, warnings, _ in shares for warning in warnings)
            outcome = replace(outcome, warnings=list(warnings), phases=[row for _, _, rows in shares for row in rows])
        outcomes.append(outcome)
    return outcomes
