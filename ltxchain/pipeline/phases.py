"""The work of a render's phases, up to the decode. Each does only what the work folder lacks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from torch import Tensor

from ltxchain.checkpoint import downloads
from ltxchain.checkpoint.modules import Network
from ltxchain.checkpoint.tensor_file import TensorFile
from ltxchain.errors import LtxchainError
from ltxchain.media.quoting import quote
from ltxchain.model import video_codec
from ltxchain.model.denoiser import Denoiser
from ltxchain.model.window import Latents
from ltxchain.pipeline import prompts
from ltxchain.pipeline.job import Job
from ltxchain.pipeline.model import Model
from ltxchain.pipeline.processes import Processes
from ltxchain.placement.host import Loras
from ltxchain.placement.memory_plan import MemoryPlan
from ltxchain.placement.parts import PARTS
from ltxchain.progress import Progress, Task
from ltxchain.render.inputs import Encode, Encoders
from ltxchain.render.store import Record
from ltxchain.render.window_task import WindowTask
from ltxchain.render.workload import WindowId
from ltxchain.track.names import describe_shot
from ltxchain.track.windows import latent_of


def download(model: Model, processes: Processes, jobs: Sequence[Job], progress: Progress) -> None:
    """The first process goes first, as the others may share its cache."""
    loras = list({stage.loras for job in jobs for stage in job.workload.recipe.stages})
    fetch = partial(download_for, model, [job.plan for job in jobs], loras, progress)
    processes.from_first(fetch)
    if processes.size > 1:
        processes.each(fetch)


def download_for(model: Model, plans: Sequence[MemoryPlan], loras: list[Loras], progress: Progress) -> None:
    files = files_of(model, plans, loras)
    while model.checkpoint.notices:
        progress.announce(model.checkpoint.notices.pop(0))
    needs_room = downloads.missing(files)
    cache_bytes = max(model.placement.host.cache_bytes(plan, loras) for plan in plans) if needs_room else 0
    downloads.download(files, cache_bytes, progress.announce, progress.task)


def files_of(model: Model, plans: Sequence[MemoryPlan], loras: list[Loras]) -> list[TensorFile]:
    """`loras` has those that each stage adds."""
    components = sorted({PARTS[part].component for plan in plans for part in plan.tiers})
    return model.checkpoint.files_for(components, tuple(sorted({role for roles in loras for role in roles})))


@contextmanager
def working(model: Model, job: Job) -> Iterator[None]:
    """With the job's memory plan in force. A failure inside is the job's outcome."""
    try:
        with job.log.catching(), model.placement.following(job.plan, job.log.phases, job.progress):
            yield
    finally:
        job.store.forget()  # a batch may hold hundreds of films


def encode_prompts(model: Model, job: Job, runs: Sequence[int]) -> None:
    with job.log.phase("plan"):
        new = [prompt for prompt in job.workload.prompts(runs) if not job.chain.prompts.has(prompt)]
    if new:
        with job.log.phase("text"):
            for embeds in prompts.encode(model, new, job.progress):
                job.chain.prompts.put(embeds)


def encode_media(model: Model, job: Job, runs: Sequence[int]) -> None:
    placement = model.placement

    def work(encode: Encode, _: object) -> dict[str, Record]:
        return encode(
            Encoders(placement.network("vae"), placement.network("audio_vae"), placement.plan.pieces.codec_bytes)
        )

    with job.log.phase("plan"):
        new = job.chain.missing_media(runs)
    if new:
        with job.log.phase("encode"), job.progress.task("Encoding media", len(new)) as bar:
            for encode in new:
                for key, record in placement.run("encode", partial(work, encode)).items():
                    job.store.put(key, record)
                keep_piece_sizes(model, job)
                bar.advance(1)


def denoise(model: Model, job: Job, task: WindowTask, bar: Task) -> Record:
    placement = model.placement
    workload = job.workload
    window = task.window
    stage = workload.recipe.stages[task.stage]
    prompt = job.chain.prompts.get(window.prompt)
    negative = None if task.negative_prompt is None else job.chain.prompts.get(task.negative_prompt)
    is_usual_shape = len(window.video.seen) == latent_of(workload.track.window) and not window.keyframes
    run_block = model.kernels.block_function(job.choices.kernels, is_usual_shape)
    stepped = partial(bar.advance, sum(workload.step_arithmetic(window, task.stage)))

    def upsample(latents: Tensor) -> Tensor:
        return video_codec.upsample(placement.network("vae"), placement.network("upsampler"), latents)

    def work(blocks: Iterable[Network]) -> Latents:
        tokens = placement.plan.pieces.feed_forward_tokens
        denoiser = Denoiser(placement.network("transformer"), blocks, upsample, model.device, run_block, tokens)
        return denoiser.denoise(stage, task.inputs, prompt, negative, task.earlier, task.noise, stepped)

    chunk = "retake" if window.retake else f"chunk {window.index + 1}"
    bar.describe(f"{describe_shot(workload.track, window.shot)}, {chunk}, stage {task.stage + 1}")
    with model.kernels.using(job.choices.kernels):
        result = placement.run(placement.plan.stage_phase(task.stage), work, stage.loras)
    keep_piece_sizes(model, job)
    _refuse_non_finite(job, task, result)
    job.log.rendered.add((WindowId(task.run, task.number), task.stage))
    return task.record(result)


def gather_chunks(job: Job) -> None:
    """Find them all before decoding, as other processes may have rendered some."""
    with job.log.phase("decode"):
        job.chain.find_stored()
        if any(job.chain.stored_stages(place) < len(job.workload.stages) for place, _ in job.workload.wanted_windows()):
            raise LtxchainError(f"Chunks in {quote(job.store.folder)} were lost during the render. Run it again.")


def keep_piece_sizes(model: Model, job: Job) -> None:
    """If running out of memory has made them smaller, a resumed render starts from those."""
    if (pieces := model.placement.plan.pieces) != job.choices.pieces:
        job.record_choices(replace(job.choices, pieces=pieces))


def _refuse_non_finite(job: Job, task: WindowTask, result: Latents) -> None:
    if all(latents.isfinite().all() for latents in result):
        return
    window = task.window
    start, end = (float(frame / job.workload.track.fps) for frame in (window.frames.start, window.frames.stop))
    name = "A retake" if window.retake else f"Chunk {window.index + 1}"
    raise LtxchainError(
        f"{name} of {describe_shot(job.workload.track, window.shot)} ({start:.2f} s to {end:.2f} s) has non-finite "
        f"latents. The chunks before it are kept in {quote(job.store.folder)}. Try another prompt there, a lower LoRA "
        "strength, or another precision."
    )
