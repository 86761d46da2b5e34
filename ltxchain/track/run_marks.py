"""Where a track's keyframes and retakes fall on the timelines of its runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter

from ltxchain.script.marks import shot_at
from ltxchain.script.parts import Keyframe, Retake, Take
from ltxchain.track.track import Track


def takes_by_run(track: Track) -> list[dict[int, Take]]:
    """For each run, its takes by their shots' indexes, in order."""
    runs: dict[int, dict[int, Take]] = defaultdict(dict)
    for index, take in enumerate(track.takes):
        if take:
            runs[take.run][index] = take
    return list(runs.values())


def keyframe_shot(track: Track, keyframe: Keyframe) -> int:
    return keyframe.anchor.shot if keyframe.anchor else shot_at(track.shots, keyframe.frame)


def keyframes_by_run(track: Track) -> dict[int, list[Keyframe]]:
    """In order, and with the timeline's frames."""
    runs: dict[int, list[Keyframe]] = defaultdict(list)
    for keyframe in track.keyframes:
        take = track.takes[keyframe_shot(track, keyframe)]
        assert take
        runs[take.run].append(replace(keyframe, frame=keyframe.frame + take.offset, anchor=None))
    return {run: sorted(keyframes, key=attrgetter("frame")) for run, keyframes in runs.items()}


def retakes_by_run(track: Track, runs: Sequence[dict[int, Take]]) -> dict[int, list[tuple[int, range]]]:
    """Each retake's index, with each stretch of the timeline that it covers."""
    # Where a take's last frames open the next shot of its scene, they are no handle of its own.
    lends_tail = {
        index
        for takes in runs
        for (index, take), (_, following) in pairwise(takes.items())
        if following.origin < take.frames.stop
    }
    found: dict[int, list[tuple[int, range]]] = defaultdict(list)
    for number, retake in enumerate(track.retakes):
        for run, frames in _stretches(track, retake, lends_tail):
            listed = found[run]
            if listed and listed[-1][0] == number and frames.start <= listed[-1][1].stop:
                last = listed.pop()[1]
                listed.append((number, range(min(last.start, frames.start), max(last.stop, frames.stop))))
            else:
                listed.append((number, frames))
    return found


def _stretches(track: Track, retake: Retake, lends_tail: set[int]) -> Iterator[tuple[int, range]]:
    """A run and its frames, for each shot. A retake that reaches a shot's end goes on through the handle there."""
    if retake.anchor:
        indexes = range(retake.anchor.shot, retake.anchor.shot + 1)
    else:
        indexes = range(shot_at(track.shots, retake.start), shot_at(track.shots, retake.end - 1) + 1)
    for index in indexes:
        if (take := track.takes[index]) is None:
            continue
        shot = track.shots[index]
        start, stop = retake.start + take.offset, retake.end + take.offset
        low, high = take.origin, take.origin + take.length
        if not retake.anchor:
            low, high = shot.start + take.offset, shot.end + take.offset
        if start <= low:
            start = min(low, take.origin, take.frames.start)
        if stop >= high:
            stop = max(high, take.origin + take.length if index in lends_tail else take.frames.stop)
        yield take.run, range(start, stop)
