"""Shots by name and by number: in flags, in the names of files and in messages."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.script import values
from ltxchain.script.names import folded, no_such_name
from ltxchain.track.track import Track

_STEM_CHARACTERS = 40  # At 4 bytes each, that leaves room for a suffix within a file name's 255.
_WINDOWS_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\w", re.IGNORECASE)


def describe_shot(track: Track, index: int) -> str:
    name = track.shots[index].name
    return f"shot {index + 1} ({quote(name)})" if name else f"shot {index + 1}"


def file_stems(track: Track) -> list[str]:
    """For each shot, a name that is safe in any file system and shell, and that no other shot has."""
    stems = []
    taken = set()
    for number, shot in enumerate(track.shots, 1):
        letters = unicodedata.normalize("NFC", shot.name or "")[:_STEM_CHARACTERS]
        # Marks are part of a word in scripts such as Devanagari.
        kept = "".join(c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in letters)
        stem = "-".join(kept.split()) or f"shot-{number}"
        while folded(stem) in taken or _WINDOWS_DEVICES.fullmatch(stem):
            stem = f"{stem}-{number}"
        taken.add(folded(stem))
        stems.append(stem)
    return stems


def numbered_stems(track: Track) -> list[str]:
    """The same, with numbers that sort in the film's order."""
    digits = max(3, len(str(len(track.shots))))
    return [f"{number:0{digits}}-{stem}" for number, stem in enumerate(file_stems(track), 1)]


def select_shots(track: Track, spec: object, argument: str = "shots") -> list[int]:
    """The indexes, from 0 and in order, of shots chosen by numbers from 1, ranges and names, as in "1,3-4,chorus".

    "all" is every shot, unless one has that name.
    """
    entries = spec if isinstance(spec, Iterable) and not isinstance(spec, str | bytes) else [spec]
    chooser = _Chooser(track)
    try:
        chosen = {index for entry in entries for index in chooser.indexes(entry)}
    except InputError as error:
        raise InputError(f"{argument}: " + str(error), argument, suggestion=error.suggestion) from None
    if not chosen:
        raise InputError(f"{argument} names no shot; give numbers, ranges or names, such as '1,3-4,chorus'", argument)
    return sorted(chosen)


class _Chooser:
    def __init__(self, track: Track) -> None:
        self._shots = track.shots
        self._by_name = {folded(shot.name): index for index, shot in enumerate(track.shots) if shot.name}

    def indexes(self, entry: object) -> Iterator[int]:
        if isinstance(entry, range):
            yield from map(self._one, entry)
        elif not isinstance(entry, str) or folded(entry.strip()) in self._by_name:
            yield self._one(entry)
        elif folded(entry.strip()) == "all":
            yield from range(len(self._shots))
        elif "," in entry:
            for part in entry.split(","):
                yield from self.indexes(part)
        elif ends := self._ends(entry.strip()):
            first, last = map(self._one, ends)
            if last < first:
                raise InputError(f"the range {quote(entry)} runs backwards; put the earlier shot first")
            yield from range(first, last + 1)
        elif entry.strip():
            yield self._one(entry)

    def _ends(self, text: str) -> tuple[str, str] | None:
        """A name may hold a dash too, so a range is split where both sides are shots."""
        for dash in re.finditer("[-\N{EN DASH}:]", text[:250]):
            ends = text[: dash.start()].strip(), text[dash.end() :].strip()
            if all(end.isdecimal() or folded(end) in self._by_name for end in ends):
                return ends
        return None

    def _one(self, entry: object) -> int:
        try:
            shot = values.shot(entry)
        except InputError as error:
            raise InputError("each " + str(error)) from None
        if isinstance(shot, int):
            if shot > len(self._shots):
                raise InputError(f"there is no shot {shot}; they count from 1 to {len(self._shots)}")
            return shot - 1
        if folded(shot) not in self._by_name:
            problem, meant = no_such_name(shot, [other.name for other in self._shots if other.name])
            raise InputError(problem, suggestion=meant)
        return self._by_name[folded(shot)]
