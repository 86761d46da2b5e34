"""A plan, shot by shot: how far each has come, why it will be rendered, and what the model is given for it."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from ltxchain.chain.chain import Obstacle, Survey
from ltxchain.chain.workload import WindowId
from ltxchain.pipeline.plan import PlannedShot, ShotState
from ltxchain.pipeline.price import Price
from ltxchain.track.pinning import match_shots, outgrown_takes

Seconds = Callable[[Sequence[WindowId]], float | None]  # that these windows still need


def planned_shots(price: Price, survey: Survey, chosen: Sequence[int] | None, seconds: Seconds) -> list[PlannedShot]:
    """`chosen` are the shots to deliver, or None for all."""
    workload = price.workload
    track = workload.track
    places = defaultdict[int, list[WindowId]](list)
    for place, window in workload.wanted_windows():
        places[window.shot].append(place)
    progress = _Progress(price, survey)
    delivered = range(len(track.shots)) if chosen is None else set(chosen)

    rows: list[PlannedShot] = []
    for number, shot in enumerate(track.shots):
        own = places[number]
        new = [place for place in own if place in price.new]
        state: ShotState | None = progress.state(number, own) if number in delivered else None
        if state and shot.is_generated and not own and rows:  # It is so short that the chunk before it covers it.
            state = rows[-1]["state"] or state
        row = PlannedShot(
            shot=number + 1,
            name=shot.name,
            start=shot.start,
            end=shot.end,
            seed=shot.seed,
            state=state,
            new=len(new),
            reused=len(own) - len(new),
            why=progress.why(number, new),
            teraflops=sum(map(price.operations, new)) / 1e12,
            seconds=seconds(new),
            prompt=None,
            cast=[],
            sheet=False,
            speaker=None,
            loras=[],
        )
        if own:
            window = workload.window(own[0])
            setups = [workload.setup(window, stage) for stage in workload.stages]
            row["prompt"] = setups[0].prompt
            row["cast"] = [member.name for member in window.casting.members]
            row["sheet"] = setups[0].sheet is not None
            row["speaker"] = window.casting.speaker.name if window.casting.speaker else None
            row["loras"] = list(dict.fromkeys(lora.file.name for setup in setups for lora in setup.branches))
        rows.append(row)
    return rows


class _Progress:
    def __init__(self, price: Price, survey: Survey) -> None:
        track = price.workload.track
        self._price = price
        self._survey = survey
        self._earlier = match_shots(price.finished, track) if price.finished else None
        self._moved, self._recut, self._outgrown = set(price.moved), set(price.recut), set(outgrown_takes(track))

    def state(self, shot: int, places: Sequence[WindowId]) -> ShotState:
        """At the film's own size, whether a draft or an upscale is asked for."""
        stored, workload = self._survey.stored, self._price.workload
        if all((place, stage) in stored for place in places for stage in workload.film_stages):
            return "final"
        if all((place, 0) in stored for place in places):
            return "draft"
        was_in_film = self._earlier and self._earlier[shot] is not None
        lacks_only_retakes = all((place, 0) in stored for place in places if not workload.window(place).retake)
        return "changed" if was_in_film or lacks_only_retakes else "not rendered"

    def why(self, shot: int, new: Sequence[WindowId]) -> str:
        if not new:
            return ""
        workload = self._price.workload
        place = min(new, key=lambda place: self._price.new[place][0])  # the first of those that lack the most
        obstacle = self._survey.obstacles.get(place)
        if stage := self._price.new[place][0]:
            return "refines the draft" if stage in workload.film_stages else "upscales the film"
        if shot in self._moved:
            return "moved, so its seed changed"
        if shot in self._recut:
            return "its cuts moved, and its take is not pinned"
        if workload.window(place).retake and obstacle != Obstacle.FOLLOWS_NEW:
            return "new retake"
        if self._earlier is None:
            return "not rendered yet"
        if self._earlier[shot] is None:
            return "new shot"
        return str(obstacle or ("no longer fits its take" if shot in self._outgrown else "new seed, length or setting"))
