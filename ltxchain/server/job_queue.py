"""The jobs and their events, in SQLite. Every change is one transaction, so a kill leaves none half made."""

import json
import secrets
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.server.answers import Data, Refusal

Kind = Literal["render", "takes", "encode", "video"]
Status = Literal["queued", "running", "completed", "failed", "cancelled"]
UNFINISHED = "queued", "running"

_FORMAT = 1
_TABLES = f"""
CREATE TABLE IF NOT EXISTS jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    fingerprint TEXT,  -- by which the same request finds it again
    status TEXT NOT NULL DEFAULT 'queued',
    place INTEGER,
    deaths INTEGER NOT NULL DEFAULT 0,  -- of the worker
    is_cancelled INTEGER NOT NULL DEFAULT 0,  -- A running job goes on until the worker has stopped it.
    is_collected INTEGER NOT NULL DEFAULT 0,
    created_at REAL NOT NULL,
    started_at REAL,
    ended_at REAL,
    about TEXT NOT NULL,  -- JSON, as are the rest
    error TEXT NOT NULL DEFAULT 'null',
    files TEXT NOT NULL DEFAULT '[]',
    body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS jobs_by_status ON jobs (status);
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    topic TEXT,  -- An event replaces its job's earlier one on the same topic.
    data TEXT NOT NULL,
    UNIQUE (job, topic)
);
CREATE TABLE IF NOT EXISTS holds (
    job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    sha256 TEXT NOT NULL,
    is_result INTEGER NOT NULL,
    PRIMARY KEY (sha256, job, is_result)
);
CREATE INDEX IF NOT EXISTS holds_by_job ON holds (job);
PRAGMA user_version = {_FORMAT};
"""
_COLUMNS = "number, id, kind, fingerprint, status, place, is_cancelled, is_collected, created_at, started_at, ended_at"


class Job(NamedTuple):
    number: int
    id: str
    kind: Kind
    fingerprint: str | None
    status: Status
    place: int | None  # in the queue, from 1
    is_cancelled: bool
    is_collected: bool
    created_at: float
    started_at: float | None
    ended_at: float | None
    about: Data  # what a listing says of it
    error: Data | None
    files: list[Data]  # that belong to no one film


class JobQueue:
    def __init__(self, database: Path) -> None:
        self._lock = threading.RLock()
        self._database = sqlite3.connect(database, check_same_thread=False)
        self.version = 0  # It grows with every change, so those who wait for one need not ask the database.
        try:
            if (found := self._database.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT:
                raise sqlite3.DatabaseError(f"it has format {found}, from a later ltxchain")
            self._database.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; {_TABLES}"
            )
        except sqlite3.DatabaseError as error:
            raise InputError(f"{quote(database)} cannot be read: {error}. Name another root.", "root") from None

    def add(
        self, kind: Kind, body: Data, about: Data, fingerprint: str | None, inputs: Collection[str], most: int
    ) -> tuple[Job, bool]:
        """Gives the job, and whether it was there already. `inputs` are held until it ends."""
        with self._changing() as database:
            if same := self.with_fingerprint(fingerprint):
                return same, True
            if self.waiting() >= most:
                raise Refusal(429, f"The queue is full, with {most:,} jobs. Wait, or cancel some.", "queue_full")
            id = f"{'video' if kind == 'video' else 'job'}_{secrets.token_hex(8)}"
            database.execute(
                "INSERT INTO jobs (id, kind, fingerprint, created_at, about, body) VALUES (?, ?, ?, ?, ?, ?)",
                (id, kind, fingerprint, time.time(), json.dumps(about), json.dumps(body)),
            )
            self._hold(id, inputs, is_result=False)
            self._renumber()
            return self.get(id), False

    def with_fingerprint(self, fingerprint: str | None) -> Job | None:
        """One that its client may still be waiting for."""
        is_awaited = "status != 'failed' AND NOT is_cancelled AND NOT is_collected"
        return next(iter(self._jobs(f"fingerprint = ? AND {is_awaited}", fingerprint)), None)

    def set_fingerprint(self, id: str, fingerprint: str | None) -> None:
        with self._changing() as database:
            database.execute("UPDATE jobs SET fingerprint = ? WHERE id = ?", (fingerprint, id))

    def get(self, id: str) -> Job:
        for job in self._jobs("id = ?", id):
            return job
        raise Refusal(404, f"There is no job {quote(id)}. It may have been deleted, or dropped to make room.")

    def listed(self, most: int, after: str | None, newest_first: bool = True, kind: Kind | None = None) -> list[Job]:
        beyond, order = ("<", "DESC") if newest_first else (">", "ASC")
        number = None if after is None else self.get(after).number
        chosen = f"coalesce(number {beyond} ?, 1) AND coalesce(kind = ?, 1)"
        return self._jobs(f"{chosen} ORDER BY number {order} LIMIT ?", number, kind, most)

    def waiting(self) -> int:
        return int(self._rows("SELECT count(*) FROM jobs WHERE status = 'queued'")[0][0])

    def body(self, id: str) -> Any:
        return json.loads(self._rows("SELECT body FROM jobs WHERE id = ?", id)[0][0])

    def start_next(self) -> Job | None:
        """The earliest that has not ended, which after a restart is the one that was running."""
        with self._changing() as database:
            for job in self._jobs("status IN ('queued', 'running') ORDER BY number LIMIT 1"):
                database.execute(
                    "UPDATE jobs SET status = 'running', place = NULL, started_at = ? WHERE id = ?",
                    (job.started_at or time.time(), job.id),
                )
                self._tell(job.id, {"event": "running"})
                self._renumber()
                return self.get(job.id)
        return None

    def tell(self, id: str, event: Data, topic: str | None = None) -> None:
        with self._changing():
            self._tell(id, event, topic)

    def hold_result(self, id: str, sha256: str) -> None:
        with self._changing():
            self._hold(id, [sha256], is_result=True)

    def count_death(self, id: str) -> int:
        with self._changing() as database:
            database.execute("UPDATE jobs SET deaths = deaths + 1 WHERE id = ?", (id,))
            return int(self._rows("SELECT deaths FROM jobs WHERE id = ?", id)[0][0])

    def end(self, id: str, status: Status, error: Data | None = None, files: Collection[Data] = ()) -> None:
        with self._changing():
            self._end(id, status, error, files)

    def cancel(self, id: str) -> Job:
        with self._changing() as database:
            job = self.get(id)
            if job.status in UNFINISHED:
                database.execute("UPDATE jobs SET is_cancelled = 1 WHERE id = ?", (id,))
            if job.status == "queued":
                self._end(id, "cancelled", None, ())
            return self.get(id)

    def collect(self, id: str) -> None:
        with self._changing() as database:
            database.execute("UPDATE jobs SET is_collected = 1 WHERE id = ?", (id,))

    def forget(self, id: str) -> set[str]:
        """A job that has ended. Gives the hashes of its results."""
        with self._changing() as database:
            results = {sha256 for (sha256,) in self._rows("SELECT sha256 FROM holds WHERE job = ?", id)}
            database.execute("DELETE FROM jobs WHERE id = ?", (id,))
            return results

    def forgettable(self) -> list[str]:
        """Jobs that have ended, and whose files nobody is waiting for, with the earliest first."""
        is_over = "status IN ('failed', 'cancelled') OR (status = 'completed' AND is_collected)"
        return [id for (id,) in self._rows(f"SELECT id FROM jobs WHERE {is_over} ORDER BY number")]

    def unfinished(self) -> list[Job]:
        return self._jobs("status IN ('queued', 'running') ORDER BY number")

    def holds(self, sha256: str) -> bool:
        return bool(self._rows("SELECT 1 FROM holds WHERE sha256 = ? LIMIT 1", sha256))

    def events(self, id: str, after: int = 0) -> list[Data]:
        return self._events("job = ? AND id > ? ORDER BY id", id, after)

    def outcomes(self, id: str) -> list[Data]:
        return self._events("job = ? AND name IN ('finished', 'failed') ORDER BY id", id)

    def latest_step(self, id: str, topic: str | None = None) -> Data | None:
        chosen = "job = ? AND name = 'step' AND coalesce(topic = ?, 1) ORDER BY id DESC LIMIT 1"
        return next(iter(self._events(chosen, id, topic)), None)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            changes = self._database.total_changes
            with self._database:
                yield self._database
            if self._database.total_changes != changes:
                self.version += 1

    def _rows(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def _jobs(self, condition: str, *values: object) -> list[Job]:
        rows = self._rows(f"SELECT {_COLUMNS}, about, error, files FROM jobs WHERE {condition}", *values)
        return [Job._make([*row[:-3], *map(json.loads, row[-3:])]) for row in rows]

    def _events(self, condition: str, *values: object) -> list[Data]:
        rows = self._rows(f"SELECT id, data FROM events WHERE {condition}", *values)
        return [{"id": id, **json.loads(data)} for id, data in rows]

    def _tell(self, id: str, event: Data, topic: str | None = None) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO events (job, name, topic, data) VALUES (?, ?, ?, ?)",
            (id, event["event"], topic, json.dumps(event)),
        )

    def _hold(self, id: str, hashes: Collection[str], is_result: bool) -> None:
        rows = [(id, sha256, is_result) for sha256 in hashes]
        self._database.executemany("INSERT OR IGNORE INTO holds VALUES (?, ?, ?)", rows)

    def _end(self, id: str, status: Status, error: Data | None, files: Collection[Data]) -> None:
        self._database.execute(
            "UPDATE jobs SET status = ?, place = NULL, ended_at = ?, error = ?, files = ?, body = 'null' WHERE id = ?",
            (status, time.time(), json.dumps(error), json.dumps(list(files)), id),
        )
        self._database.execute("DELETE FROM holds WHERE job = ? AND NOT is_result", (id,))
        self._tell(id, {"event": "ended"})
        self._renumber()

    def _renumber(self) -> None:
        queued = self._rows("SELECT id, place FROM jobs WHERE status = 'queued' ORDER BY number")
        for place, (id, earlier) in enumerate(queued, 1):
            if place != earlier:
                self._database.execute("UPDATE jobs SET place = ? WHERE id = ?", (place, id))
                self._tell(id, {"event": "queued", "place": place}, "place")
