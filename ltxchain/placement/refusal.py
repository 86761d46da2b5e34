"""Why a job does not fit, and the nearest jobs that do."""

from collections.abc import Iterator
from dataclasses import replace

from ltxchain.placement.planner import Job, MemoryPlan, Planner
from ltxchain.track.windows import PIXELS_PER_LATENT

Way = Iterator[tuple[str, Planner, Job]]  # one thing changed by more and more, each with its description

_SIZE_STEP = 2 * PIXELS_PER_LATENT
_SHORTEST_WINDOW = 7  # latent frames; any less leaves little beside the carry
_PRECISIONS = "fp32", "bf16", "int8", "nf4"  # largest first


def refusal(planner: Planner, job: Job, plan: MemoryPlan) -> str:
    precision, (width, height) = plan.choices.precision, job.geometry.size
    options = _other_residency(planner, job), _lower_precisions(planner, job, precision), _text_precisions(planner, job)
    ways = *options, _sizes(planner, job), _windows(planner, job)
    nearest = [text for way in ways if (text := _first_fitting(way, precision))]
    advice = f"It would fit {' or '.join(nearest)}." if nearest else "No smaller job fits: it needs more memory."
    return f"{width}x{height} in {precision} {plan.shortfall}. {advice}"


def _first_fitting(way: Way, precision: str) -> str | None:
    return next((text for text, planner, job in way if not planner.plan(job, None, precision).shortfall), None)


def _other_residency(planner: Planner, job: Job) -> Way:
    if planner.options.residency != "auto":
        yield "with residency 'auto'", replace(planner, options=replace(planner.options, residency="auto")), job


def _lower_precisions(planner: Planner, job: Job, precision: str) -> Way:
    for lower in _PRECISIONS[_PRECISIONS.index("int8" if precision == "fp8" else precision) + 1 :]:
        yield f"in {lower}", replace(planner, options=replace(planner.options, precision=lower)), job


def _text_precisions(planner: Planner, job: Job) -> Way:
    for lower in _PRECISIONS[_PRECISIONS.index(planner.options.text_precision) + 1 :]:
        options = replace(planner.options, text_precision=lower)
        yield f"with text precision {lower}", replace(planner, options=options), job


def _sizes(planner: Planner, job: Job) -> Way:
    """Of about the same shape."""
    longest = max(job.geometry.size)
    for steps in range((longest - 1) // _SIZE_STEP, 0, -1):
        width, height = (max(1, round(side * steps / longest)) * _SIZE_STEP for side in job.geometry.size)
        yield f"at {width}x{height}", planner, replace(job, geometry=replace(job.geometry, size=(width, height)))


def _windows(planner: Planner, job: Job) -> Way:
    for frames in range(job.window_frames - job.keyframes - 1, _SHORTEST_WINDOW - 1, -1):
        yield f"with a window of {8 * frames - 7} frames", planner, replace(job, window_frames=frames + job.keyframes)
