"""From a script's keys to a track's attributes: defaults, times as frames, and the rules between keys.

A wrong value reads as None, and the rules that need it are passed over, so one slip is one mistake.
"""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path

from ltxchain.options import IN_SCRIPTS
from ltxchain.script.cast import CastReader
from ltxchain.script.fields import Fields
from ltxchain.script.files import Files, Locate
from ltxchain.script.marks import Marks
from ltxchain.script.parts import Scales, Take, Transition
from ltxchain.script.schema import LISTS, ONE_SHOT, TABLES
from ltxchain.script.shots import ShotList
from ltxchain.script.tables import Mistakes, Table, a_row
from ltxchain.script.takes import TakeList
from ltxchain.script.transitions import place_transitions
from ltxchain.script.values import LATENT_FRAMES


def resolve(
    fields: Mapping[str, object], home: Path | Locate | None, *, script: str | None = None, flat: bool = False
) -> dict[str, object]:
    """A track's attributes. `home` is as for `Files`. With `flat`, its one shot's keys lie among the track's."""
    mistakes = Mistakes()
    files = Files(home)
    if flat:
        top = Table(fields, ONE_SHOT, mistakes, files, nested=("keyframe", "retake", "scales", "cast"))
    else:
        top = Table(fields, TABLES["track"], mistakes, files, nested=(*LISTS, "scales", "cast"))
    attributes = _attributes(top, files, mistakes, flat)
    mistakes.raise_any(script)
    return attributes


def _attributes(top: Table, files: Files, mistakes: Mistakes, flat: bool) -> dict[str, object]:
    settings = {name: top.get(name) for name in TABLES["track"]}
    window, overlap, fps = settings["window"], settings["overlap"], settings["fps"]
    if window and overlap and overlap >= window:
        top.report(
            "overlap" if "overlap" in top else "window",
            f"overlap ({overlap}) must be less than window ({window}); "
            f"set overlap to {window - LATENT_FRAMES} or less, or use a longer window",
        )
    scales_table = top.table("scales")
    scales = Scales(**{name: scales_table.get(name) for name in TABLES["scales"]})

    cast = CastReader(top)

    shot_tables = [top] if flat else top.rows("shot", fps)
    if shot_tables == []:
        top.report("shot", "there is no shot; add " + a_row("shot") + " with a prompt")
    shots = ShotList(top, shot_tables or [], files)
    transitions, takes = _edit(top, shots, mistakes) if files.are_opened else ((), ())
    marks = Marks(shots, takes, fps)
    keyframe_tables = top.rows("keyframe", fps) or []
    keyframes = marks.keyframes(keyframe_tables)
    retake_tables = top.rows("retake", fps) or []
    retakes = marks.retakes(retake_tables)
    for table in (*shots.tables, *retake_tables):
        cast.check_prompt(table)
        cast.check_speaker(table)

    lone_shot = {name: value for name, value in top.checked.items() if name not in settings}
    checked: Fields = settings | {
        "scales": scales.given,
        "cast": cast.checked,
        "shots": [lone_shot] if flat else [table.checked for table in shots.tables],
        "keyframes": [table.checked for table in keyframe_tables],
        "retakes": [table.checked for table in retake_tables],
    }
    return {name: value for name, value in settings.items() if name not in IN_SCRIPTS} | {
        "options": {name: settings[name] for name in IN_SCRIPTS if settings[name] is not None},
        "handles": settings["handles"] or Fraction(0),
        "scales": scales,
        "cast": tuple(cast.members),
        "frames": shots.frames,
        "shots": tuple(shots.placed),
        "takes": takes,
        "transitions": transitions,
        "keyframes": keyframes,
        "retakes": retakes,
        "_fields": checked,
    }


def _edit(
    top: Table, shots: ShotList, mistakes: Mistakes
) -> tuple[tuple[Transition | None, ...], tuple[Take | None, ...]]:
    """The transitions and the takes. Each depends on its neighbours, so there are none unless every shot is right."""
    places = [mistake.place for mistake in mistakes.found if mistake.place]
    keys = "prompt", "audio", "overlap", "handles", "fade_in", "fade_out"
    if not shots.frames or any(place.table == "shot" or place.key in keys for place in places):
        return (), ()
    found = len(mistakes.found)
    transitions = place_transitions(top, shots.tables, shots.placed)
    if len(mistakes.found) > found:
        return (), ()
    return transitions, TakeList(top, shots.tables, shots.placed, shots.scenes, transitions).takes
