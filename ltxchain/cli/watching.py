"""Rendering again on each save.

Files are compared with how they were before they were read. So a save during a render is not missed, and it makes no
difference how an editor saves, or whether the folder is on another machine.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import NoReturn

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.files import Stamp, stamp_of
from ltxchain.base.paths import absolute
from ltxchain.base.quoting import one_line
from ltxchain.cli import terminal
from ltxchain.track.track import Track, lora_files_of, media_of

Stamps = dict[Path, Stamp | None]  # None for a file that is not there

_POLL_SECONDS = 0.2
_RETRY_POLLS = 10  # between readings of a script with mistakes, which a new file anywhere may mend


def on_each_save(
    scripts: Sequence[str], read: Callable[[], list[Track]], render: Callable[[list[Track]], None]
) -> NoReturn:
    """Until Ctrl-C. A mistake or a failure is reported, and the watch goes on."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("watch is for one process, since several would not see a save at the same moment", "watch")
    paths = list(map(absolute, scripts))
    if not all(map(os.path.isfile, paths)):
        read()  # Its message says what is wrong with the name.
    waiting = f"Watching {', '.join(map(one_line, scripts))}. Save to render again; Ctrl-C stops."
    reported = None
    while True:
        stamps = _stamps(paths)
        try:
            tracks = read()
        except InputError as error:
            if reported != (stamps, str(error)):
                reported = stamps, str(error)
                terminal.complain(f"error: {error}\n{waiting}")
            _wait_for_change(stamps, range(_RETRY_POLLS))
            continue
        reported = None
        stamps |= _stamps(path for track in tracks for path in media_of(track) | lora_files_of(track))
        try:
            render(tracks)
        except LtxchainError as error:
            terminal.complain(f"error: {error}")
        terminal.complain(waiting)
        _wait_for_change(stamps, count())


def _wait_for_change(stamps: Stamps, polls: Iterable[int]) -> None:
    """Until a file has changed and all have come to rest, or the polls have run out with no change."""
    before = stamps
    for _ in polls:
        time.sleep(_POLL_SECONDS)
        now = _stamps(stamps)
        if now != stamps and now == before:
            return
        before = now


def _stamps(paths: Iterable[Path]) -> Stamps:
    stamps: Stamps = {}
    for path in paths:
        try:
            stamps[path] = stamp_of(path)
        except OSError:
            stamps[path] = None
    return stamps
