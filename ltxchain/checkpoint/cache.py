"""Quantised, fused or cast weights, kept on disk between runs. Any file here may be deleted: it is made again."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock
from torch import Tensor

from ltxchain.checkpoint.tensor_file import Stored, TensorFile, write_tensors
from ltxchain.errors import InputError, LtxchainError, warn

_REMEDY = "Make room, or set LTXCHAIN_CACHE to another folder."


def folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "ltxchain"
    return Path(os.environ.get("LTXCHAIN_CACHE") or default).expanduser()


def tensors(name: str, layout: dict[str, Tensor], make: Iterable[tuple[str, Tensor]]) -> dict[str, Stored]:
    """The cached tensors of that name. `make` is run only if no process has done so yet."""
    path = folder() / f"{name}.safetensors"
    if found := _read(path, layout):  # with no lock, so that a read-only cache serves
        return found
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if found := _read(path, layout):
                return found
            if path.exists():
                warn(f"The cached weights in {path} were damaged, and are being made again.")
            for left_over in path.parent.glob(f"{path.name}*"):
                left_over.unlink()
            needed, free = sum(like.nbytes for like in layout.values()), shutil.disk_usage(path.parent).free
            if needed > free:
                raise LtxchainError(
                    f"The converted weights need {needed / 1e9:.1f} GB, and {path.parent} has {free / 1e9:.1f} GB "
                    f"free. {_REMEDY}"
                )
            write_tensors(path, layout, make)
    except OSError as error:
        raise LtxchainError(
            f"Could not keep converted weights in {path.parent}: {error.strerror}. {_REMEDY}"
        ) from error
    return TensorFile(path, "precision").tensors


def _read(path: Path, layout: dict[str, Tensor]) -> dict[str, Stored] | None:
    """None unless the file is whole, and holds just what `layout` describes."""
    try:
        found = TensorFile(path, "precision").tensors
    except InputError:
        return None
    has = {name: (stored.shape, stored.dtype) for name, stored in found.items()}
    return found if has == {name: (like.shape, like.dtype) for name, like in layout.items()} else None
