"""The files that a script names. Every path is read here, and each distinct file is opened once."""

import os
import re
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.media import objects
from ltxchain.media.files import check_file
from ltxchain.media.footage import check_footage
from ltxchain.media.images import check_image
from ltxchain.media.reference import reference_frames
from ltxchain.media.sound import check_sound, sound_seconds
from ltxchain.media.timed_text import read_cues
from ltxchain.media.titles import check_font, check_title
from ltxchain.media.voices import check_voice
from ltxchain.script import values
from ltxchain.script.schema import FileKind, Key
from ltxchain.script.weight_names import could_be_on_the_hub, is_surely_a_file

Locate = Callable[[str], Path]

_MOST_IN_A_LIST = 16
_PROBES: dict[FileKind, Callable[[Path], object]] = {
    "image": check_image,
    "footage": check_footage,
    "sound": check_sound,
    "voice": check_voice,
    "font": check_font,
    "subtitles": read_cues,
    "lora": check_file,
}


class Files:
    """Paths count from a folder, or a function says where each file is, given its name as the script has it.

    With neither, only their spelling is checked, and no file is opened.
    """

    def __init__(self, home: Path | Locate | None) -> None:
        self._home = home
        self._problems: dict[tuple[FileKind, Path], str | None] = {}
        self._lengths: dict[Path, Fraction] = {}
        self._frames: dict[Path, int] = {}

    @property
    def are_opened(self) -> bool:
        return self._home is not None

    def read(self, key: Key, value: object) -> object:
        """The value of any key, with the files in it found and checked."""
        if key.name == "model":
            return self._model(key.read(value))
        if key.file is None:
            return key.read(value)
        if key.file == "lora":
            loras = key.read(value)
            return tuple(self._lora(key, *lora) for lora in loras) if key.is_list else self._lora(key, *loras)
        if not key.is_list:
            return self._media(key.file, value)
        entries = value if isinstance(value, list | tuple) else [value]
        if len(entries) > _MOST_IN_A_LIST:
            raise InputError(f"names {len(entries):,} files, and the limit is {_MOST_IN_A_LIST}; keep the best")
        return tuple(self._media(key.file, entry) for entry in entries)

    def seconds(self, sound: Path) -> Fraction | None:
        """Reading stops soon after the longest that a track can be."""
        if self.are_opened and sound not in self._lengths:
            self._lengths[sound] = sound_seconds(sound, limit=values.MOST_SECONDS)
        return self._lengths.get(sound)

    def frames(self, footage: Path, fps: Fraction) -> int | None:
        if self.are_opened and footage not in self._frames:
            self._frames[footage] = reference_frames(footage, fps)
        return self._frames.get(footage)

    def check_title(self, text: str, font: Path | None) -> None:
        if self.are_opened:
            check_title(text, font)

    def _media(self, kind: FileKind, value: object) -> Path:
        if self._home is None:
            return values.file_name(value)
        if callable(self._home):
            return self._probed(kind, self._home(values.file_text(value)), value)
        if kind == "image" and objects.is_image_object(value):
            value = objects.image_file(value)
        elif kind in ("sound", "voice") and objects.is_sound_object(value):
            value = objects.sound_file(value)
        return self._probed(kind, values.path(value, self._home), value)

    def _model(self, name: str) -> str:
        if not isinstance(self._home, Path):
            return name
        path = values.path(name, self._home)
        is_file = is_surely_a_file(name) or ("/" in name and os.path.isfile(path))  # noqa: PTH113
        return str(path) if is_file else name

    def _lora(self, key: Key, name: str, strength: float) -> tuple[str, float]:
        """A flag may take the place of the film's own LoRAs, so whether those exist is left to the loader."""
        if isinstance(self._home, Path):
            path = values.path(name, self._home)
            if could_be_on_the_hub(name) and not os.path.isfile(path):  # noqa: PTH113
                return name, strength
            if key.table == "track":
                return str(path), strength
        return str(self._media("lora", name)), strength

    def _probed(self, kind: FileKind, path: Path, given: object) -> Path:
        if (kind, path) not in self._problems:
            self._problems[kind, path] = _problem(kind, path, given)
        if problem := self._problems[kind, path]:
            raise InputError(problem)
        return path


def _problem(kind: FileKind, path: Path, given: object) -> str | None:
    try:
        _PROBES[kind](path)
    except InputError as error:
        # "C:\temp\new.png" is valid TOML, JSON and Python, and holds a tab and a line break.
        if isinstance(given, str) and re.search("[\a\b\t\n\v\f\r]", given) and not os.path.lexists(path):
            return f"{quote(given)} does not exist, as a backslash starts an escape; write paths with / in place of \\"
        return str(error)
    return None
