"""What a render tells whoever is watching it. The bars, the `progress` function, previews and R all listen to these."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ltxchain.base.errors import LtxchainError

if TYPE_CHECKING:
    from ltxchain.output.result import Video


@dataclass(frozen=True)
class Started:
    """A film has its price. `summary` says it in words, with what was chosen for it."""

    output: Path
    new_chunks: int
    reused_chunks: int
    summary: str


@dataclass(frozen=True)
class Step:
    """A task, such as "Denoising", has begun, moved on or ended. `detail` may say where in the film."""

    label: str
    detail: str
    done: float
    total: float
    shot: int | None = None  # that is being denoised, from 1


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


@dataclass(frozen=True)
class Notice:
    text: str
    must_be_seen: bool = False  # If so, it is a warning where progress is not shown.


@dataclass(frozen=True)
class Finished:
    video: "Video"


@dataclass(frozen=True)
class Failed:
    output: Path
    error: LtxchainError


Event = Started | Step | Preview | Notice | Finished | Failed


class Listener(ABC):
    """Steps come from deep inside the sampler and from the threads of a download, so events are pushed, not pulled."""

    @abstractmethod
    def hear(self, event: Event) -> None: ...
