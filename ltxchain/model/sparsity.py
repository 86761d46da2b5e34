"""Which steps and blocks of stage 2 attend sparsely, and how sparsely. These are NVIDIA's settings for LTX."""

from collections.abc import Sequence
from itertools import chain, repeat

from torch import Tensor

from ltxchain.checkpoint.modules import Network
from ltxchain.memory import in_use
from ltxchain.model.block import BlockFunction, Conditioning

# One for each step, in standard deviations. A higher one skips more. They are part of sparse chunks' stored keys.
THRESHOLDS = 1.0, 1.25, 1.5


def thresholds(sigmas: Sequence[float]) -> dict[float, float]:
    """By the sigma that a step starts at. Any further steps keep the last threshold."""
    return dict(zip(sigmas[:-1], chain(THRESHOLDS, repeat(THRESHOLDS[-1])), strict=False))


def sparse_blocks(run: BlockFunction, transformer: Network, threshold: float) -> BlockFunction:
    """As `run`, with sparse attention in every block but the first."""
    first = transformer.transformer_blocks[0]

    def run_sparsely(
        block: Network, video: Tensor, audio: Tensor, v: Conditioning, a: Conditioning, piece_frames: int | None
    ) -> tuple[Tensor, Tensor]:
        with in_use.using(sparse_threshold=None if block is first else threshold):
            return run(block, video, audio, v, a, piece_frames)

    return run_sparsely
