"""What is measured of each frame as it is decoded. It is stored with its piece, for the health checks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SAMPLED_SIDE = 64  # pixels along the shorter side, at least


class Figures(NamedTuple):
    """Of consecutive frames, in 8-bit levels."""

    colour: NDArray[np.float32]  # [frames, 3]
    contrast: NDArray[np.float32]  # [frames]
    change: NDArray[np.float32]  # [frames]: from the frame before, and 0 for the first
    ends: NDArray[np.uint8]  # [2, 3, samples]: the first and last frames, for the change from piece to piece


def measure(frames: NDArray[np.uint8]) -> Figures:
    step = max(1, min(frames.shape[1:3]) // _SAMPLED_SIDE)
    sampled = frames[:, ::step, ::step].reshape(len(frames), -1, 3).transpose(0, 2, 1).astype(np.float32, order="C")
    change = np.abs(np.diff(sampled, axis=0, prepend=sampled[:1])).mean(axis=(1, 2))
    return Figures(sampled.mean(axis=2), sampled.std(axis=2).max(axis=1), change, sampled[[0, -1]].astype(np.uint8))


def change_between(earlier: Figures, later: Figures) -> np.float32:
    return np.float32(np.abs(later.ends[0].astype(np.float32) - earlier.ends[1]).mean())


def extended(earlier: Figures, later: Figures) -> Figures:
    return Figures(
        np.concatenate([earlier.colour, later.colour]),
        np.concatenate([earlier.contrast, later.contrast]),
        np.concatenate([earlier.change, [change_between(earlier, later)], later.change[1:]]),
        np.stack([earlier.ends[0], later.ends[1]]),
    )
