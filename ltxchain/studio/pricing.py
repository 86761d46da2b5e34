"""Keeping the price of the present script known, without making any edit wait for it."""

import threading
from collections.abc import Callable
from typing import Any

from ltxchain.base.errors import LtxchainError
from ltxchain.client.connection import UnreachableError
from ltxchain.server.answers import Data
from ltxchain.studio.link import Link
from ltxchain.studio.orders import film_request
from ltxchain.studio.reading import Reading

_RETRY_SECONDS = 2
_QUIET_SECONDS = 0.5  # before the draft is priced too, which would hold up the price of the next edit


def price_view(plan: Any, ids: list[str], pace: float | None) -> Data:
    """Until `doctor` has measured the device, the time comes from `pace`, in seconds for a teraflop."""

    def timed(seconds: float | None, teraflops: float) -> float | None:
        return teraflops * pace if seconds is None and pace else seconds

    rows = [
        {"id": id, "seconds": timed(row["seconds"], row["teraflops"])}
        | {key: row[key] for key in ("state", "new", "why")}
        for id, row in zip(ids, plan["shots"], strict=True)
    ]
    teraflops = sum(row["teraflops"] for row in plan["shots"])
    whole = {key: plan[key] for key in ("width", "height", "problem", "download_bytes", "warnings")}
    return whole | {"shots": rows, "teraflops": teraflops, "seconds": timed(plan["expected_seconds"], teraflops)}


class Pricer:
    """Only the latest question is answered. `tell` is given each price as soon as it is known."""

    def __init__(self, link: Link, tell: Callable[[Data], None]) -> None:
        self._link = link
        self._tell = tell
        self._question: tuple[Reading, int, float | None] | None = None
        self._news = threading.Event()
        self._is_closed = False
        threading.Thread(target=self._run, name="prices", daemon=True).start()

    def ask(self, reading: Reading, revision: int, pace: float | None) -> None:
        """`reading` has a track."""
        self._question = reading, revision, pace
        self._news.set()

    def close(self) -> None:
        self._is_closed = True
        self._news.set()

    def _run(self) -> None:
        patience = None
        while True:
            self._news.wait(patience)
            self._news.clear()
            if self._is_closed or self._question is None:
                return
            reading, revision, pace = self._question
            patience = None
            try:
                self._answer(reading, revision, pace)
            except LtxchainError as error:
                self._tell({"revision": revision, "final": None, "draft": None, "error": str(error)})
                patience = _RETRY_SECONDS if isinstance(error, UnreachableError) else None

    def _answer(self, reading: Reading, revision: int, pace: float | None) -> None:
        track = reading.track
        assert track is not None
        price: Data = {"revision": revision, "final": None, "draft": None, "error": None}
        for kind in ("final", "draft")[: track.stages]:
            plan = self._link.plan(film_request(track, reading.script, kind == "draft"))
            with self._link.connection.understanding():
                price = price | {kind: price_view(plan, reading.ids, pace)}
            self._tell(price)
            if kind == "final" and self._news.wait(_QUIET_SECONDS):
                return
