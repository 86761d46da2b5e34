"""Files on the Hugging Face hub. A file in its cache is used without going online.

huggingface_hub describes each file, fetches the small ones, and keeps the cache. A large file's bytes are fetched
here, so that they can be resumed, and put where the library looks for them before it would download.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, TypeVar

import huggingface_hub
from filelock import Timeout
from huggingface_hub import constants, errors, file_download
from huggingface_hub.utils import WeakFileLock, silent_tqdm  # type: ignore[attr-defined]

from ltxchain.base.errors import InputError, LtxchainError, warn
from ltxchain.checkpoint.sources import hub_bytes
from ltxchain.checkpoint.sources.hub_errors import is_missing_file, not_found, not_the_hub, patiently

T = TypeVar("T")

# Where a file is looked for once it is gone from `main`, as has happened to one of Lightricks'.
KNOWN_COMMITS = {
    "Lightricks/LTX-2.3": ("5948be4ced3a4493d1f836df64378ff136ddb770", "76730e634e70a28f4e8d51f5e29c08e40e2d8e74"),
    "Lightricks/LTX-2.3-fp8": ("1d756cd27fa11c0896c4dfee093cd1bf36c7f7a1",),
    "Lightricks/gemma-3-12b-it-qat-q4_0-unquantized": ("d62fe4f1995ade703b49a0f3c0d0f161237ef437",),
}
LARGEST_HEADER = 100_000_000  # bytes, as safetensors allows
SILENT_WAIT_SECONDS = 1.0  # for another process's download, before the user is told of it
_SHA256 = re.compile("[0-9a-f]{64}")  # a large file's ETag is the hash of its content
_PLAIN_NAME = re.compile(r"[\w-]+", re.ASCII)
_MODEL_SUFFIXES = ".safetensors", ".gguf", ".json"


class _Version(NamedTuple):
    """A file as one revision has it."""

    revision: str
    address: str
    commit: str
    etag: str
    size: int | None  # the hub does not state a small file's


@dataclass(frozen=True)
class HubFile:
    repo: str
    name: str

    def __str__(self) -> str:
        return f"{self.repo}/{self.name}"

    @property
    def download_command(self) -> str:
        return f"hf download {self.repo} {self.name}"

    def cached(self) -> Path | None:
        """From any revision: when another program fetches a file of the repo, `main` may leave this one behind."""
        if not self._stays_in_repo:
            return None
        copies = (snapshot / self.name for snapshot in self._snapshots.glob("*"))
        return self._cached_in_main() or max(filter(Path.is_file, copies), key=_modified, default=None)

    def partial_bytes(self) -> int:
        """What an interrupted download has left for the next one."""
        with suppress(FileNotFoundError):  # another process has just finished it
            return max((path.stat().st_size for path in self._partials()), default=0)
        return 0

    def exists(self) -> bool:
        return bool(self.cached() or patiently(self, self.repo, self._latest_version))

    def header(self) -> dict[str, Any]:
        """A safetensors file's header, without the rest of it."""
        if self.name.endswith(".gguf"):
            raise InputError(
                f"{str(self)!r} is a GGUF file, which must be on this machine first. "
                f"Run `{self.download_command}`, and then the same command again."
            )
        return self._ask(_read_header)[0]

    def tensor_bytes(self, name: str) -> bytes:
        """One small tensor, without the rest of the file."""

        def read(version: _Version) -> bytes:
            header, data_start = _read_header(version)
            start, stop = header[name]["data_offsets"]
            return hub_bytes.read(version.address, range(data_start + start, data_start + stop))

        return self._ask(read)

    def download(self, advance: Callable[[float], None] = lambda _: None) -> Path:
        """`advance` is told of each further byte of a large file."""
        return self.cached() or self._ask(partial(self._fetch, advance), self.partial_bytes)

    @property
    def _stays_in_repo(self) -> bool:
        """A repo's index names its shards, and could name any path."""
        path = PureWindowsPath(self.name)  # which splits at both kinds of slash
        return not path.root and not any(part == ".." or PureWindowsPath(part).drive for part in path.parts)

    @property
    def _folder(self) -> Path:
        return Path(constants.HF_HUB_CACHE, file_download.repo_folder_name(repo_id=self.repo, repo_type="model"))

    @property
    def _snapshots(self) -> Path:
        return self._folder / "snapshots"

    @property
    def _partial_suffix(self) -> str:
        """In the form that huggingface_hub gives its own, but the same in every run."""
        return f".{hashlib.sha256(self.name.encode()).hexdigest()[:8]}.incomplete"

    def _partials(self) -> list[Path]:
        return list((self._folder / "blobs").glob(f"*{self._partial_suffix}"))

    def _cached_in_main(self) -> Path | None:
        path = huggingface_hub.try_to_load_from_cache(self.repo, self.name)
        return Path(path) if isinstance(path, str) else None

    def _ask(self, request: Callable[[_Version], T], received: Callable[[], int] = lambda: 0) -> T:
        """Each try starts by asking the hub where the file is."""

        def attempt() -> T:
            if version := self._latest_version():
                return request(version)
            raise not_found(str(self))

        return patiently(self, self.repo, attempt, received)

    def _latest_version(self) -> _Version | None:
        if not self._stays_in_repo:
            return None
        for revision in ("main", *KNOWN_COMMITS.get(self.repo, ())):
            if version := self._version_at(revision):
                if revision != "main":
                    warn(f"{self} is no longer in the repo's main branch, so it is taken from commit {revision[:7]}.")
                return version
        return None

    def _version_at(self, revision: str) -> _Version | None:
        address = huggingface_hub.hf_hub_url(self.repo, self.name, revision=revision)
        try:
            described = huggingface_hub.get_hf_file_metadata(address)
        except errors.HfHubHTTPError as error:
            if is_missing_file(error):
                return None
            raise
        commit, etag = described.commit_hash or "", described.etag or ""
        if not (_PLAIN_NAME.fullmatch(commit) and _PLAIN_NAME.fullmatch(etag)):  # both become names in the cache
            raise not_the_hub()
        return _Version(revision, address, commit, etag, described.size)

    def _fetch(self, advance: Callable[[float], None], version: _Version) -> Path:
        if version.size is not None and _SHA256.fullmatch(version.etag):
            with self._lock(version.etag):
                self._fetch_large(version, version.size, advance)
        path = self._through_library(version)
        if version.revision == "main":
            for other in self._left_behind():
                other._follow_main()
        return path

    def _through_library(self, version: _Version) -> Path:
        """It fetches the bytes only if the cache lacks them, and records the file under its revision."""
        no_bar: Any = silent_tqdm
        return Path(huggingface_hub.hf_hub_download(self.repo, self.name, revision=version.revision, tqdm_class=no_bar))

    @contextmanager
    def _lock(self, etag: str) -> Iterator[None]:
        """The one that the library takes, so that `hf download` waits for us and we for it."""
        path = self._folder.parent / ".locks" / self._folder.name / f"{etag}.lock"
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                held.enter_context(WeakFileLock(path, timeout=SILENT_WAIT_SECONDS))
            except Timeout:
                warn(f"Another process is downloading {self}. Waiting for it to finish or to be stopped.")
                held.enter_context(WeakFileLock(path))
            yield

    def _fetch_large(self, version: _Version, size: int, advance: Callable[[float], None]) -> None:
        blob = self._folder / "blobs" / version.etag
        entry = self._snapshots / version.commit / self.name
        if blob.exists() or entry.exists():
            return
        unfinished = blob.with_name(blob.name + self._partial_suffix)
        for of_older_version in set(self._partials()) - {unfinished}:
            of_older_version.unlink(missing_ok=True)
        blob.parent.mkdir(parents=True, exist_ok=True)
        if hub_bytes.finish(version.address, unfinished, size, advance) != version.etag:
            unfinished.unlink()
            raise LtxchainError(f"The download of {self} was damaged, and has been deleted. Run the command again.")
        # Without symbolic links, as on Windows, the library would copy a blob and so take twice the disk.
        place = blob if file_download.are_symlinks_supported(self._folder) else entry
        place.parent.mkdir(parents=True, exist_ok=True)
        unfinished.replace(place)

    def _left_behind(self) -> list["HubFile"]:
        """The repo's model files that are cached only under earlier commits, which `hf cache prune` deletes."""
        names = {
            path.relative_to(snapshot).as_posix()
            for snapshot in self._snapshots.glob("*")
            for path in snapshot.rglob("*")
            if path.suffix in _MODEL_SUFFIXES
        }
        files = [HubFile(self.repo, name) for name in sorted(names)]
        return [file for file in files if file.cached() and not file._cached_in_main()]

    def _follow_main(self) -> None:
        """Records the cached file under `main` if it is unchanged there, and otherwise warns. It fetches no bytes."""
        copy = self.cached()
        # Only a link's target gives the hash of its content.
        if copy and copy.is_symlink() and (version := self._version_at("main")):
            if copy.readlink().name == version.etag:
                self._through_library(version)
            else:
                warn(f"The hub has a newer {self} than this machine. To replace it, run `{self.download_command}`.")


def only_checkpoint(repo: str) -> HubFile:
    listed = patiently(repo, repo, partial(huggingface_hub.list_repo_files, repo))
    names = [name for name in listed if name.endswith(".safetensors")]
    if len(names) != 1:
        raise InputError(f"{repo} has {len(names)} safetensors files. Name one, as in '{repo}/FILE.safetensors'.")
    return HubFile(repo, names[0])


def _read_header(version: _Version) -> tuple[dict[str, Any], int]:
    """With the offset of the first tensor."""
    length = int.from_bytes(hub_bytes.read(version.address, range(8)), "little")
    if not 0 < length < LARGEST_HEADER:
        raise ValueError("no header")
    return dict(json.loads(hub_bytes.read(version.address, range(8, 8 + length)))), 8 + length


def _modified(path: Path) -> float:
    return path.stat().st_mtime
