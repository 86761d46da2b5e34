"""Quantised weights, kept on disk between runs. Any file here may be deleted: it is made again."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock
from torch import Tensor

from ltxchain.errors import InputError, LtxchainError, warn
from ltxchain.model.tensor_file import Stored, TensorFile, write_tensors


def folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "ltxchain"
    return Path(os.environ.get("LTXCHAIN_CACHE") or default).expanduser()


def tensors(name: str, layout: dict[str, Tensor], make: Iterable[tuple[str, Tensor]]) -> dict[str, Stored]:
    """The cached tensors of that name. `make` is run only if no process has done so yet."""
    path = folder() / f"{name}.safetensors"
    remedy = "Make room, or set LTXCHAIN_CACHE to another folder."
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if path.exists():
                try:
                    return TensorFile(path, "precision").tensors
                except InputError:
                    warn(f"The cached weights in {path} were damaged, and are being made again.")
            for left_over in path.parent.glob(f"{path.name}*"):
                left_over.unlink()
            needed, free = sum(like.nbytes for like in layout.values()), shutil.disk_usage(path.parent).free
            if needed > free:
                raise LtxchainError(
                    f"The quantised weights need {needed / 1e9:.1f} GB, and {path.parent} has {free / 1e9:.1f} GB "
                    f"free. {remedy}"
                )
            write_tensors(path, layout, make)
    except OSError as error:
        raise LtxchainError(f"Could not keep quantised weights in {path.parent}: {error.strerror}. {remedy}") from error
    return TensorFile(path, "precision").tensors
