"""What the demo model knows: a ball on a plain background, and a tone for each colour of ball.

Positions are (x, y) fractions of the width and height from the top left, and radii are fractions of the
shorter side, so a scene is the same at every size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

COLOURS = {"red": (230, 40, 40), "green": (40, 200, 60), "blue": (50, 90, 240), "yellow": (240, 210, 30)}
BACKGROUNDS = {"black": (12, 12, 12), "white": (243, 243, 243)}
# In Hz. A multiple of 100 repeats in every mel frame, so the vocoder need not keep track of phase.
PITCHES = {"red": 300, "green": 500, "blue": 700, "yellow": 900}
AMPLITUDE = 0.25
RADIUS = 5 / 32
# Wall-to-wall crossings per frame, across and down. No small whole ratio joins them, so paths seldom repeat.
SPEED = (1 / 59, 1 / 41)


@dataclass(frozen=True)
class Ball:
    x: float
    y: float
    radius: float
    colour: str
    background: str


def prompt(colour: str, background: str) -> str:
    return f"a {colour} ball on a {background} background"


def bounce(crossings: ArrayLike) -> NDArray[np.float64]:
    """Where a ball is along one axis, this many crossings after it left the first wall."""
    folded = 1 - np.abs(np.asarray(crossings, np.float64) % 2 - 1)
    return np.asarray(RADIUS + (1 - 2 * RADIUS) * folded)


def path(frames: int, start: tuple[float, float] = (0.5, 0.5)) -> NDArray[np.float64]:
    """[frames, 2] positions of a ball that leaves `start` to the right and down, at the model's speed."""
    crossings = (np.asarray(start) - RADIUS) / (1 - 2 * RADIUS)
    return bounce(crossings + np.arange(frames)[:, None] * SPEED)


def coverage(positions: ArrayLike, radii: ArrayLike, size: tuple[int, int]) -> NDArray[np.float32]:
    """[frames, height, width]: how much of each pixel the ball covers, for `size` = (width, height)."""
    width, height = size
    x, y = (np.asarray(positions) * size - 0.5).astype(np.float32).T[:, :, None, None]
    across, down = np.arange(width, dtype=np.float32) - x, np.arange(height, dtype=np.float32)[:, None] - y
    reach = np.asarray(radii, np.float32).reshape(-1, 1, 1) * min(size)
    covered: NDArray[np.float32] = np.clip(reach + 0.5 - np.sqrt(across**2 + down**2), 0, 1)
    return covered


def draw_clip(
    colour: str,
    background: str,
    positions: Sequence[tuple[float, float]] | NDArray[np.float64],
    size: tuple[int, int] = (128, 128),
    radius: float = RADIUS,
) -> NDArray[np.uint8]:
    """[frames, height, width, 3], one frame for each position."""
    covered = coverage(positions, radius, size)[..., None]
    pixels = covered * np.array(COLOURS[colour]) + (1 - covered) * np.array(BACKGROUNDS[background])
    return np.asarray(pixels.round(), np.uint8)


def draw_frame(
    colour: str,
    background: str,
    position: tuple[float, float],
    size: tuple[int, int] = (128, 128),
    radius: float = RADIUS,
) -> NDArray[np.uint8]:
    """[height, width, 3]."""
    return np.asarray(draw_clip(colour, background, [position], size, radius)[0])


def find_ball(frame: NDArray[np.uint8]) -> Ball | None:
    """The ball in a [height, width, 3] frame, or None if under 1% of the frame is strongly coloured."""
    pixels = frame.astype(np.float32)
    chroma = pixels.max(-1) - pixels.min(-1)
    inside = chroma > 90  # About half of each colour's own, so the edge falls where it was drawn.
    if inside.mean() < 0.01 or inside.all():
        return None
    rows, columns = np.nonzero(inside)
    height, width = inside.shape
    return Ball(
        x=float(columns.mean() + 0.5) / width,
        y=float(rows.mean() + 0.5) / height,
        radius=float(np.sqrt(inside.sum() / np.pi)) / min(width, height),
        colour=_nearest(COLOURS, pixels[inside].mean(0)),
        background=_nearest(BACKGROUNDS, pixels[~inside].mean(0)),
    )


def tone(colour: str, seconds: float, rate: int = 48_000) -> NDArray[np.float32]:
    """[2, samples]: the colour's tone, the same in both channels."""
    time = np.arange(round(seconds * rate)) / rate
    return np.tile(AMPLITUDE * np.sin(2 * np.pi * PITCHES[colour] * time), (2, 1)).astype(np.float32)


def find_pitch(samples: NDArray[np.float32], rate: int = 48_000) -> float:
    """The strongest frequency, in Hz, in [samples] or [channels, samples]."""
    mono = np.atleast_2d(samples).mean(0)
    return float(np.abs(np.fft.rfft(mono * np.hanning(len(mono)))).argmax() * rate / len(mono))


def _nearest(palette: dict[str, tuple[int, int, int]], rgb: NDArray[np.float32]) -> str:
    return min(palette, key=lambda name: float(np.square(rgb - palette[name]).sum()))
