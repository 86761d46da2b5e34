"""Tells the user how far a render has come: as bars, as lines in a log, or through their own function."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich import progress as bars
from rich.console import Console

from ltxchain.errors import InputError, warn
from ltxchain.media.quoting import printable

# Called with what is going on, how much of it is done and how much there is. A notice has a total of 0.
Report = Callable[[str, float, float], None]

_LOG_SECONDS = 15


class Task:
    def __init__(self, report: Report, label: str, total: float) -> None:
        self._report, self._label = report, label
        self.done, self.total = 0.0, total
        self.failed = False  # if so, it is not reported as done

    def advance(self, amount: float) -> None:
        self.done += amount
        if self.done < self.total:
            self._report(self._label, self.done, self.total)

    def skip(self, amount: float) -> None:
        """Work that need not be done, and so says nothing of the time left."""
        self.total = max(self.total - amount, 1)


class Progress:
    def __init__(self, report: Report, silent: bool = False) -> None:
        self.report, self._silent = report, silent

    def announce(self, notice: str) -> None:
        """A notice that must be seen: where progress is not shown, it is a warning."""
        (warn if self._silent else self.say)(notice)

    def say(self, notice: str) -> None:
        self.report(printable(notice), 0, 0)

    @contextmanager
    def task(self, label: str, total: float) -> Iterator[Task]:
        task = Task(self.report, label, max(total, 1))
        task.advance(0)
        yield task
        if not task.failed:
            self.report(label, task.total, task.total)


@contextmanager
def showing(progress: bool | Report) -> Iterator[Progress]:
    """True draws on stderr, and False shows nothing."""
    if callable(progress):
        try:
            yield Progress(partial(_call, progress))
        except _Stopped as stopped:
            raise stopped.args[0] from None
    elif not isinstance(progress, bool):
        raise InputError(f"progress is {progress!r:.40}: give True, False or a function.", "progress")
    elif not progress:
        yield Progress(lambda *_: None, silent=True)
    else:
        console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        display = _Bars(console) if console.is_terminal or console.is_jupyter else _Log(console)
        try:
            yield Progress(display.report)
        finally:
            display.close()


class _Stopped(BaseException):
    """Carries the exception of a caller's function past everything that handles a render's own."""


def _call(report: Report, label: str, done: float, total: float) -> None:
    try:
        report(label, done, total)
    except Exception as error:
        raise _Stopped(error) from None


class _Bars:
    """Shows the tasks that are under way. Finished ones make room for the next."""

    def __init__(self, console: Console) -> None:
        self._bars = bars.Progress(
            bars.TextColumn("{task.description:<18}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("left"),
            console=console,
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=900,  # several windows, as the stages' steps differ in cost
        )
        self._tasks: dict[str, bars.TaskID] = {}

    def report(self, label: str, done: float, total: float) -> None:
        self._bars.start()
        if not total:
            self._bars.console.print(label)
            return
        if label in self._tasks and not done:
            self._bars.reset(self._tasks[label])
        if label not in self._tasks:
            self._tasks[label] = self._bars.add_task(label, total=total)
        self._bars.update(self._tasks[label], completed=done, total=total)
        if done >= total:
            self._bars.remove_task(self._tasks.pop(label))

    def close(self) -> None:
        self._bars.stop()


class _Log:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._started: dict[str, float] = {}
        self._printed = time.monotonic()

    def report(self, label: str, done: float, total: float) -> None:
        now = time.monotonic()
        if total and not done:
            self._started[label] = now
        elapsed = now - self._started.get(label, now)
        if not total:
            line = label
        elif done >= total and elapsed >= 1:
            line = f"{label}: done in {clock(elapsed)}"
        elif 0 < done < total and now - self._printed >= _LOG_SECONDS:
            line = f"{label}: {done / total:.0%}, {clock(elapsed * (total - done) / done)} left"
        else:
            return
        self._console.print(line)
        self._printed = now

    def close(self) -> None:
        pass


def clock(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {seconds} s"
