"""The one render path: any number of tracks, over any number of processes.

The unit of work is a run of shots between cuts. Each process writes its runs' windows into the
track's work folder, and then the decodes are shared out.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from ltxchain.errors import InputError, LtxchainError
from ltxchain.media.quoting import quote
from ltxchain.pipeline.film import Film
from ltxchain.pipeline.request import Request
from ltxchain.pipeline.settings import Settings
from ltxchain.pipeline.studio import Studio
from ltxchain.pipeline.team import Team, attempt
from ltxchain.render.chain import Chunk
from ltxchain.render.progress import Progress, Report, showing
from ltxchain.render.result import Video

Outcome = Video | LtxchainError


def render_one(studio: Studio, request: Request, progress: bool | Report) -> Video:
    (outcome,) = render_all(studio, [request], progress)
    if isinstance(outcome, LtxchainError):
        raise outcome
    return outcome


def render_all(studio: Studio, requests: Sequence[Request], progress: bool | Report) -> list[Outcome]:
    """Raises if any request is refused, before one is rendered. A later failure is that request's outcome."""
    team = studio.team
    _refuse_shared_outputs(requests)
    with showing(progress if team.rank == 0 else False) as shown, ExitStack() as locks:
        films = team.together(lambda: [Film(studio, request, shown) for request in requests])

        def begin() -> list[Settings]:
            for film in films:
                locks.enter_context(film.store.locked())
            return [film.choose() for film in films]

        def fetch() -> None:
            studio.fetch([film.plan for film in films], shown)

        def follow() -> None:
            fetch()  # for machines that do not share the first one's cache
            for film, chosen in zip(films, settings, strict=True):
                film.follow(chosen)

        settings = team.from_first(begin)
        team.from_first(fetch)
        team.together(follow)
        # Alone, there is nothing to balance, and each film is better finished before the next.
        rounds = [films] if team.size > 1 else [[film] for film in films]
        return [outcome for films in rounds for outcome in _render(team, films, shown)]


def _render(team: Team, films: list[Film], progress: Progress) -> list[Outcome]:
    chunks, failures = _denoise(team, films, progress)
    whole = [n for n in range(len(films)) if n not in failures]
    mine = [whole[index] for index in team.share([films[n].workload.decode_cost() for n in whole])]
    decoded = {n: attempt(partial(films[n].decode, [chunks[n, r] for r in range(len(films[n].runs))])) for n in mine}

    outcomes: dict[int, Outcome] = dict(failures)
    reports = team.gather((decoded, [(film.phases.rows, film.warnings) for film in films]))
    for decoded, _ in reports:
        outcomes |= decoded
    for n, outcome in outcomes.items():
        if isinstance(outcome, Video):
            outcome.phases[:] = [row for _, logs in reports for row in logs[n][0]]
            outcome.warnings[:] = dict.fromkeys(warning for _, logs in reports for warning in logs[n][1])
    return [outcomes[n] for n in range(len(films))]


def _denoise(
    team: Team, films: list[Film], progress: Progress
) -> tuple[dict[tuple[int, int], list[Chunk]], dict[int, LtxchainError]]:
    """Every process's chunks, by film and run, and the error of each film that failed."""
    units = [(n, r) for n, film in enumerate(films) for r in range(len(film.runs))]
    costs = [films[n].workload.run_cost(films[n].runs[r]) for n, r in units]
    mine: dict[int, list[int]] = {}
    for n, r in (units[index] for index in team.share(costs)):
        mine.setdefault(n, []).append(r)
    runs = {n: [films[n].runs[r] for r in numbers] for n, numbers in mine.items()}

    prepared = {n: attempt(partial(films[n].prepare, runs[n])) for n in mine}
    failures = {n: error for n, error in prepared.items() if error}
    chunks: dict[tuple[int, int], list[Chunk]] = {}
    with team.task(progress, "Denoising", sum(costs)) as task:
        for n in (n for n in mine if n not in failures):
            outcome = attempt(partial(films[n].denoise, runs[n], task))
            if isinstance(outcome, LtxchainError):
                failures[n] = outcome
            else:
                chunks |= {(n, r): done for r, done in zip(mine[n], outcome, strict=True)}
        task.failed = bool(failures)
    for their_chunks, their_failures in team.gather((chunks, failures)):
        chunks, failures = chunks | their_chunks, their_failures | failures
    return chunks, failures


def _refuse_shared_outputs(requests: Sequence[Request]) -> None:
    seen = set()
    for path in (request.output.resolve() for request in requests):
        if path in seen:
            raise InputError(f"two tracks would both be written to {quote(path)}; rename one", "output")
        seen.add(path)
