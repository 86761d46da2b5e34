"""The folder beside a script in which the studio keeps what the script cannot hold. All of it may be deleted."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ltxchain.base.errors import InputError, warn
from ltxchain.base.files import replacing
from ltxchain.base.quoting import quote
from ltxchain.media.files import explaining_failure, reason

_IGNORED = "# ltxchain's studio keeps its films and its history here.\n*\n"


@dataclass(frozen=True)
class Folder:
    script: Path

    @property
    def path(self) -> Path:
        return self.script.with_suffix(".studio")

    @property
    def history(self) -> Path:
        return self.path / "history"

    @property
    def films(self) -> Path:
        """Films, previews and takes, by their hashes."""
        return self.path / "films"

    @property
    def server(self) -> Path:
        """The root of the studio's own server."""
        return self.path / "server"

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Make the folders, and keep other studios out."""
        mark = self.path / ".gitignore"
        lock = FileLock(self.path / "studio.lock", timeout=0, thread_local=False)
        try:
            self.path.mkdir(0o700, exist_ok=True)
            if not mark.exists():
                if any(self.path.iterdir()):
                    raise InputError(f"{quote(self.path)} holds files that the studio did not write. Rename it.")
                mark.write_text(_IGNORED)
            lock.acquire()
            self.history.mkdir(exist_ok=True)
            self.films.mkdir(exist_ok=True)
        except Timeout:
            raise InputError(f"{quote(self.script)} is open in another studio. Use that one, or stop it.") from None
        except OSError as error:
            raise InputError(f"{quote(self.path)} cannot be made ({reason(error)}). Check its folder.") from None
        try:
            yield
        finally:
            lock.release()


def load(path: Path) -> Any:
    """None if nothing has been saved there."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        warn(f"{quote(path)} cannot be read ({reason(error)}), so the studio goes on without it.")
        return None


def save(path: Path, data: object) -> None:
    with explaining_failure(path), replacing(path) as partial:
        partial.write_text(json.dumps(data))
