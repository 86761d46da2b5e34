"""All that a studio is, but for HTTP: one script, what has been rendered of it, and the state that pages show."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ltxchain.base.errors import InputError
from ltxchain.base.progress import SILENT
from ltxchain.client.delivery import Delivery
from ltxchain.server.answers import Data, Refusal
from ltxchain.studio import board, edits
from ltxchain.studio.collecting import Collector, Ticket
from ltxchain.studio.feed import Feed
from ltxchain.studio.folder import Folder
from ltxchain.studio.history import History
from ltxchain.studio.jobs import Jobs
from ltxchain.studio.link import Link
from ltxchain.studio.orders import DeliveryOrder, FilmOrder, Order, requests_for
from ltxchain.studio.pricing import Pricer, price_view
from ltxchain.studio.reading import Reading
from ltxchain.studio.reel import file_url, reel_view
from ltxchain.studio.script_file import ScriptFile
from ltxchain.studio.shelf import Delivered, Shelf
from ltxchain.studio.shot_list import Rendered
from ltxchain.studio.starting import Start, start
from ltxchain.track.pinning import film_record
from ltxchain.work.films import digest

_LOOK_SECONDS = 0.2  # between looks at the script

log = logging.getLogger(__name__)


class Studio:
    """The caller has claimed the folder."""

    def __init__(self, folder: Folder, link: Link) -> None:
        self.folder = folder
        self.feed = Feed()
        self.closing = threading.Event()
        self._link = link
        self._lock = threading.RLock()
        self._script = ScriptFile(folder.script, History(folder.history), link.mark)
        self._revision = 0  # It grows with each change of the script, and a price says which it is for.
        self._last_right: Reading | None = None  # The player and the strip stay with it while there are mistakes.
        self._with_takes: set[str] = set()  # shots' ids
        self._shelf = Shelf(folder)
        self._pricer = Pricer(link, self._hear_price)
        collector = Collector(link.connection, self._shelf, self._shelving, self._named_files)
        self.jobs = Jobs(folder, link, collector, lambda jobs: self.feed.publish(jobs=jobs), self._work_done)

        self.feed.publish(about={"model": link.model, "keys": board.keys_view()}, price=None)
        self._script.refresh()
        self._script_changed()
        self.jobs.resume()
        threading.Thread(target=self._watch, name="script", daemon=True).start()

    def close(self) -> None:
        """Jobs stay with the server, and the next studio follows them."""
        self.closing.set()
        self._pricer.close()
        self.jobs.close()

    def start(self, asked: Start) -> None:
        start(self.folder.script, asked)
        self._refresh()

    def edit(self, edit: edits.Rewrite | edits.Travel) -> None:
        with self._lock:
            self._refresh()
            self._script.change(edit, Rendered(self._shelf.record, self._with_takes))
            self._script_changed()

    def order(self, order: Order) -> None:
        with self._lock:
            reading = self._present()
            requests = requests_for(order, reading, self._shelf)
        if isinstance(order, DeliveryOrder):  # What is in the way of its clips is refused now, and not hours later.
            Delivery(self._link.connection, requests[0], SILENT)
        plan = self._link.plan(requests[-1])
        job = self._link.submit(requests)
        self.jobs.follow(job["id"], Ticket.of(order, reading, requests, plan))
        if isinstance(order, FilmOrder):
            with self._lock:
                self._shelf.record = film_record(requests[0].track)
                self._shelf.save()

    def price(self, order: Order) -> Data:
        """Of takes, it is that of one new take."""
        with self._lock:
            reading = self._present()
            request = requests_for(order, reading, self._shelf)[-1]
        return price_view(self._link.plan(request), reading.ids, self._shelf.pace)

    def file(self, key: str) -> Path:
        """One that has been rendered or delivered, or that the script names. The page can reach no other."""
        if self._shelf.holds(key):
            return self._shelf.path(key)
        home = self.folder.script.parent
        paths = {_delivery_key(each): home / each.name for each in self._shelf.delivered if each.is_intact(home)}
        if reading := self._script.reading:
            paths |= {key: reading.media[name] for name, key in reading.media_keys.items()}
        if key not in paths or not paths[key].is_file():
            raise Refusal(404, "The studio has no such file. Reload the page.")
        return paths[key]

    def _named_files(self) -> list[Path]:
        reading = self._script.reading
        return list(reading.media.values()) if reading else []

    def _present(self) -> Reading:
        self._refresh()
        if self._script.problem or self._script.reading is None:
            raise InputError(self._script.problem or "There is no script yet.")
        return self._script.reading

    def _watch(self) -> None:
        while not self.closing.wait(_LOOK_SECONDS):
            try:
                self._refresh()
            except Exception:  # such as a full disk, on which no version can be kept
                log.exception("The script cannot be followed.")
                self.closing.wait(10)

    def _refresh(self) -> None:
        with self._lock:
            if self._script.refresh():
                self._script_changed()

    def _script_changed(self) -> None:
        self._revision += 1
        if (reading := self._script.reading) and reading.track:
            self._last_right = reading
        self._ask_price()
        self.feed.publish(
            script=board.script_view(self._script) | {"revision": self._revision},
            timeline=self._last_right and board.timeline_view(self._last_right),
            **self._shelf_views(),
        )

    def _ask_price(self) -> None:
        if (reading := self._script.reading) and reading.track:
            self._pricer.ask(reading, self._revision, self._shelf.pace)

    def _hear_price(self, price: Data) -> None:
        if price["final"]:
            self._with_takes = {row["id"] for row in price["final"]["shots"] if row["state"] in ("draft", "final")}
        self.feed.publish(price=price)

    @contextmanager
    def _shelving(self) -> Iterator[None]:
        with self._lock:
            yield
            self._ask_price()
            self.feed.publish(**self._shelf_views())

    def _work_done(self, pace: float | None) -> None:
        with self._lock:
            if pace:
                self._shelf.pace = pace
                self._shelf.save()
            self._ask_price()

    def _shelf_views(self) -> Data:
        home = self.folder.script.parent
        return {
            "reel": self._last_right and reel_view(self._last_right, self._shelf),
            "delivered": [
                {"name": each.name, "clips": each.clips, "bytes": each.size, "time": each.time, "mark": each.mark}
                | {"folder": str(home), "file": file_url(_delivery_key(each))}
                for each in self._shelf.delivered
                if each.is_intact(home)
            ],
        }


def _delivery_key(delivered: Delivered) -> str:
    """A later delivery of that name has another, or a browser would save the copy that it has kept."""
    return digest(["delivered", delivered.name, delivered.time])
