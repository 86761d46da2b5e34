"""A command's scripts, of which there may be several, and where each one's files go."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ltxchain.base.errors import InputError
from ltxchain.base.paths import expand_home
from ltxchain.base.quoting import quote
from ltxchain.destinations import made_folder, suffix_of
from ltxchain.media.formats import FORMATS
from ltxchain.request import as_track
from ltxchain.track.track import Track


def read_tracks(scripts: Sequence[str], overrides: Mapping[str, object]) -> list[Track]:
    """The mistakes of all are raised together."""
    tracks, mistakes = [], []
    for script in scripts:
        try:
            tracks.append(as_track(script, **overrides))
        except InputError as error:
            mistakes.append(str(error))
    if mistakes:
        raise InputError("\n".join(dict.fromkeys(mistakes)))
    return tracks


def film_paths(scripts: Sequence[str], given: str, format: str | None) -> list[Path]:
    return output_paths(scripts, *_with_format(given, format), "output")


def planned_paths(scripts: Sequence[str], given: str, format: str | None) -> Sequence[Path | None]:
    """Those of a render, but no folder is made. One that is not there yet holds no work, and gives None."""
    name, suffix = _with_format(given, format)
    folder = _folder(scripts, name, "output")
    return (
        [None] * len(scripts)
        if folder and not os.path.lexists(folder)
        else output_paths(scripts, name, suffix, "output")
    )


def output_paths(scripts: Sequence[str], given: str, suffix: str, argument: str) -> list[Path]:
    """`given` itself for one script. For several, or if it names a folder, NAME`suffix` in it for each."""
    folder = _folder(scripts, given, argument)
    if folder is None:
        return [expand_home(given)]
    return [made_folder(folder, argument) / (Path(script).stem + suffix) for script in scripts]


def folder_for(script: str, scripts: Sequence[str], given: str | None) -> Path | None:
    """`given` itself for one script. For several, a folder in it for each."""
    if given is None:
        return None
    return Path(given) if len(scripts) == 1 else Path(given, Path(script).stem)


def _folder(scripts: Sequence[str], given: str, argument: str) -> Path | None:
    """None if `given` names the file of a lone script."""
    path = expand_home(given)
    if len(scripts) == 1 and not given.endswith(("/", os.sep)) and not os.path.isdir(path):  # noqa: PTH112
        return None
    if path.suffix.lower() in (*FORMATS, ".png") and not path.is_dir():
        raise InputError(f"with several scripts, {argument} is a folder, not a file like {quote(path)}", argument)
    return path


def _with_format(given: str, format: str | None) -> tuple[str, str]:
    """The output and its films' suffix. Beside a format, a name that is not a film's is a folder's."""
    if format is None:
        return given, ".mp4"
    suffix, own = suffix_of(format), Path(given).suffix.lower()
    if own in FORMATS and own != suffix:
        raise InputError(f"format is {quote(format)}, and output is {quote(given)}; leave out the format", "format")
    return given if own in FORMATS else f"{given or '.'}/", suffix
