"""The pipelines that stay loaded between calls."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ltxchain
from ltxchain.base.errors import InputError
from ltxchain.options import Options


class Models:
    """One for each of R's open pipelines, and the last that a call named by its options alone."""

    def __init__(self) -> None:
        self._open: dict[str, ltxchain.Pipeline] = {}
        self._last: tuple[object, ltxchain.Pipeline] | None = None

    def choose(self, handle: dict[str, Any] | None, options: dict[str, Any]) -> "ltxchain.Pipeline":
        if handle is None:
            return self._by_options(options)
        if name := next(iter(options), None):
            raise InputError(f"{name} cannot be given beside pipeline; give it to load_pipeline()", name)
        if handle["id"] not in self._open:  # It is new, or it was opened by a worker that has died.
            if not Path(handle["folder"]).is_dir():  # to which its paths are relative
                raise InputError(
                    "pipeline was loaded in a folder that has gone. Call load_pipeline() again", "pipeline"
                )
            with contextlib.chdir(handle["folder"]):
                if handle["is_copy"]:  # R cannot tell when the last copy has gone, so only the latest is kept.
                    return self._by_options(handle["options"])
                self._close_last()
                self._open[handle["id"]] = ltxchain.load(**handle["options"])
        return self._open[handle["id"]]

    def close(self, ids: Iterable[str]) -> None:
        for id_ in self._open.keys() & set(ids):
            self._open.pop(id_).close()

    def is_empty(self) -> bool:
        return not self._open and self._last is None

    def _by_options(self, options: dict[str, Any]) -> "ltxchain.Pipeline":
        identity = _identity(Options.parse(**options))
        if self._last is None or self._last[0] != identity:
            self._close_last()
            self._last = identity, ltxchain.load(**options)
        return self._last[1]

    def _close_last(self) -> None:
        if self._last is not None:
            (_, pipeline), self._last = self._last, None
            pipeline.close()


def _identity(options: Options) -> object:
    """The same name can mean other weights after setwd(), or once a LoRA has been trained further."""
    files = []
    for name in options.files:
        with contextlib.suppress(OSError, RuntimeError):  # not a local file
            path = Path(name).expanduser().absolute()
            files.append((path, path.stat().st_mtime_ns))
    return options, files
