"""Writing what a server made of one film where its request asked, by the rules of a render on this machine."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ltxchain.base.errors import LtxchainError, warn
from ltxchain.base.events import Preview
from ltxchain.base.files import remove_leftovers
from ltxchain.base.json_forms import from_dict
from ltxchain.base.progress import Progress
from ltxchain.base.quoting import quote
from ltxchain.client.connection import Connection
from ltxchain.client.transfer import ServerFile, download
from ltxchain.destinations import Destination, film_of, made_folder
from ltxchain.media.files import explaining_failure, reason
from ltxchain.output import previews, private_scripts
from ltxchain.output.clips import ClipFolder
from ltxchain.output.otio import SOUND
from ltxchain.output.publishing import publish
from ltxchain.output.result import Video
from ltxchain.request import Request
from ltxchain.track.names import numbered_stems
from ltxchain.track.track import media_of
from ltxchain.work.ledger import Ledger, Role

_PART_NAME = re.compile(r"(.+)-part-[0-9]{1,9}\.mp4")  # of a long shot's preview


class Delivery:
    """Every name is chosen here, but for the number of a preview's part. Making one refuses what is in the way."""

    def __init__(self, connection: Connection, request: Request, progress: Progress) -> None:
        assert request.output is not None
        self.output = request.output
        self._connection = connection
        self._request = request
        self._progress = progress
        self._film = film_of(request)
        self._stems = numbered_stems(request.track)
        self._previews: set[Path] = set()  # that have arrived
        self.destinations = self._checked_destinations()

    def open_folders(self) -> None:
        for argument, folder in {(argument, path.parent) for argument, path in self.destinations}:
            remove_leftovers(made_folder(folder, argument), self.output)

    def preview(self, sent: Preview, file: ServerFile) -> None:
        folder = self._request.preview
        if folder is None or not self._is_preview_of(file.name, sent.shot - 1):
            raise self._connection.not_understood(f"no preview is called {quote(file.name)}")
        path = folder / file.name
        ledger = self._entered(folder)
        if problem := ledger.obstacle(path, "preview"):
            warn(f"{quote(path)} {problem}, so that preview is left out.")
            return
        self._publish(file, path, (ledger, "preview"))
        self._previews.add(path)
        self._progress.tell(replace(sent, path=path))

    def finish(self, result: Mapping[str, Any]) -> Video:
        with self._connection.understanding():
            files = list(map(ServerFile.parse, result["files"]))
            (output,) = (file for file in files if file.role == "output")
            video = from_dict(Video, result["video"])
            self._keep_scripts(result.get("scripts") or {})
        takes = None if self._request.take is None else self._entered(self.output.parent)
        if takes:  # The job may have taken hours, so the folder is looked at again.
            takes.refuse_obstacles([self.output], "take", "output")
        path = self._publish(output, self.output, (takes, "take") if takes else None)
        spared = {file.resolve() for file in (self.output, *media_of(self._request.track))}
        self._write_clips({file.name: file for file in files if file.role == "clip"}, spared)
        self._drop_old_previews(spared)
        return replace(video, path=path)

    def _checked_destinations(self) -> list[Destination]:
        request = self._request
        files = [("output", self.output)]
        if request.take is not None:
            Ledger(self.output.parent, self._film).refuse_obstacles([self.output], "take", "output")
        if folder := request.preview:
            # Only the server knows how many parts a shot has, so any file with such a name counts.
            shots = range(len(self._stems)) if request.shots is None else request.shots
            stems = {self._stems[shot] for shot in shots}
            paths = {folder / f"{stem}.mp4" for stem in stems}
            paths |= {path for path in folder.glob("*.mp4") if _stem_of_part(path.name) in stems}
            previews.refuse_obstacles(folder, self._film, sorted(paths))
            files += [("preview", path) for path in paths]
        if clips := self._clip_folder():
            files += [("clips", path) for path in clips.files]
        return files

    def _is_preview_of(self, name: str, shot: int) -> bool:
        if not 0 <= shot < len(self._stems):
            return False
        return name == f"{self._stems[shot]}.mp4" or _stem_of_part(name) == self._stems[shot]

    def _clip_folder(self) -> ClipFolder | None:
        request = self._request
        if request.clips is None:
            return None
        return ClipFolder.laid_out(
            request.clips, self._film, request.track, self.output.suffix, request.shots, request.draft
        )

    def _write_clips(self, sent: Mapping[str, ServerFile], spared: set[Path]) -> None:
        """The server's have a new folder's names. Here a clip keeps the name that it has had."""
        if (clips := self._clip_folder()) is None:
            return

        def fetch(name: str, old: Path, into: Path) -> None:
            if name not in sent:
                raise self._connection.not_understood(f"it has no {quote(name)}")
            download(self._connection, sent[name], into, self._progress, old)

        def fetch_clip(shot: int, into: Path) -> None:
            fetch(self._stems[shot] + self.output.suffix.lower(), clips.clips[shot], into)

        fetch_sound = partial(fetch, SOUND, clips.ledger.folder / SOUND)
        clips.fill(self._request.track, fetch_clip, fetch_sound, self.output, spared)
        if not clips.is_whole:
            self._progress.say("The other clips, the sound and the timeline stay as they were.")

    def _drop_old_previews(self, spared: set[Path]) -> None:
        folder = self._request.preview
        if folder is None or self._request.shots is not None:
            return
        ledger = self._entered(folder)
        with explaining_failure(folder):
            ledger.release(path for path in ledger.files("preview") - self._previews if path.resolve() not in spared)
            ledger.tidy()

    def _keep_scripts(self, records: Mapping[str, Any]) -> None:
        """Those that the files' tags point to, so that `info` finds them on this machine too."""
        try:
            for identifier, record in records.items():
                private_scripts.receive(identifier, record)
        except (OSError, LtxchainError) as error:
            folder = quote(private_scripts.folder())
            warn(f"The script cannot be kept in {folder} ({reason(error)}), so `info` will find it only on the server.")

    def _entered(self, folder: Path) -> Ledger:
        with explaining_failure(folder):
            ledger = Ledger(folder, self._film)
            ledger.remember()
        return ledger

    def _publish(self, file: ServerFile, path: Path, entry: tuple[Ledger, Role] | None) -> Path:
        return publish(
            path, lambda into: download(self._connection, file, into, self._progress, path), self.output, entry
        )


def _stem_of_part(name: str) -> str | None:
    match = _PART_NAME.fullmatch(name)
    return match[1] if match else None
