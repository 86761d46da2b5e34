"""Which film is which. A film is known by its script, or without one by its output, and never by being the latest."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ltxchain.base.quoting import quote
from ltxchain.track.track import Track


@dataclass(frozen=True)
class Film:
    script: Path | None
    output: Path | None  # None where the user named none
    content: str  # a digest of the whole track
    prompts: frozenset[str]  # their digests, by which an edited film that has no name is recognised
    is_asking: bool  # It means a film that is there already, as a plan does, and is not one of its own.

    @classmethod
    def of(cls, track: Track, output: Path | None, is_asking: bool = False) -> "Film":
        is_trial = len(track.shots) == 1 and not is_asking
        prompts = () if is_trial else (digest(shot.caption) for shot in track.shots)
        return cls(track.script, output, digest(track.to_dict()), frozenset(prompts), is_asking)


@dataclass(frozen=True)
class KnownFilm:
    """A film as one folder knows it. A path is noted both from that folder and whole, so that either may move."""

    id: str
    script: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    content: str = ""
    prompts: list[str] = field(default_factory=list)
    script_name: str | None = None  # all that format 2 noted of it, which is "" for a film with no script
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def description(self) -> str:
        names = self.script or self.outputs
        return f"the film {quote(Path(Path(names[0]).name))}" if names else "another film"


def recognise(film: Film, known: Sequence[KnownFilm], folder: Path) -> list[KnownFilm]:
    """Those that the surest sign points to. With more than one, it is not known which is meant."""
    script, output = set(_marks(film.script, folder)), set(_marks(film.output, folder))

    def has_no_script(other: KnownFilm) -> bool:
        """It never had one, or that has been renamed."""
        return not other.script or not os.path.exists(folder / other.script[0])  # noqa: PTH110

    def may_be_edited(other: KnownFilm) -> bool:
        """Where neither has a name, only a shared prompt tells that one is an edit of the other."""
        is_unnamed = not script and not output and (film.is_asking or not other.outputs)
        return (
            (is_unnamed or other.script_name == "") and not other.script and not film.prompts.isdisjoint(other.prompts)
        )

    signs: list[Callable[[KnownFilm], bool]] = [
        lambda other: not script.isdisjoint(other.script),
        lambda other: not output.isdisjoint(other.outputs) and has_no_script(other),
        lambda other: other.content == film.content and has_no_script(other),
        lambda other: film.script is not None and other.script_name == film.script.name,
        may_be_edited,
    ]
    return next((found for sign in signs if (found := list(filter(sign, known)))), [])


def as_known(film: Film, earlier: KnownFilm | None, folder: Path) -> KnownFilm:
    """What the folder is to know of the film from now on."""
    if earlier and film.is_asking:
        return earlier
    script, output = _marks(film.script, folder), _marks(film.output, folder)
    # Processes that share a render work this out alike.
    known = earlier or KnownFilm(digest([script[:1], output[:1], film.content]))
    outputs = list(dict.fromkeys([*known.outputs, *output]))
    prompts = [] if script else sorted(film.prompts)
    return replace(known, script=script, outputs=outputs, content=film.content, prompts=prompts, script_name=None)


def digest(value: object) -> str:
    """Folders of clips are handed to others, so they hold these in place of prompts and whole paths."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _marks(path: Path | None, folder: Path) -> list[str]:
    if path is None:
        return []
    whole = os.path.realpath(path)
    with suppress(ValueError):  # Windows has no path from one drive to another.
        return [Path(os.path.relpath(whole, os.path.realpath(folder))).as_posix(), digest(whole)]
    return [whole]
