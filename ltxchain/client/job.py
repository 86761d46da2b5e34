"""A job on a server, followed from its place in the queue to its end."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from ltxchain.base.display import Stopped
from ltxchain.base.errors import InputError, LtxchainError, warn
from ltxchain.base.events import Notice, Step
from ltxchain.base.json_forms import error_from_dict, event_from_dict, message_from_parts
from ltxchain.base.progress import Progress
from ltxchain.base.quoting import quote
from ltxchain.client.connection import Connection, UnreachableError

_JOB_ID = re.compile(r"[A-Za-z0-9_-]{1,100}")


def job_route(job: object) -> str:
    if not isinstance(job, str) or not _JOB_ID.fullmatch(job):
        raise InputError("job must be an id from the list of jobs, not " + quote(job), "job")
    return f"/jobs/{job}"


class RemoteJob:
    """`accepted` is the server's answer to the request."""

    def __init__(self, connection: Connection, accepted: Any, progress: Progress) -> None:
        self._connection = connection
        self._progress = progress
        self._last_event: int | None = None
        with connection.understanding():
            self.id: str = accepted["id"]
            self._route = job_route(self.id)
            self._is_waiting = accepted["status"] == "queued"
            is_attached = accepted["attached"]
        self.ended: dict[str, Any] = {}  # the job as the server describes it, once it has ended
        if is_attached:
            progress.say(f"Attached to job {self.id}, which {connection.url} already had.")

    def events(self) -> Iterator[dict[str, Any]]:
        """Tells what concerns any job, and gives the events of its films. Raises if it is cancelled."""
        with closing(self._stream()) as stream:
            for data in stream:
                with self._connection.understanding():
                    kind, told = data["event"], self._for_any_job(data)
                    if kind == "ended":
                        self.ended = dict(data["job"])
                        break
                if told:
                    self._progress.tell(told)
                elif kind in ("started", "preview", "finished", "failed"):
                    yield data
        if self.ended.get("status") == "cancelled":
            raise LtxchainError(
                f"Job {self.id} was cancelled. Finished chunks are kept: run the same command to go on."
            )

    def failure(self) -> LtxchainError:
        """Why it ended without a result."""
        with self._connection.understanding():
            return error_from_dict(self.ended["error"])

    def collected(self) -> None:
        """If the server cannot be told, it only keeps the files for longer."""
        with suppress(LtxchainError):
            self._connection.ask("POST", f"{self._route}/collected")

    @contextmanager
    def followed(self) -> Iterator[None]:
        """A job goes on when its client leaves. Only an exception of the caller's own function stops it."""
        goes_on = f"Job {self.id} stays with the server. The same command attaches to it"
        try:
            yield
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"{goes_on}, and `ltxchain cancel {self.id} --server {self._connection.url}` stops it.")
            raise
        except UnreachableError as error:
            raise LtxchainError(str(error) + f" {goes_on}.") from error
        except Stopped:
            with suppress(LtxchainError):  # The caller's exception matters more.
                self._connection.ask("POST", f"{self._route}/cancel")
            raise

    def _for_any_job(self, data: dict[str, Any]) -> Step | Notice | None:
        match data["event"]:
            case "queued" if self._is_waiting:
                place = "next" if data["place"] == 1 else f"number {int(data['place'])}"
                return Notice(f"Job {self.id} is {place} in the queue.")
            case "warning":
                warn(message_from_parts(data["parts"]))
            case "step" | "notice":
                event = event_from_dict(data)
                assert isinstance(event, Step | Notice)
                return event
        return None

    def _stream(self) -> Generator[dict[str, Any], None, None]:
        """Server-sent events. Their JSON repeats the id and the name, so only the lines of data are read."""
        blocks = self._connection.stream(
            f"{self._route}/events",
            lambda: {} if self._last_event is None else {"Last-Event-ID": str(self._last_event)},
            lambda: self._progress.say(f"The connection to {self._connection.url} was lost. Trying again."),
        )
        unfinished = bytearray()
        for block in blocks:
            if not block:
                unfinished.clear()
            unfinished += block
            if b"\n" not in block:
                continue
            *lines, unfinished = unfinished.split(b"\n")
            for line in (line for line in lines if line.startswith(b"data:")):
                with self._connection.understanding():
                    data = json.loads(line.removeprefix(b"data:"))
                    self._last_event = int(data["id"])
                yield data
