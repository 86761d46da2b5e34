"""Messages as a client may see them: with its own names for its files, and with no path of the server's."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ltxchain
from ltxchain.base.errors import LtxchainError
from ltxchain.base.json_forms import error_from_dict, error_to_dict
from ltxchain.base.paths import token_file
from ltxchain.base.quoting import quote
from ltxchain.checkpoint.cache_folder import cache_folder
from ltxchain.options import Options
from ltxchain.server.root import last_part


def private_folders(root: Path, options: Options) -> list[Path]:
    """Those under which lies any path that a message could name."""
    folders = [root, cache_folder(), token_file().parent, Path.home(), Path(sys.prefix), Path(ltxchain.__file__).parent]
    folders += [Path(value) for name in ("HF_HOME", "HF_HUB_CACHE") if (value := os.environ.get(name))]
    # A model's other files are looked for in the folders beside its own.
    models = [path.absolute() for file in options.files if (path := Path(file).expanduser()).exists()]
    folders += [folder for path in models for folder in [path, *path.parents][:3]]
    return [folder for given in folders for folder in {given.absolute(), given.resolve()} if folder.name]


class Mask:
    def __init__(self, private: Iterable[Path]) -> None:
        self._private = _any_of(map(str, private))
        self._names: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None

    def show(self, path: Path, name: str) -> None:
        """From now on, the client's `name` stands for this path."""
        self._names |= {str(path): name, quote(path): quote(Path(name)), quote(name): quote(name)}
        self._pattern = None

    def __call__(self, data: Any) -> Any:
        """Every string in it. A path that has no name keeps only its last part."""
        if isinstance(data, str):
            return self._compiled().sub(lambda match: self._names.get(match[0]) or last_part(match[0]), data)
        if isinstance(data, dict):
            return {key: self(value) for key, value in data.items()}
        return [self(value) for value in data] if isinstance(data, list) else data

    def error(self, error: LtxchainError) -> LtxchainError:
        return error_from_dict(self(error_to_dict(error)))

    def _compiled(self) -> re.Pattern[str]:
        if self._pattern is None:
            unnamed = rf"""(?<![\w.])(?:{self._private})(?![\w-])(?:(?:[/\\][^/\\'"\n]*(?=[/\\]))*[/\\][^\s/\\'"]*)?"""
            self._pattern = re.compile(rf"(?:{_any_of(self._names)})(?![\w/\\]|\.\w)|{unnamed}")
        return self._pattern


def _any_of(texts: Iterable[str]) -> str:
    """With the longest first. With none, it matches nothing."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
