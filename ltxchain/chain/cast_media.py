"""Sheets and voices as latents. Each is encoded once, however many shots have it, and stored under its content.

A sheet has the size of the stage that sees it.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ltxchain.chain.inputs import Encode, Encoders
from ltxchain.chain.media_files import MediaFiles
from ltxchain.chain.setups import Setup, Sheet, Voice
from ltxchain.media.cast_sheet import laid_out, ready_sheet
from ltxchain.media.images import Size
from ltxchain.media.sound import SampleQueue, read_sound
from ltxchain.model import audio_codec, video_codec
from ltxchain.model.audio_codec import ENCODER_RATE
from ltxchain.track.windows import PIXELS_PER_LATENT, Geometry
from ltxchain.work.keys import Keys
from ltxchain.work.store import Record, Store


class CastMedia:
    def __init__(self, geometry: Geometry, files: MediaFiles, store: Store, keys: Keys) -> None:
        self._files = files
        self._store = store
        self._keys = keys
        self._geometry = geometry

    def missing(self, setups: Iterable[Setup], stage: int) -> list[Encode]:
        """How to make each record that these use, and that the store lacks."""
        needed: dict[str, Encode] = {}
        for setup in setups:
            if setup.sheet:
                needed[self._sheet_key(setup.sheet, stage)] = partial(self._encode_sheet, setup.sheet, stage)
            if setup.voice:
                needed[self._voice_key(setup.voice)] = partial(self._encode_voice, setup.voice)
        return [encode for key, encode in needed.items() if not self._store.has(key)]

    def sheet(self, sheet: Sheet, stage: int) -> Tensor:
        """One latent frame."""
        return self._store.get(self._sheet_key(sheet, stage))["video"]

    def voice(self, voice: Voice) -> Tensor:
        return self._store.get(self._voice_key(voice))["audio"]

    def _sheet_key(self, sheet: Sheet, stage: int) -> str:
        hashes = [self._files.hash(image) for image in sheet.images]
        return self._keys.sheet(hashes, sheet.is_ready, sheet_size(self._geometry, stage))

    def _voice_key(self, voice: Voice) -> str:
        return self._keys.voice(self._files.hash(voice.path), voice.samples)

    def _encode_sheet(self, sheet: Sheet, stage: int, encoders: Encoders) -> dict[str, Record]:
        with ExitStack() as checks:
            for image in sheet.images:
                checks.enter_context(self._files.unchanged(image))
            pixels = sheet_pixels(sheet, sheet_size(self._geometry, stage))
        frame = torch.from_numpy(pixels)[None] / 127.5 - 1
        latent = video_codec.encode(encoders.vae, [frame], encoders.portion_bytes)
        return {self._sheet_key(sheet, stage): {"video": latent.cpu()}}

    def _encode_voice(self, voice: Voice, encoders: Encoders) -> dict[str, Record]:
        with self._files.unchanged(voice.path):
            samples = SampleQueue(read_sound(voice.path, ENCODER_RATE)).take(voice.samples.stop)
        latents = audio_codec.encode(encoders.audio_vae, torch.from_numpy(samples[:, voice.samples.start :]))
        return {self._voice_key(voice): {"audio": latents.cpu()}}


def sheet_size(geometry: Geometry, stage: int) -> Size:
    """All that the stage generates."""
    rows, columns = geometry.grids[stage]
    return columns * PIXELS_PER_LATENT, rows * PIXELS_PER_LATENT


def sheet_pixels(sheet: Sheet, size: Size) -> NDArray[np.float32]:
    """From 0 to 255."""
    return ready_sheet(sheet.images[0], size) if sheet.is_ready else laid_out(sheet.images, size).astype(np.float32)
