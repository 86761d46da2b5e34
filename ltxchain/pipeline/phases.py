"""The work of a render's phases, up to the decode. Each does only what the work folder lacks."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial

from torch import Tensor

from ltxchain.base.errors import LtxchainError
from ltxchain.base.progress import Task
from ltxchain.base.quoting import quote
from ltxchain.chain.chain import Survey
from ltxchain.chain.inputs import Encode, Encoders
from ltxchain.chain.window_task import WindowTask
from ltxchain.chain.workload import WindowId
from ltxchain.checkpoint.modules import Network
from ltxchain.model import video_codec
from ltxchain.model.denoiser import Denoiser
from ltxchain.model.window import Latents
from ltxchain.pipeline import prompts
from ltxchain.pipeline.job import Job
from ltxchain.pipeline.previews import Previews
from ltxchain.pipeline.rendering import Rendering
from ltxchain.track.names import describe_shot
from ltxchain.track.windows import latent_of
from ltxchain.work.store import Record

Rendered = set[tuple[WindowId, int]]  # windows, each with a stage


def encode_prompts(film: Rendering, runs: Sequence[int]) -> None:
    job = film.job
    with film.log.phase("plan"):
        new = [prompt for prompt in job.workload.prompts(runs) if not job.chain.prompts.has(prompt)]
    if new:
        with film.log.phase("text"), prompts.reading_transformer(film.model, job.workload.loras[0]):
            for embeds in prompts.encode(film.model, new, film.progress):
                job.chain.prompts.put(embeds)


def encode_media(film: Rendering, runs: Sequence[int]) -> None:
    placement = film.model.placement

    def work(encode: Encode, _: object) -> dict[str, Record]:
        return encode(
            Encoders(placement.network("vae"), placement.network("audio_vae"), placement.plan.portions.codec_bytes)
        )

    with film.log.phase("plan"):
        new = film.job.chain.missing_media(runs)
    if new:
        with film.log.phase("encode"), film.progress.task("Encoding media", len(new)) as bar:
            for encode in new:
                for key, record in placement.run("encode", partial(work, encode)).items():
                    film.job.store.put(key, record)
                film.keep_portion_sizes()
                bar.advance(1)


def denoise(film: Rendering, runs: Sequence[int], survey: Survey, bar: Task) -> Rendered:
    """Each stage of all these runs, before the next stage of any. A draft stops after the first."""
    job = film.job
    workload = job.workload
    stored = dict(survey.stored)
    rendered: Rendered = set()
    with film.log.phase("denoise"), closing(Previews(film)) as previews:
        for stage in workload.stages:
            for run in runs:
                timeline = job.chain.opening(run, stage)
                for place, window in workload.windows_of(run):
                    if place in workload.wanted[run] and (place, stage) not in stored:
                        task = job.chain.task(place, stage, timeline, stored)
                        if not isinstance(task, WindowTask):
                            raise job.store.lost()
                        if not job.store.has(task.key):  # The survey could not see past what was new.
                            job.store.put(task.key, _denoise_window(film, task, bar))
                            rendered.add((place, stage))
                        stored[place, stage] = task.key
                    timeline.place(stored.get((place, stage)), window)
                    if stage == 0:
                        previews.write_after(place, timeline)
    return rendered


def _denoise_window(film: Rendering, task: WindowTask, bar: Task) -> Record:
    model = film.model
    job = film.job
    placement = model.placement
    workload = job.workload
    window = task.window
    setup = task.setup
    stage = setup.stage
    if task.earlier and not stage.steps:  # A new sound that is finished already only moves up a stage.
        return task.record(Latents(task.inputs.video, task.earlier.audio))
    prompt = job.chain.prompts.get(setup.prompt)
    negative = None if setup.negative_prompt is None else job.chain.prompts.get(setup.negative_prompt)
    is_usual_length = len(window.video.seen) == latent_of(workload.track.window)
    is_usual_shape = is_usual_length and not window.keyframes and not setup.voice
    run_block = model.kernels.block_function(film.choices.kernels, is_usual_shape)
    kernels = model.kernels.kernels(film.choices.kernels)
    stepped = partial(bar.advance, sum(workload.step_arithmetic(window, task.stage)))

    def upsample(upsampler: str, latents: Tensor) -> Tensor:
        return video_codec.upsample(placement.network("vae"), placement.network(upsampler), latents)

    def work(blocks: Iterable[Network]) -> Latents:
        tokens = placement.plan.portions.feed_forward_tokens
        denoiser = Denoiser(
            placement.network("transformer"), blocks, upsample, model.device, run_block, tokens, kernels
        )
        return denoiser.denoise(stage, task.inputs, prompt, negative, task.earlier, task.noise, stepped)

    chunk = "retake" if window.retake else f"chunk {window.index + 1}"
    stage_name = f"stage {task.stage + 1}" if task.stage in workload.film_stages else "upscale"
    bar.describe(f"{describe_shot(workload.track, window.shot)}, {chunk}, {stage_name}", window.shot + 1)
    result = placement.run(placement.plan.stage_phase(task.stage), work, stage.loras, setup.branches)
    film.keep_portion_sizes()
    job.keys.sources.confirm(film.progress)
    _refuse_non_finite(job, task, result)
    return task.record(result)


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
