"""How processes share jobs. The unit of work is a run of shots between cuts, and then a whole film's decode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ltxchain.errors import LtxchainError, warn
from ltxchain.media.quoting import quote
from ltxchain.pipeline.job import Job, Outcome
from ltxchain.pipeline.processes import Processes

RunCosts = dict[tuple[Job, int], int]  # the operations that each run of each job still needs


@dataclass(frozen=True)
class OwnRuns:
    """This process's runs of each job. A job that has failed is passed over."""

    runs: dict[Job, list[int]]

    def __iter__(self) -> Iterator[tuple[Job, list[int]]]:
        return ((job, runs) for job, runs in self.runs.items() if job.log.outcome is None)


def share_runs(processes: Processes, costs: RunCosts) -> OwnRuns:
    runs: dict[Job, list[int]] = {}
    for job, run in processes.share(costs):
        runs.setdefault(job, []).append(run)
    return OwnRuns(runs)


def share_decodes(processes: Processes, jobs: Sequence[Job]) -> list[Job]:
    """Waits for every process's chunks. Those of a job that has failed anywhere are not decoded."""
    for theirs in processes.gather([(job.log.rendered, job.log.outcome) for job in jobs]):
        for job, (rendered, outcome) in zip(jobs, theirs, strict=True):
            job.log.rendered |= rendered
            job.log.outcome = job.log.outcome or outcome
    frames = {job: sum(len(piece.frames) for piece in job.workload.pieces) for job in jobs if not job.log.outcome}
    return processes.share(
        {job: job.workload.decode_operations(frames[job], job.workload.stages[-1]) for job in frames}
    )


def outcomes_of(processes: Processes, jobs: Sequence[Job]) -> list[Outcome]:
    """With the warnings and the phases of every process."""
    logs = processes.gather([(job.log.outcome, job.log.warnings, job.log.phases.rows) for job in jobs])
    outcomes: list[Outcome] = []
    for job, shares in zip(jobs, zip(*logs, strict=True), strict=True):
        outcome = next(outcome for outcome, _, _ in shares if outcome)
        if not isinstance(outcome, LtxchainError):
            warnings = dict.fromkeys(warning for _, warnings, _ in shares for warning in warnings)
            outcome = replace(outcome, warnings=list(warnings), phases=[row for _, _, rows in shares for row in rows])
        elif len(jobs) > 1 and processes.rank == 0:
            warn(f"{quote(job.request.output)} failed: {outcome}")
        outcomes.append(outcome)
    return outcomes
