"""One attempt at a job: from its body to the worker's task, and from the worker's events to the job's."""

import json
import urllib.parse
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.destinations import refuse_clashes, suffix_of
from ltxchain.media.tagging import read_tag
from ltxchain.output import private_scripts
from ltxchain.pipeline.takes import checked_count, shots_to_take
from ltxchain.request import Request, without_none
from ltxchain.server.answers import Data
from ltxchain.server.file_store import FileStore
from ltxchain.server.films import Reader, with_output
from ltxchain.server.job_queue import JobQueue, Kind
from ltxchain.server.root import Root, last_part, remove
from ltxchain.server.shapes import Films, Named, Prompt, TakesOf
from ltxchain.server.tasks import Encode, Render, RenderTakes, Task
from ltxchain.track.track import Track, one_shot

_MOST_LABEL = 80  # characters


class Run(ABC):
    """Making one checks the body and writes nothing, so a request is checked in the same way before it is queued."""

    label: str
    work_folders: list[Path]
    temporary_work: Sequence[Path] = ()  # those of them that go with the job

    def __init__(self, id: str, body: Data, reader: Reader, root: Root, files: FileStore, queue: JobQueue) -> None:
        self.mask = reader.mask
        self._id = id
        self._reader = reader
        self._root = root
        self._files = files
        self._queue = queue
        self._scratch = root.scratch / id
        self._film = 0  # that events are about
        with reader.reading():
            self._read(body)

    @abstractmethod
    def _read(self, body: Data) -> None: ...

    @abstractmethod
    def begin(self) -> Task | None:
        """None if an earlier attempt has done it all."""

    def finish(self, value: Any) -> list[Data]:
        """From what the task gave. Gives the files that belong to no one film."""
        return []

    def tidy(self) -> None:
        """Remove the job's own copies of what is now among the server's files."""
        remove(self._scratch)

    def hear(self, event: Data) -> None:
        event = {**event, "film": self._film}
        match event["event"]:
            case "finished" | "failed":
                self._film += 1
            case "step":  # Of each label, only the latest beginning and the latest step are kept.
                topic = event["label"] if event["done"] else f"start of {event['label']}"
                self._queue.tell(self._id, self.mask(event), topic)
            case "preview":
                file = self._keep(Path(event["path"]), "preview")
                event |= {"path": file["name"], "file": file}
                self._queue.tell(self._id, event, json.dumps([event["film"], file["name"]]))
            case _:
                self._queue.tell(self._id, self.mask(event))

    def _keep(self, path: Path, role: str, name: str | None = None) -> Data:
        sha256, size = self._files.add(path, partial(self._queue.hold_result, self._id))
        name = name or path.name
        url = f"/v1/files/{sha256}/as/{urllib.parse.quote(name, safe='', errors='replace')}"
        return {"role": role, "name": name, "sha256": sha256, "bytes": size, "url": url}

    def _tell_finished(self, film: int, video: Data, name: str, clips: list[Path], **more: object) -> None:
        """`name` is what the client calls the film."""
        output = Path(video["path"])
        files = [self._keep(output, "output", last_part(name)), *(self._keep(clip, "clip") for clip in clips)]
        video = video | {"path": name, "warnings": self.mask(video["warnings"])}
        scripts = {key: record for path in (output, *clips) for key, record in _private_records(path).items()}
        event = {"event": "finished", "film": film, "video": video, "files": files, "scripts": scripts, **more}
        self._queue.tell(self._id, event, f"end of {film}")


class RenderRun(Run):
    def _read(self, body: Data) -> None:
        asked = Films.model_validate(body)
        films = [with_output(film) for film in asked.films]
        self._embeds = self._reader.file("embeds", {"embeds": asked.embeds}) if asked.embeds else None
        self._names = [film.output.name for film in films if film.output]
        self._requests = []
        mistakes = []
        for number, film in enumerate(films):  # All are read, so that every missing file is asked for at once.
            try:
                self._requests.append(self._reader.request(film, self._scratch / str(number)))
            except InputError as error:
                mistakes.append(error)
        if mistakes:
            raise mistakes[0]
        refuse_clashes(self._requests, [("output", request.output) for request in self._requests if request.output])
        first = films[0].script or asked.films[0].output
        self.label = _label(first, self._requests[0].track) + (f" and {len(films) - 1} more" if films[1:] else "")
        self.work_folders = [request.work_folder for request in self._requests if request.work_folder]
        pairs = zip(self._requests, self.work_folders, strict=True)
        self.temporary_work = [folder for request, folder in pairs if request.temporary and not request.keeps_work]

    def begin(self) -> Task | None:
        self._film = len(self._queue.outcomes(self._id))
        requests = [self._readied(number) for number in range(self._film, len(self._requests))]
        return Render(requests, self._embeds) if requests else None

    def hear(self, event: Data) -> None:
        number = self._film
        if event["event"] == "finished":
            video = event["video"] | ({"work_bytes": 0} if self._mark(number).exists() else {})
            self._tell_finished(number, video, self._names[number], self._clips(number))
            self._tidy_film(number, is_finished=True)
        elif event["event"] == "failed":
            self._queue.tell(self._id, self.mask(event) | {"film": number}, f"end of {number}")
        super().hear(event)

    def tidy(self) -> None:
        for outcome in self._queue.outcomes(self._id):
            self._tidy_film(outcome["film"], is_finished="video" in outcome)
        super().tidy()

    def _readied(self, number: int) -> Request:
        """Work that is not to be kept must still outlast a kill that comes before the job has its result."""
        request = self._requests[number]
        _stand_in_for_script(request.track)
        mark = self._mark(number)
        mark.parent.mkdir(parents=True, exist_ok=True)
        if not request.keeps_work and not self.work_folders[number].exists():
            mark.touch()
        return replace(request, keep_work=True) if mark.exists() else request

    def _mark(self, number: int) -> Path:
        """It says that the film's work folder is this job's alone, and goes when the film is finished."""
        return self._scratch / str(number) / "drop-work"

    def _clips(self, number: int) -> list[Path]:
        folder = self._requests[number].clips
        return sorted(folder.glob("[!.]*")) if folder else []

    def _tidy_film(self, number: int, is_finished: bool) -> None:
        for path in filter(None, [self._requests[number].output, *self._clips(number)]):
            path.unlink(missing_ok=True)
        if is_finished and self._mark(number).exists():
            remove(self.work_folders[number])


class TakesRun(Run):
    def _read(self, body: Data) -> None:
        asked = TakesOf.model_validate(body)
        self._track = self._reader.track(asked)
        folder = asked.output or Named(name="takes", key=asked.script.identity if asked.script else None)
        self._folder = self._root.noted(folder.identity, "takes")
        work = self._reader.work(asked) or self._root.output(folder.identity, f"{last_part(folder.name)}.work")
        given = asked.model_dump(include={"n", "format", "draft", "tags"}, warnings=False)
        self._arguments = without_none(given) | {"shot": asked.shot, "work": work}
        shots_to_take(self._track, asked.shot)
        checked_count(self._arguments.get("n", 1))
        suffix_of(self._arguments.get("format", "mp4"))
        Request.of(self._track, draft=asked.draft, tags=asked.tags)
        self.label = _label(asked.script, self._track)
        self.work_folders = [work]

    def begin(self) -> Task:
        _stand_in_for_script(self._track)
        return RenderTakes(self._track, self._folder, self._arguments)

    def finish(self, value: Any) -> list[Data]:
        """Takes that have not reached a sheet stay in the folder, where the next request goes on from them."""
        for number, take in enumerate(value["takes"]):
            video = {key: fact for key, fact in take.items() if key not in ("shot", "shot_seed")}
            name = Path(take["path"]).name
            self._tell_finished(number, video, name, [], shot=take["shot"], shot_seed=take["shot_seed"])
        sheets = [self._keep(Path(sheet["path"]), "sheet") | {"shot": sheet["shot"]} for sheet in value["sheets"]]
        for made in (*value["takes"], *value["sheets"]):
            Path(made["path"]).unlink()
        return sheets


class EncodeRun(Run):
    def _read(self, body: Data) -> None:
        track = one_shot(Prompt.model_validate(body).prompt)
        self._task = Encode(track.shots[0].prompt, self._scratch / "embeds.safetensors")
        self.label = _label(None, track)
        self.work_folders = []

    def begin(self) -> Task:
        self._scratch.mkdir(exist_ok=True)
        return self._task

    def finish(self, value: Any) -> list[Data]:
        return [self._keep(self._task.file, "embeds")]


RUNS: dict[Kind, type[Run]] = {"render": RenderRun, "video": RenderRun, "takes": TakesRun, "encode": EncodeRun}


def _label(file: Named | None, track: Track) -> str:
    return (last_part(file.name) if file else track.shots[0].caption)[:_MOST_LABEL]


def _stand_in_for_script(track: Track) -> None:
    """A work folder takes a film whose script is not there for one that has been renamed."""
    if track.script:
        track.script.parent.mkdir(exist_ok=True)
        track.script.touch()


def _private_records(path: Path) -> Data:
    """Those that the file's tag points to, so that `info` works on the client's machine too."""
    try:
        identifier = json.loads(read_tag(path) or "{}").get("identifier")
    except InputError:  # a timeline, which is no sound or video
        return {}
    if (record := private_scripts.find(identifier)) is None:
        return {}
    return {identifier: record, record["script"]: private_scripts.find(record["script"])}
