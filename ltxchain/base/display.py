"""Shows a render's events: as bars, as lines in a log, or through the user's own function."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TextIO, cast

from rich import progress as bars
from rich.console import Console

from ltxchain.base.errors import InputError
from ltxchain.base.events import Event, Listener, Notice, Preview, Started, Step
from ltxchain.base.forgiving_stream import ForgivingStream
from ltxchain.base.progress import Progress, only_warn
from ltxchain.base.quoting import one_line, printable

# Called with what is going on, how much of it is done and how much there is. A notice has a total of 0.
Report = Callable[[str, float, float], None]
OnPreview = Callable[[Preview], object]
Watcher = bool | Report | Listener  # what `progress` may be

_LOG_SECONDS = 15


def line_for(event: Event) -> str | None:
    """The words for an event that is news, and not a step or an end."""
    match event:
        case Started(output=output, summary=summary):
            return f"{one_line(output.name)}: {summary}"
        case Preview(path=path):
            return f"Preview: {one_line(str(path))}"
        case Notice(text=text):
            return printable(text)
    return None


@contextmanager
def showing(
    progress: Watcher, on_preview: OnPreview | None = None, *more: Callable[[Event], None]
) -> Iterator[Progress]:
    """True draws on stderr, and False shows nothing. `more` are further listeners."""
    if not callable(progress) and not isinstance(progress, bool | Listener):
        raise InputError(f"progress is {progress!r:.40}: give True, False or a function.", "progress")
    if on_preview is not None and not callable(on_preview):
        raise InputError(f"on_preview is {on_preview!r:.40}: give a function.", "on_preview")

    def pass_on_previews(event: Event) -> None:
        if on_preview and isinstance(event, Preview):
            _call(on_preview, event)

    try:
        with ExitStack() as stack:
            yield Progress(_listener(progress, stack), pass_on_previews, *more)
    except Stopped as stopped:
        raise stopped.args[0] from None


def _listener(progress: Watcher, stack: ExitStack) -> Callable[[Event], None]:
    if isinstance(progress, Listener):
        return progress.hear
    if callable(progress):
        return _Function(progress).hear
    if not progress:
        return only_warn
    stream = cast("TextIO", ForgivingStream(sys.stderr))
    console = Console(file=stream, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if console.is_terminal or console.is_jupyter:
        return stack.enter_context(closing(_Bars(console))).hear
    return _Log(console).hear


class Label(str):
    """What the `progress` function is told is going on, such as "Denoising". `detail` may say where in the film."""

    detail: str = ""


class _Function(Listener):
    def __init__(self, report: Report) -> None:
        self._report = report

    def hear(self, event: Event) -> None:
        if isinstance(event, Step):
            label = Label(event.label)
            label.detail = event.detail
            _call(self._report, label, event.done, event.total)
        elif line := line_for(event):
            _call(self._report, Label(line), 0, 0)


class Stopped(BaseException):
    """Carries the exception of a caller's function past everything that handles a render's own."""


def _call(function: Callable[..., object], *arguments: object) -> None:
    try:
        function(*arguments)
    except Exception as error:
        raise Stopped(error) from None


class _Bars(Listener):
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

    def hear(self, event: Event) -> None:
        self._bars.start()
        if line := line_for(event):
            self._bars.console.print(line)
        if not isinstance(event, Step):
            return
        label = event.label
        if label in self._tasks and not event.done:
            self._bars.reset(self._tasks[label])
        if label not in self._tasks:
            self._tasks[label] = self._bars.add_task(label, total=event.total)
        self._bars.update(self._tasks[label], completed=event.done, total=event.total, description=_in_full(event))
        if event.done >= event.total:
            self._bars.remove_task(self._tasks.pop(label))

    def close(self) -> None:
        self._bars.stop()


class _Log(Listener):
    def __init__(self, console: Console) -> None:
        self._console = console
        self._started: dict[str, float] = {}
        self._printed = time.monotonic()

    def hear(self, event: Event) -> None:
        now = time.monotonic()
        if line := self._line(event, now) if isinstance(event, Step) else line_for(event):
            self._console.print(line)
            self._printed = now

    def _line(self, step: Step, now: float) -> str | None:
        done, total = step.done, step.total
        if not done:
            self._started[step.label] = now
        elapsed = now - self._started.get(step.label, now)
        if done >= total and elapsed >= 1:
            return f"{step.label}: done in {clock(elapsed)}"
        if 0 < done < total and now - self._printed >= _LOG_SECONDS:
            return f"{_in_full(step)}: {done / total:.0%}, {clock(elapsed * (total - done) / done)} left"
        return None


def _in_full(step: Step) -> str:
    return f"{step.label} {step.detail}".strip()


def clock(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min {seconds} s"
