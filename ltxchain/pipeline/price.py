"""What a film still costs, given what its work folder holds: shot by shot, and why."""

import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from ltxchain.render.chain import FOLLOWS_NEW, Chain
from ltxchain.render.workload import WindowId, Workload
from ltxchain.track.names import describe_shot
from ltxchain.track.pinning import match_shots, moved_shots

_NAMED = 5  # shots in one notice


class PlannedShot(TypedDict):
    shot: int  # from 1
    name: str | None
    start: int
    end: int
    seed: int
    new: int  # chunks, of which a stage or more must be rendered
    reused: int
    why: str  # empty where nothing is new


@dataclass(frozen=True)
class Price:
    workload: Workload
    new: dict[WindowId, range]  # the stages that each window lacks
    shots: list[PlannedShot]
    moved: list[int]  # shots, from 0, that lose their takes only because their place has changed

    @property
    def operations_by_run(self) -> dict[int, int]:
        totals = dict.fromkeys(self.workload.wanted, 0)
        for place, stages in self.new.items():
            totals[place.run] += sum(self.workload.operations(self.workload.window(place), stage) for stage in stages)
        return totals

    @property
    def summary(self) -> str:
        workload = self.workload
        width, height = workload.size
        frames = sum(len(piece.frames) for piece in workload.pieces)
        reused = sum(shot["reused"] for shot in self.shots)
        draft = "a draft of " * (len(workload.stages) < workload.track.stages)
        drafted = sum(stages.start > 0 for stages in self.new.values())
        new = f"{len(self.new)} new chunk(s)" + f" ({drafted} already drafted)" * bool(drafted)
        return f"{draft}{frames} frames at {width}x{height}, {new} and {reused} reused"

    def pin_advice(self, script: Path | None, work: Path) -> str:
        named = ", ".join(describe_shot(self.workload.track, shot) for shot in self.moved[:_NAMED])
        more = f" and {len(self.moved) - _NAMED} more" * (len(self.moved) > _NAMED)
        command = shlex.join(["ltxchain", "pin", str(script or "SCRIPT"), "--work", str(work)])
        return (
            f"{len(self.moved)} shot(s) have moved, and will get other takes, since a shot's seed is by default its "
            f"position: {named}{more}. To keep their takes, first run `{command}`."
        )


def price_of(workload: Workload, chain: Chain | None, film_record: Any) -> Price:
    """With no `chain`, nothing is stored. `film_record` is of the last film that was finished in the folder."""
    track = workload.track
    if chain:
        chain.find_stored()
    new = {}
    first_new: dict[int, WindowId] = {}
    counts = Counter[tuple[int, bool]]()
    for place, window in workload.wanted_windows():
        if lacking := workload.stages[chain.stored_stages(place) if chain else 0 :]:
            new[place] = lacking
            first_new.setdefault(window.shot, place)
        counts[window.shot, bool(lacking)] += 1

    earlier = match_shots(film_record, track) if film_record else None
    moved = {shot for shot in (moved_shots(film_record, track) if film_record else ()) if shot in first_new}

    def why(shot: int) -> str:
        if (place := first_new.get(shot)) is None:
            return ""
        obstacle = chain.obstacles.get(place) if chain else None
        if new[place].start:
            return "refines the draft"
        if shot in moved:
            return "moved, so its seed changed"
        if workload.window(place).retake and obstacle != FOLLOWS_NEW:
            return "new retake"
        if earlier is None:
            return "not rendered yet"
        return "new shot" if earlier[shot] is None else obstacle or "new seed, length or setting"

    shots = [
        PlannedShot(
            shot=number + 1,
            name=shot.name,
            start=shot.start,
            end=shot.end,
            seed=shot.seed,
            new=counts[number, True],
            reused=counts[number, False],
            why=why(number),
        )
        for number, shot in enumerate(track.shots)
    ]
    return Price(workload, new, shots, sorted(moved))
