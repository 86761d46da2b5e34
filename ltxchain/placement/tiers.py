"""Which weights are pinned, pageable, or left mapped on disk."""

from ltxchain.memory.staging import Tier
from ltxchain.memory.streaming import streaming_order
from ltxchain.placement.host import UnitKey
from ltxchain.placement.parts import PARTS
from ltxchain.placement.weights import Unit


def assign_tiers(
    units: dict[str, list[Unit]], ram: int, pinnable: int, reused: set[UnitKey] | None = None
) -> dict[str, list[Tier]]:
    """The tier of each part's units. The parts come in order of reuse.

    `reused` has the units that are uploaded again and again, and None means that any may be. Only those are pinned,
    since pinning takes several times as long as one upload from pageable memory.
    """
    # Within a part, the blocks that are likeliest to be streamed come first, and its trunk, unit 0, last.
    ordered = [
        (part, n, found[n]) for part, found in units.items() for n in [*streaming_order(range(1, len(found))), 0]
    ]
    tiers: dict[str, list[Tier]] = {
        part: ["mapped" if PARTS[part].mappable else "pageable"] * len(found) for part, found in units.items()
    }
    ram -= sum(unit.nbytes for part, _, unit in ordered if not PARTS[part].mappable)

    # Pinning rounds sizes up. That may crowd the text parts out of RAM, but never the transformer.
    for part, number, unit in ordered:
        if part == "transformer" and unit.nbytes <= ram:
            tiers[part][number], ram = "pageable", ram - unit.nbytes
    for part, number, unit in ordered:
        if tiers[part][number] == "mapped" and unit.nbytes <= ram:
            tiers[part][number], ram = "pageable", ram - unit.nbytes
        if reused is not None and (part, number) not in reused:
            continue
        rounding = unit.pinned_bytes - unit.nbytes
        if tiers[part][number] == "pageable" and rounding <= ram and 0 < unit.pinned_bytes <= pinnable:
            tiers[part][number], ram, pinnable = "pinned", ram - rounding, pinnable - unit.pinned_bytes
    return tiers


def tier_bytes(units: dict[str, list[Unit]], tiers: dict[str, list[Tier]]) -> dict[Tier, int]:
    totals: dict[Tier, int] = {"pinned": 0, "pageable": 0, "mapped": 0}
    for part, found in units.items():
        for unit, tier in zip(found, tiers[part], strict=True):
            totals[tier] += unit.host_bytes(tier)
    return totals
