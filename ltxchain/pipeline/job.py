"""One request, checked and planned, and the log of what is done for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from ltxchain.errors import LtxchainError, collect_warnings
from ltxchain.memory.phases import Phases
from ltxchain.pipeline.choices import Choices, record_choices, recorded_choices
from ltxchain.pipeline.failures import explained
from ltxchain.placement.memory_plan import MemoryPlan
from ltxchain.progress import Progress
from ltxchain.render.chain import Chain, Chunk
from ltxchain.render.keys import Keys
from ltxchain.render.result import Video
from ltxchain.render.store import Store
from ltxchain.render.workload import WindowId, Workload
from ltxchain.request import Request

Outcome = Video | LtxchainError


@dataclass
class Log:
    phases: Phases
    warnings: list[str] = field(default_factory=list)
    rendered: set[tuple[WindowId, int]] = field(default_factory=set)  # windows, each with a stage
    outcome: Outcome | None = None

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        with explained(name), collect_warnings(self.warnings), self.phases(name):
            yield

    @contextmanager
    def catching(self) -> Iterator[None]:
        """A failure inside becomes the outcome, so that other films go on."""
        try:
            yield
        except LtxchainError as error:
            self.outcome = error


@dataclass(frozen=True, eq=False)
class Job:
    request: Request
    workload: Workload
    store: Store
    subject: str  # what the choices are recorded for
    choices: Choices
    plan: MemoryPlan
    keys: Keys
    log: Log
    progress: Progress

    @cached_property
    def chain(self) -> Chain:
        return Chain(self.workload, self.store, self.keys, self.request.embeds)

    def record_choices(self, choices: Choices) -> None:
        """A draft or a few shots in another precision are a trial, and leave the film's choices as they were."""
        is_whole = not self.request.draft and self.request.shots is None
        earlier = recorded_choices(self.store, self.subject)
        if is_whole or earlier is None or earlier.precision == choices.precision:
            record_choices(self.store, self.subject, choices)

    def chunks(self) -> list[Chunk]:
        """Every window that the film needed, once all are rendered."""
        stages = self.workload.stages
        found = []
        for place, window in self.workload.wanted_windows():
            reused = sum((place, stage) not in self.log.rendered for stage in stages)
            found.append(Chunk(window, reused, reused == len(stages)))
        return found
