"""Keeping each shot's take through an edit, by giving it the seed and the extent that it had in the last film."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, count
from typing import Any, TypeGuard

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.script import values
from ltxchain.script.fields import Fields
from ltxchain.script.names import folded
from ltxchain.script.parts import Extent, Shot
from ltxchain.script.reading import parse_script, script_source
from ltxchain.script.text_editing import with_shot_keys
from ltxchain.script.writing import write_script
from ltxchain.track.matching import Traits, match
from ltxchain.track.track import Track, from_script_fields, with_changed_shots

FilmRecord = Mapping[str, Any]
Pins = dict[int, dict[str, Any]]  # by a shot's index, the `seed` and the `extent` to write, where it needs them

_SHOT: dict[str, Any] = {"name": str | None, "prompt": str, "frames": int, "seed": int}


def film_record(track: Track) -> dict[str, Any]:
    """What a work folder remembers of a finished film, as plain data. A shot that is not generated has no extent."""
    return {
        "seed": track.seed,
        "shots": [
            {"name": shot.name, "prompt": shot.caption, "frames": shot.frames, "seed": shot.seed}
            | {"extent": str(take.extent) if take else None}
            for shot, take in zip(track.shots, track.takes, strict=True)
        ],
    }


def is_film_record(record: object) -> TypeGuard[FilmRecord]:
    shots = record.get("shots") if isinstance(record, dict) else None
    if not isinstance(shots, list) or not all(
        isinstance(shot, dict) and all(isinstance(shot.get(key, ...), kind) for key, kind in _SHOT.items())
        for shot in shots
    ):
        return False
    with suppress(InputError):
        _recorded_extents({"shots": shots})
        return True
    return False


def match_shots(record: FilmRecord, track: Track) -> list[int | None]:
    """For each of the track's shots, its index in the recorded film. None for a new shot."""
    return match_records(record, film_record(track), track)


def match_records(earlier: FilmRecord, present: FilmRecord, track: Track) -> list[int | None]:
    """`present` is the track's own. A generated shot is never taken for one that is not."""
    matched: list[int | None] = [None] * len(track.shots)
    for generated in (True, False):
        olds, news = (
            [index for index, shot in enumerate(record["shots"]) if _was_generated(shot) == generated]
            for record in (earlier, present)
        )
        before = [_traits(earlier["shots"][old], has_seed=True) for old in olds]
        after = [_traits(present["shots"][new], has_seed=generated and track.shots[new].pinned) for new in news]
        for new, old in zip(news, match(before, after), strict=True):
            matched[new] = None if old is None else olds[old]
    return matched


def moved_shots(record: FilmRecord, track: Track) -> list[int]:
    """The indexes of the shots that would lose their seeds, and that `pin` would give them back to."""
    return [index for index, seed in _earlier_seeds(record, track).items() if seed != track.shots[index].seed]


def unpinned_takes(record: FilmRecord, track: Track) -> list[int]:
    """The indexes of the shots whose takes would be made again with other extents, and that `pin` would keep."""
    earlier = _earlier_extents(record, track)
    try:
        kept = _extents_with(track, earlier)
    except InputError:
        return []  # `pin` would refuse, and say why.
    return [
        index
        for index, extent in earlier.items()
        if (take := track.takes[index]) and not _is_same(extent, take.extent) and _is_same(extent, kept[index])
    ]


def as_pinned(record: FilmRecord, track: Track) -> Track:
    """The track as `pin` would leave it. Where `pin` would refuse, that is the track as it is."""
    try:
        return with_changed_shots(track, pins_for(track, record))
    except InputError:
        return track


def outgrown_takes(track: Track) -> list[int]:
    """The indexes of the pinned shots that no longer fit their takes."""
    rows = enumerate(zip(track.shots, track.takes, strict=True))
    return [index for index, (shot, take) in rows if take and shot.extent and not _is_same(shot.extent, take.extent)]


def seeds_in_use(track: Track, record: FilmRecord | None) -> set[int]:
    return {shot.seed for shot in track.shots if shot.is_generated} | _recorded_seeds(record)


def pins_for(track: Track, record: FilmRecord | None) -> Pins:
    """With no record, each take is pinned as the script now has it."""
    pins: Pins = {index: {"seed": seed} for index, seed in seeds_to_pin(track, record).items()}
    for index, extent in _extents_with(track, _earlier_extents(record, track) if record else {}).items():
        if extent != track.shots[index].extent:
            pins.setdefault(index, {})["extent"] = str(extent)
    return dict(sorted(pins.items()))


def seeds_to_pin(track: Track, record: FilmRecord | None) -> dict[int, int]:
    """A seed for each generated shot that has none, by its index."""
    seeds = {} if record is None else _earlier_seeds(record, track)
    new = {index: shot.seed for index, shot in enumerate(track.shots) if _lacks_seed(shot) and index not in seeds}
    given = {shot.seed for shot in track.shots if shot.is_generated and shot.pinned}
    used = set() if record is None else _recorded_seeds(record) | given
    # A new shot keeps its position where that is free, since it may have been drafted with it.
    spare = _other_than(used | set(new.values()))
    seeds |= {index: next(spare) if seed in used else seed for index, seed in new.items()}
    return dict(sorted(seeds.items()))


def write_pins(track: Track, pins: Mapping[int, Mapping[str, Any]]) -> None:
    """Into the track's script."""
    path = track.script
    assert path is not None
    if pins:
        write_script(path, pinned_text(track, script_source(path), pins, partial(from_script_fields, script=path)))


def pinned_text(
    track: Track, source: str, pins: Mapping[int, Mapping[str, Any]], read: Callable[[Fields], Track]
) -> str:
    """Its script's `source` with the pins in it. `read` makes a track of that, to see that it says no more."""
    path = track.script
    assert path is not None
    text = with_shot_keys(source, path, pins)
    try:
        written = read(parse_script(text.removeprefix("\ufeff"), path)).shots
    except InputError:
        written = ()
    meant = [_pinned(shot, pins.get(index, {})) for index, shot in enumerate(track.shots)]
    if [(shot, shot.extent) for shot in written] != [(shot, shot.extent) for shot in meant]:
        raise InputError(
            f"{quote(path)} is laid out in a way that seeds cannot be added to; start each shot with a plain [[shot]]",
            "script",
        )
    return text


def _pinned(shot: Shot, pin: Mapping[str, Any]) -> Shot:
    extent = values.extent(pin["extent"]) if "extent" in pin else shot.extent
    return replace(shot, seed=pin.get("seed", shot.seed), extent=extent)


def _traits(shot: Mapping[str, Any], has_seed: bool) -> Traits:
    name = shot["name"] and folded(shot["name"])
    return Traits(name, shot["prompt"], shot["frames"], shot["seed"] if has_seed else None)


def _was_generated(shot: Mapping[str, Any]) -> bool:
    return shot.get("extent", ...) is not None


def _lacks_seed(shot: Shot) -> bool:
    return shot.is_generated and not shot.pinned


def _earlier_seeds(record: FilmRecord, track: Track) -> dict[int, int]:
    """For each shot that the script gives no seed, the one that it had."""
    return {
        index: record["shots"][earlier]["seed"]
        for index, earlier in enumerate(match_shots(record, track))
        if earlier is not None and _lacks_seed(track.shots[index])
    }


def _earlier_extents(record: FilmRecord, track: Track) -> dict[int, Extent]:
    """For each shot that the script gives no extent that fits, the one that it had, if it is still that take."""
    recorded = _recorded_extents(record)
    outgrown = set(outgrown_takes(track))
    extents = {}
    for index, (shot, earlier) in enumerate(zip(track.shots, match_shots(record, track), strict=True)):
        if earlier is None or (shot.extent and index not in outgrown) or (extent := recorded[earlier]) is None:
            continue
        was = record["shots"][earlier]
        if shot.prompt == was["prompt"] and (shot.seed == was["seed"] or not shot.pinned):
            extents[index] = extent
    return extents


def _recorded_extents(record: FilmRecord) -> list[Extent | None]:
    """A release before extents generated just what it showed."""
    shots = record["shots"]
    starts = accumulate((shot["frames"] for shot in shots), initial=0)
    texts = [shot.get("extent", f"0+{shot['frames']}+0 at {start}") for shot, start in zip(shots, starts, strict=False)]
    return [None if text is None else values.extent(text) for text in texts]


def _extents_with(track: Track, extents: Mapping[int, Extent]) -> dict[int, Extent]:
    """Each take's, if these were pinned. One that no longer holds its shot is made longer, or anew."""
    if any(not _is_same(extent, take.extent) for index, extent in extents.items() if (take := track.takes[index])):
        try:
            track = with_changed_shots(track, {index: {"extent": extent} for index, extent in extents.items()})
        except InputError as error:
            problem = "The last film's takes do not suit this edit; mend that, or pin with no work folder: "
            raise InputError(problem + str(error), "script") from None
    return {index: take.extent for index, take in enumerate(track.takes) if take}


def _is_same(given: Extent, made: Extent) -> bool:
    """A place in the music matters only to a take that follows it."""
    return made == (replace(given, at=made.at) if None in (given.at, made.at) else given)


def _recorded_seeds(record: FilmRecord | None) -> set[int]:
    return set() if record is None else {shot["seed"] for shot in record["shots"] if _was_generated(shot)}


def _other_than(used: set[int]) -> Iterator[int]:
    return (seed for seed in count() if seed not in used)
