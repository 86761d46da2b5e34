"""What a render does to its work folder, before its first chunk and after its last frame."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ltxchain.errors import InputError, LtxchainError, warn
from ltxchain.media.quoting import one_line, quote
from ltxchain.memory.budget import format_bytes
from ltxchain.pipeline.forecast import placement_summary
from ltxchain.pipeline.job import Job
from ltxchain.pipeline.model import Model
from ltxchain.pipeline.price import price_of
from ltxchain.pipeline.processes import Processes
from ltxchain.pipeline.sharing import RunCosts
from ltxchain.render.film_record import FILM_RECORDS, read_film_record, records_with
from ltxchain.render.result import Video
from ltxchain.track.pinning import film_record


@dataclass(frozen=True)
class _Start:
    """What the first process found as a job began. The others take it from there."""

    operations: dict[int, int]  # that each run still needs
    media_hashes: dict[Path, str]
    earlier_work: set[str]


@contextmanager
def locked(processes: Processes, jobs: Sequence[Job]) -> Iterator[None]:
    """The first process holds the locks. A job whose folder has been taken since its check fails, and others go on."""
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
    starts = processes.from_first(lambda: [(_start(model, job), job.log.outcome) for job in jobs])
    for job, (start, outcome) in zip(jobs, starts, strict=True):
        job.log.outcome = outcome
        if start is None:
            continue
        costs |= {(job, run): operations for run, operations in start.operations.items()}
        job.store.earlier = start.earlier_work
        if processes.rank:
            with job.log.catching(), job.log.phase("plan"):
                _refuse_another_folder(job)
                job.chain.inputs.files.expect(start.media_hashes)
    return costs


def finish(job: Job, video: Video) -> Video:
    """The film is whole by now, so trouble with its work folder is only a warning."""
    request = job.request
    store = job.store
    is_film = request.shots is None and (request.script or len(request.track.shots) > 1)  # not a part, or a trial
    with job.log.phase("decode"):
        try:
            if not request.keep_work:
                store.clear()
            elif is_film:
                store.write_json(FILM_RECORDS, records_with(store.folder, request.script, film_record(request.track)))
            if request.prune:
                job.progress.say(f"Dropped {format_bytes(store.prune())} of work that the film no longer uses.")
            store.update_manifest(seed=None)
            return replace(video, work_bytes=store.nbytes())
        except (LtxchainError, OSError) as error:
            warn(f"{quote(video.path)} is finished, but its work folder could not be brought up to date: {error}")
            return video


def _start(model: Model, job: Job) -> _Start | None:
    """None if the job fails."""
    request = job.request
    store = job.store
    start = None
    if job.log.outcome is None:
        with job.log.catching(), job.log.phase("plan"):
            _refuse_foreign_embeds(model, job)
            media_hashes = job.chain.inputs.hash_files()
            _mention_unfinished_work(job)
            job.record_choices(job.choices)
            store.update_manifest(kept=store.manifest().kept or request.keep_work, seed=request.track.seed)
            price = price_of(job.workload, job.chain, read_film_record(store.folder, request.script))
            if price.moved and request.shots is None:
                job.progress.announce(price.pin_advice(request.script, store.folder))
            placed = placement_summary(job.plan, model.placement.planner.machine)
            job.progress.say(f"{one_line(request.output.name)}: {price.summary}, {placed}")
            start = _Start(price.operations_by_run, media_hashes, store.keys())
        store.forget()
    return start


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
