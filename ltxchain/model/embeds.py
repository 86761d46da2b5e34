"""A prompt as the transformer sees it."""

import os
from pathlib import Path

import torch
from torch import Tensor

from ltxchain.base.errors import InputError
from ltxchain.base.hashing import content_hash
from ltxchain.base.paths import expand_home
from ltxchain.checkpoint.formats.records import EMBEDDINGS, read_record, write_record


class ConnectorEmbeds:
    """What Gemma and the connectors made of one prompt. `Pipeline.encode` makes them.

    They cannot be altered: `video` and `audio` give copies.
    """

    __slots__ = ("_audio", "_digest", "_model", "_model_digest", "_prompt", "_video")

    def __init__(
        self, prompt: str, model: str, video: Tensor, audio: Tensor, *, model_digest: str | None = None
    ) -> None:
        self._prompt, self._model = prompt, model
        self._model_digest = model_digest
        self._video, self._audio = video.to("cpu", copy=True), audio.to("cpu", copy=True)
        self._digest = content_hash(self._video, self._audio)

    @property
    def prompt(self) -> str:
        return self._prompt

    @property
    def model(self) -> str:
        """The fingerprint of the checkpoint that made them."""
        return self._model

    @property
    def video(self) -> Tensor:
        """[1, 1024, width]"""
        return self._video.clone()

    @property
    def audio(self) -> Tensor:
        """[1, 1024, width]"""
        return self._audio.clone()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write them as a safetensors file."""
        try:
            write_embeds(expand_home(path), self)
        except OSError as error:
            raise InputError(f"Cannot write {str(path)!r}: {error.strerror}. Choose another path.", "path") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "ConnectorEmbeds":
        """Read a file that `save` wrote."""
        return from_record(*read_record(expand_home(path), EMBEDDINGS, "connector_embeds"))

    def __repr__(self) -> str:
        return f"ConnectorEmbeds(prompt={self._prompt!r}, model={self._model[:8]!r})"


def from_record(tensors: dict[str, Tensor], notes: dict[str, str]) -> ConnectorEmbeds:
    return ConnectorEmbeds(
        notes["prompt"], notes["model"], tensors["video"], tensors["audio"], model_digest=notes.get("model_digest")
    )


def write_embeds(path: Path, embeds: ConnectorEmbeds, **notes: str) -> None:
    tensors = {"video": embeds._video, "audio": embeds._audio}
    if embeds._model_digest:
        notes["model_digest"] = embeds._model_digest
    write_record(path, EMBEDDINGS, tensors, {"prompt": embeds.prompt, "model": embeds.model, **notes})


def digest(embeds: ConnectorEmbeds) -> str:
    return embeds._digest


def model_digest(embeds: ConnectorEmbeds) -> str | None:
    """Of every byte of the model that made them. ltxchain 0.1 saved none, and in a work folder the key covers it."""
    return embeds._model_digest


def contexts(embeds: ConnectorEmbeds, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    return embeds.video.to(dtype).to(device), embeds.audio.to(dtype).to(device)
