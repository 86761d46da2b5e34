"""R's arguments as tracks. Mistakes are blamed on the argument as R knows it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ltxchain.errors import InputError
from ltxchain.rbridge.from_r import Rows
from ltxchain.track.tables import KEYS
from ltxchain.track.track import Track

_TABLES = ("shots", "keyframes", "retakes")
_FIRST_PLACE = re.compile(r"(?:the request has .*\n  )?(shot|keyframe|retake) \d+: ")
_TOML_TABLE = re.compile(r"a \[\[(shot|keyframe)\]\]")
_TOML_TABLES = re.compile(r"a list of tables \(.*? in TOML, with two brackets\)")


def track_of(given: object, argument: str) -> Track:
    """From a script's path, a data frame of shots, or a list of a script's keys."""
    try:
        if isinstance(given, str):
            return Track.read(given)
        if isinstance(given, Rows | dict):
            with blaming_tables(argument):
                return Track(**with_tables(given)) if isinstance(given, dict) else Track(shots=given)
    except InputError as error:
        raise InputError(str(error), argument) from None
    raise InputError(f"{argument} must be one script's path, a data frame of shots, or a named list", argument)


def track_of_shots(shots: Rows, fields: dict[str, Any], argument: str) -> Track:
    """From a data frame, with the settings of the whole track beside it."""
    for name in fields:
        if name in (*KEYS["shot"], "shots", "connector_embeds"):
            remedy = "make it a column" if name in KEYS["shot"] else "leave one out"
            raise InputError(f"{name} cannot be given beside a data frame of shots; {remedy}", name)
    if not shots:
        raise InputError(f"{argument} has no rows; give one for each shot", argument)
    with blaming_tables(argument):
        return Track(shots=shots, **with_tables(fields))


def track_with(given: object, fields: dict[str, Any]) -> Track:
    """From the argument `track`, and the settings beside it, which only a data frame lacks."""
    if isinstance(given, Rows):
        return track_of_shots(given, fields, "track")
    track = track_of(given, "track")
    if name := next(iter(fields), None):
        raise InputError(f"{name} is not an argument beside a script or a list; put a track's settings in that", name)
    return track


def with_tables(fields: dict[str, Any]) -> dict[str, Any]:
    """A lone named list, such as list(at = 2, image = "a.png"), is a table of one row."""
    return {name: [value] if name in _TABLES and isinstance(value, dict) else value for name, value in fields.items()}


@contextmanager
def blaming_tables(shots: str) -> Iterator[None]:
    """Speak of data frames, not TOML, and blame `keyframes`, not `at`. `shots` is the argument that holds those."""
    try:
        yield
    except InputError as error:
        if place := _FIRST_PLACE.match(str(error)):
            error.argument = shots if place[1] == "shot" else f"{place[1]}s"
        error.args = (_TOML_TABLE.sub(r"a row of \1s", _TOML_TABLES.sub("a data frame", str(error))),)
        raise
