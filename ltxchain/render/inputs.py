"""A track's images, footage and soundtrack as latents, each stored under the hash of its content."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ltxchain.checkpoint.modules import Network
from ltxchain.checkpoint.tensor_file import content_hash
from ltxchain.errors import InputError
from ltxchain.media.footage import read_footage
from ltxchain.media.images import fill, read_image
from ltxchain.media.sound import SampleQueue, read_sound
from ltxchain.model import audio_codec, video_codec
from ltxchain.model.audio_codec import ENCODER_RATE
from ltxchain.render.store import Record, Store
from ltxchain.track.track import Track
from ltxchain.track.windows import AUDIO_LATENTS_PER_SECOND, PIXELS_PER_LATENT, Geometry, Run, sample_of

_SAMPLES_PER_LATENT = ENCODER_RATE // AUDIO_LATENTS_PER_SECOND


@dataclass(frozen=True)
class Encoders:
    vae: Network
    audio_vae: Network
    piece_bytes: int


Encode = Callable[[Encoders], Record]


class Inputs:
    """`codec` identifies the encoders: their weights and their dtype."""

    def __init__(self, track: Track, geometry: Geometry, runs: Sequence[Run], codec: str) -> None:
        self._track, self._geometry, self._codec = track, geometry, codec
        self._content = cache(_file_hash)
        # Footage that opens the track is heard before the soundtrack begins.
        self._silence = max(0, -min(run.soundtrack_start for run in runs))
        self._soundtrack_latents = self._silence + max(run.soundtrack_start + run.audio_latents for run in runs)

    def needed(self, runs: Sequence[Run]) -> dict[str, Encode]:
        """By key, how to make each record that these runs use."""
        images = [keyframe.image for run in runs for window in run.windows for keyframe in window.keyframes]
        images += [run.opening.image for run in runs if run.opening.image]
        clips = [run.opening.video for run in runs if run.opening.video]
        needed: dict[str, Encode] = {self.image(path): partial(self._encode_image, path) for path in images}
        needed |= {self._footage(path): partial(self._encode_footage, path) for path in clips}
        if runs and (soundtrack := self._soundtrack()):
            needed[soundtrack] = self._encode_soundtrack
        return needed

    def opening(self, run: Run) -> str | None:
        image, video = run.opening.image, run.opening.video
        return self.image(image) if image else self._footage(video) if video else None

    def image(self, path: Path) -> str:
        return content_hash("image", self._codec, self._content(path), self._geometry)

    def _soundtrack(self) -> str | None:
        if self._track.audio is None:
            return None
        extent = self._silence, self._soundtrack_latents
        return content_hash("soundtrack", self._codec, self._content(self._track.audio), extent)

    def soundtrack(self, store: Store) -> Tensor | None:
        key = self._soundtrack()
        return store.get(key)["audio"] if key else None

    def along(self, run: Run, soundtrack: Tensor) -> Tensor:
        """The soundtrack's latents that lie along the run's timeline."""
        return soundtrack[self._silence + run.soundtrack_start :][: run.audio_latents]

    def _footage(self, path: Path) -> str:
        timing = self._track.overlap, self._track.fps
        return content_hash("footage", self._codec, self._content(path), self._geometry, timing)

    def _encode_image(self, path: Path, encoders: Encoders) -> Record:
        return self._encode_frames(read_image(path, self._geometry.size)[None], encoders)

    def _encode_footage(self, path: Path, encoders: Encoders) -> Record:
        track = self._track
        footage = read_footage(path, track.overlap, track.fps, self._geometry.size, ENCODER_RATE)
        record = self._encode_frames(footage.frames, encoders)
        if footage.sound is not None:
            # Silence follows, since an overlap of one frame is shorter than the analysis window.
            sound = torch.from_numpy(np.pad(footage.sound, ((0, 0), (0, 2 * _SAMPLES_PER_LATENT))))
            count = max(1, sample_of(track.overlap, track.fps, AUDIO_LATENTS_PER_SECOND))
            latents = audio_codec.encode(encoders.audio_vae, sound)[:count].cpu()
            record |= {f"audio.{stage}": latents for stage in range(track.stages)}
        return record

    def _encode_frames(self, frames: NDArray[np.uint8], encoders: Encoders) -> Record:
        """The picture sits where it will be cropped from, and its edges run on to the canvas's."""
        (rows, columns), (width, height) = self._geometry.crop, self._geometry.canvas
        margins = (rows.start, height - rows.stop), (columns.start, width - columns.stop), (0, 0)

        def pieces(size: tuple[int, int]) -> Iterator[Tensor]:
            for piece in np.split(frames, range(1, len(frames), 8)):
                scaled = np.stack([fill(np.pad(frame, margins, mode="edge"), size) for frame in piece])
                yield torch.from_numpy(scaled) / 127.5 - 1

        sizes = [(grid[1] * PIXELS_PER_LATENT, grid[0] * PIXELS_PER_LATENT) for grid in self._geometry.grids]
        latents = (video_codec.encode(encoders.vae, pieces(size), encoders.piece_bytes).cpu() for size in sizes)
        return {f"video.{stage}": x for stage, x in enumerate(latents)}

    def _encode_soundtrack(self, encoders: Encoders) -> Record:
        def sound() -> Iterator[NDArray[np.float32]]:
            assert self._track.audio is not None
            yield np.zeros((2, self._silence * _SAMPLES_PER_LATENT), np.float32)
            yield from read_sound(self._track.audio, ENCODER_RATE)

        queue, vae = SampleQueue(sound()), encoders.audio_vae
        latents, done = torch.empty(self._soundtrack_latents, len(vae.latents_mean)), 0
        for piece in audio_codec.encode_stream(vae, lambda count: torch.from_numpy(queue.take(count)), len(latents)):
            latents[done : done + len(piece)] = piece[: len(latents) - done].cpu()
            done += len(piece)
        return {"audio": latents}


def _file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{str(path)!r} can no longer be read: {error.strerror}. Put it back.") from error
