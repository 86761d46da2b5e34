"""Where the commands' files go."""

import os
from collections.abc import Sequence
from pathlib import Path

from ltxchain.base.errors import InputError
from ltxchain.base.paths import expand_home
from ltxchain.base.quoting import quote
from ltxchain.destinations import made_folder
from ltxchain.media.formats import FORMATS


def output_paths(scripts: Sequence[str], given: str, suffix: str, argument: str) -> list[Path]:
    """`given` itself for one script. For several, or if it names a folder, NAME`suffix` in it for each."""
    path = expand_home(given)
    if len(scripts) == 1 and not given.endswith(("/", os.sep)) and not os.path.isdir(path):  # noqa: PTH112
        return [path]
    if path.suffix.lower() in (*FORMATS, ".png") and not path.is_dir():
        raise InputError(f"with several scripts, {argument} is a folder, not a file like {quote(path)}", argument)
    return [made_folder(path, argument) / (Path(script).stem + suffix) for script in scripts]


def folder_for(script: str, scripts: Sequence[str], given: str | None) -> Path | None:
    """`given` itself for one script. For several, a folder in it for each."""
    if given is None:
        return None
    return Path(given) if len(scripts) == 1 else Path(given, Path(script).stem)
