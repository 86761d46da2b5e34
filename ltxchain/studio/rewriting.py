"""What each change does to the script's text."""

import re
from dataclasses import replace
from itertools import count

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.options import IN_SCRIPTS
from ltxchain.script import values
from ltxchain.script.marks import shot_at
from ltxchain.script.names import folded
from ltxchain.script.schema import DEFAULT_SECONDS, TABLES, Key
from ltxchain.script.transitions import skipped_frames
from ltxchain.server.answers import Refusal
from ltxchain.studio import edits
from ltxchain.studio.history import Version
from ltxchain.studio.media import path_within
from ltxchain.studio.merging import new_id
from ltxchain.studio.outline import Entry, Table
from ltxchain.studio.reading import Reading
from ltxchain.studio.shot_list import Rendered, ShotList, carries_on, plain_number

# A server keeps the weights that it was started with, so the page names none.
PAGE_KEYS = {
    kind: {name: key for name, key in TABLES[kind].items() if key.file != "lora" and name not in IN_SCRIPTS}
    for kind in ("track", "shot", "cast")
}
del PAGE_KEYS["cast"]["name"]

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,18})?")
_NEVER_REMOVED = "prompt", "title"  # which say what kind of shot it is
_LENGTHS = "seconds", "frames"
_TIMING = *_LENGTHS, "skip", "pause"


def rewritten(reading: Reading, edit: edits.Rewrite, rendered: Rendered) -> Version:
    shots = ShotList(reading, rendered)
    topic = None
    match edit:
        case edits.SetKey():
            label = _set(shots, reading, edit)
            topic = None if TABLES[edit.table][edit.key].file else f"{edit.table} {edit.row} {edit.key}"
        case edits.Insert():
            label = _insert(shots, edit)
        case edits.Duplicate():
            label = _duplicate(shots, edit)
        case edits.Move():
            label = _move(shots, edit)
        case edits.Delete():
            label = _delete(shots, edit)
        case edits.MoveCut():
            label, topic = _move_cut(shots, edit), f"cut {edit.shot}"
        case edits.ChooseTake():
            table = shots.find(edit.shot)
            table.set("seed", int(edit.seed))
            label = f"choose a take of shot {shots.number(table)}"
        case edits.AddRetake():
            label = _add_retake(shots, edit)
        case edits.RemoveRetake():
            label = _remove_retake(shots, edit)
        case edits.AddMember():
            label = _add_member(shots, edit)
        case edits.RemoveMember():
            shots.outline.remove(_member(shots, edit.name))
            label = f"remove @{edit.name}"
    return Version(str(shots.outline), [shots.ids[table] for table in shots.tables], label, edit.id, topic)


def member_name(table: Table) -> str:
    return str(table.get("name") or table.member or "")


def _set(shots: ShotList, reading: Reading, edit: edits.SetKey) -> str:
    if (key := PAGE_KEYS[edit.table].get(edit.key)) is None:
        raise InputError(f"The page cannot set {quote(edit.key)}. Write it in the script.", "key")
    if edit.table == "shot":
        table = shots.find(edit.row)
        owner = f"shot {shots.number(table)}"
    else:
        table, owner = (_member(shots, edit.row), f"@{edit.row}") if edit.table == "cast" else (shots.outline.top, "")
    if edit.was is not None and table.get(key.name) not in (edit.was, edit.value):
        problem = f"The {key.name} of {owner or 'the film'} has just been changed elsewhere."
        raise Refusal(409, problem, "conflict", theirs=table.get(key.name))
    for name in [edit.value] if isinstance(edit.value, str) else edit.value:
        if key.file and name.strip() and name not in reading.media:
            path_within(name, reading.script)

    if edit.table == "shot":
        _prepare_shot(shots, table, edit)
    with shots.relinking():
        _write(table, key, edit)
    return f"change the {key.name} of {owner or 'the film'}"


def _prepare_shot(shots: ShotList, table: Table, edit: edits.SetKey) -> None:
    """What the change takes for granted."""
    index = shots.number(table) - 1
    if edit.key in _TIMING:
        shots.pin()
    if edit.key in _LENGTHS:
        shots.spell_out_starts()
    if edit.key in ("image", "video") and edit.value:
        table.remove("video" if edit.key == "image" else "image")
        if index and carries_on(table, shots.tables[index - 1]):
            table.set("join", "cut")
    if edit.key == "join" and edit.value not in ("dissolve", "fade"):
        table.remove("transition")


def _write(table: Table, key: Key, edit: edits.SetKey) -> None:
    rivals = [name for name in _LENGTHS if name != key.name] if key.name in _LENGTHS else []
    is_words = key.file or key.metavar == "TEXT"
    if not edit.value and key.name not in _NEVER_REMOVED:
        table.remove(key.name)
    elif isinstance(edit.value, str) and not is_words and _NUMBER.fullmatch(edit.value):
        table.set_spelt(key.name, edit.value, rivals)  # as it was typed, so that "2.50" does not change under the hand
    else:
        table.set(key.name, edit.value, rivals)


def _insert(shots: ShotList, edit: edits.Insert) -> str:
    table = shots.outline.new_table("shot")
    with shots.rearranging():
        for key, value in {"prompt": "", "seconds": int(DEFAULT_SECONDS), "seed": shots.unused_seed()}.items():
            table.set(key, value)
        _place(shots, table, edit.after)
    if shots.number(table) > 1:
        table.set("join", "cut")
    return f"insert shot {shots.number(table)}"


def _duplicate(shots: ShotList, edit: edits.Duplicate) -> str:
    """The copy is another take."""
    original = shots.find(edit.shot)
    copy = shots.outline.new_table("shot")
    with shots.rearranging():
        copy.lines = [replace(line, rest=copy.newline) for line in original.lines if isinstance(line, Entry)]
        copy.remove("extent")
        if "prompt" in copy:
            copy.set("seed", shots.unused_seed())
        if name := original.get("name"):
            taken = {folded(str(table.get("name"))) for table in shots.tables}
            copy.set("name", next(new for n in count(2) if folded(new := f"{name[:90]} {n}") not in taken))
        index = shots.number(original) - 1
        if "join" not in copy and not (index and carries_on(original, shots.tables[index - 1])):
            copy.set("join", "cut")
        _place(shots, copy, edit.shot)
    return f"duplicate shot {shots.number(original)}"


def _move(shots: ShotList, edit: edits.Move) -> str:
    table = shots.find(edit.shot)
    number = shots.number(table)
    if edit.after != edit.shot:
        with shots.rearranging():
            shots.outline.remove(table)
            _place(shots, table, edit.after)
    return f"move shot {number}"


def _delete(shots: ShotList, edit: edits.Delete) -> str:
    table = shots.find(edit.shot)
    number = shots.number(table)
    with shots.rearranging():
        shots.outline.remove(table)
    return f"delete shot {number}"


def _place(shots: ShotList, table: Table, after: str | None) -> None:
    shots.outline.insert(table, 0 if after is None else shots.number(shots.find(after)))
    shots.ids.setdefault(table, new_id())


def _move_cut(shots: ShotList, edit: edits.MoveCut) -> str:
    """The frames that stay in view stay at their times, as far as the later shot's handle allows."""
    track = shots.track
    table = shots.find(edit.shot)
    index = shots.number(table) - 1
    earlier, later = track.shots[index - 1], track.shots[index]
    if not index or not -earlier.frames < edit.by < later.frames:
        raise InputError("A cut must leave a frame or more of both its shots.", "by")
    shots.pin()
    before = shots.tables[index - 1]
    if "start" in table and not any(key in each for key in _LENGTHS for each in (before, table)):
        table.set("start", plain_number((later.start + edit.by) / track.fps))
    else:
        shots.spell_out_starts()
        shots.set_length(before, earlier.frames + edit.by)
        shots.set_length(table, later.frames - edit.by)
        table.remove("pause")
        before.remove("pause")

    take = track.takes[index]
    follows_music = take is not None and take.extent.at is not None
    if later.footage or ("extent" in table and later.join != "continue" and not follows_music):
        skip = max(skipped_frames(later, track.fps) + edit.by, -take.extent.head if take else 0)
        table.set("skip", plain_number(skip / track.fps)) if skip else table.remove("skip")
    return f"move the cut before shot {index + 1}"


def _add_retake(shots: ShotList, edit: edits.AddRetake) -> str:
    """Within one shot it counts in that shot's time, and so moves with it."""
    track = shots.track
    if not edit.start < edit.end <= track.frames:
        raise InputError(f"A retake must lie within the film's {track.frames:,} frames.", "end")
    index = shot_at(track.shots, edit.start)
    shot, take = track.shots[index], track.takes[index]
    if not any(track.takes[index : shot_at(track.shots, edit.end - 1) + 1]):
        raise InputError("Titles, stills and footage are shown as they are. Select part of a shot that has a prompt.")
    table = shots.outline.new_table("retake")
    origin = 0
    if take and edit.end <= shot.end and edit.start >= take.origin - take.offset:
        origin = take.origin - take.offset
        table.set("shot", shot.name or index + 1)
    table.set("start", plain_number((edit.start - origin) / track.fps))
    table.set("end", plain_number((edit.end - origin) / track.fps))
    table.set("seed", shots.unused_seed("retake"))
    if edit.only:
        table.set("only", edit.only)
    shots.outline.insert(table, len(shots.outline.rows("retake")))
    return "add a retake"


def _remove_retake(shots: ShotList, edit: edits.RemoveRetake) -> str:
    for table in (table for table in shots.outline.rows("retake") if table.fields == edit.fields):
        shots.outline.remove(table)
        return "remove a retake"
    raise Refusal(409, "That retake is no longer in the script.", "gone")


def _add_member(shots: ShotList, edit: edits.AddMember) -> str:
    try:
        name = values.member(edit.name)
    except InputError as error:
        raise InputError(f"A name {error}.", "name") from None
    members = shots.outline.rows("cast")
    if folded(name) in (folded(member_name(table)) for table in members):
        raise InputError(f"The cast has {quote(name)} already. Choose another name.", "name")
    shots.outline.insert(shots.outline.new_table("cast", name), len(members))
    return f"add @{name}"


def _member(shots: ShotList, name: str) -> Table:
    for table in (table for table in shots.outline.rows("cast") if member_name(table) == name):
        return table
    raise Refusal(409, f"{quote(name)} is no longer in the cast.", "gone")
