"""The one render path: any number of tracks, over any number of processes.

The unit of work is a run of shots between cuts. Each process writes its runs' windows into the
track's work folder, and then the decodes are shared out.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from ltxchain.errors import InputError, LtxchainError, warn
from ltxchain.memory.phases import PhaseRow
from ltxchain.pipeline.film import Film
from ltxchain.pipeline.processes import Team, attempt
from ltxchain.pipeline.settings import Settings
from ltxchain.pipeline.studio import Studio
from ltxchain.progress import Progress, Report, showing
from ltxchain.render.chain import Chunk
from ltxchain.render.result import Video
from ltxchain.request import Request, refuse_clashes

T = TypeVar("T")
Outcome = Video | LtxchainError


@dataclass
class _Share:
    """What one process has done of one film."""

    phases: list[PhaseRow]
    warnings: list[str]
    chunks: dict[int, list[Chunk]] = field(default_factory=dict)  # by run
    outcome: Outcome | None = None

    def unless_failed(self, work: Callable[[], T]) -> T | None:
        result = None if self.outcome else attempt(work)
        if isinstance(result, LtxchainError):
            self.outcome, result = result, None
        return result


def render_one(studio: Studio, team: Team, request: Request, progress: bool | Report) -> Video:
    (outcome,) = render_all(studio, team, [request], progress)
    if isinstance(outcome, LtxchainError):
        raise outcome
    return outcome


def render_all(studio: Studio, team: Team, requests: Sequence[Request], progress: bool | Report) -> list[Outcome]:
    """Raises if any request is refused, before one is rendered. A later failure is that request's outcome."""
    _refuse_disagreement(studio, team, requests)
    refuse_clashes(requests)
    with showing(progress if team.rank == 0 else False) as shown, ExitStack() as locks:
        films = team.together(lambda: [Film(studio, request, shown) for request in requests])
        fetch = partial(studio.fetch, [film.plan for film in films], shown)

        def begin() -> list[Settings]:
            for film in films:
                locks.enter_context(film.store.locked())
            settings = [film.choose() for film in films]
            fetch()
            return settings

        def follow(settings: list[Settings]) -> None:
            fetch()  # for machines that do not share the first one's cache
            for film, chosen in zip(films, settings, strict=True):
                film.follow(chosen)

        team.together(partial(follow, team.from_first(begin)))
        outcomes: list[Outcome] = []
        # Alone, there is nothing to balance, and each film is better finished before the next.
        for together in [films] if team.size > 1 else [[film] for film in films]:
            for film, outcome in zip(together, _render(team, together, shown), strict=True):
                outcomes.append(outcome)
                if isinstance(outcome, LtxchainError) and len(films) > 1 and team.rank == 0:
                    warn(f"{film.request.output} failed: {outcome}")
        return outcomes


def _render(team: Team, films: list[Film], progress: Progress) -> list[Outcome]:
    shares = {film: _Share(film.phases.rows, film.warnings) for film in films}

    def everyones() -> dict[Film, tuple[_Share, ...]]:
        return dict(zip(films, zip(*team.gather(list(shares.values())), strict=True), strict=True))

    _denoise(team, shares, progress)
    denoised = everyones()
    whole = [film for film in films if not any(share.outcome for share in denoised[film])]
    for film in team.share({film: film.workload.decode_cost() for film in whole}):
        chunks = {run: done for share in denoised[film] for run, done in share.chunks.items()}
        shares[film].outcome = attempt(partial(film.decode, [chunks[run] for run in sorted(chunks)]))
    return [_merged(found) for found in everyones().values()]


def _denoise(team: Team, shares: dict[Film, _Share], progress: Progress) -> None:
    costs = {(film, number): film.workload.run_cost(run) for film in shares for number, run in enumerate(film.runs)}
    mine: dict[Film, list[int]] = {}
    for film, number in team.share(costs):
        mine.setdefault(film, []).append(number)
    for film, runs in mine.items():
        shares[film].unless_failed(partial(film.prepare, runs))
    with team.task(progress, "Denoising", sum(costs.values())) as task:
        for film, runs in mine.items():
            shares[film].chunks = shares[film].unless_failed(partial(film.denoise, runs, task)) or {}
        task.failed = any(share.outcome for share in shares.values())


def _merged(shares: Sequence[_Share]) -> Outcome:
    outcome = next(share.outcome for share in shares if share.outcome)
    if isinstance(outcome, LtxchainError):
        return outcome
    warnings = dict.fromkeys(warning for share in shares for warning in share.warnings)
    return replace(outcome, warnings=list(warnings), phases=[row for share in shares for row in share.phases])


def _refuse_disagreement(studio: Studio, team: Team, requests: Sequence[Request]) -> None:
    options = studio.options
    asked = [(request.track, request.output.name) for request in requests], options.precision, options.text_precision
    if any(theirs != asked for theirs in team.gather(asked)):
        raise InputError(
            "Under a launcher the processes share each render, so all must give the same tracks, outputs and "
            "precision, and here they differ. For work of a process's own, use txt2vid."
        )
