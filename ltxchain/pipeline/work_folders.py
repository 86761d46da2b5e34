"""What a render does to its work folder, before its first chunk and after its last frame."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ltxchain.errors import InputError, LtxchainError, warn
from ltxchain.media.quoting import one_line, quote
from ltxchain.memory.budget import format_bytes
from ltxchain.pipeline.choices import record_choices
from ltxchain.pipeline.forecast import placement_summary
from ltxchain.pipeline.job import Job, Outcome
from ltxchain.pipeline.model import Model
from ltxchain.pipeline.price import price_of
from ltxchain.pipeline.processes import Processes
from ltxchain.pipeline.sharing import RunCosts
from ltxchain.render.film_record import FILM_RECORD, read_film_record
from ltxchain.render.result import Video
from ltxchain.track.pinning import film_record


@contextmanager
def locked(processes: Processes, jobs: Sequence[Job]) -> Iterator[None]:
    """The first process holds the locks. A job whose folder is taken fails, and the others go on."""
    with ExitStack() as locks:
        held = set()
        for job in jobs if processes.rank == 0 else ():
            if job.store.folder not in held:
                with job.log.catching():
                    locks.enter_context(job.store.locked())
                    held.add(job.store.folder)
        yield
        processes.gather(None)  # the others may still be decoding


def begin(model: Model, processes: Processes, jobs: Sequence[Job]) -> RunCosts:
    """Record each job's choices and say its price. Gives the operations that each of its runs still needs."""
    costs: RunCosts = {}
    begun = processes.from_first(lambda: [_begin(model, job) for job in jobs])
    for job, (outcome, runs) in zip(jobs, begun, strict=True):
        job.log.outcome = outcome
        costs |= {(job, run): operations for run, operations in runs.items()}
        if runs and processes.rank:
            with job.log.catching(), job.log.phase("plan"):
                _refuse_another_folder(job)
    return costs


def finish(job: Job, video: Video) -> Video:
    """The film is whole by now, so trouble with its work folder is only a warning."""
    request = job.request
    store = job.store
    with job.log.phase("decode"):
        try:
            if not request.keep_work:
                store.clear()
            elif request.shots is None:
                store.write_json(FILM_RECORD, film_record(request.track))
            if request.prune:
                job.progress.say(f"Dropped {format_bytes(store.prune())} of work that the film no longer uses.")
            store.update_manifest(seed=None)
            return replace(video, work_bytes=store.nbytes())
        except (LtxchainError, OSError) as error:
            warn(f"{quote(video.path)} is finished, but its work folder could not be brought up to date: {error}")
            return video


def _begin(model: Model, job: Job) -> tuple[Outcome | None, dict[int, int]]:
    runs = {}
    if job.log.outcome is None:
        with job.log.catching(), job.log.phase("plan"):
            _refuse_foreign_embeds(model, job)
            _mention_unfinished_work(job)
            record_choices(job.store, job.subject, job.choices)
            job.store.update_manifest(
                kept=job.store.manifest().kept or job.request.keep_work, seed=job.workload.track.seed
            )
            price = price_of(job.workload, job.chain, read_film_record(job.store.folder))
            if price.moved and job.request.shots is None:
                job.progress.announce(price.pin_advice(job.request.script, job.store.folder))
            placed = placement_summary(job.plan, model.placement.planner.machine)
            job.progress.say(f"{one_line(job.request.output.name)}: {price.summary}, {placed}")
            runs = price.operations_by_run
        job.store.forget()
    return job.log.outcome, runs


def _refuse_foreign_embeds(model: Model, job: Job) -> None:
    embeds = job.request.embeds
    if embeds and embeds.model != (own := model.checkpoint.embeddings_fingerprint):
        raise InputError(
            f"connector_embeds were made with another model ({embeds.model[:8]}; this one is {own[:8]}). "
            "Encode the prompt again with this one.",
            "connector_embeds",
        )


def _refuse_another_folder(job: Job) -> None:
    if job.subject not in job.store.manifest().choices:
        raise InputError(
            f"{quote(job.store.folder)} is not the first process's work folder for this model. Give every process "
            "the same model and the same output, on shared storage.",
            "output",
        )


def _mention_unfinished_work(job: Job) -> None:
    """R draws its seeds, so after a crash its user may have no other way to learn that one."""
    earlier = job.store.manifest()
    seed = job.workload.track.seed
    if not earlier.kept and isinstance(earlier.seed, int) and earlier.seed != seed:
        job.progress.announce(
            f"{quote(job.store.folder)} holds an unfinished render with seed {earlier.seed}, and this one has seed "
            f"{seed}. To go on from that one, give its seed."
        )
