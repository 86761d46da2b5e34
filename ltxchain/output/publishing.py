"""Giving a finished file its name in one of the user's folders."""

from collections.abc import Callable
from pathlib import Path

from ltxchain.base.errors import warn
from ltxchain.base.files import FileHeldError, replacing
from ltxchain.media.files import explaining_failure
from ltxchain.work.ledger import Ledger, Role


def publish(path: Path, write: Callable[[Path], object], work: Path, entry: tuple[Ledger, Role] | None = None) -> Path:
    """`write` fills the file that it is given. `entry` says where that is entered, unless the user named it.

    If another program holds the old file, this warns. It gives the path that has the new one, or for a preview, which
    is not worth a second file, the old one.
    """
    try:
        with (
            explaining_failure(path),
            replacing(path, work, keep_if_held=not entry or entry[1] != "preview") as partial,
        ):
            write(partial)
            if entry:
                entry[0].claim(path, entry[1], partial)
    except FileHeldError as held:
        warn(str(held))
        return held.kept or path
    return path
