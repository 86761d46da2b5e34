"""Fetching what a job has made: onto the shelf, or for a delivery into the script's folder."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from ltxchain.base.files import replacing
from ltxchain.base.progress import SILENT
from ltxchain.client.connection import Connection
from ltxchain.client.delivery import Delivery
from ltxchain.client.transfer import ServerFile, download
from ltxchain.media.files import explaining_failure
from ltxchain.request import Request
from ltxchain.server.answers import Data
from ltxchain.studio.orders import DeliveryOrder, Order, TakesOrder
from ltxchain.studio.reading import Reading
from ltxchain.studio.shelf import Delivered, Film, Shelf, Stretch, Take
from ltxchain.track.track import media_of


@dataclass(frozen=True)
class Ticket:
    """What a job was asked for. By the time that it ends, the script may be another."""

    kind: str
    label: str
    mark: str
    fps: float
    shots: list[Data]  # rows with `id`, `mark`, `take_mark`, `start`, and the `teraflops` that it was priced at
    takes_of: str | None  # a shot's id
    seeds: list[int]  # of those takes
    delivery: Data | None  # its request

    @classmethod
    def of(cls, order: Order, reading: Reading, requests: Sequence[Request], plan: Data) -> "Ticket":
        """`plan` is the last request's."""
        track = requests[0].track
        rows = zip(reading.ids, reading.shot_marks, reading.take_marks, plan["shots"], strict=True)
        if isinstance(order, TakesOrder):
            label = f"Takes of shot {reading.ids.index(order.shot) + 1}"
        else:
            label = f"Delivery as .{order.format}" if isinstance(order, DeliveryOrder) else order.kind.capitalize()
        return cls(
            kind=order.kind,
            label=label,
            mark=reading.mark,
            fps=float(track.fps),
            shots=[
                {"id": id, "mark": mark, "take_mark": take_mark, "start": row["start"], "teraflops": row["teraflops"]}
                for id, mark, take_mark, row in rows
            ],
            takes_of=order.shot if isinstance(order, TakesOrder) else None,
            seeds=[request.take for request in requests if request.take is not None],
            delivery=requests[0].to_dict() if isinstance(order, DeliveryOrder) else None,
        )


class Collector:
    """`shelving` gives the shelf to one thread at a time, and shows what has been put there.

    `named` gives the files that the script names at that time.
    """

    def __init__(
        self,
        connection: Connection,
        shelf: Shelf,
        shelving: Callable[[], AbstractContextManager[object]],
        named: Callable[[], Iterable[Path]],
    ) -> None:
        self._connection = connection
        self._shelf = shelf
        self._shelving = shelving
        self._named = named

    def preview(self, ticket: Ticket, event: Data) -> None:
        shot = ticket.shots[event["shot"] - 1]
        frames, within = event["end"] - event["start"], event["start"] - shot["start"]
        file = self._fetched(event["file"])
        with self._shelving():
            self._shelf.add_preview(Stretch(shot["id"], shot["mark"], file, 0, frames, ticket.fps, True, within))

    def finished(self, ticket: Ticket, result: Data) -> None:
        if ticket.delivery:
            return self._deliver(Request.from_dict(ticket.delivery), ticket.mark, result)
        video = result["video"]
        file = self._fetched(next(file for file in result["files"] if file["role"] == "output"))
        stretches = [
            Stretch(shot["id"], shot["mark"], file, row["start"], row["end"], ticket.fps, video["draft"])
            for row, shot in ((row, ticket.shots[row["shot"] - 1]) for row in video["shots"])
        ]
        with self._shelving():
            if ticket.takes_of:
                alone = replace(stretches[0], start=0, end=video["frames"])
                row = video["shots"][0]
                mark = ticket.shots[row["shot"] - 1]["take_mark"]
                self._shelf.add_take(Take(alone, ticket.seeds[result["film"]], row["prompt"], mark))
            else:
                faults = [
                    {"start": row["start"], "end": row["end"], "text": f"The picture {row['faults']}"}
                    for row in video["chunks"]
                    if row["faults"]
                ]
                self._shelf.add_film(Film(ticket.mark, stretches, faults, video["warnings"]))

    def _fetched(self, data: object) -> str:
        with self._connection.understanding():
            file = ServerFile.parse(data)
        path = self._shelf.path(file.sha256)
        if not path.exists():
            with explaining_failure(path), replacing(path) as partial:
                download(self._connection, file, partial, SILENT)
        return file.sha256

    def _deliver(self, request: Request, mark: str, result: Data) -> None:
        """The job may have taken hours, so its place is chosen again."""
        assert request.output is not None
        output = self._shelf.place_for_delivery(request.output.suffix, [*media_of(request.track), *self._named()])
        delivery = Delivery(self._connection, replace(request, output=output), SILENT)
        delivery.open_folders()
        path = delivery.finish(result).path
        clips, status = request.clips.name if request.clips else None, path.stat()
        with self._shelving():
            self._shelf.add_delivered(Delivered(path.name, clips, mark, status.st_size, status.st_mtime_ns))
