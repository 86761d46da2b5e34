"""Keeping each shot's take through an edit, by giving it the seed that it had in the last finished film."""

from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import Any

from ltxchain.track.arguments import File
from ltxchain.track.editing import with_seeds
from ltxchain.track.matching import Traits, match
from ltxchain.track.names import folded
from ltxchain.track.saving import write_script
from ltxchain.track.script import script_source
from ltxchain.track.track import Track, script_path

FilmRecord = Mapping[str, Any]


def film_record(track: Track) -> dict[str, Any]:
    """What a work folder remembers of a finished film, as plain data."""
    return {
        "shots": [
            {"name": shot.name, "prompt": shot.prompt, "frames": shot.end - shot.start, "seed": shot.seed}
            for shot in track.shots
        ]
    }


def match_shots(record: FilmRecord, track: Track) -> list[int | None]:
    """For each of the track's shots, its index in the recorded film. None for a new shot."""
    before = [
        Traits(shot["name"] and folded(shot["name"]), shot["prompt"], shot["frames"], shot["seed"])
        for shot in record["shots"]
    ]
    after = [
        Traits(shot.name and folded(shot.name), shot.prompt, shot.end - shot.start, shot.seed if shot.pinned else None)
        for shot in track.shots
    ]
    return match(before, after)


def moved_shots(record: FilmRecord, track: Track) -> list[int]:
    """The indexes of the shots that would lose their takes, and that `pin` would give them back to."""
    return [index for index, seed in _earlier_seeds(record, track).items() if seed != track.shots[index].seed]


def unused_seeds(track: Track, record: FilmRecord | None, n: int) -> list[int]:
    """The lowest seeds that no shot has or had. They stay the same while the script does, so takes can be reused."""
    return list(islice(_other_than({shot.seed for shot in track.shots} | _recorded_seeds(record)), n))


def pin(script: File, record: FilmRecord | None) -> list[tuple[int, int]]:
    """Write a seed into each shot that has none, and return those shots' indexes with their seeds."""
    path = script_path(script)
    track = Track.read(script)
    seeds = {} if record is None else _earlier_seeds(record, track)
    new = [index for index, shot in enumerate(track.shots) if not shot.pinned and index not in seeds]
    used = set() if record is None else _recorded_seeds(record) | {shot.seed for shot in track.shots if shot.pinned}
    # A new shot keeps its position where that is free, since it may have been drafted with it.
    spare = _other_than(used | set(new))
    seeds |= {index: next(spare) if index in used else index for index in new}
    if seeds:
        write_script(path, with_seeds(script_source(path), path, seeds))
    return sorted(seeds.items())


def _earlier_seeds(record: FilmRecord, track: Track) -> dict[int, int]:
    """For each shot that the script gives no seed, the one that it had."""
    return {
        index: record["shots"][earlier]["seed"]
        for index, earlier in enumerate(match_shots(record, track))
        if earlier is not None and not track.shots[index].pinned
    }


def _recorded_seeds(record: FilmRecord | None) -> set[int]:
    return set() if record is None else {shot["seed"] for shot in record["shots"]}


def _other_than(used: set[int]) -> Iterator[int]:
    return (seed for seed in count() if seed not in used)
