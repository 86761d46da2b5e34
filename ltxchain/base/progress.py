"""How work says how far it has come: tasks and notices, which go out as events."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ltxchain.base.errors import warn
from ltxchain.base.events import Event, Notice, Step
from ltxchain.base.quoting import one_line


class Task:
    def __init__(self, progress: "Progress", label: str, total: float) -> None:
        self._progress = progress
        self._label = label
        self._detail = ""
        self._shot: int | None = None
        self.done = 0.0
        self.total = total
        self.failed = False  # if so, it is not reported as done

    def describe(self, detail: str, shot: int | None = None) -> None:
        """For the steps that follow."""
        self._detail = one_line(detail)
        self._shot = shot

    def advance(self, amount: float) -> None:
        self.done += amount
        if self.done < self.total:
            self._progress.tell(Step(self._label, self._detail, self.done, self.total, self._shot))


class Progress:
    """Sends events to its listeners."""

    def __init__(self, *listeners: Callable[[Event], None]) -> None:
        self._listeners = listeners

    def tell(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    def announce(self, notice: str) -> None:
        self.tell(Notice(notice, must_be_seen=True))

    def say(self, notice: str) -> None:
        self.tell(Notice(notice))

    @contextmanager
    def task(self, label: str, total: float) -> Iterator[Task]:
        task = Task(self, label, max(total, 1))
        task.advance(0)
        yield task
        if not task.failed:
            self.tell(Step(label, "", task.total, task.total))


def only_warn(event: Event) -> None:
    if isinstance(event, Notice) and event.must_be_seen:
        warn(event.text)


SILENT = Progress(only_warn)
