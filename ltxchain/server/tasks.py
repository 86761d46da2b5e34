"""What a server and its workers say to each other. Both are this program, so they speak in pickles."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ltxchain.base.errors import LtxchainError
from ltxchain.options import Options
from ltxchain.request import Request
from ltxchain.track.track import Track


@dataclass(frozen=True)
class Load:
    """Always the first. It gives the budgets of memory, as the options `vram` and `ram`."""

    options: Options
    planning: bool
    lock: Path | None = None  # to wait for, and to hold until the process ends


@dataclass(frozen=True)
class Render:
    """Its results are among its events."""

    requests: list[Request]
    embeds: Path | None


@dataclass(frozen=True)
class RenderTakes:
    """It gives `Takes.to_dict`."""

    track: Track
    folder: Path
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Encode:
    prompt: str
    file: Path


@dataclass(frozen=True)
class Price:
    """It gives `Plan.to_dict`."""

    request: Request


@dataclass(frozen=True)
class DrawCastSheet:
    """It gives a PNG file's bytes."""

    track: Track
    shot: Any


Task = Load | Render | RenderTakes | Encode | Price | DrawCastSheet


@dataclass(frozen=True)
class Cancel:
    """Stop the task that is under way, at its next step."""


@dataclass(frozen=True)
class Begun:
    """The worker has taken the task. A death before this is not the task's doing."""


@dataclass(frozen=True)
class Done:
    """The end of a task. What a worker sends before that are events, as data."""

    value: Any = None
    error: dict[str, Any] | None = None  # as `error_to_dict` gives it
    was_cancelled: bool = False


class WorkerDiedError(LtxchainError):
    pass
