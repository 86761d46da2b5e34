"""The pipelines that stay loaded between calls."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ltxchain
from ltxchain.base.errors import InputError
from ltxchain.options import Options

Handle = dict[str, Any]  # an R pipeline: its `id`, its `options`, the `folder` that they count from, and `is_copy`


class Models:
    """One for each of R's open pipelines, and the last that a call named by its options alone."""

    def __init__(self) -> None:
        self._open: dict[str, ltxchain.Pipeline] = {}
        self._last: tuple[object, ltxchain.Pipeline] | None = None

    def opened(self, handle: Handle) -> "ltxchain.Pipeline":
        if handle["id"] not in self._open:  # It is new, or it was opened by a worker that has died.
            folder = Path(handle["folder"] or ".")
            if not folder.is_dir():
                raise InputError(
                    "pipeline was loaded in a folder that has gone. Call load_pipeline() again", "pipeline"
                )
            with contextlib.chdir(folder):
                if handle["is_copy"]:  # R cannot tell when the last copy has gone, so only the latest is kept.
                    return self.named(Options.parse(**handle["options"]))
                self._close_last()
                self._open[handle["id"]] = ltxchain.load(**handle["options"])
        return self._open[handle["id"]]

    def named(self, options: Options) -> "ltxchain.Pipeline":
        identity = _identity(options)
        if self._last is None or self._last[0] != identity:
            self._close_last()
            self._last = identity, ltxchain.Pipeline(options)
        return self._last[1]

    def close(self, ids: Iterable[str]) -> None:
        for id_ in self._open.keys() & set(ids):
            self._open.pop(id_).close()

    def is_empty(self) -> bool:
        return not self._open and self._last is None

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
    return options, options.overriding, files
