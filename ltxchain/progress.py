"""Tells the user how far a render has come: as bars, as lines in a log, or through their own function."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TextIO, cast

from rich import progress as bars
from rich.console import Console

from ltxchain.errors import InputError, warn
from ltxchain.media.quoting import one_line, printable
from ltxchain.streams import ForgivingStream

# Called with what is going on, how much of it is done and how much there is. A notice has a total of 0.
Report = Callable[[str, float, float], None]

_LOG_SECONDS = 15


@dataclass(frozen=True)
class Preview:
    """A draft clip that has just been written. It holds the film's frames from `start` up to `end`."""

    path: Path
    shot: int  # from 1
    name: str | None
    start: int
    end: int

    def __fspath__(self) -> str:
        return str(self.path)


OnPreview = Callable[[Preview], object]


class Label(str):
    """What is going on, such as "Denoising". `detail` may say where in the film."""

    detail: str = ""

    @property
    def in_full(self) -> str:
        return f"{self} {self.detail}".strip()


class Task:
    def __init__(self, report: Report, label: str, total: float) -> None:
        self._report = report
        self._label = Label(label)
        self.done = 0.0
        self.total = total
        self.failed = False  # if so, it is not reported as done

    def describe(self, detail: str) -> None:
        """For the reports that follow."""
        self._label = Label(self._label)
        self._label.detail = one_line(detail)

    def advance(self, amount: float) -> None:
        self.done += amount
        if self.done < self.total:
            self._report(self._label, self.done, self.total)


class Progress:
    def __init__(self, report: Report, silent: bool = False, on_preview: OnPreview | None = None) -> None:
        self.report = report
        self._silent = silent
        self._on_preview = on_preview

    def announce(self, notice: str) -> None:
        """A notice that must be seen: where progress is not shown, it is a warning."""
        (warn if self._silent else self.say)(notice)

    def say(self, notice: str) -> None:
        self.report(Label(printable(notice)), 0, 0)

    def previewed(self, preview: Preview) -> None:
        self.say(f"Preview: {one_line(str(preview.path))}")
        if self._on_preview:
            _call(self._on_preview, preview)

    @contextmanager
    def task(self, label: str, total: float) -> Iterator[Task]:
        task = Task(self.report, label, max(total, 1))
        task.advance(0)
        yield task
        if not task.failed:
            self.report(Label(label), task.total, task.total)


def _ignore(*_: object) -> None:
    pass


SILENT = Progress(_ignore, silent=True)


@contextmanager
def showing(progress: bool | Report, on_preview: OnPreview | None = None) -> Iterator[Progress]:
    """True draws on stderr, and False shows nothing."""
    if not callable(progress) and not isinstance(progress, bool):
        raise InputError(f"progress is {progress!r:.40}: give True, False or a function.", "progress")
    if on_preview is not None and not callable(on_preview):
        raise InputError(f"on_preview is {on_preview!r:.40}: give a function.", "on_preview")
    try:
        if callable(progress):
            yield Progress(partial(_call, progress), on_preview=on_preview)
        elif progress:
            stream = cast("TextIO", ForgivingStream(sys.stderr))
            console = Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True)
            with closing(_Bars(console) if console.is_terminal or console.is_jupyter else _Log(console)) as display:
                yield Progress(cast("Report", display.report), on_preview=on_preview)
        else:
            yield Progress(_ignore, silent=True, on_preview=on_preview)
    except _Stopped as stopped:
        raise stopped.args[0] from None


class _Stopped(BaseException):
    """Carries the exception of a caller's function past everything that handles a render's own."""


def _call(function: Callable[..., object], *arguments: object) -> None:
    try:
        function(*arguments)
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

    def report(self, label: Label, done: float, total: float) -> None:
        self._bars.start()
        if not total:
            self._bars.console.print(label)
            return
        if label in self._tasks and not done:
            self._bars.reset(self._tasks[label])
        if label not in self._tasks:
            self._tasks[label] = self._bars.add_task(label, total=total)
        self._bars.update(self._tasks[label], completed=done, total=total, description=label.in_full)
        if done >= total:
            self._bars.remove_task(self._tasks.pop(label))

    def close(self) -> None:
        self._bars.stop()


class _Log:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._started: dict[str, float] = {}
        self._printed = time.monotonic()

    def report(self, label: Label, done: float, total: float) -> None:
        now = time.monotonic()
        if total and not done:
            self._started[label] = now
        elapsed = now - self._started.get(label, now)
        if not total:
            line = str(label)
        elif done >= total and elapsed >= 1:
            line = f"{label}: done in {clock(elapsed)}"
        elif 0 < done < total and now - self._printed >= _LOG_SECONDS:
            line = f"{label.in_full}: {done / total:.0%}, {clock(elapsed * (total - done) / done)} left"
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
