"""How sparsely each step of stage 2 attends. These are NVIDIA's settings for LTX."""

from collections.abc import Sequence
from itertools import chain, repeat

# One for each step, in standard deviations. A higher one skips more. They are part of sparse chunks' stored keys.
THRESHOLDS = 1.0, 1.25, 1.5


def thresholds(sigmas: Sequence[float]) -> dict[float, float]:
    """By the sigma that a step starts at. Any further steps keep the last threshold."""
    return dict(zip(sigmas[:-1], chain(THRESHOLDS, repeat(THRESHOLDS[-1])), strict=False))
