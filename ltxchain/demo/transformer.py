"""Train the transformer by flow matching, through the product's own forward pass."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ltxchain.demo import configs, windows
from ltxchain.demo.fitting import Run, fit, mixed_precision, silence
from ltxchain.demo.text import codes
from ltxchain.model.transformer import audio_layout, velocity, video_layout, video_seconds
from ltxchain.model.window import latent_spans
from ltxchain.recipe import DISTILLED

# Only the sampler's own sigmas are trained. Its first steps are tiny, so they get few examples, and their
# error is mostly irreducible, so it gets little weight.
_SIGMAS = torch.tensor(DISTILLED.stages[0].sigmas[:-1])
_SHARES = torch.tensor([0.02, 0.02, 0.02, 0.02, 0.12, 0.25, 0.25, 0.3])
_WEIGHTS = torch.tensor([0.3, 0.3, 0.3, 0.3, 0.5, 1.0, 2.0, 4.0])
_JOIN_WEIGHT = 8
_TEXT_ROWS = 2


def train_transformer(run: Run) -> nn.Module:
    model: nn.Module = configs.untrained("transformer")
    silence(model, "proj_out", "to_out.0", "ff.net.2", "to_gate_logits", ".linear")
    with torch.no_grad():
        for name, table in model.named_parameters():  # Every gate starts open, and nothing is modulated.
            if name.endswith("scale_shift_table"):
                table.zero_()
                table[{9: [2, 5, 8], 5: [4], 2: []}[len(table)]] = 1
    fit(model, lambda rng: _loss(model, rng), run, rate=0.005)
    return model


def _loss(model: nn.Module, rng: np.random.Generator) -> Tensor:
    length = 16 if rng.random() < 0.45 else int(rng.integers(1, 17))
    # Stage 1 is 2 x 2 cells at the default size, and stage 2 is 4 x 4.
    rows, columns, budget = [(2, 2, 224), (4, 4, 112), (1, 1, 256), (2, 3, 192)][
        rng.choice(4, p=[0.55, 0.33, 0.08, 0.04])
    ]
    fps = float(rng.choice([24, 25, 30, 16, 50], p=[0.8, 0.05, 0.09, 0.03, 0.03]))
    keyframes = int(rng.choice(3, p=[0.62, 0.3, 0.08]))
    batch = [windows.draw(rng, length, keyframes, fps) for _ in range(min(budget // length, 32))]

    def stacked(field: str) -> Tensor:
        return torch.stack([getattr(window, field) for window in batch])

    def context(width: int) -> Tensor:
        code = torch.stack([codes(width)[window.colour, window.background] for window in batch])
        return code[:, None] + 0.1 * torch.randn(len(batch), _TEXT_ROWS, width)

    level = torch.multinomial(_SHARES, len(batch), replacement=True)
    video_mask, audio_mask = stacked("video_mask"), stacked("audio_mask")
    sigmas = _SIGMAS[level], _SIGMAS[level] * audio_mask.amax(1)  # A frozen soundtrack has sigma 0.
    spans = [[*latent_spans(0, length), *((frame, frame + 1) for frame in window.keyframes)] for window in batch]
    seconds = torch.stack([video_seconds(each, fps) for each in spans])
    layouts = (
        video_layout(model, context(configs.VIDEO_WIDTH), video_mask, seconds, rows, columns),
        audio_layout(model, context(configs.AUDIO_WIDTH), audio_mask),
    )
    video = stacked("video")[:, :, None].expand(-1, -1, rows * columns, -1)
    video, video_target = noised(video, video_mask, sigmas[0])
    audio, audio_target = noised(stacked("audio")[:, :, None], audio_mask, sigmas[1])
    with mixed_precision(), _Float32Attention():
        (predicted,) = velocity(model, (video, audio), sigmas, layouts)

    def error(got: Tensor, wanted: Tensor, weight: Tensor) -> Tensor:
        return ((got - wanted).square().mean((2, 3)) * weight * _WEIGHTS[level, None]).mean()

    emphasis = torch.stack([_emphasis(window, length) for window in batch])
    return error(predicted.video, video_target, emphasis) + error(predicted.audio, audio_target, audio_mask)


def _emphasis(window: windows.Window, length: int) -> Tensor:
    """Each latent's weight in the loss. A slip of two pixels shows only beside a given latent or keyframe."""
    given = 1 - window.video_mask[:length]
    beside = functional.max_pool1d(given[None], 3, 1, 1)[0]
    beside[[(frame + 7) // 8 for frame in window.keyframes]] = 1
    return window.video_mask * functional.pad(1 + _JOIN_WEIGHT * beside, (0, len(window.keyframes)), value=1)


def noised(clean: Tensor, mask: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    """The transformer's input and its target velocity."""
    noise, mask = torch.randn(clean.shape), mask[..., None, None]
    mixed = torch.lerp(clean, noise, mask * sigma[:, None, None, None])
    # Given latents come from the encoder or an earlier window, so they are never exact.
    flaws = torch.randn(clean.shape) + torch.randn_like(clean[:, :, :1])
    return mixed + (1 - mask) * 0.05 * torch.rand(len(clean), 1, 1, 1) * flaws, noise - clean


class _Float32Attention(TorchFunctionMode):
    """On the CPU, attention's backward pass in bfloat16 takes longer than all the rest of a step."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function is not functional.scaled_dot_product_attention:
            return function(*args, **(kwargs or {}))
        with torch.autocast("cpu", enabled=False):
            return function(*(tensor.float() for tensor in args), **(kwargs or {}))
