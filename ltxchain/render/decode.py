"""Each run's timeline through the decoders, into one file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ltxchain.checkpoint.modules import Network
from ltxchain.errors import LtxchainError
from ltxchain.media.sound import SampleQueue, delivery_rate, read_sound
from ltxchain.media.writer import VideoWriter
from ltxchain.memory.device import Device
from ltxchain.model import audio_codec, video_codec
from ltxchain.model.audio_codec import DECODER_RATE
from ltxchain.render.store import Store
from ltxchain.render.timeline import Timeline
from ltxchain.track.track import Track
from ltxchain.track.windows import Geometry, Run, sample_of

Frames = NDArray[np.uint8]  # [frames, height, width, 3]

_FADE_SAMPLES = DECODER_RATE // 200  # 5 ms either side of a cut


@dataclass(frozen=True)
class Decoders:
    vae: Network
    audio_vae: Network
    vocoder: Network
    device: Device
    piece_bytes: int


def write_track(
    track: Track,
    geometry: Geometry,
    timelines: Iterator[tuple[Run, Timeline]],
    decoders: Decoders,
    store: Store,
    watchers: Sequence[Callable[[Frames], None]],
) -> None:
    rate = delivery_rate(track.audio) if track.audio else DECODER_RATE
    soundtrack = SampleQueue(read_sound(track.audio, rate)) if track.audio else None
    written = 0
    with VideoWriter(store.output, store.partial_output, geometry.size, track.fps, rate) as writer:
        for run, timeline in timelines:
            sound = soundtrack or SampleQueue(_sound(track, run, timeline, decoders))
            for frames in _frames(track, geometry, run, timeline, decoders):
                start, written = written, written + len(frames)
                writer.write(
                    frames, sound.take(sample_of(written, track.fps, rate) - sample_of(start, track.fps, rate))
                )
                for watch in watchers:
                    watch(frames)
        if written != track.frames:
            raise LtxchainError(f"The decoder gave {written} frames, where {track.frames} were planned. Report this.")


def to_uint8(pixels: Tensor) -> Tensor:
    """By way of float32: bfloat16 has too few digits to round to 256 levels."""
    return pixels.to(torch.float32, copy=True).add_(1).mul_(127.5).round_().clamp_(0, 255).to(torch.uint8)


def _frames(track: Track, geometry: Geometry, run: Run, timeline: Timeline, decoders: Decoders) -> Iterator[Frames]:
    """Pieces do not follow the windows, so a retake leaves the arithmetic elsewhere as it was."""
    step, (rows, columns) = video_codec.PIECE_LATENTS, geometry.crop
    latents = (timeline.video.read(start, start + step, track.stages - 1) for start in range(0, run.latents, step))
    pixels = video_codec.decode_stream(decoders.vae, latents, decoders.piece_bytes)
    rounded = ((to_uint8(piece[:, rows, columns]), piece.sum().isfinite()) for piece in pixels)
    position = -run.lead
    for frames, finite in decoders.device.download(rounded):
        _check_finite(bool(finite), "picture", (run.frames.start + max(position, 0)) / track.fps)
        kept = frames[max(-position, 0) : max(len(run.frames) - position, 0)]
        position += len(frames)
        if len(kept):
            yield kept.numpy()


def _sound(track: Track, run: Run, timeline: Timeline, decoders: Decoders) -> Iterator[NDArray[np.float32]]:
    first, stop = (sample_of(frame, track.fps, DECODER_RATE) for frame in (run.frames.start, run.frames.stop))
    position = -sample_of(run.lead, track.fps, DECODER_RATE)

    def read(start: int, stop: int) -> Tensor:
        return timeline.audio.read(start, stop, track.stages - 1)

    for piece in audio_codec.decode_stream(decoders.audio_vae, decoders.vocoder, read, run.audio_latents):
        samples = piece.cpu().numpy()
        _check_finite(bool(np.isfinite(samples).all()), "sound", (first + max(position, 0)) / DECODER_RATE)
        index = np.arange(position, position := position + samples.shape[1])
        if run.frames.start > 0:
            samples = samples * np.clip(index / _FADE_SAMPLES, 0, 1)
        if run.frames.stop < track.frames:
            samples = samples * np.clip((stop - first - 1 - index) / _FADE_SAMPLES, 0, 1)
        yield samples[:, index >= 0].astype(np.float32)


def _check_finite(finite: bool, what: str, seconds: SupportsFloat) -> None:
    if not finite:
        raise LtxchainError(
            f"The decoded {what} is non-finite from about {float(seconds):.2f} s. The latents are kept. "
            "The checkpoint's decoder may be damaged: download it again."
        )
