"""Small files of tensors that users keep: versioned, checksummed, and never pickled."""

import json
from pathlib import Path

from torch import Tensor

from ltxchain.base.hashing import content_hash
from ltxchain.checkpoint.formats.tensor_file import TensorFile, write_tensors

LATENTS = "latents"
EMBEDDINGS = "embeddings"
# Each kind is written in this version, and read in any up to it.
_VERSIONS = {LATENTS: 2, EMBEDDINGS: 1}


def write_record(path: Path, kind: str, tensors: dict[str, Tensor], notes: dict[str, str]) -> None:
    metadata = {"format": f"ltxchain-{kind}", "format_version": str(_VERSIONS[kind]), **notes}
    write_tensors(path, tensors, tensors.items(), metadata | {"checksum": _checksum(tensors, metadata)})


def read_record(path: Path, kind: str, argument: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the notes. Anything amiss is an InputError."""
    file = TensorFile(path, argument)
    metadata = dict(file.metadata)
    if metadata.get("format") != f"ltxchain-{kind}":
        raise file.refusal(f"does not hold {kind} saved by ltxchain.")
    if (version := metadata.get("format_version", "")) not in map(str, range(1, _VERSIONS[kind] + 1)):
        raise file.refusal(f"has format {version!r:.20}, and this ltxchain reads {_VERSIONS[kind]}. Upgrade ltxchain.")
    try:
        tensors = {name: stored.read() for name, stored in file.tensors.items()}
        whole = metadata.pop("checksum", None) == _checksum(tensors, metadata)
    except (RuntimeError, TypeError, OSError):  # a damaged header can give any shape or offset
        whole = False
    if not whole:
        raise file.refusal(f"is damaged: its checksum is wrong. Make the {kind} again.")
    return tensors, metadata


def _checksum(tensors: dict[str, Tensor], metadata: dict[str, str]) -> str:
    named = (part for name in sorted(tensors) for part in (name, tensors[name]))
    return content_hash(json.dumps(metadata, sort_keys=True), *named)
