"""Relating two versions of a script: which shot is which, and what both have changed."""

import json
import secrets
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

Row = Mapping[str, object]

_SIGNS: tuple[Callable[[Row], object], ...] = (  # of being one shot, with the surest first
    lambda row: json.dumps(row, sort_keys=True),
    lambda row: str(row.get("name", "")),
    lambda row: str(row.get("prompt", "")),
    lambda row: str(row.get("seed", "")),
)


def new_id() -> str:
    return secrets.token_hex(4)


def carried_ids(earlier: Sequence[Row], ids: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """The ids of shots that a text editor has changed. One that nothing else tells of is known by its place."""
    unclaimed = dict(enumerate(earlier))
    matches: dict[int, int] = {}
    for sign in _SIGNS:
        waiting = defaultdict[object, deque[int]](deque)
        for old, row in unclaimed.items():
            waiting[sign(row)].append(old)
        for new, row in enumerate(rows):
            if new not in matches and sign(row) and waiting[sign(row)]:
                matches[new] = waiting[sign(row)].popleft()
                del unclaimed[matches[new]]
    for new in range(len(rows)):
        old = matches.get(new - 1, -1) + 1
        if new not in matches and old in unclaimed and (new == 0 or new - 1 in matches):
            matches[new] = old
            del unclaimed[old]
    return [ids[matches[new]] if new in matches else new_id() for new in range(len(rows))]


def distance(first: str, second: str) -> int:
    """It counts pairs of lines, so that a move is seen too."""
    ours, theirs = (Counter(pairwise(["", *text.splitlines(), ""])) for text in (first, second))
    return (ours - theirs).total() + (theirs - ours).total()


def merged(base: str, ours: str, theirs: str) -> str | None:
    """With the changes of both. None if they have changed the same lines."""
    lines = base.splitlines(keepends=True)
    changes = sorted({*_changes(lines, ours), *_changes(lines, theirs)})
    if any(later[0] < earlier[1] or later[:2] == earlier[:2] for earlier, later in pairwise(changes)):
        return None
    for start, stop, text in reversed(changes):
        lines[start:stop] = [text]
    return "".join(lines)


def _changes(base: list[str], text: str) -> list[tuple[int, int, str]]:
    lines = text.splitlines(keepends=True)
    steps = SequenceMatcher(None, base, lines).get_opcodes()
    return [(start, stop, "".join(lines[first:last])) for kind, start, stop, first, last in steps if kind != "equal"]
