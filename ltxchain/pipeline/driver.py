"""The one render path, from top to bottom: any number of tracks, over any number of processes."""

from collections.abc import Sequence

from ltxchain.pipeline.checks import check_all
from ltxchain.pipeline.delivery import write_video
from ltxchain.pipeline.job import Outcome
from ltxchain.pipeline.model import Model
from ltxchain.pipeline.phases import denoise, download, encode_media, encode_prompts, gather_chunks, working
from ltxchain.pipeline.previews import Previews
from ltxchain.pipeline.processes import Processes
from ltxchain.pipeline.sharing import outcomes_of, share_decodes, share_runs
from ltxchain.pipeline.work_folders import begin, finish, locked
from ltxchain.progress import Progress
from ltxchain.request import Request


def render(model: Model, processes: Processes, requests: Sequence[Request], progress: Progress) -> list[Outcome]:
    """Raises if any request is refused, before one is rendered. A later failure is that request's outcome."""
    jobs = check_all(model, processes, requests, progress)  # loads nothing
    download(model, processes, jobs, progress)
    for batch in processes.batches(jobs):  # a lone process finishes each film before the next
        with locked(processes, batch):
            costs = begin(model, processes, batch)  # says what is new and what is reused
            mine = share_runs(processes, costs)
            for job, runs in mine:
                with working(model, job):
                    encode_prompts(model, job, runs)
                    encode_media(model, job, runs)
            with processes.task(progress, "Denoising", sum(costs.values())) as bar:
                for job, runs in mine:
                    with working(model, job), job.log.phase("denoise"):
                        previews = Previews(model, job, runs)
                        for stage in job.workload.stages:  # a draft stops after the first
                            for task in job.chain.missing(runs, stage):
                                previews.write_ready(before=task)
                                job.store.put(task.key, denoise(model, job, task, bar))
                            previews.write_ready()
                bar.failed = any(job.log.outcome for job in batch)
            for job in share_decodes(processes, batch):
                with working(model, job):
                    gather_chunks(job)
                    job.log.outcome = finish(job, write_video(model, job))
    return outcomes_of(processes, jobs)
