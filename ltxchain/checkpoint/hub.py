"""Files on the Hugging Face hub. A file in its cache is used without going online.

huggingface_hub throws away a file that it could not finish, so the bytes are fetched here, over its session and into
its cache.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
from filelock import FileLock
from huggingface_hub import constants, errors, file_download
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from ltxchain.checkpoint.hub_errors import CutShortError, not_found, patiently
from ltxchain.errors import InputError, LtxchainError, warn

T = TypeVar("T")

# Where a file is looked for once it is gone from `main`, as has happened to one of Lightricks'.
KNOWN_COMMITS = {
    "Lightricks/LTX-2.3": ("5948be4ced3a4493d1f836df64378ff136ddb770", "76730e634e70a28f4e8d51f5e29c08e40e2d8e74"),
    "Lightricks/LTX-2.3-fp8": ("1d756cd27fa11c0896c4dfee093cd1bf36c7f7a1",),
    "Lightricks/gemma-3-12b-it-qat-q4_0-unquantized": ("d62fe4f1995ade703b49a0f3c0d0f161237ef437",),
}
LARGEST_HEADER = 100_000_000  # bytes, as safetensors allows
_SHA256 = re.compile("[0-9a-f]{64}")  # a large file's ETag is the hash of its content
_PLAIN_NAME = re.compile(r"\w[\w.-]*")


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
        copies = [snapshot / self.name for snapshot in (self._folder / "snapshots").glob("*")]
        return max(filter(Path.is_file, copies), key=lambda copy: copy.stat().st_mtime, default=None)

    def partial_bytes(self) -> int:
        """What an interrupted download has left for the next one."""
        with suppress(FileNotFoundError):  # another process has just finished it
            return max((path.stat().st_size for path in self._partials()), default=0)
        return 0

    def exists(self) -> bool:
        look = partial(self._at_any_revision, huggingface_hub.get_hf_file_metadata)
        return bool(self.cached() or patiently(self, self.repo, look))

    def header(self) -> dict[str, Any]:
        """A safetensors file's header, without the rest of it."""
        return self._header()[0]

    def tensor_bytes(self, name: str) -> bytes:
        """One small tensor, without the rest of the file."""
        header, data_start = self._header()
        start, stop = header[name]["data_offsets"]
        return self._read(range(data_start + start, data_start + stop))

    def download(self, advance: Callable[[float], None] = lambda _: None) -> Path:
        """`advance` is told of each further byte."""
        return self.cached() or self._ask(partial(self._fetch, advance), self.partial_bytes)

    @property
    def _folder(self) -> Path:
        return Path(constants.HF_HUB_CACHE, f"models--{self.repo.replace('/', '--')}")

    @property
    def _partial_suffix(self) -> str:
        """In the form that huggingface_hub gives its own, but the same in every run."""
        return f".{hashlib.sha256(self.name.encode()).hexdigest()[:8]}.incomplete"

    def _partials(self) -> list[Path]:
        return list((self._folder / "blobs").glob(f"*{self._partial_suffix}"))

    def _ask(self, request: Callable[[str], T], received: Callable[[], int] = lambda: 0) -> T:
        """`request` of the file's address."""
        answers = patiently(self, self.repo, partial(self._at_any_revision, request), received)
        if not answers:
            raise not_found(str(self))
        return answers[0]

    def _at_any_revision(self, request: Callable[[str], T]) -> list[T]:
        """The one answer, or none if no revision has the file."""
        if ".." in self.name.replace("\\", "/").split("/") or Path(self.name).anchor:
            return []
        for revision in ("main", *KNOWN_COMMITS.get(self.repo, ())):
            try:
                answer = request(huggingface_hub.hf_hub_url(self.repo, self.name, revision=revision))
            except (errors.RemoteEntryNotFoundError, errors.RevisionNotFoundError):
                continue
            if revision != "main":
                warn(f"{self} is no longer in the repo's main branch, so it is taken from commit {revision[:7]}.")
            return [answer]
        return []

    def _header(self) -> tuple[dict[str, Any], int]:
        if self.name.endswith(".gguf"):
            raise InputError(
                f"{str(self)!r} is a GGUF file, which must be on this machine first. "
                f"Run `hf download {self.repo} {self.name}`, and then the same command again."
            )
        length = int.from_bytes(self._read(range(8)), "little")
        if not 0 < length < LARGEST_HEADER:
            raise ValueError("no header")
        return dict(json.loads(self._read(range(8, 8 + length)))), 8 + length

    def _read(self, span: range) -> bytes:
        return self._ask(lambda address: b"".join(_stream(address, span)))

    def _fetch(self, advance: Callable[[float], None], address: str) -> Path:
        described = huggingface_hub.get_hf_file_metadata(address)
        etag, commit, size = described.etag or "", described.commit_hash or "", described.size
        if not (_PLAIN_NAME.fullmatch(etag) and _PLAIN_NAME.fullmatch(commit)) or size is None:
            raise LtxchainError(
                f"{constants.ENDPOINT} does not answer as the Hugging Face hub does. Check HF_ENDPOINT."
            )
        blob, entry = self._folder / "blobs" / etag, self._folder / "snapshots" / commit / self.name
        lock = self._folder.parent / ".locks" / self._folder.name / f"{etag}.lock"  # the library's own
        for path in (blob, entry, lock):
            path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            if not (blob.exists() or entry.exists()):
                self._finish(address, blob, size, advance)
            if not entry.exists():
                if file_download.are_symlinks_supported(self._folder):
                    entry.unlink(missing_ok=True)  # a link whose blob was deleted
                    entry.symlink_to(os.path.relpath(blob, entry.parent))
                else:
                    blob.replace(entry)
        return entry

    def _finish(self, address: str, blob: Path, size: int, advance: Callable[[float], None]) -> None:
        unfinished = blob.with_name(blob.name + self._partial_suffix)
        # Parts of an older version of the file, and those that a killed `hf download` left, are of no use.
        for other in {*self._partials(), *blob.parent.glob(f"{blob.name}*.incomplete")} - {unfinished}:
            other.unlink(missing_ok=True)
        with unfinished.open("ab") as file:
            for piece in _stream(address, range(file.tell(), size), size):
                file.write(piece)
                advance(len(piece))
            file.flush()
            os.fsync(file.fileno())
        if unfinished.stat().st_size != size or (_SHA256.fullmatch(blob.name) and _sha256(unfinished) != blob.name):
            unfinished.unlink()
            raise LtxchainError(f"The download of {self} was damaged, and has been deleted. Run the command again.")
        unfinished.replace(blob)


def only_checkpoint(repo: str) -> HubFile:
    listed = patiently(repo, repo, partial(huggingface_hub.list_repo_files, repo))
    names = [name for name in listed if name.endswith(".safetensors")]
    if len(names) != 1:
        raise InputError(f"{repo} has {len(names)} safetensors files. Name one, as in '{repo}/FILE.safetensors'.")
    return HubFile(repo, names[0])


def _stream(address: str, span: range, size: int | None = None) -> Iterator[bytes]:
    """Those bytes of the file. Without its `size`, the file may end before they do."""
    if not span:
        return
    headers = build_hf_headers() | {"Accept-Encoding": "identity"}
    if span != range(size or 0):
        headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with huggingface_hub.get_session().stream("GET", address, headers=headers, timeout=timeout) as response:
        huggingface_hub.hf_raise_for_status(response)
        position = span.start if response.status_code == 206 else 0  # a mirror may send the whole file
        for piece in response.iter_bytes():
            yield piece[max(span.start - position, 0) : span.stop - position]
            position += len(piece)
            if position >= span.stop:
                return
    if size is not None:
        raise CutShortError(f"it stopped at byte {position:,} of {size:,}")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
