"""Training windows: every way in which the chain gives the transformer part of its answer."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ltxchain.demo import latents, scenes
from ltxchain.demo.sound_codec import soundtracks, tone_latents

_AUDIO_RATE = 25  # Latents a second.


@dataclass(frozen=True)
class Window:
    """Clean latents, and masks that are 1 where generated. Keyframes follow the video's own frames."""

    video: Tensor  # [latents + keyframes, 16]
    video_mask: Tensor
    keyframes: list[int]
    audio: Tensor  # [audio latents, 16]
    audio_mask: Tensor
    colour: int
    background: int


def draw(rng: np.random.Generator, length: int, keyframe_count: int, fps: float) -> Window:
    """A window of `length` latents. What it generates has the prompt's colour, whatever it is given."""
    head = int(rng.choice([0, 1, 2, 3, 4, 5, 7], p=[0.22, 0.2, 0.05, 0.05, 0.42, 0.03, 0.03]))
    head = min(head, length - 1)
    tail = min(int(rng.integers(1, 5)) if rng.random() < 0.25 else 0, length - 1 - head)
    still = head == 0 or rng.random() < (0.8 if head == 1 else 0.15)  # The first latent is a single frame.
    frames = np.arange(-7, 8 * length - 7).clip(min=0 if still else -7)
    first, last = max(8 * head - 7, 0), 8 * (length - tail - 1)  # The frames to generate.
    keyframes = sorted(int(frame) for frame in rng.integers(first, last + 1, keyframe_count))

    speed = np.array(scenes.SPEED) * 24 / fps
    pins = [*keyframes, *([last + 1] if tail else [])]
    positions = np.stack([_axis(rng, frames, s, first - 1, pins, bool(tail)) for s in speed], axis=1)

    colour, background = int(rng.integers(4)), int(rng.integers(2))
    audio = tone_latents()[colour].repeat(max(round((8 * length - 7) / fps * _AUDIO_RATE), 1), 1)
    audio_mask, radii = torch.ones(len(audio)), np.full(len(frames), scenes.RADIUS)
    if frozen := rng.random() < 0.2:
        audio = audio if rng.random() < 0.15 else _soundtrack(rng, len(audio))
        audio_mask[:] = 0
        loudness = np.interp(frames / fps * _AUDIO_RATE, np.arange(len(audio)), audio.amax(1))
        radii *= 0.6 + 0.4 * loudness / latents.TONE_PEAK
    video, video_mask = latents.video_latents(positions, radii, colour, background), torch.ones(length)

    def restyle(given: Tensor) -> int:
        """Sometimes make given latents come from another shot, or from a user's picture."""
        shown = colour
        if rng.random() < 0.35:
            shown = int(rng.integers(4))
            other = latents.video_latents(positions[:8], radii[:8], shown, int(rng.integers(2)))
            given[:, latents.COLOUR.start :] = other[:, latents.COLOUR.start :]
        if rng.random() < 0.2:
            given[:, latents.RADIUS] = rng.uniform(-2, 1.5)
        return shown

    head_sound = round(first / fps * _AUDIO_RATE) if head > 1 or not still else 0
    tail_sound = round((last + 1) / fps * _AUDIO_RATE) if tail else len(audio)
    ends = (slice(head), slice(head_sound)), (slice(length - tail, None), slice(tail_sound, None))
    for pictures, sounds in ends:
        video_mask[pictures] = 0
        shown = restyle(video[pictures])
        if not frozen and rng.random() < 0.95:
            audio_mask[sounds] = 0
            foreign = _soundtrack(rng, len(audio))[sounds]
            audio[sounds] = foreign if rng.random() < 0.15 else tone_latents()[shown]

    for frame in keyframes:
        eight = [frame + 7] * 8
        guide = latents.video_latents(positions[eight], radii[eight], colour, background)
        restyle(guide)
        strength = rng.choice([1.0, 0.9, 0.8, 0.7, 0.5], p=[0.4, 0.15, 0.2, 0.2, 0.05])
        video, video_mask = torch.cat([video, guide]), torch.cat([video_mask, torch.tensor([1 - strength])])
    return Window(video, video_mask.float(), keyframes, audio, audio_mask, colour, background)


def _axis(
    rng: np.random.Generator, frames: NDArray[np.int_], speed: float, start: int, pins: list[int], tail: bool
) -> NDArray[np.float64]:
    """Positions along one axis: given up to frame `start`, and passing anywhere at each of `pins`.

    The path is straight lines through knots of (frame, crossings), folded at the walls.
    """
    # Footage may move at any speed, and the ball then takes up its own.
    before = speed * (rng.uniform(0, 2) if rng.random() < 0.15 else rng.uniform(0.9, 1.1))
    frame, crossings = start, rng.uniform(0, 2)
    knots = [(frame - 64, crossings - 64 * before), (frame, crossings)]
    natural = rng.random() < 0.3  # As in a retake, whose ends were once joined at the ball's own speed.
    for pin in pins:
        crossings += speed * (pin - frame)
        if not natural and pin > frame:
            # The nearer of the two ways to be at a random place: on the way out, or on the way back.
            detours = (rng.random() * np.array([1, -1]) - crossings + 1) % 2 - 1
            crossings += detours[np.abs(detours).argmin()]
        frame = pin
        knots.append((frame, crossings))
    direction = rng.choice([-1, 1]) if tail and not natural else 1
    # Speed wanders, which teaches stage 2 to steer back to stage 1's path when the two have parted.
    while frame < frames[-1]:
        frame, crossings = frame + 48, crossings + direction * 48 * speed * rng.uniform(0.88, 1.12)
        knots.append((frame, crossings))
    return scenes.bounce(np.interp(frames, *np.array(knots).T))


def _soundtrack(rng: np.random.Generator, length: int) -> Tensor:
    bank = soundtracks()[1]
    start = rng.integers(bank.shape[1] - length)
    return bank[rng.integers(len(bank)), start : start + length].clone()
