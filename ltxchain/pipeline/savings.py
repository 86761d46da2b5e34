"""What a plan says of the faster, lossy options: in seconds on a card that was measured, and else in arithmetic."""

from collections.abc import Callable

from ltxchain.base.remedies import DOCTOR, setting
from ltxchain.kernels.precision import BF16, FP32, NVFP4
from ltxchain.pipeline.model import Model
from ltxchain.pipeline.timing import SPARSE_PAYS_FROM_TOKENS, StepWork, Timing
from ltxchain.placement.memory_plan import MemoryPlan
from ltxchain.placement.needs import Demand
from ltxchain.tuning import lossy_races
from ltxchain.tuning.measurements import int8_speedup

_WORTH_SAYING = 1.3  # times as fast


def savings(model: Model, demand: Demand, plan: MemoryPlan, timing: Timing) -> list[str]:
    """A sentence for each option that is not in use, and that would save something. Only a card gains by them."""
    planner, attention = model.placement.planner, model.options.attention
    if planner.machine.kind != "cuda" or plan.precision is FP32 or not timing.steps:
        return []
    now = timing.seconds(plan, attention)
    sentences = []

    def add(option: str, then: float | None, unmeasured: str, more: str = "") -> None:
        if now is None:
            sentences.append(option + f" is lossy, and would {unmeasured}{more}.")
        elif then is not None and now - then >= 1:
            sentences.append(option + f" is lossy, and would save about {now - then:,.0f} s of {now:,.0f}{more}.")

    if plan.precision is not NVFP4 and (lossy_races.has_nvfp4(model.device) or not model.device.is_cuda):
        in_nvfp4 = planner.with_options(precision=NVFP4.name).plan(demand)
        before, after = (each.reported_phases["denoise"].streamed for each in (plan, in_nvfp4))
        streaming = f", and stream {after} blocks in place of {before}" if after < before else ""
        share = _share(timing, lambda step: step.picture_linear)
        unmeasured = f"do {share:.0%} of the denoising in 4 bits on an RTX 50"
        if in_nvfp4.shortfall is None:
            add(setting("precision", NVFP4.name), timing.seconds(in_nvfp4, attention), unmeasured, streaming)
    if attention == "exact":
        if share := _share(timing, lambda step: step.sped_up_by("int8")):
            add(
                setting("attention", "int8"), timing.seconds(plan, "int8"), f"do {share:.0%} of the denoising in 8 bits"
            )
        if share := _share(timing, lambda step: step.sped_up_by("sparse")):
            add(
                setting("attention", "sparse"),
                timing.seconds(plan, "sparse"),
                f"skip up to {share:.0%} of the denoising",
            )
    return sentences


def sparse_advice(model: Model, timing: Timing) -> str | None:
    """For sparse attention that was asked for, where it gains nothing."""
    if model.options.attention != "sparse" or not timing.steps or any(s.sped_up_by("sparse") for s in timing.steps):
        return None
    return (
        setting("attention", "sparse")
        + " saves no time here. It works in stage 2 alone, and is faster only from about "
        f"{SPARSE_PAYS_FROM_TOKENS:,} tokens, as at 960x960 with a window of 121 frames."
    )


def int8_advice(model: Model, plan: MemoryPlan, timing: Timing) -> str | None:
    if model.options.precision != "auto" or plan.precision != BF16 or not timing.steps:
        return None
    linear = _share(timing, lambda step: step.linear)
    speedup = int8_speedup(timing.rates, linear, 1 - linear)
    if speedup is None or speedup < _WORTH_SAYING:
        return None
    return (
        setting("precision", "int8")
        + f" would denoise about {speedup:.1f} times as fast as bf16 on this device, by the "
        "rates that " + DOCTOR + " measured, at a small cost in quality."
    )


def _share(timing: Timing, part: Callable[[StepWork], float]) -> float:
    """Of all the operations of denoising."""
    steps = timing.steps.items()
    return sum(count * part(step) for step, count in steps) / sum(count * (s.linear + s.other) for s, count in steps)
