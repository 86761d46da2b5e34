"""The content of a track's media files, which must not change between being hashed and being used."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Literal

from ltxchain.base.errors import InputError
from ltxchain.base.files import Stamp, sha256_of, stamp_of
from ltxchain.base.quoting import quote
from ltxchain.media.corrections import corrections
from ltxchain.work.keys import Content

Kind = Literal["image", "footage", "sound"]


class MediaFiles:
    def __init__(self) -> None:
        self._hashes: dict[Path, tuple[str, Stamp]] = {}
        self._contents: dict[tuple[Path, Kind], Content] = {}

    def hash(self, path: Path) -> str:
        """As it was when first asked for."""
        with self.unchanged(path):
            return self._hashes[path][0]

    def expect(self, hashes: dict[Path, str]) -> None:
        """Take these from another process. Each is compared with its file when that is used."""
        self._hashes = {path: (sha256, ()) for path, sha256 in hashes.items()}

    def content(self, path: Path, kind: Kind, seconds: Fraction | None = None) -> Content:
        """As it was when first asked for. `seconds` is how much of it the track uses."""
        if (path, kind) not in self._contents:
            with self.unchanged(path):
                self._contents[path, kind] = Content(self._hashes[path][0], corrections(path, kind, seconds))
        return self._contents[path, kind]

    @contextmanager
    def unchanged(self, path: Path) -> Iterator[None]:
        """Whatever is read inside is the content that was hashed, or else this raises."""
        before = _stamp(path)
        if path not in self._hashes or self._hashes[path][1] != before:
            sha256 = _hash(path)
            if self._hashes.get(path, (sha256,))[0] != sha256:
                raise _changed(path)
            self._hashes[path] = sha256, before
        try:
            yield
        except InputError:  # half a file cannot be read
            if _stamp(path) == before:
                raise
        if _stamp(path) != before:
            raise _changed(path)


def _stamp(path: Path) -> Stamp:
    with _reading(path):
        return stamp_of(path)


def _hash(path: Path) -> str:
    with _reading(path):
        return sha256_of(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{quote(path)} can no longer be read: {error.strerror}. Put it back.") from error


def _changed(path: Path) -> InputError:
    return InputError(
        f"{quote(path)} changed during the render. Finished chunks are kept: run the same command again to use the new "
        "file, or first put the old one back."
    )
