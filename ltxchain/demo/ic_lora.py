"""Train the demo's IC-LoRA, with which the ball follows a reference's: `python -m ltxchain.demo.ic_lora WORK`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ltxchain.demo import configs, latents, scenes
from ltxchain.demo.export import save_weights
from ltxchain.demo.fitting import Run, fit, reproducibly
from ltxchain.demo.loras import Lora, parse_command, trained
from ltxchain.demo.sound_codec import tone_latents
from ltxchain.demo.text import codes
from ltxchain.demo.transformer import noised
from ltxchain.model.transformer import audio_layout, velocity, video_layout, video_seconds
from ltxchain.model.window import latent_spans
from ltxchain.recipe import DISTILLED

STEPS = 700
_RANK = 24
_LAYERS = "attn1.to_q", "attn1.to_k", "attn1.to_v", "attn1.to_out.0", "ff.net.0.proj", "ff.net.2"
_SIGMAS = torch.tensor(DISTILLED.stages[0].sigmas[:-1])
_SHARES = torch.tensor([0.05, 0.03, 0.03, 0.03, 0.16, 0.25, 0.2, 0.25])


def train(checkpoint: Path, run: Run) -> dict[str, Tensor]:
    """The LoRA's tensors, by the names in its file."""
    model = trained("transformer", checkpoint)
    lora = Lora(model, _LAYERS, _RANK)
    fit(lora, lambda rng: _loss(model, rng), run, rate=0.015)
    return lora.tensors()


def _loss(model: nn.Module, rng: np.random.Generator) -> Tensor:
    """On windows of one shape: `head` latents are given first and `tail` last, and the reference starts at `first`."""
    length = 16 if rng.random() < 0.5 else int(rng.integers(2, 17))
    side, budget = [(2, 128), (4, 48), (1, 160)][rng.choice(3, p=[0.5, 0.3, 0.2])]
    batch, fps = min(budget // length, 16), float(rng.choice([24, 25, 30, 16], p=[0.8, 0.05, 0.1, 0.05]))
    head = min(int(rng.choice([0, 1, 2, 4], p=[0.35, 0.15, 0.1, 0.4])), length - 1)
    tail = min(int(rng.integers(1, 5)) if rng.random() < 0.1 else 0, length - 1 - head)
    first = 0 if head == 1 and rng.random() < 0.7 else head  # A start image keeps the reference's first latent.

    colours, backgrounds = rng.integers(4, size=batch), rng.integers(2, size=batch)
    video = torch.stack([_scene(rng, length, head, first, *look) for look in zip(colours, backgrounds, strict=True)])
    spans = [*latent_spans(0, length), *latent_spans(first, length - tail - first)]
    video, video_mask = video[:, : len(spans)], torch.ones(batch, len(spans))
    video_mask[:, :head] = video_mask[:, length - tail :] = 0
    video_mask[:, length:] = torch.tensor(rng.choice([0, 0.25, 0.5], (batch, 1), p=[0.85, 0.1, 0.05]))
    audio = tone_latents()[torch.from_numpy(colours), None].repeat(1, round((8 * length - 7) / fps * 25), 1)
    audio_mask = torch.ones(audio.shape[:2])
    audio_mask[:, : round((8 * head - 7) / fps * 25) * (first > 0)] = 0
    audio_mask[torch.rand(batch) < 0.15] = 0

    def context(width: int) -> Tensor:
        code = codes(width)[torch.from_numpy(colours), torch.from_numpy(backgrounds)]
        return code[:, None] + 0.1 * torch.randn(batch, 2, width)

    sigma = _SIGMAS[torch.multinomial(_SHARES, batch, replacement=True)]
    sigmas = sigma, sigma * audio_mask.amax(1)  # A frozen soundtrack has sigma 0.
    seconds = video_seconds(spans, fps).expand(batch, -1)
    layouts = (
        video_layout(model, context(configs.VIDEO_WIDTH), video_mask, seconds, side, side),
        audio_layout(model, context(configs.AUDIO_WIDTH), audio_mask),
    )
    video, video_target = noised(video[:, :, None].expand(-1, -1, side**2, -1), video_mask, sigmas[0])
    audio, audio_target = noised(audio[:, :, None], audio_mask, sigmas[1])
    (predicted,) = velocity(model, (video, audio), sigmas, layouts)
    video_error = (predicted.video - video_target).square().mean((2, 3)) * video_mask
    return video_error.mean() + 0.3 * ((predicted.audio - audio_target).square().mean((2, 3)) * audio_mask).mean()


def _scene(rng: np.random.Generator, length: int, head: int, first: int, colour: int, background: int) -> Tensor:
    """The window's latents, then the reference's. The two share a path, and nothing else."""
    frames = np.arange(-7, 8 * length - 7).clip(min=0 if first == 0 else -7)
    path, radii = _path(rng, frames), np.full(len(frames), scenes.RADIUS)
    radius = rng.uniform(0.7, 1.3) if rng.random() < 0.3 else 1
    reference = latents.video_latents(path, radius * radii, int(rng.integers(4)), int(rng.integers(2)))
    video = latents.video_latents(path, radii, colour, background)
    if rng.random() < 0.2:  # What is given comes from another shot.
        other = latents.video_latents(_path(rng, frames), radii, int(rng.integers(4)), int(rng.integers(2)))
        video[:head] = other[:head]
    return torch.cat([video, reference[first:]])


def _path(rng: np.random.Generator, frames: NDArray[np.int_]) -> NDArray[np.float64]:
    """[frames, 2]: a drift and two waves, folded at the walls. It is too varied to guess without the reference."""
    time = frames[:, None, None]
    waves = rng.uniform(0, 0.4, (2, 2)) * np.sin(time * rng.uniform(0.02, 0.16, (2, 2)) + rng.uniform(0, 7, (2, 2)))
    crossings = rng.uniform(0, 2, 2) + time[:, 0] * rng.uniform(-0.025, 0.025, 2) + waves.sum(axis=-1)
    return scenes.bounce(crossings)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_command("ic_lora", "Train the demo's IC-LoRA.", STEPS, arguments)
    with reproducibly():
        tensors = train(options.model, Run("ic-lora", options.steps, options.work))
    save_weights(options.work / "ic-lora.safetensors", tensors, {"reference_downscale_factor": "1"})
    print(f"Wrote {options.work / 'ic-lora.safetensors'}")


if __name__ == "__main__":
    main()
