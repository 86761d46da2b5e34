"""What a track will take: its chunks, arithmetic, memory, disk and time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ltxchain.base.remedies import setting
from ltxchain.chain.chain import Survey
from ltxchain.chain.pieces import Stream
from ltxchain.chain.workload import WindowId
from ltxchain.checkpoint import downloads, locations
from ltxchain.kernels.precision import BF16
from ltxchain.memory.budget import format_bytes
from ltxchain.pipeline.job import Job
from ltxchain.pipeline.model import Model
from ltxchain.pipeline.plan import Plan, PlannedChunk, PlannedPhase
from ltxchain.pipeline.planned_shots import planned_shots
from ltxchain.pipeline.price import price_of
from ltxchain.pipeline.savings import int8_advice, savings, sparse_advice
from ltxchain.pipeline.timing import Timing, new_steps
from ltxchain.placement.machine import Machine
from ltxchain.placement.memory_plan import MemoryPlan, PhasePlan
from ltxchain.placement.shortfall import refusal
from ltxchain.tuning.measurements import load_rates


def forecast(model: Model, job: Job, survey: Survey) -> Plan:
    checkpoint = model.checkpoint
    planner = model.placement.planner
    machine = planner.machine
    workload = job.workload
    plan = job.plan
    is_here = machine.kind == model.device.torch.type
    card_problem = _card_problem(model, plan) if is_here else None
    if is_here and not card_problem:
        model.kernels.require_lossy(model.placement.host.weights("transformer", plan.precisions))

    price = price_of(job, survey)
    streams = _streams(job, survey)
    operations = {
        "denoise": sum(price.operations_by_run.values()),
        "decode": workload.stream_operations(streams),
    }

    rates = load_rates(model.device.name) if is_here else {}
    timing = Timing(model.placement.host, new_steps(price, checkpoint, price.new), rates)

    def seconds(places: Sequence[WindowId]) -> float | None:
        return replace(timing, steps=new_steps(price, checkpoint, places)).seconds(plan, model.options.attention)

    is_begun = price.reused > 0  # Another option would then render every chunk again.
    notices = [*checkpoint.notices, *job.advice]
    if job.own_store and (to_pin := price.pin_advice(job.store.folder)):
        notices.append(to_pin)
    on_int8 = None if is_begun else int8_advice(model, plan, timing)
    notices += filter(None, [card_problem, on_int8, sparse_advice(model, timing)])

    return Plan(
        fits=plan.shortfall is None,
        problem=plan.shortfall and refusal(planner, job.demand, plan),
        precision=plan.precision.name,
        frames=workload.frames,
        fps=float(workload.track.fps),
        width=workload.size[0],
        height=workload.size[1],
        vram_bytes=plan.vram_bytes,
        vram_budget_bytes=machine.vram,
        ram_bytes=plan.ram_bytes,
        ram_budget_bytes=machine.ram,
        pinned_bytes=plan.host_bytes["pinned"],
        pageable_bytes=plan.host_bytes["pageable"],
        mapped_bytes=plan.host_bytes["mapped"],
        expected_seconds=timing.seconds(plan, model.options.attention, operations["decode"]),
        chunks=[
            PlannedChunk(start=window.frames.start, end=window.frames.stop, shot=window.shot + 1, retake=window.retake)
            for _, window in workload.wanted_windows()
        ],
        phases=[
            PlannedPhase(
                name=name,
                residency=_residency(phase, plan.resident and name != "text"),
                blocks=phase.blocks,
                streamed_blocks=phase.streamed,
                vram_bytes=phase.peak_bytes + machine.room,
                teraflops=operations[name] / 1e12 if name in operations else None,
            )
            for name, phase in plan.reported_phases.items()
        ],
        shots=planned_shots(price, survey, job.request.shots, seconds),
        recipe=workload.recipe.name,
        decoder=workload.decoder.name,
        upscale=workload.recipe.upscale,
        decoded_frames=sum(len(stream.coverage.decoded) for stream in streams),
        download_bytes=sum(file.nbytes for file in downloads.missing(job.weight_files)),
        cache_bytes=model.placement.host.cache_bytes(plan, workload.loras),
        notices=notices,
        savings=[] if is_begun or plan.shortfall else savings(model, job.demand, plan, timing),
    )


def placement_summary(plan: MemoryPlan, machine: Machine) -> str:
    """What was chosen, in a few words."""
    denoise = plan.reported_phases["denoise"]
    line = f"{plan.precision.name} on {machine.kind}"
    if machine.vram is not None:
        placed = f"{denoise.streamed} of {denoise.blocks} blocks streamed"
        placed = placed if denoise.streamed else _residency(denoise, plan.resident)
        line += f", {placed}, up to {format_bytes(plan.vram_bytes)} of {format_bytes(machine.vram)}"
    held = ", ".join(f"{format_bytes(size)} {tier}" for tier, size in plan.host_bytes.items() if size)
    return f"{line}. Weights: {held}."


def _streams(job: Job, survey: Survey) -> list[Stream]:
    """That the video decoder has still to run."""
    workload = job.workload
    if not job.can_look_at_pieces:
        return workload.streams
    stage = workload.stages[-1]
    suffix = job.request.output.suffix if job.request.output else ".mp4"
    timeline = partial(job.chain.timeline, stage=stage, stored=survey.stored)
    return job.reel(stage, workload.reach, suffix, timeline).pictures.forecast(workload.all_pieces)


def _residency(phase: PhasePlan, resident: bool) -> str:
    return "streamed" if phase.streamed else "resident" if resident else "cycled"


def _card_problem(model: Model, plan: MemoryPlan) -> str | None:
    if model.options.device is None and model.device.is_cpu and locations.is_published(model.options.model):
        problem = "This model needs a CUDA GPU, and none was found, so the plan is for the CPU. "
        return problem + setting("vram") + " plans for a card."
    return model.device.build_problem or (model.device.bf16_problem if plan.precision.unquantised == BF16 else None)
