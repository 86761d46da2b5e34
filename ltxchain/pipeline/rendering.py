"""A job that is being rendered: what was chosen for it, and the log of what is done for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ltxchain.base.errors import LtxchainError, NotEnoughMemoryError, collect_warnings, warn
from ltxchain.base.progress import Progress
from ltxchain.base.remedies import DOCTOR
from ltxchain.memory.phase_timer import Phases
from ltxchain.model.embeds import ConnectorEmbeds
from ltxchain.pipeline.choices import Choices, record_choices
from ltxchain.pipeline.job import Job, prepare, refuse_long_prompts
from ltxchain.pipeline.model import Model
from ltxchain.placement.memory_plan import MemoryPlan
from ltxchain.placement.shortfall import refusal
from ltxchain.request import Request


@dataclass
class Log:
    phases: Phases
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        with explained(name), collect_warnings(self.warnings), self.phases(name):
            yield


@dataclass(frozen=True, eq=False)
class Rendering:
    model: Model
    job: Job
    choices: Choices
    plan: MemoryPlan  # the job's, for the kernels that were chosen
    log: Log
    progress: Progress

    @contextmanager
    def placed(self) -> Iterator[None]:
        """With its memory plan in force."""
        try:
            with self.model.placement.following(self.plan, self.log.phases, self.progress):
                yield
        finally:
            self.job.store.forget()  # A batch may hold hundreds of films.

    def record_choices(self, choices: Choices) -> None:
        record_choices(self.job.store, self.job.subject, self.model.options.precision, choices)

    def keep_portion_sizes(self) -> None:
        """If running out of memory has made them smaller, a resumed render starts from those."""
        if (portions := self.model.placement.plan.portions) != self.choices.portions:
            self.record_choices(replace(self.choices, portions=portions))


def accept(
    model: Model, request: Request, embeds: ConnectorEmbeds | None, progress: Progress, chosen: Choices | None = None
) -> Rendering:
    """Whatever can be refused is refused here, before a weight is downloaded or loaded."""
    log = Log(Phases(model.device))
    with log.phase("plan"):
        job = prepare(model, request, embeds, chosen)
        if job.prompts and not model.checkpoint.can_tokenize_offline:  # A plan does not fetch the tokenizer.
            refuse_long_prompts(model.checkpoint, job.workload.track, job.prompts)
        for sentence in job.advice:
            warn(sentence)
        if chosen is None:
            job.store.refuse_if_in_use()
        if job.plan.shortfall:
            raise NotEnoughMemoryError(refusal(model.placement.planner, job.demand, job.plan))
        weights = model.placement.host.weights("transformer", job.plan.precisions)
        recorded, portions = (job.earlier.kernels, job.earlier.portions) if job.earlier else (None, None)
        kernels = model.kernels.choose(weights, recorded, job.workload.film_operations)
        # The kernels settle how much working memory a block needs, and so how many blocks stay on the device.
        plan = model.placement.plan_for(job.demand, job.plan.precision, portions, kernels.layers)
    return Rendering(model, job, Choices(plan.precision.name, plan.portions, kernels), plan, log, progress)


@contextmanager
def explained(phase: str) -> Iterator[None]:
    """Failures of the device and the system, as errors that a batch survives and a terminal shows in a line."""
    try:
        yield
    except LtxchainError:
        raise
    except (RuntimeError, OSError, MemoryError) as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        kept = "Finished chunks are kept: run the same command again"
        if isinstance(error, MemoryError) or "can't allocate memory" in cause:
            raise NotEnoughMemoryError(
                f"RAM ran out in the {phase} phase ({cause}). {kept}, with other programs closed or a lower ram."
            ) from error
        raise LtxchainError(
            f"The {phase} phase failed: {cause}. {kept}. If it recurs, " + DOCTOR + " checks the device."
        ) from error
