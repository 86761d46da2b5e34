"""A forecast as plain data. It imports no torch, so that a server's client can hold one."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict

# "changed" is a shot that the last finished film had, and that the work folder no longer holds as the script has it.
ShotState: TypeAlias = Literal["not rendered", "draft", "final", "changed"]


class PlannedShot(TypedDict):
    shot: int  # from 1
    name: str | None
    start: int
    end: int
    seed: int
    state: ShotState | None  # None for one that the plan leaves out
    new: int  # chunks, of which a stage or more must be rendered
    reused: int
    why: str  # empty where nothing is new
    teraflops: float  # to denoise what is new
    seconds: float | None  # likewise; None until `doctor` has measured this device
    prompt: str | None  # as the model reads it; None for a shot that has no chunk in the plan
    cast: list[str]  # the members that it names
    sheet: bool
    speaker: str | None
    loras: list[str]  # the files that it has beside the whole film's


class PlannedChunk(TypedDict):
    start: int
    end: int
    shot: int
    retake: bool


class PlannedPhase(TypedDict):
    name: str
    residency: str
    blocks: int
    streamed_blocks: int
    vram_bytes: int
    teraflops: float | None  # None where it is too small to count


@dataclass(frozen=True)
class Plan:
    """`vram_bytes` and `ram_bytes` are the forecast peaks. `problem` says why a job does not fit.

    Given a work folder, the arithmetic and the time cover only what that does not hold yet.
    """

    fits: bool
    problem: str | None
    precision: str
    frames: int
    fps: float
    width: int
    height: int
    vram_bytes: int
    vram_budget_bytes: int | None
    ram_bytes: int
    ram_budget_bytes: int
    pinned_bytes: int
    pageable_bytes: int
    mapped_bytes: int
    expected_seconds: float | None  # None until `doctor` has measured this device
    chunks: list[PlannedChunk]
    phases: list[PlannedPhase]
    shots: list[PlannedShot] = field(default_factory=list)
    recipe: str = "distilled"
    decoder: str = "conv"
    upscale: int = 1
    decoded_frames: int = 0
    download_bytes: int = 0
    cache_bytes: int = 0  # of disk, for converted weights that are not there yet
    notices: list[str] = field(default_factory=list)
    savings: list[str] = field(default_factory=list)  # what each faster, lossy option would save on a card

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return asdict(self)
