"""Train the demo's sheet and voice LoRAs: `python -m ltxchain.demo.cast_loras WORK`.

With the first, the ball has the colour of the sheet's. With the second, the tone has the voice's pitch. They are
trained together, since a shot may have either or both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ltxchain.checkpoint.branches import SHEET_STAGES
from ltxchain.checkpoint.modules import Network
from ltxchain.demo import configs, latents, scenes, windows
from ltxchain.demo.export import save_weights
from ltxchain.demo.fitting import Run, fit, reproducibly
from ltxchain.demo.loras import Lora, parse_command, trained
from ltxchain.demo.sound_codec import tone_latents
from ltxchain.demo.text import codes
from ltxchain.demo.transformer import noised
from ltxchain.media.cast_sheet import laid_out
from ltxchain.model.transformer import PIXELS_PER_LATENT, audio_layout, velocity, video_layout, video_seconds
from ltxchain.model.window import Latents, latent_spans
from ltxchain.recipe import DISTILLED

STEPS = 500
_RANK = 8
_LAYERS = "attn1.to_q", "attn1.to_k", "attn1.to_v", "attn1.to_out.0", "attn2.to_out.0"
_SIGMAS = torch.tensor(DISTILLED.stages[0].sigmas[:-1])
_SHARES = torch.tensor([0.04, 0.02, 0.02, 0.02, 0.15, 0.2, 0.25, 0.3])
_FPS = 24.0
_LATENTS_A_STEP = {2: 80, 4: 40}  # by the cells along a frame's side
_SHEETS_A_COLOUR = 24
# Without the sheet, the demo model's second stage would paint the ball in the prompt's colour again.
_METADATA = {"sheet": {SHEET_STAGES: "all"}, "voice": {}}


@dataclass(frozen=True)
class _Training:
    model: Network
    sheet_lora: Lora
    voice_lora: Lora
    sheets: dict[int, Tensor]  # by the cells along a side: [colours, sheets, cells, 16]

    def loss(self, rng: np.random.Generator) -> Tensor:
        """The picture's target is what the model predicts alone when its prompt names the ball's colour.

        Unlike the true velocity, that holds no chance of the ball's path, so it is learnt in few steps.
        """
        has_sheet, has_voice = [(True, True), (True, False), (False, True)][rng.choice(3, p=[0.6, 0.25, 0.15])]
        length = 16 if rng.random() < 0.25 else int(rng.integers(2, 13))
        side = 2 if rng.random() < 0.6 else 4
        batch = [windows.draw(rng, length, 0, _FPS) for _ in range(min(_LATENTS_A_STEP[side] // length, 12))]
        colours, backgrounds, video, video_mask, audio, audio_mask = (
            torch.stack([torch.as_tensor(getattr(window, field)) for window in batch])
            for field in ("colour", "background", "video", "video_mask", "audio", "audio_mask")
        )
        # A prompt that names no colour means the first.
        named = torch.randint(4, colours.shape) * (torch.rand(len(batch)) < 0.4) if has_sheet else colours
        pitches = torch.randint(4, colours.shape) if has_voice else named
        is_tone = (audio == tone_latents()[colours, None]).all(-1, keepdim=True)
        audio = torch.where(is_tone, tone_latents()[pitches, None], audio)

        sigma = _SIGMAS[torch.multinomial(_SHARES, len(batch), replacement=True)]
        sigmas = sigma, sigma * audio_mask.amax(1)  # A frozen soundtrack has sigma 0.
        video, _ = noised(video[:, :, None].expand(-1, -1, side**2, -1), video_mask, sigmas[0])
        audio, audio_target = noised(audio[:, :, None], audio_mask, sigmas[1])
        state, masks = Latents(video, audio), Latents(video_mask, audio_mask)

        self.sheet_lora.is_on = self.voice_lora.is_on = False
        with torch.no_grad():
            video_target = self._velocity(state, masks, sigmas, colours, backgrounds).video
        self.sheet_lora.is_on, self.voice_lora.is_on = has_sheet, has_voice
        sheet = self.sheets[side][colours, torch.randint(_SHEETS_A_COLOUR, colours.shape)] if has_sheet else None
        # Identity guidance has a pass with the LoRA and no voice, which must tell the pitch from the sound so far.
        voice = _voices(rng, pitches) if has_voice and rng.random() < 0.75 else None
        predicted = self._velocity(state, masks, sigmas, named, backgrounds, sheet, voice)
        errors = zip(predicted, (video_target, audio_target), masks, strict=True)
        return torch.stack([((got - wanted).square().mean((2, 3)) * mask).mean() for got, wanted, mask in errors]).sum()

    def _velocity(
        self,
        state: Latents,
        masks: Latents,
        sigmas: tuple[Tensor, Tensor],
        colours: Tensor,
        backgrounds: Tensor,
        sheet: Tensor | None = None,
        voice: Tensor | None = None,
    ) -> Latents:
        """Of the window's own latents. `colours` and `backgrounds` are those of the prompts."""
        (video, audio), (video_mask, audio_mask) = state, masks
        batch, length, cells, _ = video.shape
        spans, side = latent_spans(0, length), round(cells**0.5)
        if sheet is not None:
            video, spans = torch.cat([video, sheet[:, None].expand_as(video)], dim=1), 2 * spans
            video_mask = torch.cat([video_mask, torch.zeros_like(video_mask)], dim=1)
        if voice is not None:
            audio = torch.cat([audio, voice[:, :, None]], dim=1)
            audio_mask = torch.cat([audio_mask, torch.zeros(voice.shape[:2])], dim=1)

        def context(width: int) -> Tensor:
            return codes(width)[colours, backgrounds, None] + 0.05 * torch.randn(batch, 2, width)

        seconds = video_seconds(spans, _FPS).expand(batch, -1)
        layouts = (
            video_layout(self.model, context(configs.VIDEO_WIDTH), video_mask, seconds, side, side),
            audio_layout(self.model, context(configs.AUDIO_WIDTH), audio_mask, audio.shape[1] - state.audio.shape[1]),
        )
        (result,) = velocity(self.model, (video, audio), sigmas, layouts)
        return Latents(result.video[:, :length], result.audio[:, : state.audio.shape[1]])


def train(checkpoint: Path, run: Run) -> dict[str, dict[str, Tensor]]:
    """The tensors of "sheet" and of "voice", by the names in their files."""
    model, encoder = trained("transformer", checkpoint), trained("vae", checkpoint).encoder
    loras = {"sheet": Lora(model, _LAYERS, _RANK), "voice": Lora(model, [f"audio_{name}" for name in _LAYERS], _RANK)}
    sheets = {side: _encoded_sheets(encoder, side) for side in _LATENTS_A_STEP}
    fit(nn.ModuleDict(loras), _Training(model, loras["sheet"], loras["voice"], sheets).loss, run, rate=0.02)
    return {name: lora.tensors() for name, lora in loras.items()}


def _encoded_sheets(encoder: Network, side: int) -> Tensor:
    """Of one ball or several. The encoder never saw several, so its own latents are needed, and not prescribed ones."""
    rng, size = np.random.default_rng(side), (side * PIXELS_PER_LATENT, side * PIXELS_PER_LATENT)

    def sheet(colour: str) -> np.ndarray:
        background = str(rng.choice(list(scenes.BACKGROUNDS)))
        places = rng.uniform(0.25, 0.75, (rng.choice([1, 1, 2, 2, 3]), 2))
        return laid_out([Image.fromarray(scenes.draw_frame(colour, background, (x, y))) for x, y in places], size)

    pixels = np.stack([sheet(colour) for colour in scenes.COLOURS for _ in range(_SHEETS_A_COLOUR)])
    encoded = encoder(torch.from_numpy(pixels).permute(0, 3, 1, 2)[:, :, None] / 127.5 - 1)[:, : latents.CHANNELS]
    normalised: Tensor = (encoded.flatten(2).mT - latents.MEAN) / latents.STD
    return normalised.view(len(scenes.COLOURS), _SHEETS_A_COLOUR, side**2, -1)


def _voices(rng: np.random.Generator, pitches: Tensor) -> Tensor:
    """[batch, latents, 16]: from half a second to ten, at several levels."""
    length = round(25 * np.exp(rng.uniform(np.log(0.5), np.log(10))))
    levels = torch.empty(len(pitches), 1, 1).uniform_(0.7, 1.3)
    return tone_latents()[pitches, None] * levels + 0.05 * torch.randn(len(pitches), length, latents.CHANNELS)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_command("cast_loras", "Train the demo's sheet and voice LoRAs.", STEPS, arguments)
    with reproducibly():
        loras = train(options.model, Run("cast-loras", options.steps, options.work))
    for name, tensors in loras.items():
        save_weights(options.work / f"{name}-lora.safetensors", tensors, _METADATA[name])
        print(f"Wrote {options.work / f'{name}-lora.safetensors'}")


if __name__ == "__main__":
    main()
