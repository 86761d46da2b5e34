"""Sound to latents and back, in bounded pieces that equal one whole pass.

Latents are normalised, [latents, channels], 25 a second. Latent t ends with mel frame 4t, so the
first stands for one frame of 10 ms and the others for four.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ltxchain.checkpoint.modules import Network

ENCODER_RATE = 16_000
DECODER_RATE = 48_000
ENCODE_BLOCK_LATENTS = 250
DECODE_BLOCK_LATENTS = 100  # the vocoder's activations are large, so even a short track should fill whole pieces
_FFT, _HOP, _LOG_FLOOR = 1024, 160, 1e-5
_SAMPLES_PER_LATENT = 4 * _HOP


def log_mel(waveform: Tensor, bins: int) -> Tensor:
    """[channels, samples] at 16 kHz to [channels, frames, bins]."""
    window = torch.hann_window(_FFT)
    magnitudes = torch.stft(waveform, _FFT, _HOP, window=window, return_complex=True).abs()
    return (magnitudes.transpose(1, 2) @ _mel_filters(bins)).clamp(min=_LOG_FLOOR).log()


def _mel_filters(bins: int) -> Tensor:
    """Triangles of equal area on the Slaney scale, which is linear up to 1 kHz, its 15th mel."""
    nyquist, step = ENCODER_RATE / 2, math.log(6.4) / 27
    mels = torch.linspace(0, 15 + math.log(nyquist / 1000) / step, bins + 2, dtype=torch.float64)
    edges = torch.where(mels < 15, mels * 1000 / 15, 1000 * torch.exp(step * (mels - 15)))
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = torch.linspace(0, nyquist, _FFT // 2 + 1, dtype=torch.float64)[:, None]
    triangles = torch.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return (triangles.clamp(min=0) * 2 / (high - low)).float()


def encode(vae: Network, waveform: Tensor) -> Tensor:
    """A host waveform [2, samples] at 16 kHz, in one piece."""
    mel = log_mel(waveform, vae.config.mel_bins).to(vae.latents_mean.device)
    mean = vae.encoder(mel[None])[0, : vae.config.latent_channels]
    return (mean.transpose(0, 1).flatten(1) - vae.latents_mean) / vae.latents_std  # type: ignore[no-any-return]


def encode_stream(vae: Network, take: Callable[[int], Tensor], latents: int) -> Iterator[Tensor]:
    """At least `latents` latents of an endless sound, whose next n samples `take(n)` gives.

    Pieces are always whole, so asking for more latents leaves the earlier ones as they were.
    """
    kept = (_vae_reach(vae) + 2) * _SAMPLES_PER_LATENT
    # The last frame of a piece looks half an FFT ahead, which is less than one latent.
    waveform, skipped = take(_SAMPLES_PER_LATENT), 0
    for _ in range(0, latents, ENCODE_BLOCK_LATENTS):
        waveform = torch.cat([waveform, take(ENCODE_BLOCK_LATENTS * _SAMPLES_PER_LATENT)], dim=1)
        yield encode(vae, waveform)[skipped : skipped + ENCODE_BLOCK_LATENTS]
        waveform = waveform[:, -kept:]
        skipped = waveform.shape[1] // _SAMPLES_PER_LATENT - 1


def decode_mel(vae: Network, latents: Tensor) -> Tensor:
    """To [1, 2, 4 * latents - 3, bins]."""
    raw = latents * vae.latents_std + vae.latents_mean
    return vae.decoder(raw.unflatten(1, (vae.config.latent_channels, -1)).transpose(0, 1)[None])  # type: ignore[no-any-return]


def decode_stream(vae: Network, vocoder: Network, read: Callable[[int, int], Tensor], latents: int) -> Iterator[Tensor]:
    """Pieces [2, samples] at 48 kHz, of a timeline whose latents `read(start, stop)` gives."""
    for start in range(0, latents, DECODE_BLOCK_LATENTS):
        yield decode_block(vae, vocoder, read, latents, start)


def decode_block(
    vae: Network, vocoder: Network, read: Callable[[int, int], Tensor], latents: int, start: int
) -> Tensor:
    """The piece of `decode_stream` that begins at latent `start`, a multiple of DECODE_BLOCK_LATENTS."""
    margin = _vocoder_reach(vocoder)
    per_frame = DECODER_RATE * _HOP // ENCODER_RATE
    stop = start + DECODE_BLOCK_LATENTS
    heard = max(start - margin, 0)
    seen = max(heard - _vae_reach(vae), 0)
    with _repeatable_convolutions():
        mel = decode_mel(vae, read(seen, min(stop + margin, latents)).to(vae.latents_mean.device))
        waveform: Tensor = vocoder(mel[:, :, 4 * (heard - seen) :])[0]
    return waveform[:, 4 * (start - heard) * per_frame : 4 * (stop - heard) * per_frame]


def decode_reach(vae: Network, vocoder: Network) -> tuple[int, int]:
    """How many latents a piece reads before its start, and after its stop."""
    margin = _vocoder_reach(vocoder)
    return margin + _vae_reach(vae), margin


@contextmanager
def _repeatable_convolutions() -> Iterator[None]:
    """cuDNN's fastest transposed convolutions add in no fixed order, so the sound would vary from run to run.

    `cudnn.flags` would also reset every flag that it is not given.
    """
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic = True
    cudnn.benchmark = False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


def _vae_reach(vae: Network) -> int:
    """How many latents back the causal encoder or decoder can see, at most."""
    blocks: int = vae.config.num_res_blocks + 1
    # A convolution reaches two steps back. Steps are a latent, half of one, and a quarter.
    return math.ceil(2 * 5 + 2 * (2 * blocks + 1) * (1 + 1 / 2 + 1 / 4))


def _vocoder_reach(vocoder: Network) -> int:
    """How many latents either way can touch a sample, at most."""
    analysis: float = vocoder.config.window_length / ENCODER_RATE
    extension_rate = ENCODER_RATE / vocoder.config.hop_length
    seconds = _generator_reach(vocoder.vocoder, ENCODER_RATE / _HOP) + analysis
    seconds += _generator_reach(vocoder.bwe_generator, extension_rate)
    return math.ceil(seconds * ENCODER_RATE / _SAMPLES_PER_LATENT) + 1


def _generator_reach(generator: Network, rate: float) -> float:
    """In seconds, for input frames at `rate` a second."""
    config = generator.config
    activation = config.antialias_kernel_size / config.antialias_ratio
    stack = max(
        sum((dilation + 1) * (kernel // 2) + 2 * activation for dilation in dilations)
        for kernel, dilations in zip(config.resnet_kernel_sizes, config.resnet_dilations, strict=True)
    )
    seconds = 3 / rate
    for factor, kernel in zip(config.upsample_factors, config.upsample_kernel_sizes, strict=True):
        rate *= factor
        seconds += (kernel + stack) / rate
    return float(seconds + (activation + 3) / rate)
