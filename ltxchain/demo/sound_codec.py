"""Train the audio encoder on many kinds of sound, and the decoder and vocoder to play the scenes' tones."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ltxchain.demo import configs, latents, scenes
from ltxchain.demo.fitting import Run, fit, silence
from ltxchain.model.audio_codec import ENCODER_RATE, _mel_filters, log_mel

_BINS = 64
_HOP = 160
_QUIETEST = -6.0  # The decoder spends nothing on log-mel values below this.
_SOUNDTRACKS, _SOUNDTRACK_SECONDS = 128, 10


@cache
def tone_latents() -> Tensor:
    """[5, 16]: the steady latent of each colour's tone, then of silence."""
    return latents.audio_latents(_steady_mels().expand(-1, -1, 1, -1))[:, 0]


@cache
def soundtracks() -> tuple[Tensor, Tensor]:
    """Log-mels [N, 2, 4T - 3, 64] and latents [N, T, 16] of stand-ins for what users bring."""
    rng = np.random.default_rng(0)
    mels = torch.stack([log_mel(_soundtrack(rng), _BINS) for _ in range(_SOUNDTRACKS)])
    return mels, latents.audio_latents(mels)


def train_audio_encoder(run: Run) -> nn.Module:
    encoder = configs.untrained("audio_vae").encoder
    silence(encoder, "conv2")

    def loss(rng: np.random.Generator) -> Tensor:
        length, mels = 12, soundtracks()[0]
        starts = rng.integers(mels.shape[2] - 4 * length, size=8)
        mel = torch.stack([mels[rng.integers(len(mels)), :, s : s + 4 * length - 3] for s in starts])
        target = latents.denormalise(latents.audio_latents(mel), -1)
        return functional.smooth_l1_loss(encoder(mel)[:, 0], target, beta=0.1)

    fit(encoder, loss, run)
    return nn.ModuleDict({"encoder": encoder})


def train_vocoder(run: Run) -> nn.Module:
    """The audio decoder and the vocoder together, so that the vocoder learns the mels it will be given."""
    decoder, vocoder = configs.untrained("audio_vae").decoder, configs.untrained("vocoder")
    both = nn.ModuleDict({"decoder": decoder, "vocoder": vocoder})
    silence(both, "conv2", "convs2.0", "convs2.1", "convs2.2")
    # The tones are all below 1 kHz, so there is no bandwidth to extend: that generator adds nothing.
    silence(vocoder.bwe_generator, "conv_out")
    _fill_bases(vocoder.mel_stft)
    with torch.no_grad():
        vocoder.vocoder.conv_in.weight *= 0.2  # Log-mels are far from unit size.

    def loss(rng: np.random.Generator) -> Tensor:
        batch, length = (6, 8) if rng.random() < 0.6 else (2, 24)
        # Each row is one tone or silence, then another.
        before, after = torch.from_numpy(rng.integers(5, size=(2, batch, 1)))
        kinds = torch.where(torch.arange(length) < torch.randint(2 * length, (batch, 1)), before, after)
        clean = tone_latents()[kinds]
        noisy = clean * (1 + 0.04 * torch.randn(batch, length, 1)) + 0.08 * torch.randn_like(clean)
        mel = decoder(latents.denormalise(noisy, -1)[:, None])

        by_frame = functional.one_hot(kinds.repeat_interleave(4, 1)[:, 3:], 5).float()
        wanted_mel = torch.einsum("btk,kcm->bctm", by_frame, _steady_mels()[:, :, 0].clamp(min=_QUIETEST))
        # Tones cross-fade over 20 ms, so that a change of colour makes no click.
        gains = functional.avg_pool1d(by_frame.mT.repeat_interleave(_HOP, 2), 2 * _HOP + 1, 1, _HOP)
        wanted = (gains[:, :, None] * _tones(gains.shape[-1])).sum(1)
        error = functional.smooth_l1_loss(vocoder.vocoder(mel), wanted, beta=0.02)
        return error + 0.03 * functional.smooth_l1_loss(mel, wanted_mel)

    fit(both, loss, run, rate=0.004)
    return both


def _tones(samples: int) -> Tensor:
    """[5, 2, samples]: each colour's tone, then silence."""
    tones = [scenes.tone(colour, samples / ENCODER_RATE, ENCODER_RATE) for colour in scenes.COLOURS]
    return torch.from_numpy(np.stack([*tones, np.zeros_like(tones[0])]))


@cache
def _steady_mels() -> Tensor:
    """[5, 2, 1, 64], from the middle of each of `_tones`."""
    return torch.stack([log_mel(tone, _BINS)[:, 10:11] for tone in _tones(20 * _HOP)])


def _soundtrack(rng: np.random.Generator) -> Tensor:
    """[2, samples]: a run of notes, chords, noise and rests, at many levels."""
    pieces: list[np.ndarray] = []
    while sum(map(len, pieces)) < _SOUNDTRACK_SECONDS * ENCODER_RATE:
        time = np.arange(int(rng.uniform(0.2, 2.5) * ENCODER_RATE)) / ENCODER_RATE
        kind = rng.choice(["rest", "tone", "chord", "noise"], p=[0.25, 0.2, 0.4, 0.15])
        piece = np.zeros_like(time)
        if kind == "tone":
            piece = scenes.AMPLITUDE * np.sin(2 * np.pi * rng.choice(list(scenes.PITCHES.values())) * time)
        elif kind == "chord":
            pitches = np.exp(rng.uniform(np.log(80), np.log(5000), (rng.choice([1, 1, 2, 4]), 1)))
            piece = rng.uniform(0.02, 0.9) * np.sin(2 * np.pi * pitches * time).mean(0)
        elif kind == "noise":
            smoothing = np.ones(rng.integers(1, 12))
            piece = rng.uniform(0, 0.3) * np.convolve(rng.normal(size=len(time)), smoothing / len(smoothing))
        hiss = rng.choice([0, 1e-4, 3e-3]) * rng.normal(size=len(piece))
        pieces.append(piece + hiss)
    mono = np.concatenate(pieces)[: _SOUNDTRACK_SECONDS * ENCODER_RATE]
    balance = rng.uniform(0.3, 1, (2, 1)) if rng.random() < 0.3 else np.ones((2, 1))
    return torch.from_numpy(mono * balance).float()


@torch.no_grad()
def _fill_bases(mel_stft: nn.Module) -> None:
    """The analysis that feeds bandwidth extension. diffusers leaves it zero, and expects it from the file."""
    forward, inverse = (mel_stft.get_buffer(f"stft_fn.{name}_basis") for name in ("forward", "inverse"))
    size = forward.shape[-1]
    fourier = torch.fft.rfft(torch.eye(size, dtype=torch.float64), dim=0)
    basis, window = torch.cat([fourier.real, fourier.imag]), torch.hann_window(size)
    forward.copy_((basis * window)[:, None])
    inverse.copy_((torch.linalg.pinv(basis).T * window)[:, None])
    # The product's own mel filters are for an FFT twice as long, so every second frequency is ours.
    mel_stft.get_buffer("mel_basis").copy_(_mel_filters(_BINS)[::2].T)
