"""A pipeline's methods, carried out by a server."""

import io
import tempfile
import urllib.parse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from ltxchain.base.display import OnPreview, Watcher, showing
from ltxchain.base.errors import InputError, LtxchainError, collect_warnings, warn
from ltxchain.base.events import Failed, Finished, Preview, Started
from ltxchain.base.json_forms import event_from_dict, from_dict
from ltxchain.base.paths import absolute
from ltxchain.base.progress import SILENT, Progress
from ltxchain.base.quoting import quote
from ltxchain.client.connection import Connection, UnreachableError
from ltxchain.client.delivery import Delivery
from ltxchain.client.films import files_of, film_body, key_of, refuse_other_model
from ltxchain.client.job import RemoteJob, job_route
from ltxchain.client.transfer import ServerFile, ask_with_files, download, hash_of
from ltxchain.destinations import located, ready_to_render, refuse_clashes
from ltxchain.media.sheet import check_sheet_path, save_sheet
from ltxchain.options import Options
from ltxchain.output.result import Video
from ltxchain.pipeline.methods import BasePipeline
from ltxchain.pipeline.plan import Plan
from ltxchain.pipeline.recorded import Recorded
from ltxchain.request import PathLike, Request, as_path, as_track
from ltxchain.script.arguments import Size
from ltxchain.track.names import select_shots
from ltxchain.track.pinning import is_film_record
from ltxchain.track.track import Track, one_shot

if TYPE_CHECKING:
    from ltxchain.model.embeds import ConnectorEmbeds

_JOBS_A_PAGE = 100


class RemotePipeline(BasePipeline):
    """Made by `ltxchain.connect`. It has a `Pipeline`'s methods, and writes their files on this machine.

    `work` is the name of a work folder on the server. A job goes on if this process ends, and the same call attaches
    to it again.
    """

    def __init__(self, url: str | None = None, token: str | None = None, flags: Options | None = None) -> None:
        """`flags` are a command's. Those that a job cannot set must be the server's own."""
        self._connection = Connection(url, token)
        self._flags = flags or Options()
        try:
            about = self._connection.ask("GET", "/server")
            with self._connection.understanding():
                self._name = str(about["model"])
                refuse_other_model(self._flags, about["options"], self._connection.url)
        except BaseException:
            self.close()
            raise

    def encode(self, prompt: str, *, progress: Watcher = True) -> "ConnectorEmbeds":
        """Run Gemma and the connectors once. Embeddings are tensors, so this alone imports torch."""
        connection = self._connection
        body = {"prompt": one_shot(prompt).shots[0].prompt}
        with showing(progress) as shown, tempfile.TemporaryDirectory() as folder:
            job = RemoteJob(connection, connection.ask("POST", "/encodings", body), shown)
            with job.followed():
                for _ in job.events():
                    pass
                if job.ended.get("error"):
                    raise job.failure()
                with connection.understanding():
                    (file,) = map(ServerFile.parse, job.ended["files"])
                download(connection, file, path := Path(folder, "embeds.safetensors"), shown)
            job.collected()
            from ltxchain.model.embeds import ConnectorEmbeds

            return ConnectorEmbeds.load(path)

    def cast_sheet(
        self, track: Track | PathLike, output: PathLike, *, shot: str | int, size: Size | None = None
    ) -> Path:
        request = Request(as_track(track, size=size))
        path = check_sheet_path(as_path(output, "output"))
        refuse_clashes([request], [("output", path)])
        film = film_body(request, self._flags)
        shots = [index + 1 for index in select_shots(request.track, shot, "shot")]
        body = {key: film[key] for key in ("track", "files", "options", "digests", "script")}
        body["shot"] = ",".join(map(str, shots))
        picture = ask_with_files(self._connection, "/cast-sheets", body, files_of(film), SILENT, _as_picture)
        return save_sheet(picture, path)

    def jobs(self) -> list[dict[str, Any]]:
        """The server's jobs, newest first, as rows with `id`, `label`, `status`, `place`, `progress` and more."""
        rows: list[dict[str, Any]] = []
        after = ""
        while True:
            page = self._connection.ask("GET", f"/jobs?limit={_JOBS_A_PAGE}{after}")
            with self._connection.understanding():
                rows += map(dict, page["data"])
                if not page["has_more"]:
                    return rows
                after = "&after=" + job_route(page["data"][-1]["id"]).removeprefix("/jobs/")

    def cancel(self, job: str) -> dict[str, Any]:
        """Stop the job with this id, and give its row. Its finished chunks are kept."""
        answer = self._connection.ask("POST", f"{job_route(job)}/cancel")
        with self._connection.understanding():
            return dict(answer)

    def delete_job(self, job: str) -> None:
        """Cancel it if it has not ended, and have the server forget it and its results. Its work folder stays."""
        self._connection.ask("DELETE", job_route(job))

    def work_folders(self) -> list[dict[str, Any]]:
        """The server's, as rows with `name`, `bytes` and `modified_at`."""
        answer = self._connection.ask("GET", "/work")
        with self._connection.understanding():
            return list(map(dict, answer["data"]))

    def delete_work(self, name: str) -> None:
        """Remove a work folder from the server. Its films would have to be rendered again."""
        if name not in [row["name"] for row in self.work_folders()]:  # Any other, such as "..", might change the route.
            raise InputError(f"There is no work folder {quote(name)} on {self._connection.url}.", "name")
        self._connection.ask("DELETE", "/work/" + urllib.parse.quote(name, safe="", errors="replace"))

    def run(
        self,
        requests: Sequence[Request],
        progress: Watcher,
        on_preview: OnPreview | None = None,
        embeds: "ConnectorEmbeds | None" = None,
        alone: bool = False,
    ) -> list[Video | LtxchainError]:
        here = ready_to_render([replace(request, work=None) for request in requests])
        requests = [replace(ready, work=_work_name(asked)) for ready, asked in zip(here, requests, strict=True)]
        if not requests:
            return []
        # A job that is resumed after a crash warns again, and each warning is passed on once.
        with showing(progress, on_preview) as shown, collect_warnings([]):
            deliveries = [Delivery(self._connection, request, shown) for request in requests]
            refuse_clashes(requests, [file for delivery in deliveries for file in delivery.destinations])
            job = RemoteJob(self._connection, self._submit(requests, embeds, shown), shown)
            with job.followed():
                return self._collect(job, deliveries, shown)

    def price(self, request: Request) -> Plan:
        answer = self._ask_about("/plan", located(replace(request, work=None)), _work_name(request))
        with self._connection.understanding():
            for warning in answer.get("warnings", ()):
                warn(str(warning))
            return from_dict(Plan, answer)

    def recorded(self, request: Request) -> Recorded:
        here = replace(request, output=request.output and absolute(request.output))
        answer = self._ask_about("/record", here, _work_name(request))
        with self._connection.understanding():
            record = answer["record"]
            return Recorded(record if is_film_record(record) else None, int(answer["candidates"]))

    def close(self) -> None:
        """End the connection. The server keeps its model."""
        self._connection.close()

    def __repr__(self) -> str:
        return f"<RemotePipeline {self._name!r}, {'closed' if self._connection.is_closed else self._connection.url}>"

    def _work_in_place_of(self, usual: Path) -> Path:
        return Path(f"takes-{key_of(usual)[:16]}")

    def _ask_about(self, route: str, request: Request, work: Path | None) -> Any:
        body = film_body(replace(request, work=work), self._flags)
        return ask_with_files(self._connection, route, body, files_of(body), SILENT)

    def _submit(self, requests: Sequence[Request], embeds: "ConnectorEmbeds | None", progress: Progress) -> Any:
        films = [film_body(request, self._flags) for request in requests]
        files = {path for film in films for path in files_of(film)}
        body: dict[str, object] = {"films": films}
        with tempfile.TemporaryDirectory() as folder:
            if embeds:
                embeds.save(saved := Path(folder, "embeds.safetensors"))
                body["embeds"] = hash_of(saved)
                files.add(saved)
            return ask_with_files(self._connection, "/jobs", body, files, progress)

    def _collect(self, job: RemoteJob, deliveries: list[Delivery], progress: Progress) -> list[Video | LtxchainError]:
        """Each film is written as soon as it is finished. If one cannot be, the server keeps it for another try."""
        outcomes: dict[Delivery, Video | LtxchainError] = {}
        is_all_written = True
        for delivery in deliveries:
            delivery.open_folders()
        for data in job.events():
            with self._connection.understanding():
                delivery = deliveries[data["film"]]
                event = None if data["event"] == "finished" else event_from_dict(data)
                file = ServerFile.parse(data["file"]) if isinstance(event, Preview) else None
            match event:
                case Started():
                    progress.tell(replace(event, output=delivery.output))
                case Preview() if file:
                    _write_preview(delivery, event, file)
                case Failed(error=error):
                    outcomes[delivery] = error
                    progress.tell(Failed(delivery.output, error))
                case None:
                    outcomes[delivery] = outcome = _write_film(delivery, data, len(deliveries) > 1)
                    is_all_written &= isinstance(outcome, Video)
                    progress.tell(Finished(outcome) if isinstance(outcome, Video) else Failed(delivery.output, outcome))
        if not outcomes:
            raise job.failure()
        if is_all_written:
            job.collected()
        return [outcomes[delivery] if delivery in outcomes else job.failure() for delivery in deliveries]


def _write_preview(delivery: Delivery, preview: Preview, file: ServerFile) -> None:
    """The film goes on whether or not this can be written."""
    try:
        delivery.preview(preview, file)
    except UnreachableError:
        raise
    except LtxchainError as error:
        warn("A preview is left out: " + str(error))


def _write_film(delivery: Delivery, result: dict[str, Any], is_one_of_several: bool) -> Video | LtxchainError:
    try:
        return delivery.finish(result)
    except UnreachableError:
        raise
    except LtxchainError as error:
        if is_one_of_several:
            warn(f"{quote(delivery.output)} failed: " + str(error))
        return error


def _as_picture(answer: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(answer), formats=["PNG"]).convert("RGB")
    except OSError:
        raise ValueError("it is not a picture") from None


def _work_name(request: Request) -> Path | None:
    work = request.work
    if work is not None and (work.is_absolute() or len(work.parts) != 1):
        raise InputError(
            f"work is the name of a folder on the server, such as 'w', and not a path like {quote(work)}", "work"
        )
    return work
