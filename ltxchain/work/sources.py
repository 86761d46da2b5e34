"""Which bytes a work folder's results were made from.

Keys name a weight file by its fingerprint, which covers only samples of it. So the folder records the whole digest
that it first saw under each name, and a file with other bytes gets a name that is salted with its own digest. Gemma's
config and tokenizer are recorded in the same way. A folder with no record takes the files that it next meets.

Until its first chunk is stored, a new folder knows a file only by its place, size and times. So no file has to be
hashed before it is loaded.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ltxchain.base.errors import LtxchainError, warn
from ltxchain.base.files import replacing
from ltxchain.base.hashing import content_hash
from ltxchain.base.progress import SILENT, Progress
from ltxchain.base.quoting import quote
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.checkpoint.component import Component
from ltxchain.checkpoint.diffusion_vae import is_diffusion_vae
from ltxchain.checkpoint.formats.digest import NOTICEABLE_BYTES
from ltxchain.checkpoint.formats.tensor_file import TensorFile

SOURCES = "ltxchain.sources.json"


@dataclass
class _Record:
    first: dict[str, str] = field(default_factory=dict)  # the digest, or the mark, first seen under each name
    lost: bool = False  # whether an earlier record was damaged, so that no name is known to be any file's
    encoders: dict[str, dict[str, Any]] = field(default_factory=dict)  # the VAE that first had each encoder


class Sources:
    """Only `record` and `confirm` write. With no folder, every file keeps its fingerprint."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._named: set[TensorFile] = set()
        self._marked: list[TensorFile] = []  # those whose digests this render is still to record

    def name(self, file: TensorFile) -> str:
        """What stands for the file in a key."""
        if file not in self._named:
            file.digest.refuse_change()
            self._named.add(file)
        if self._is_first(file):
            return file.fingerprint
        return content_hash(file.fingerprint, file.digest.value())

    def encoder_key(self, checkpoint: Checkpoint) -> str:
        """What stands for the video VAE's encoder and statistics in a key.

        It is the key of the whole file. LTX-2.5's two VAEs differ only in their decoders, so the second of them to
        meet a folder takes the first one's key.
        """
        vae = checkpoint["vae"]
        (file,) = vae.files
        if self._record.encoders and self._is_first(file):
            first = self._record.encoders.get(_encoder_name(vae))
            if first and first["is_diffusion"] != is_diffusion_vae(file):
                return str(first["key"])
        return vae.key(self.name)

    def text_salt(self, checkpoint: Checkpoint) -> tuple[str, ...]:
        """What Gemma's config and tokenizer add to a key: nothing, if they are the ones first seen."""
        first = self._record.first.get(_text_name(checkpoint))
        if (first is None and not self._record.lost) or not checkpoint.can_tokenize_offline:
            return ()
        return () if first == checkpoint.text_digest else (checkpoint.text_digest,)

    def record(
        self,
        checkpoint: Checkpoint,
        files: Sequence[TensorFile],
        *,
        encodes_prompts: bool,
        at_once: bool,
        progress: Progress = SILENT,
    ) -> None:
        """As a render begins, with the folder locked and before any key is made.

        `at_once` hashes the files now. That is for a folder that already holds work, or that other processes share.
        """
        for file in files:
            file.digest.refuse_change()
            file.digest.follow_reads()
        record = self._record
        before = asdict(record)
        if not record.lost:
            for file in files:
                record.first.setdefault(file.fingerprint, file.digest.mark)
            if encodes_prompts:
                record.first.setdefault(_text_name(checkpoint), checkpoint.text_digest)
            vae = checkpoint["vae"]
            if checkpoint.family.diffusion_vae and vae.files[0] in files:
                first = {"key": vae.key(self.name), "is_diffusion": is_diffusion_vae(vae.files[0])}
                record.encoders.setdefault(_encoder_name(vae), first)
        self._marked = [file for file in files if record.first.get(file.fingerprint) == file.digest.mark]
        hash_whole([file for file in files if at_once or file not in self._marked], progress)
        self._replace_marks([file for file in self._marked if not file.digest.unread_bytes])
        if asdict(record) != before or record.lost:
            self._write()

    def confirm(self, progress: Progress = SILENT) -> None:
        """Before a chunk is stored. Raises if a file has changed since the model was loaded."""
        for file in self._named:
            file.digest.refuse_change()
        if self._marked:
            hash_whole(self._marked, progress)
            self._replace_marks(self._marked)
            self._write()

    def _is_first(self, file: TensorFile) -> bool:
        first = self._record.first.get(file.fingerprint)
        if first is None:
            return not self._record.lost
        return first == file.digest.mark or first == file.digest.value()

    def _replace_marks(self, files: list[TensorFile]) -> None:
        self._record.first |= {file.fingerprint: file.digest.value() for file in files}
        self._marked = [file for file in self._marked if file not in files]

    @cached_property
    def _record(self) -> _Record:
        if self._folder is None:
            return _Record()
        try:
            saved = json.loads((self._folder / SOURCES).read_bytes())
            return _Record(dict(saved["first"]), bool(saved["lost"]), _read_encoders(saved.get("encoders", {})))
        except (FileNotFoundError, NotADirectoryError):
            return _Record()
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            warn(
                f"{quote(self._folder / SOURCES)} is damaged, so it is not known which files the folder's work was "
                "made from, and that work is done again. If the model's files are the same, delete it instead."
            )
            return _Record(lost=True)

    def _write(self) -> None:
        assert self._folder is not None
        try:
            with replacing(self._folder / SOURCES) as partial:
                partial.write_text(json.dumps(asdict(self._record), indent=2))
        except OSError as error:
            raise LtxchainError(
                f"Could not write to {quote(self._folder)}: {error.strerror}. Finished chunks are kept: make room, "
                "and run the same command again."
            ) from error


def hash_whole(files: Sequence[TensorFile], progress: Progress) -> None:
    """Read whatever their digests still lack."""
    unread = sum(file.digest.unread_bytes for file in files)
    with (progress if unread >= NOTICEABLE_BYTES else SILENT).task("Hashing weights", unread) as task:
        for file in files:
            file.digest.value(task.advance)


def _read_encoders(saved: Any) -> dict[str, dict[str, Any]]:
    return {name: {"key": first["key"], "is_diffusion": first["is_diffusion"]} for name, first in saved.items()}


def _encoder_name(vae: Component) -> str:
    """From a sample of each tensor outside the decoder, as a file's fingerprint is."""
    samples = [
        (name, stored.shape, stored.sample()) for name, stored in vae.tensors.items() if not name.startswith("decoder.")
    ]
    return content_hash("encoder", sorted(samples))


def _text_name(checkpoint: Checkpoint) -> str:
    return content_hash("config and tokenizer", checkpoint["gemma"].fingerprint)
