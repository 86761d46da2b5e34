"""Dissolves and fades, in frames. Each lies across its cut, so no shot moves for one."""

from collections.abc import Sequence
from fractions import Fraction

from ltxchain.script.parts import Shot, Transition
from ltxchain.script.schema import DEFAULT_TRANSITION
from ltxchain.script.tables import Table
from ltxchain.script.values import nearest_frame, shown_time


def skipped_frames(shot: Shot, fps: Fraction) -> int:
    return nearest_frame(shot.skip, fps) if shot.skip else 0


def place_transitions(top: Table, tables: Sequence[Table], shots: Sequence[Shot]) -> tuple[Transition | None, ...]:
    """The one into each shot, and then the one out of the last."""
    fps: Fraction = top.get("fps")
    for table, shot in zip(tables, shots, strict=True):
        _check_footage(table, shot, fps)
    rise, fall = (nearest_frame(top.get(key) or Fraction(0), fps) for key in ("fade_in", "fade_out"))
    # There is nothing but black for the first shot to dissolve from.
    rise = rise or _frames(tables[0], shots[0], fps)
    transitions = (
        Transition("fade", 0, rise) if rise else None,
        *(_between(tables[index], shots[index - 1], shots[index], fps) for index in range(1, len(shots))),
        Transition("fade", fall, 0) if fall else None,
    )
    for index, shot in enumerate(shots):
        into, out_of = transitions[index : index + 2]
        taken = (into.after if into else 0) + (out_of.before if out_of else 0)
        if taken > shot.frames:
            cut = index + 1 if out_of and out_of.before else index
            table, key = (top, "fade_out") if cut == len(shots) else (tables[cut], "transition")
            table, key = (top, "fade_in") if cut == 0 and "fade_in" in top else (table, key)
            table.report(
                key,
                f"{key} is too long: dissolves and fades take {shown_time(taken / fps)} of shot {index + 1}, which "
                f"lasts {shown_time(shot.frames / fps)}; shorten it, or lengthen that shot",
            )
    return transitions


def _frames(table: Table, shot: Shot, fps: Fraction) -> int:
    if shot.join not in ("dissolve", "fade"):
        return 0
    frames = nearest_frame(shot.transition or DEFAULT_TRANSITION, fps)
    if frames == 0:
        table.report("transition", f"transition is less than one frame; use at least {float(1 / fps):.3g} s")
    return frames


def _between(table: Table, leaving: Shot, coming: Shot, fps: Fraction) -> Transition | None:
    """A dissolve leans away from a side on which no handle can be had: a start image, or the end of a file."""
    if not (frames := _frames(table, coming, fps)):
        return None
    if coming.join == "fade":
        return Transition("fade", frames // 2, frames - frames // 2)
    head = tail = frames
    if coming.image or coming.video or coming.footage:
        head = max(skipped_frames(coming, fps), 0)
    if leaving.footage_frames:
        tail = max(leaving.footage_frames - skipped_frames(leaving, fps) - leaving.frames, 0)
    if head + tail < frames:
        table.report(
            "join",
            f"the dissolve needs {frames} frames of handles, and the footage before it has {tail} left, and this shot "
            f"has {head} before its start; shorten that shot, give this one a skip, or set join = 'fade'",
        )
        return None
    before = max(min(frames // 2, head), frames - tail)
    return Transition("dissolve", before, frames - before)


def _check_footage(table: Table, shot: Shot, fps: Fraction) -> None:
    skipped = skipped_frames(shot, fps)
    if shot.footage and skipped < 0:
        table.report("skip", "skip is below 0, and footage has nothing before its start; use 0 or more")
    elif shot.footage_frames and skipped + shot.frames > shot.footage_frames:
        table.report(
            "footage",
            f"footage lasts {shown_time(shot.footage_frames / fps)}, and the shot shows it until "
            f"{shown_time((skipped + shot.frames) / fps)}; shorten the shot" + (", or skip less" if skipped else ""),
        )
