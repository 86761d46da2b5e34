"""What a track will take: its chunks, arithmetic, memory and time."""

import math
from dataclasses import asdict, dataclass
from typing import Any, TypedDict

from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.memory.budget import format_bytes
from ltxchain.memory.device import Device
from ltxchain.memory.streaming import streaming_order
from ltxchain.model import costs
from ltxchain.model.sampler import SIGMAS
from ltxchain.options import Options
from ltxchain.pipeline.rates import load_rates
from ltxchain.placement.catalogue import Catalogue
from ltxchain.placement.machine import Machine
from ltxchain.placement.planner import TEXT_VISITS, Job, MemoryPlan, Planner, Visit
from ltxchain.placement.refusal import refusal
from ltxchain.track.track import Track
from ltxchain.track.windows import Geometry, Run, Window, plan_runs


class Workload:
    """A track's windows, and the arithmetic in them."""

    def __init__(self, track: Track, checkpoint: Checkpoint) -> None:
        self.track, self.runs = track, plan_runs(track)
        self.geometry = Geometry(track.size or checkpoint.default_size, track.stages)
        self.windows = [window for run in self.runs for window in run.windows]
        self.prompts = list(dict.fromkeys(window.prompt for window in self.windows))
        self._transformer, self._vae = checkpoint["transformer"].skeleton, checkpoint["vae"].skeleton

    def steps(self, window: Window) -> list[costs.Arithmetic]:
        """One step of each stage."""
        frames, audio = len(window.video.seen) + len(window.keyframes), len(window.audio.seen)
        return [
            costs.step_arithmetic(self._transformer, frames * rows * columns, audio)
            for rows, columns in self.geometry.grids
        ]

    def all_steps(self, window: Window) -> list[costs.Arithmetic]:
        return [step for step, sigmas in zip(self.steps(window), SIGMAS, strict=False) for _ in sigmas[1:]]

    def window_cost(self, window: Window) -> int:
        return sum(map(sum, self.all_steps(window)))

    def run_cost(self, run: Run) -> int:
        return sum(map(self.window_cost, run.windows))

    def decode_cost(self) -> int:
        return sum(costs.decode_arithmetic(self._vae, run.latents, self.geometry.grids[-1]) for run in self.runs)


class PlannedChunk(TypedDict):
    start: int
    end: int
    shot: int
    retake: bool


class PlannedPhase(TypedDict):
    name: str
    residency: str
    blocks: int
    streamed_blocks: int
    vram_bytes: int
    teraflops: float | None  # None where it is too small to count


@dataclass(frozen=True)
class Plan:
    """`vram_bytes` and `ram_bytes` are the forecast peaks. `problem` says why a job does not fit."""

    fits: bool
    problem: str | None
    precision: str
    frames: int
    fps: float
    width: int
    height: int
    vram_bytes: int
    vram_budget_bytes: int | None
    ram_bytes: int
    ram_budget_bytes: int
    pinned_bytes: int
    pageable_bytes: int
    mapped_bytes: int
    expected_seconds: float | None  # None until `doctor` has measured this device
    chunks: list[PlannedChunk]
    phases: list[PlannedPhase]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)


def forecast(track: Track, catalogue: Catalogue, machine: Machine, options: Options, device: Device) -> Plan:
    workload, planner = Workload(track, catalogue.checkpoint), Planner(catalogue, machine, options)
    job = Job.of(track, workload.geometry, workload.runs, len(workload.prompts))
    plan = planner.plan(job)
    visits = {"text": max((plan.visits[name] for name in TEXT_VISITS), key=lambda visit: visit.peak_bytes)}
    visits |= {name: visit for name, visit in plan.visits.items() if name not in TEXT_VISITS}
    operations = {"denoise": sum(map(workload.run_cost, workload.runs)), "decode": workload.decode_cost()}
    return Plan(
        fits=plan.shortfall is None,
        problem=plan.shortfall and refusal(planner, job, plan),
        precision=plan.choices.precision,
        frames=track.frames,
        fps=float(track.fps),
        width=workload.geometry.size[0],
        height=workload.geometry.size[1],
        vram_bytes=plan.vram_bytes,
        vram_budget_bytes=machine.vram,
        ram_bytes=plan.ram_bytes,
        ram_budget_bytes=machine.ram,
        pinned_bytes=plan.host_bytes["pinned"],
        pageable_bytes=plan.host_bytes["pageable"],
        mapped_bytes=plan.host_bytes["mapped"],
        expected_seconds=_expected_seconds(workload, plan, catalogue, device)
        if machine.kind == device.torch.type
        else None,
        chunks=[
            PlannedChunk(start=w.frames.start, end=w.frames.stop, shot=w.shot + 1, retake=w.retake)
            for w in workload.windows
        ],
        phases=[
            PlannedPhase(
                name=name,
                residency=_residency(visit, plan.resident and name != "text"),
                blocks=visit.blocks,
                streamed_blocks=visit.streamed,
                vram_bytes=visit.peak_bytes + machine.room,
                teraflops=operations[name] / 1e12 if name in operations else None,
            )
            for name, visit in visits.items()
        ],
    )


def summary(workload: Workload, plan: MemoryPlan, machine: Machine) -> str:
    """What was chosen, in a line."""
    (width, height), visit = workload.geometry.size, plan.visits["denoise"]
    line = f"{workload.track.frames} frames at {width}x{height} in {len(workload.windows)} chunk(s)"
    line += f", {plan.choices.precision} on {machine.kind}"
    if machine.vram is not None:
        placed = (
            f"{visit.streamed} of {visit.blocks} blocks streamed"
            if visit.streamed
            else _residency(visit, plan.resident)
        )
        line += f", {placed}, up to {format_bytes(plan.vram_bytes)} of {format_bytes(machine.vram)}"
    held = ", ".join(f"{format_bytes(size)} {tier}" for tier, size in plan.host_bytes.items() if size)
    return f"{line}. Weights: {held}."


def _residency(visit: Visit, resident: bool) -> str:
    return "streamed" if visit.streamed else "resident" if resident else "cycled"


def _expected_seconds(workload: Workload, plan: MemoryPlan, catalogue: Catalogue, device: Device) -> float | None:
    """Each step's arithmetic or its uploads, whichever is slower, and the decode. Loading is left out."""
    rates = load_rates(device.name)
    if not {plan.choices.precision, plan.precisions.plain} <= rates.keys():
        return None
    linear, plain = rates[plan.choices.precision], rates[plan.precisions.plain]
    units = list(zip(catalogue.units("transformer", plan.precisions), plan.tiers["transformer"], strict=True))
    upload = sum(
        unit.nbytes / rates.get(tier, rates.get("pageable", math.inf))
        for unit, tier in streaming_order(units[1:])[: plan.visits["denoise"].streamed]
    )
    steps = (step for window in workload.windows for step in workload.all_steps(window))
    return float(
        sum(max(step.linear / linear + step.other / plain, upload) for step in steps) + workload.decode_cost() / plain
    )
