"""What a film still costs, given what its work folder holds: shot by shot, and why."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from ltxchain.base.remedies import Command, Message
from ltxchain.chain.chain import Obstacle, Survey
from ltxchain.chain.workload import WindowId, Workload
from ltxchain.pipeline.job import Job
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
    new: dict[WindowId, list[int]]  # the stages that each window lacks
    shots: list[PlannedShot]
    moved: list[int]  # shots, from 0, that lose their takes only because their place has changed

    @property
    def operations_by_run(self) -> dict[int, int]:
        totals = dict.fromkeys(self.workload.wanted, 0)
        for place, stages in self.new.items():
            totals[place.run] += sum(self.workload.operations(self.workload.window(place), stage) for stage in stages)
        return totals

    @property
    def reused(self) -> int:
        return sum(shot["reused"] for shot in self.shots)

    @property
    def summary(self) -> str:
        workload = self.workload
        width, height = workload.size
        film = f"{'a draft of ' if workload.is_draft else ''}{workload.frames} frames at {width}x{height}"
        drafted = sum(stages[0] > 0 for stages in self.new.values())
        aside = f" ({drafted} already drafted)" if drafted else ""
        return f"{film}, {len(self.new)} new chunk(s){aside} and {self.reused} reused"

    def pin_advice(self, work: Path) -> str:
        track = self.workload.track
        named = ", ".join(describe_shot(track, shot) for shot in self.moved[:_NAMED])
        more = f" and {len(self.moved) - _NAMED} more" if len(self.moved) > _NAMED else ""
        command = Message(Command("pin", str(track.script or "SCRIPT"), str(work)))
        return (
            f"{len(self.moved)} shot(s) have moved, and will get other takes, since a shot's seed is by default its "
            f"position: {named}{more}. To keep their takes, first run " + command + "."
        )


def price_of(job: Job, survey: Survey) -> Price:
    workload = job.workload
    track = workload.track
    film_record = job.finished_film()
    new = survey.lacking(workload)
    first_new: dict[int, WindowId] = {}
    counts = Counter[tuple[int, bool]]()
    for place, window in workload.wanted_windows():
        if place in new:
            first_new.setdefault(window.shot, place)
        counts[window.shot, place in new] += 1

    earlier = match_shots(film_record, track) if film_record else None
    moved = {shot for shot in (moved_shots(film_record, track) if film_record else ()) if shot in first_new}

    def why(shot: int) -> str:
        if (place := first_new.get(shot)) is None:
            return ""
        obstacle = survey.obstacles.get(place)
        if new[place][0]:
            return "refines the draft"
        if shot in moved:
            return "moved, so its seed changed"
        if workload.window(place).retake and obstacle != Obstacle.FOLLOWS_NEW:
            return "new retake"
        if earlier is None:
            return "not rendered yet"
        return "new shot" if earlier[shot] is None else str(obstacle or "new seed, length or setting")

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
