"""What a render does to its folders, before its first chunk and after its last frame."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ltxchain.base.errors import InputError, LtxchainError, warn
from ltxchain.base.events import Started
from ltxchain.base.files import remove_leftovers
from ltxchain.base.quoting import quote
from ltxchain.chain.chain import Survey
from ltxchain.destinations import made_folder
from ltxchain.memory.budget import format_bytes
from ltxchain.output.result import Video
from ltxchain.pipeline import prompts
from ltxchain.pipeline.choices import recorded_choices
from ltxchain.pipeline.forecast import placement_summary
from ltxchain.pipeline.job import Job
from ltxchain.pipeline.price import price_of
from ltxchain.pipeline.rendering import Rendering
from ltxchain.track.pinning import film_record
from ltxchain.track.track import media_of
from ltxchain.work.ledger import Ledger


@dataclass(frozen=True)
class Start:
    """What the first process found as a film began. The others take it from there."""

    survey: Survey
    operations: dict[int, int]  # that each run still needs
    media_hashes: dict[Path, str]
    earlier_work: set[str]


def begin_all(films: Sequence[Rendering], locks: ExitStack, is_shared: bool) -> list[Start | LtxchainError]:
    """In the first process, which holds the locks. `is_shared` says that there are others."""
    starts: list[Start | LtxchainError] = []
    held = set()
    for film in films:
        store = film.job.store
        try:
            if store.folder not in held:
                locks.enter_context(store.locked())
                held.add(store.folder)
            with film.log.phase("plan"):
                starts.append(_begin(film, is_shared))
        except LtxchainError as error:
            starts.append(error)
        store.forget()
    return starts


def follow(film: Rendering, start: Start) -> None:
    """In each of the other processes."""
    job = film.job
    with film.log.phase("plan"):
        if recorded_choices(job.store, job.subject, film.model.options.precision) is None:
            raise InputError(
                f"{quote(job.store.folder)} is not the first process's work folder for this model. Give every process "
                "the same model and the same output, on shared storage.",
                "output",
            )
        job.chain.inputs.files.expect(start.media_hashes)


def finish(film: Rendering, start: Start, video: Video) -> Video:
    """The film is whole by now, so trouble with its folders is only a warning."""
    job = film.job
    request = job.request
    store = job.store
    is_trial = not request.track.script and len(request.track.shots) == 1
    with film.log.phase("decode"):
        try:
            store.forget()  # Other processes may have added to the ledger.
            store.enter(**{} if is_trial or request.shots else {"finished": film_record(request.track)})
            if request.prune:
                film.progress.say(f"Dropped {format_bytes(store.prune())} of work that the film no longer uses.")
            if not request.keeps_work:
                store.clear(start.earlier_work)
            store.update_manifest(seed=None)
            store.ledger.tidy()
            return replace(video, work_bytes=store.nbytes())
        except (LtxchainError, OSError) as error:
            warn(f"{quote(video.path)} is finished, but its work folder could not be brought up to date: {error}")
            return video


def _begin(film: Rendering, is_shared: bool) -> Start:
    job = film.job
    request = job.request
    store = job.store
    earlier_work = store.keys()
    job.keys.sources.record(
        film.model.checkpoint,
        job.weight_files,
        encodes_prompts=bool(job.prompts),
        at_once=is_shared or bool(earlier_work),
        progress=film.progress,
    )
    if job.embeds:
        prompts.refuse_foreign(film.model, job.embeds)
    media_hashes = job.chain.inputs.hash_files()
    _mention_unfinished_work(film)
    film.record_choices(film.choices)
    store.update_manifest(kept=store.manifest().kept or request.keeps_work, seed=request.track.seed)
    survey = job.survey()
    price = price_of(job, survey)
    store.enter()
    _open_folders(job)
    if request.shots is None and (to_pin := price.pin_advice(store.folder)):
        film.progress.announce(to_pin)
    placed = placement_summary(film.plan, film.model.placement.planner.machine)
    film.progress.tell(Started(job.output, len(price.new), price.reused, f"{price.summary}, {placed}"))
    return Start(survey, price.operations_by_run, media_hashes, earlier_work)


def _open_folders(job: Job) -> None:
    """Make those that the job writes into, and clear away what its earlier renders left there."""
    request = job.request
    for argument, folder in {(argument, path.parent) for argument, path in job.destinations}:
        remove_leftovers(made_folder(folder, argument), job.store.folder)
    remove_leftovers(job.output.resolve().parent, job.store.folder)
    if request.take is not None:
        Ledger(job.output.parent, job.film).remember()
    if request.preview:
        ledger = Ledger(made_folder(request.preview, "preview"), job.film)
        ledger.remember()
        if request.shots is None:
            spared = {path.resolve() for path in (*(path for _, path in job.destinations), *media_of(request.track))}
            ledger.release(path for path in ledger.files("preview") if path.resolve() not in spared)
            ledger.tidy()


def _mention_unfinished_work(film: Rendering) -> None:
    """R draws its seeds, so after a crash its user may have no other way to learn that one."""
    store = film.job.store
    earlier = store.manifest()
    seed = film.job.workload.track.seed
    if not earlier.kept and isinstance(earlier.seed, int) and earlier.seed != seed:
        film.progress.announce(
            f"{quote(store.folder)} holds an unfinished render with seed {earlier.seed}, and this one has seed "
            f"{seed}. To go on from that one, give its seed."
        )
