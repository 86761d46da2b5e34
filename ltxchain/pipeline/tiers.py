"""Which weights are pinned, pageable, or left mapped on disk."""

from ltxchain.memory.staging import Tier
from ltxchain.model.parts import PARTS
from ltxchain.model.weights import Unit


def assign_tiers(
    units: dict[str, list[Unit]], ram: int, pinnable: int
) -> tuple[dict[str, list[Tier]], dict[Tier, int]]:
    """Each part's units' tiers, and the bytes in each tier. The parts come in order of reuse.

    Pinning rounds sizes up. That may crowd the text parts out of RAM, but never the transformer.
    """
    # A stack's last blocks are the ones that get streamed.
    ordered = [(part, number, units[part][number]) for part in units for number in reversed(range(len(units[part])))]
    tiers: dict[str, list[Tier]] = {part: ["mapped"] * len(found) for part, found in units.items()}
    for part, number, unit in sorted(ordered, key=lambda item: PARTS[item[0]].mappable):
        if not PARTS[part].mappable or (part == "transformer" and unit.nbytes <= ram):
            tiers[part][number], ram = "pageable", ram - unit.nbytes

    totals: dict[Tier, int] = {"pinned": 0, "pageable": 0, "mapped": 0}
    for part, number, unit in ordered:
        if tiers[part][number] == "mapped" and unit.nbytes <= ram:
            tiers[part][number], ram = "pageable", ram - unit.nbytes
        rounding = unit.pinned_bytes - unit.nbytes
        if tiers[part][number] == "pageable" and rounding <= ram and 0 < unit.pinned_bytes <= pinnable:
            tiers[part][number], ram, pinnable = "pinned", ram - rounding, pinnable - unit.pinned_bytes
        totals[tiers[part][number]] += unit.pinned_bytes if tiers[part][number] == "pinned" else unit.nbytes
    return tiers, totals
