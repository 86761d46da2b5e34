"""One rule for every folder that ltxchain writes into, for work, clips, previews and takes alike.

A file is replaced or removed only if ltxchain wrote it, for this film, and it is unchanged since. The folder's ledger
says so. It has a line of JSON for each film and each file, and grows by appending, so that a kill loses at most one
line and several processes can write to it. A file whose line is lost counts as someone else's.
"""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ltxchain.base.errors import InputError
from ltxchain.base.files import remembered_sha256_of, replacing, sha256_of
from ltxchain.base.quoting import quote
from ltxchain.work.films import Film, KnownFilm, as_known, recognise

LEDGER = ".ltxchain-files"
Role = Literal["work", "clip", "preview", "take"]

_SPARE_LINES = 50  # outdated ones, beyond as many as are current, before the ledger is written anew


class _Claim(NamedTuple):
    role: str
    hashes: list[str]  # The file is unchanged if it has one of these.


class Ledger:
    """One film's view of a folder, as that was when it was opened. Opening it writes nothing."""

    def __init__(self, folder: Path, film: Film, earlier_films: Sequence[KnownFilm] = ()) -> None:
        """`earlier_films` are those that a release with no ledger recorded there."""
        self.folder = folder
        self._films = {known.id: known for known in earlier_films}
        self._claims: dict[str, dict[str, _Claim]] = {}  # by the file's name, and then by the film
        self._lines = 0
        self._unwritten = [{"film": asdict(known)} for known in earlier_films]
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in (folder / LEDGER).read_bytes().splitlines():
                with suppress(ValueError, RecursionError):
                    self._take_in(json.loads(line))
        self.candidates = recognise(film, list(self._films.values()), folder)
        self._film = as_known(film, self.candidates[0] if len(self.candidates) == 1 else None, folder)

    @property
    def notes(self) -> dict[str, Any]:
        """What `remember` was told of this film. They come from a file, so their reader checks them."""
        return self._film.notes

    @property
    def other_films(self) -> list[KnownFilm]:
        return [known for known in self._films.values() if known.id != self._film.id]

    @property
    def lists_any_file(self) -> bool:
        return any((self.folder / name).exists() for name, claims in self._claims.items() if claims)

    def files(self, role: Role, of_any_film: bool = False) -> set[Path]:
        return {
            self.folder / name
            for name, claims in self._claims.items()
            for film, claim in claims.items()
            if claim.role == role and (of_any_film or film == self._film.id)
        }

    def is_listed(self, path: Path) -> bool:
        return bool(self._claims.get(path.name))

    def obstacle(self, path: Path, role: Role) -> str | None:
        """Why the file may not be written, as the rest of a sentence. None if it may."""
        claims = self._claims.get(path.name, {})
        own = claims.get(self._film.id)
        if not os.path.lexists(path):
            return None
        if own is None:
            others = [self._films[film].description for film in claims if film in self._films]
            return f"belongs to {others[0]}" if others else "is not known to be ltxchain's"
        if own.role != role:
            return f"is a {own.role} of this film"
        return None if _hash(path) in own.hashes else "has been changed since ltxchain wrote it"

    def refuse_obstacles(self, paths: Iterable[Path], role: Role, argument: str) -> None:
        found = [f"{quote(path)} {problem}" for path in paths if (problem := self.obstacle(path, role))]
        if found:
            more = f", and {len(found) - 1:,} more file(s) are in the way" if len(found) > 1 else ""
            raise InputError(
                f"{argument}: {found[0]}{more}. Move what is in the way, or name another folder.", argument
            )

    def adopt(self, path: Path, role: Role) -> None:
        """Take a file that is there for this film's own. It is written down by the next `remember`."""
        if sha256 := _hash(path):
            line = self._claim_line(path.name, role, [sha256])
            self._take_in(line)
            self._unwritten.append(line)

    def remember(self, **notes: object) -> None:
        """Enter the film, which must come before its files."""
        self._film = replace(self._film, notes=self._film.notes | notes)
        is_news = self._film != self._films.get(self._film.id)
        self._append([*self._unwritten, {"film": asdict(self._film)}] if is_news else self._unwritten)
        self._unwritten = []

    def claim(self, path: Path, role: Role, content: Path) -> None:
        """Say that `content` is about to become `path`. The old file stays ours, in case it is never replaced."""
        old = [sha256] if not self.obstacle(path, role) and (sha256 := _hash(path)) else []
        line = self._claim_line(path.name, role, list(dict.fromkeys([sha256_of(content), *old])))
        if self._claims.get(path.name, {}).get(self._film.id) != (role, line["sha256"]):
            self._append([line])

    def release(self, paths: Iterable[Path]) -> int:
        """Give up these files, and remove those that no other film has. Gives the bytes that were freed."""
        freed = 0
        lines = []
        for path in paths:
            claims = self._claims.get(path.name, {})
            if own := claims.get(self._film.id):
                with suppress(OSError):  # One that a player holds is tried again next time.
                    if len(claims) == 1 and _hash(path) in own.hashes:
                        size = path.stat().st_size
                        path.unlink()
                        freed += size
                    lines.append(self._claim_line(path.name, own.role, []))
        self._append(lines)
        return freed

    def tidy(self) -> None:
        """Drop outdated lines once they are many. A line that another process has added meanwhile would be lost."""
        lines: list[dict[str, Any]] = [{"film": asdict(known)} for known in self._films.values()]
        lines += [
            {"file": name, "of": film, "role": claim.role, "sha256": claim.hashes}
            for name, claims in self._claims.items()
            for film, claim in claims.items()
        ]
        if self._lines > 2 * len(lines) + _SPARE_LINES:
            with replacing(self.folder / LEDGER) as partial:
                partial.write_bytes(_encoded(lines))
            self._lines = len(lines)

    def _claim_line(self, name: str, role: str, hashes: list[str]) -> dict[str, Any]:
        return {"file": name, "of": self._film.id, "role": role, "sha256": hashes}

    def _append(self, lines: list[dict[str, Any]]) -> None:
        if lines:
            with (self.folder / LEDGER).open("ab") as file:
                file.write(_encoded(lines))
        for line in lines:
            self._take_in(line)

    def _take_in(self, line: object) -> None:
        """A later line outdates an earlier one. Any that is not understood is passed over."""
        self._lines += 1
        match line:
            case {"file": str(name), "of": str(film), "role": str(role), "sha256": [*hashes]} if _is_base_name(name):
                claims = self._claims.setdefault(name, {})
                claims[film] = _Claim(role, hashes)
                if not hashes:
                    del claims[film]
            case {
                "film": {
                    "id": str(film),
                    "script": [*script],
                    "outputs": [*outputs],
                    "content": str(content),
                    "prompts": [*prompts],
                    "script_name": str() | None as script_name,
                    "notes": dict(notes),
                }
            } if all(isinstance(text, str) and "\0" not in text for text in (*script, *outputs, *prompts)):
                self._films[film] = KnownFilm(film, script, outputs, content, prompts, script_name, notes)


def _encoded(lines: list[dict[str, Any]]) -> bytes:
    """Each starts a line, since a kill may have left the one before it unfinished."""
    return "".join(f"\n{json.dumps(line)}" for line in lines).encode()


def _is_base_name(name: str) -> bool:
    """A ledger may come from anyone, and must not reach outside its folder."""
    return name == Path(name).name and name not in ("", "..") and "\0" not in name


def _hash(path: Path) -> str | None:
    """None for anything but a file that can be read."""
    with suppress(OSError):
        if path.is_file():
            return remembered_sha256_of(path)
    return None
