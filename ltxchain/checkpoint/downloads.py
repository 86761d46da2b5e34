"""Fetching all that a render lacks, after one notice and one check of the disk."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from huggingface_hub import constants

from ltxchain.base.errors import LtxchainError
from ltxchain.checkpoint.cache_folder import cache_folder
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.sources.hub import HubFile


class _Task(Protocol):
    def advance(self, amount: float) -> None: ...


def missing(files: Iterable[TensorFile]) -> list[TensorFile]:
    """Those that are not on this machine, and so have no fingerprint yet."""
    return [file for file in files if isinstance(file.location, HubFile) and not file.location.cached()]


def download(
    files: Sequence[TensorFile],
    cache_bytes: int,
    announce: Callable[[str], None],
    task: Callable[[str, float], AbstractContextManager[_Task]],
) -> None:
    """`cache_bytes` is the disk that converted weights will take once the files are here."""
    sizes = {file.location: file.nbytes for file in missing(files) if isinstance(file.location, HubFile)}
    if sizes:
        left = sum(max(size - file.partial_bytes(), 0) for file, size in sizes.items())
        _check_disk(left, cache_bytes)
        terms = "; ".join(f"{repo} ({_licence(repo)})" for repo in dict.fromkeys(file.repo for file in sizes))
        announce(
            f"Downloading {left / 1e9:.1f} GB to {constants.HF_HUB_CACHE}, under the weights' own licences: {terms}."
        )
        with task("Downloading", left) as running:
            for file in files:
                file.fetch(running.advance)
    for file in files:  # those that another process has fetched
        file.fetch(lambda _: None)


def _check_disk(download_bytes: int, cache_bytes: int) -> None:
    hub_folder, converted = Path(constants.HF_HUB_CACHE), cache_folder()
    hub_disk, cache_disk = _existing(hub_folder), _existing(converted)
    is_shared = hub_disk.stat().st_dev == cache_disk.stat().st_dev
    free = shutil.disk_usage(hub_disk).free
    if download_bytes + is_shared * cache_bytes > free:
        more = f", and the converted weights {cache_bytes / 1e9:.1f} GB more" if is_shared and cache_bytes else ""
        variables = "HF_HOME or LTXCHAIN_CACHE" if more else "HF_HOME"
        raise LtxchainError(
            f"The download needs {download_bytes / 1e9:.1f} GB{more}, but {hub_folder} has {free / 1e9:.1f} GB free. "
            f"Make room, set {variables} to a larger disk, or try the model 'demo'."
        )
    if cache_bytes > (free := shutil.disk_usage(cache_disk).free):
        raise LtxchainError(
            f"After the download, the converted weights need {cache_bytes / 1e9:.1f} GB, but {converted} has "
            f"{free / 1e9:.1f} GB free. Make room, or set LTXCHAIN_CACHE to a larger disk."
        )


def _existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())


def _licence(repo: str) -> str:
    if "gemma" in repo.lower():
        return "Gemma Terms of Use"
    if repo.startswith("Lightricks/LTX-2.5"):
        return "LTX-2.x Community License"
    return "LTX-2 Community License" if repo.startswith("Lightricks/LTX-2") else "see its page on huggingface.co"
