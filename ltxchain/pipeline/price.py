"""What a film still costs, given what its work folder holds, and which approved takes rendering it would lose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ltxchain.base.remedies import Command, Message
from ltxchain.chain.chain import Survey
from ltxchain.chain.workload import WindowId, Workload
from ltxchain.pipeline.job import Job
from ltxchain.track.names import describe_shot
from ltxchain.track.pinning import FilmRecord, as_pinned, moved_shots, unpinned_takes

_NAMED = 5  # shots in one notice


@dataclass(frozen=True)
class Price:
    """Shots count from 0."""

    workload: Workload
    new: dict[WindowId, list[int]]  # the stages that each window lacks
    finished: FilmRecord | None  # the film as it was last rendered
    moved: list[int]  # shots that lose their takes only because their place has changed
    recut: list[int]  # shots that lose their takes only because their cuts have moved

    @property
    def operations_by_run(self) -> dict[int, int]:
        totals = dict.fromkeys(self.workload.wanted, 0)
        for place in self.new:
            totals[place.run] += self.operations(place)
        return totals

    def operations(self, place: WindowId) -> int:
        """That the window still needs."""
        return sum(self.workload.operations(self.workload.window(place), stage) for stage in self.new.get(place, ()))

    @property
    def reused(self) -> int:
        return sum(map(len, self.workload.wanted.values())) - len(self.new)

    @property
    def summary(self) -> str:
        workload = self.workload
        width, height = workload.size
        film = f"{'a draft of ' if workload.is_draft else ''}{workload.frames} frames at {width}x{height}"
        firsts = [stages[0] for stages in self.new.values()]
        begun = {
            "already drafted": sum(stage in workload.film_stages[1:] for stage in firsts),
            "only to upscale": sum(stage not in workload.film_stages for stage in firsts),
        }
        aside = ", ".join(f"{count} {words}" for words, count in begun.items() if count)
        return f"{film}, {len(self.new)} new chunk(s){f' ({aside})' if aside else ''} and {self.reused} reused"

    def pin_advice(self, work: Path) -> str | None:
        """None if `pin` would save no take."""
        sentences = []
        if self.moved:
            sentences.append(
                f"{len(self.moved)} shot(s) have moved, and will get other takes, since a shot's seed is by default "
                f"its position: {self._named(self.moved)}."
            )
        if self.recut:
            sentences.append(
                f"This edit replaces the approved takes of {len(self.recut)} shot(s), since their cuts have moved: "
                f"{self._named(self.recut)}."
            )
        if not sentences:
            return None
        command = Message(Command("pin", str(self.workload.track.script or "SCRIPT"), str(work)))
        return " ".join(sentences) + " To keep their takes, first run " + command + "."

    def _named(self, shots: Sequence[int]) -> str:
        named = ", ".join(describe_shot(self.workload.track, shot) for shot in shots[:_NAMED])
        return f"{named} and {len(shots) - _NAMED} more" if len(shots) > _NAMED else named


def price_of(job: Job, survey: Survey) -> Price:
    workload = job.workload
    new = survey.lacking(workload)
    finished = job.finished_film()
    if finished is None:
        return Price(workload, new, None, [], [])
    afresh = [place for place, stages in new.items() if stages[0] == 0 and not workload.window(place).retake]
    lost = {workload.window(place).shot for place in afresh}
    moved = lost.intersection(moved_shots(finished, workload.track))
    recut = lost.intersection(unpinned_takes(finished, workload.track)) - moved
    if moved or recut:
        # Anything else may have changed too, such as the size or a prompt, and `pin` then saves nothing.
        pinned = job.with_takes_of(as_pinned(finished, workload.track))
        saved = set(_drafted(pinned.workload, pinned.survey()) - _drafted(workload, survey))
        moved, recut = moved & saved, recut & saved
    return Price(workload, new, finished, sorted(moved), sorted(recut))


def _drafted(workload: Workload, survey: Survey) -> Counter[int]:
    """How many of each shot's windows have their first stage stored."""
    return Counter(workload.window(place).shot for place, stage in survey.stored if stage == 0)
