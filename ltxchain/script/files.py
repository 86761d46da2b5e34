"""The media files that a script names. Each distinct one is opened once."""

import os
import re
from fractions import Fraction
from pathlib import Path

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media import objects
from ltxchain.media.footage import check_footage
from ltxchain.media.images import check_image
from ltxchain.media.sound import check_sound, sound_seconds
from ltxchain.script import values
from ltxchain.script.schema import FileKind

_PROBES = {"image": check_image, "footage": check_footage, "sound": check_sound}


class Files:
    """Paths count from `folder`. With no folder, only their spelling is checked, and no file is opened."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._problems: dict[tuple[FileKind, Path], str | None] = {}
        self._lengths: dict[Path, Fraction] = {}

    def read(self, kind: FileKind, value: object) -> Path:
        if self._folder is None:
            return values.file_name(value)
        if kind == "image" and objects.is_image_object(value):
            value = objects.image_file(value)
        elif kind == "sound" and objects.is_sound_object(value):
            value = objects.sound_file(value)
        path = values.path(value, self._folder)
        if (kind, path) not in self._problems:
            self._problems[kind, path] = _problem(kind, path, value)
        if problem := self._problems[kind, path]:
            raise InputError(problem)
        return path

    def seconds(self, sound: Path) -> Fraction | None:
        """Reading stops soon after the longest that a track can be."""
        if self._folder is not None and sound not in self._lengths:
            self._lengths[sound] = sound_seconds(sound, limit=values.MOST_SECONDS)
        return self._lengths.get(sound)


def _problem(kind: FileKind, path: Path, given: object) -> str | None:
    try:
        _PROBES[kind](path)
    except InputError as error:
        # "C:\temp\new.png" is valid TOML, JSON and Python, and holds a tab and a line break.
        if isinstance(given, str) and re.search("[\a\b\t\n\v\f\r]", given) and not os.path.lexists(path):
            return f"{quote(given)} does not exist, as a backslash starts an escape; write paths with / in place of \\"
        return str(error)
    return None
