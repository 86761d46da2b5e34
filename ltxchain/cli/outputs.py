"""Where the commands' files go."""

import os
from collections.abc import Sequence
from pathlib import Path

from ltxchain.errors import InputError
from ltxchain.media.quoting import quote
from ltxchain.paths import expand_home


def output_paths(scripts: Sequence[str], given: str, suffix: str, argument: str) -> list[Path]:
    """`given` itself for one script. For several, or if it names a folder, NAME`suffix` in it for each."""
    path = expand_home(given)
    if len(scripts) == 1 and not given.endswith(("/", os.sep)) and not os.path.isdir(path):  # noqa: PTH112
        return [path]
    if path.suffix.lower() in (".mp4", ".mkv", ".png") and not path.is_dir():
        raise InputError(f"with several scripts, {argument} is a folder, not a file like {quote(path)}", argument)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{argument} {quote(path)} cannot be a folder ({error.strerror}); name another", argument
        ) from error
    return [path / (Path(script).stem + suffix) for script in scripts]
