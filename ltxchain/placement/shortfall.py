"""When memory is short: the nearest jobs that would fit, and what a running one gives up."""

from collections.abc import Iterator
from dataclasses import replace

from ltxchain.base.errors import NotEnoughMemoryError
from ltxchain.memory.budget import format_bytes
from ltxchain.memory.streaming import SLOTS
from ltxchain.placement.memory_plan import (
    CODEC_BYTES,
    CODEC_PHASES,
    DENOISE_PHASES,
    FEED_FORWARD_TOKENS,
    MemoryPlan,
    reported_name,
)
from ltxchain.placement.needs import Demand
from ltxchain.placement.planner import Planner
from ltxchain.track.windows import PIXELS_PER_LATENT

Way = Iterator[tuple[str, Planner, Demand]]  # one thing changed by more and more, each with its description

_SIZE_STEP = 2 * PIXELS_PER_LATENT
_SHORTEST_WINDOW = 7  # latent frames; any less leaves little beside the carry
_BY_SIZE = "fp32", "bf16", "int8", "nf4"  # largest first
_NO_SMALLER_THAN = {"fp8": "int8", "nvfp4": "int8"}  # Only nf4 may fit where these do not.


def refusal(planner: Planner, demand: Demand, plan: MemoryPlan) -> str:
    """Why the plan does not fit, and the least change of each kind that would."""
    ways = (
        _other_residency(planner, demand),
        _lower_precisions(planner, demand, plan.precision.name),
        _lower_text_precisions(planner, demand),
        _other_decoder(planner, demand),
        _no_upscaling(planner, demand),
        _smaller_sizes(planner, demand),
        _shorter_windows(planner, demand),
        _smaller_pictures(planner, demand),
    )

    def first_fitting(way: Way) -> str | None:
        return next((text for text, other, less in way if not other.plan(less, plan.precision).shortfall), None)

    nearest = list(filter(None, map(first_fitting, ways)))
    advice = f"It would fit {' or '.join(nearest)}." if nearest else "No smaller job fits: it needs more memory."
    decode_is_largest = plan.phases["decode"].peak_bytes + planner.machine.room == plan.vram_bytes
    if decode_is_largest and _lacks_conv_decoder(planner, demand):
        advice += " The decoder 'conv' needs much less, and has a file of its own."
    width, height = demand.geometry.size
    return f"{width}x{height} in {plan.precision.name} {plan.shortfall}. {advice}"


def give_way(plan: MemoryPlan, name: str, crowded: bool) -> tuple[MemoryPlan, str]:
    """A plan whose phase of that name needs less of the device, and a notice that says how.

    Steps that cannot change the frames come first. `crowded` says that other phases' parts were on the device too.
    """
    phase = plan.phases[name]
    portions = plan.portions
    plan = replace(plan, resident=False)
    cause = f"The device ran out of memory in the {reported_name(name)} phase"
    if crowded:
        return plan, f"{cause}; each model is now on it only for its own phase."

    if phase.blocks > max(SLOTS, phase.streamed):
        # Half of those that were resident. The first two only make room for the slots.
        streamed = max(SLOTS + 1, (phase.streamed + phase.blocks + 1) // 2)
        phases = plan.phases | {name: replace(phase, streamed=streamed)}
        for later in DENOISE_PHASES[DENOISE_PHASES.index(name) + 1 :] if name in DENOISE_PHASES else ():
            if later in phases and phases[later].streamed < streamed:  # or that stage would run out as well
                phases[later] = replace(phases[later], streamed=streamed)
        return replace(plan, phases=phases), f"{cause}; {streamed} of {phase.blocks} blocks are now streamed."

    if name in DENOISE_PHASES and (tokens := portions.feed_forward_tokens) != FEED_FORWARD_TOKENS[-1]:
        fewer = next(count for count in FEED_FORWARD_TOKENS if count and (tokens is None or count < tokens))
        portions = replace(portions, feed_forward_tokens=fewer)
    elif name in CODEC_PHASES and portions.codec_bytes != CODEC_BYTES[-1]:
        portions = replace(portions, codec_bytes=next(size for size in CODEC_BYTES if size < portions.codec_bytes))
    else:
        raise NotEnoughMemoryError(
            f"{cause} with nothing left to move off it, though the plan needed only {format_bytes(plan.vram_bytes)}. "
            "Finished chunks are kept. Close other programs that use it, set vram to what is really free, or choose "
            "a smaller size."
        )
    return replace(
        plan, portions=portions
    ), f"{cause}; it goes on in smaller portions, which changes only the rounding."


def _other_residency(planner: Planner, demand: Demand) -> Way:
    if planner.options.residency != "auto":
        yield "with residency 'auto'", planner.with_options(residency="auto"), demand


def _lower_precisions(planner: Planner, demand: Demand, precision: str) -> Way:
    for lower in _BY_SIZE[_BY_SIZE.index(_NO_SMALLER_THAN.get(precision, precision)) + 1 :]:
        yield f"in {lower}", planner.with_options(precision=lower), demand


def _lower_text_precisions(planner: Planner, demand: Demand) -> Way:
    for lower in _BY_SIZE[_BY_SIZE.index(planner.options.text_precision) + 1 :]:
        yield f"with text precision {lower}", planner.with_options(text_precision=lower), demand


def _other_decoder(planner: Planner, demand: Demand) -> Way:
    if demand.decoder != "conv" and not _lacks_conv_decoder(planner, demand):
        yield "with decoder 'conv'", planner, replace(demand, decoder="conv")


def _lacks_conv_decoder(planner: Planner, demand: Demand) -> bool:
    """So that it cannot be priced."""
    return planner.host.checkpoint.decoder_for(demand.decoder, draft=True) != "conv"


def _no_upscaling(planner: Planner, demand: Demand) -> Way:
    if demand.upscaled:
        yield "without the upscale", planner, demand.before_upscaling


def _smaller_sizes(planner: Planner, demand: Demand) -> Way:
    """Of about the same shape. They are named as a script has them, before any upscaling."""
    size, scale = demand.before_upscaling.geometry.size, 2 if demand.upscaled else 1
    for steps in range((max(size) - 1) // _SIZE_STEP, 0, -1):
        width, height = (max(1, round(side * steps / max(size))) * _SIZE_STEP for side in size)
        geometry = replace(demand.geometry, size=(scale * width, scale * height))
        yield (
            f"at {width}x{height}{' before the upscale' if demand.upscaled else ''}",
            planner,
            replace(demand, geometry=geometry),
        )


def _shorter_windows(planner: Planner, demand: Demand) -> Way:
    for frames in range(demand.window_frames - demand.keyframes - 1, _SHORTEST_WINDOW - 1, -1):
        shorter = replace(demand, window_frames=frames + demand.keyframes)
        yield f"with a window of {8 * frames - 7} frames", planner, shorter


def _smaller_pictures(planner: Planner, demand: Demand) -> Way:
    if demand.reading_bytes:
        reading = format_bytes(demand.reading_bytes)
        yield (
            f"with its largest picture scaled down, as reading that takes {reading}",
            planner,
            replace(demand, reading_bytes=0),
        )
