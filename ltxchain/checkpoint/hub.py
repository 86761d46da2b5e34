"""Files on the Hugging Face hub. A file in its cache is used without going online."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils.tqdm import tqdm

from ltxchain.errors import InputError, LtxchainError


@dataclass(frozen=True)
class HubFile:
    repo: str
    name: str

    def __str__(self) -> str:
        return f"{self.repo}/{self.name}"

    def cached(self) -> Path | None:
        """From any revision: fetching another file of the repo moves `main` on, and leaves this one behind."""
        if isinstance(path := huggingface_hub.try_to_load_from_cache(self.repo, self.name), str):
            return Path(path)
        snapshots = Path(constants.HF_HUB_CACHE, f"models--{self.repo.replace('/', '--')}", "snapshots")
        copies = [snapshot / self.name for snapshot in snapshots.glob("*") if (snapshot / self.name).is_file()]
        return max(copies, key=lambda copy: copy.stat().st_mtime, default=None)

    def exists(self) -> bool:
        if self.cached():
            return True
        with _reaching(self):
            try:
                huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(self.repo, self.name))
            except errors.EntryNotFoundError:
                return False
        return True

    def partial_bytes(self) -> int:
        return 0

    def header(self) -> dict[str, Any]:
        """A safetensors file's header, without the rest of it."""
        with _reaching(self):
            parsed = huggingface_hub.parse_safetensors_file_metadata(self.repo, self.name)
        return {"__metadata__": parsed.metadata} | {name: vars(info) for name, info in parsed.tensors.items()}

    def download(self, advance: Callable[[float], None] = lambda _: None) -> Path:
        class Relay(tqdm):
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                super().__init__(*args, **{**kwargs, "disable": True})  # type: ignore[no-untyped-call]
                advance(kwargs.get("initial", 0))

            def update(self, n: float | None = 1) -> None:
                advance(n or 0)

            # Without these two, a Xet download makes a second bar, and every byte counts twice.
            def update_transfer(self, n: float | None = 1) -> None:
                pass

            def set_transfer_postfix_str(self, *args: Any, **kwargs: Any) -> None:
                pass

        with _reaching(self):
            return self.cached() or Path(huggingface_hub.hf_hub_download(self.repo, self.name, tqdm_class=Relay))


def only_checkpoint(repo: str) -> HubFile:
    with _reaching(repo):
        names = [name for name in huggingface_hub.list_repo_files(repo) if name.endswith(".safetensors")]
    if len(names) != 1:
        raise InputError(f"{repo} has {len(names)} safetensors files. Name one, as in '{repo}/FILE.safetensors'.")
    return HubFile(repo, names[0])


def download_notice(files: Sequence[tuple[HubFile, int]]) -> str:
    """What the files, with their sizes, will take, and on what terms. Refuses if the disk is too full."""
    total, cache = sum(size for _, size in files), Path(constants.HF_HUB_CACHE)
    free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
    if total > free:
        raise LtxchainError(
            f"The download needs {total / 1e9:.1f} GB, and {cache} has {free / 1e9:.1f} GB free. "
            "Make room, set HF_HOME to a larger disk, or try the model 'demo'."
        )
    terms = "; ".join(f"{repo} ({_licence(repo)})" for repo in dict.fromkeys(file.repo for file, _ in files))
    return f"Downloading {total / 1e9:.1f} GB to {cache}, under the weights' own licences: {terms}."


def _licence(repo: str) -> str:
    if "gemma" in repo.lower():
        return "Gemma Terms of Use"
    return "LTX-2 Community License" if repo.startswith("Lightricks/LTX-2") else "see its page on huggingface.co"


@contextmanager
def _reaching(what: object) -> Iterator[None]:
    try:
        yield
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError) as error:
        raise InputError(
            f"{str(what)!r} is neither on this machine nor open to you on the Hugging Face hub. Check the name, "
            "or run `hf auth login` if its repo is private or gated."
        ) from error
    except Exception as error:  # the hub's client raises its transport's errors as they are
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise LtxchainError(
            f"{what} is not on this machine, and the Hugging Face hub did not give it: {cause}. Check the connection, "
            "give a local path, or try the model 'demo'."
        ) from error
