"""A track's images, footage and sounds as latents, each stored under the hash of its content.

One record of a picture serves all of the film's own stages. An upscale reads the picture again, into another.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ltxchain.chain.media_files import MediaFiles
from ltxchain.chain.workload import Workload
from ltxchain.checkpoint.modules import Network
from ltxchain.media.footage import read_footage
from ltxchain.media.images import fill, read_image
from ltxchain.media.sound import SampleQueue, read_sound
from ltxchain.model import audio_codec, video_codec
from ltxchain.model.audio_codec import ENCODE_BLOCK_LATENTS, ENCODER_RATE
from ltxchain.track.windows import AUDIO_LATENTS_PER_SECOND, PIXELS_PER_LATENT, Geometry, Run, Sound, Window, sample_of
from ltxchain.work.keys import Content, Keys
from ltxchain.work.store import Record, Store

_SAMPLES_PER_LATENT = ENCODER_RATE // AUDIO_LATENTS_PER_SECOND


@dataclass(frozen=True)
class Encoders:
    vae: Network
    audio_vae: Network
    portion_bytes: int


Encode = Callable[[Encoders], dict[str, Record]]  # gives records by their keys


class _Encoding(NamedTuple):
    """The takes that start equally far before a sound's file share one."""

    file: Path
    early: int

    @classmethod
    def of(cls, sound: Sound) -> "_Encoding":
        return cls(sound.file, sound.early)


@dataclass(frozen=True)
class _Extent:
    """How much of an encoding the track uses, in latents."""

    silence: int  # before the file starts: footage that opens a track is heard before its soundtrack
    latents: int  # with that silence


class Inputs:
    def __init__(self, workload: Workload, store: Store, keys: Keys) -> None:
        self.files = MediaFiles()
        self._workload = workload
        self._track = workload.track
        self._store = store
        self._keys = keys
        uses: dict[_Encoding, list[Sound]] = {}
        for sound in (sound for run in workload.runs for sound in run.sounds):
            uses.setdefault(_Encoding.of(sound), []).append(sound)
        self._extents = {encoding: _extent(sounds) for encoding, sounds in uses.items()}

    def missing(self, windows: Sequence[tuple[Run, Window]]) -> list[Encode]:
        """How to make each record that these windows use, and that the store lacks."""
        images = [keyframe.image for _, window in windows for keyframe in window.keyframes]
        images += [run.opening.image for run, _ in windows if run.opening.image]
        clips = [run.opening.video for run, _ in windows if run.opening.video]
        pictures: dict[str, Encode] = {}
        for stage in self._workload.stages:
            pictures |= {self.image(path, stage): partial(self._encode_image, path, stage) for path in images}
            pictures |= {self._footage(path, stage): partial(self._encode_footage, path, stage) for path in clips}
        sounds = [sound for _, window in windows for sound in window.sounds if self.sound(sound) is None]
        return [
            *(encode for key, encode in pictures.items() if not self._store.has(key)),
            *(partial(self._encode_sound, encoding) for encoding in dict.fromkeys(map(_Encoding.of, sounds))),
        ]

    def opening(self, run: Run, stage: int) -> str | None:
        """The key of the image or the footage that the run starts from."""
        if run.opening.image:
            return self.image(run.opening.image, stage)
        return self._footage(run.opening.video, stage) if run.opening.video else None

    def image(self, path: Path, stage: int) -> str:
        return self._for_stage(self._keys.image(self.files.content(path, "image")), stage)

    def sound(self, sound: Sound) -> Tensor | None:
        """Its latents, if they are in the store."""
        encoding = _Encoding.of(sound)
        extent = self._extents[encoding]
        content = self._sound_content(encoding)
        start = extent.silence + sound.offset
        stop = start + len(sound.latents)
        if self._store.has(whole := self._keys.format_1_soundtrack(content, extent.silence, extent.latents)):
            return self._store.get(whole)["audio"][start:stop]
        pieces = range(start // ENCODE_BLOCK_LATENTS, (stop - 1) // ENCODE_BLOCK_LATENTS + 1)
        keys = [self._keys.sound(content, extent.silence, piece) for piece in pieces]
        if not all(map(self._store.has, keys)):
            return None
        latents = torch.cat([self._store.get(key)["audio"] for key in keys])
        return latents[start % ENCODE_BLOCK_LATENTS :][: stop - start]

    def hash_files(self) -> dict[Path, str]:
        """From now on, the film is of these versions of its files."""
        track = self._track
        pictures = [path for shot in track.shots for path in (shot.image, shot.video) if path]
        pictures += [keyframe.image for keyframe in track.keyframes]
        sounds = [encoding.file for encoding in self._extents]
        return {path: self.files.hash(path) for path in {*pictures, *sounds, *self._workload.cast_files}}

    def _footage(self, path: Path, stage: int) -> str:
        track = self._track
        content = self.files.content(path, "footage", track.overlap / track.fps)
        return self._for_stage(self._keys.footage(content, track.overlap, track.fps), stage)

    def _for_stage(self, key: str, stage: int) -> str:
        return key if stage in self._workload.film_stages else self._keys.enlarged(key)

    def _recorded_with(self, stage: int) -> tuple[Geometry, range]:
        """The geometry at which this stage's pictures are read, and the stages that share their records."""
        workload = self._workload
        if stage in workload.film_stages:
            return workload.film_geometry, workload.film_stages
        return workload.geometry, range(stage, stage + 1)

    def _sound_content(self, encoding: _Encoding) -> Content:
        seconds = Fraction(self._extents[encoding].latents, AUDIO_LATENTS_PER_SECOND)
        return self.files.content(encoding.file, "sound", seconds)

    def _encode_image(self, path: Path, stage: int, encoders: Encoders) -> dict[str, Record]:
        geometry, stages = self._recorded_with(stage)
        with self.files.unchanged(path):
            image = read_image(path, geometry.size, self._keys.checkpoint.family.image_crf)
        return {self.image(path, stage): _encode_frames(image[None], geometry, stages, encoders)}

    def _encode_footage(self, path: Path, stage: int, encoders: Encoders) -> dict[str, Record]:
        track = self._track
        geometry, stages = self._recorded_with(stage)
        with self.files.unchanged(path):
            footage = read_footage(path, track.overlap, track.fps, geometry.size, ENCODER_RATE)
        record = _encode_frames(footage.frames, geometry, stages, encoders)
        if footage.sound is not None:
            # Silence follows, since an overlap of one frame is shorter than the analysis window.
            sound = torch.from_numpy(np.pad(footage.sound, ((0, 0), (0, 2 * _SAMPLES_PER_LATENT))))
            count = max(1, sample_of(track.overlap, track.fps, AUDIO_LATENTS_PER_SECOND))
            latents = audio_codec.encode(encoders.audio_vae, sound)[:count].cpu()
            record |= {f"audio.{each}": latents for each in stages}
        return {self._footage(path, stage): record}

    def _encode_sound(self, encoding: _Encoding, encoders: Encoders) -> dict[str, Record]:
        """In whole pieces, so that those of a track stay as they are when it gets longer."""
        path, extent = encoding.file, self._extents[encoding]
        content = self._sound_content(encoding)
        silence = np.zeros((2, extent.silence * _SAMPLES_PER_LATENT), np.float32)
        with self.files.unchanged(path):
            queue = SampleQueue(chain([silence], read_sound(path, ENCODER_RATE)))
            stream = audio_codec.encode_stream(
                encoders.audio_vae, lambda count: torch.from_numpy(queue.take(count)), extent.latents
            )
            pieces = [piece.to("cpu", copy=True) for piece in stream]
        return {self._keys.sound(content, extent.silence, n): {"audio": piece} for n, piece in enumerate(pieces)}


def _encode_frames(frames: NDArray[np.uint8], geometry: Geometry, stages: range, encoders: Encoders) -> Record:
    """The picture sits where it will be cropped from, and its edges run on to the canvas's."""
    rows, columns = geometry.crop
    width, height = geometry.canvas
    margins = (rows.start, height - rows.stop), (columns.start, width - columns.stop), (0, 0)

    def pieces(grid: tuple[int, int]) -> Iterator[Tensor]:
        size = grid[1] * PIXELS_PER_LATENT, grid[0] * PIXELS_PER_LATENT
        for piece in np.split(frames, range(1, len(frames), 8)):
            scaled = np.stack([fill(np.pad(frame, margins, mode="edge"), size) for frame in piece])
            yield torch.from_numpy(scaled) / 127.5 - 1

    return {
        f"video.{stage}": video_codec.encode(encoders.vae, pieces(geometry.grids[stage]), encoders.portion_bytes).cpu()
        for stage in stages
    }


def _extent(sounds: Sequence[Sound]) -> _Extent:
    silence = max(0, -min(sound.offset for sound in sounds))
    return _Extent(silence, silence + max(sound.offset + len(sound.latents) for sound in sounds))
