"""Keeping each shot's take through an edit, by giving it the seed that it had in the last finished film."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any, TypeGuard

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.script.names import folded
from ltxchain.script.reading import parse_script, script_source
from ltxchain.script.resolve import resolve
from ltxchain.script.seed_writing import with_seeds
from ltxchain.script.writing import write_script
from ltxchain.track.matching import Traits, match
from ltxchain.track.track import Track

FilmRecord = Mapping[str, Any]

_SHOT: dict[str, Any] = {"name": str | None, "prompt": str, "frames": int, "seed": int}


def film_record(track: Track) -> dict[str, Any]:
    """What a work folder remembers of a finished film, as plain data."""
    return {
        "shots": [
            {"name": shot.name, "prompt": shot.prompt, "frames": shot.end - shot.start, "seed": shot.seed}
            for shot in track.shots
        ]
    }


def is_film_record(record: object) -> TypeGuard[FilmRecord]:
    shots = record.get("shots") if isinstance(record, dict) else None
    return isinstance(shots, list) and all(
        isinstance(shot, dict) and all(isinstance(shot.get(key, ...), kind) for key, kind in _SHOT.items())
        for shot in shots
    )


def match_shots(record: FilmRecord, track: Track) -> list[int | None]:
    """For each of the track's shots, its index in the recorded film. None for a new shot."""
    return match_records(record, film_record(track), track)


def match_records(earlier: FilmRecord, present: FilmRecord, track: Track) -> list[int | None]:
    """`present` is the track's own."""
    before, after = (
        [Traits(shot["name"] and folded(shot["name"]), shot["prompt"], shot["frames"], shot["seed"]) for shot in shots]
        for shots in (earlier["shots"], present["shots"])
    )
    return match(
        before, [t if shot.pinned else t._replace(seed=None) for t, shot in zip(after, track.shots, strict=True)]
    )


def moved_shots(record: FilmRecord, track: Track) -> list[int]:
    """The indexes of the shots that would lose their takes, and that `pin` would give them back to."""
    return [index for index, seed in _earlier_seeds(record, track).items() if seed != track.shots[index].seed]


def seeds_in_use(track: Track, record: FilmRecord | None) -> set[int]:
    return {shot.seed for shot in track.shots} | _recorded_seeds(record)


def seeds_to_pin(track: Track, record: FilmRecord | None) -> dict[int, int]:
    """A seed for each shot that has none, by its index."""
    seeds = {} if record is None else _earlier_seeds(record, track)
    new = [index for index, shot in enumerate(track.shots) if not shot.pinned and index not in seeds]
    used = set() if record is None else _recorded_seeds(record) | {shot.seed for shot in track.shots if shot.pinned}
    # A new shot keeps its position where that is free, since it may have been drafted with it.
    spare = _other_than(used | set(new))
    seeds |= {index: next(spare) if index in used else index for index in new}
    return dict(sorted(seeds.items()))


def write_seeds(track: Track, seeds: Mapping[int, int]) -> None:
    """Into the track's script, which is left as it is unless the new text says just that."""
    path = track.script
    assert path is not None
    if not seeds:
        return
    text = with_seeds(script_source(path), path, seeds)
    try:
        written = resolve(parse_script(text.removeprefix("\ufeff"), path), path.parent)["shots"]
    except InputError:
        written = None
    if written != tuple(replace(shot, seed=seeds.get(n, shot.seed)) for n, shot in enumerate(track.shots)):
        raise InputError(
            f"{quote(path)} is laid out in a way that seeds cannot be added to; start each shot with a plain [[shot]]",
            "script",
        )
    write_script(path, text)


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
