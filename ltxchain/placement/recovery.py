"""What to give up when the device runs out of memory. Steps that cannot change the frames come first."""

from dataclasses import replace

from ltxchain.errors import NotEnoughMemoryError
from ltxchain.memory.budget import format_bytes
from ltxchain.memory.streaming import SLOTS
from ltxchain.placement.planner import CODEC_BYTES, CODEC_VISITS, FEED_FORWARD_TOKENS, TEXT_VISITS, MemoryPlan


def give_way(plan: MemoryPlan, name: str, crowded: bool) -> tuple[MemoryPlan, str]:
    """A plan whose visit of that name needs less of the device, and a notice that says how.

    `crowded` says that other visits' parts were resident at the time.
    """
    visit, choices, plan = plan.visits[name], plan.choices, replace(plan, resident=False)
    cause = f"The device ran out of memory in the {'text' if name in TEXT_VISITS else name} phase"
    if crowded:
        return plan, f"{cause}; each model now boards only for its own phase."

    if visit.blocks > max(SLOTS, visit.streamed):
        # Half of those that were resident. The first two only make room for the slots.
        streamed = max(SLOTS + 1, (visit.streamed + visit.blocks + 1) // 2)
        visits = plan.visits | {name: replace(visit, streamed=streamed)}
        return replace(plan, visits=visits), f"{cause}; {streamed} of {visit.blocks} blocks are now streamed."

    if name == "denoise" and choices.piece_tokens != FEED_FORWARD_TOKENS[-1]:
        smaller = (n for n in FEED_FORWARD_TOKENS if n and (choices.piece_tokens is None or n < choices.piece_tokens))
        choices = replace(choices, piece_tokens=next(smaller))
    elif name in CODEC_VISITS and choices.piece_bytes != CODEC_BYTES[-1]:
        choices = replace(choices, piece_bytes=next(size for size in CODEC_BYTES if size < choices.piece_bytes))
    else:
        raise NotEnoughMemoryError(
            f"{cause} with nothing left to move off it, though the plan needed only {format_bytes(plan.vram_bytes)}. "
            "Finished chunks are kept. Close other programs that use it, set vram to what is really free, or choose "
            "a smaller size."
        )
    return replace(plan, choices=choices), f"{cause}; it goes on in smaller pieces, which changes only the rounding."
