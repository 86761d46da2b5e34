"""The script on the disk, which the page and a text editor both change. Callers take turns."""

import os
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from ltxchain.base.errors import InputError
from ltxchain.base.files import Stamp
from ltxchain.script.reading import parse_script, script_source
from ltxchain.script.writing import write_script
from ltxchain.server.answers import Refusal
from ltxchain.studio import edits
from ltxchain.studio.history import History, Version
from ltxchain.studio.merging import carried_ids, distance, merged
from ltxchain.studio.outline import Outline
from ltxchain.studio.reading import Reading
from ltxchain.studio.rewriting import rewritten
from ltxchain.studio.shot_list import Rendered

_MOST_COMPARED = 50  # versions, to find the one that a text editor started from


@dataclass(frozen=True)
class Overwritten:
    """A text editor has saved a copy that it read before the page's last changes."""

    labels: list[str]  # of those changes
    before: str  # the text before them
    after: str


class ScriptFile:
    def __init__(self, path: Path, history: History, model: str) -> None:
        self.path = path
        self._model = model
        self.history = history
        self.exists = False
        self.problem: str | None = None  # why the file cannot be read, or edited
        self.reading: Reading | None = None  # of its last version that could be
        self.overwritten: Overwritten | None = None
        self._text: str | None = None
        self._stamps: dict[str, Stamp | None] = {}
        self._made = deque((version.edit for version in history.past), 1000)

    def refresh(self) -> bool:
        """Look at the disk. Gives whether the script or any of its media has changed."""
        before = self.exists, self.problem
        self.exists = os.path.lexists(self.path)
        try:
            text = script_source(self.path)
        except InputError as error:
            self._text, self.problem = None, str(error)
            return before != (self.exists, self.problem)
        if text == self._text and (self.reading is None or self.reading.stamps() == self._stamps):
            return False
        past = self.history.past
        if not past or text != past[-1].text:
            self.overwritten = _overwritten(past, text)
            self.history.add(Version(text, self._ids_in(text), "the change from a text editor"))
        self._read()
        return True

    def change(self, edit: edits.Rewrite | edits.Travel, rendered: Rendered) -> None:
        """The caller has just called `refresh`."""
        if edit.id in self._made:
            return
        if isinstance(edit, edits.Travel):
            self._travel(edit)
        elif self.problem or self.reading is None:
            raise Refusal(409, f"The script cannot be changed until this is mended: {self.problem}", "unreadable")
        else:
            self._write(rewritten(self.reading, edit, rendered))
        self._made.append(edit.id)

    def with_both(self) -> str | None:
        """The present text with what was overwritten in it again, unless the same lines have changed since."""
        lost = self.overwritten
        return merged(lost.before, lost.after, self._text) if lost and self._text else None

    def _travel(self, edit: edits.Travel) -> None:
        both, self.overwritten = self.with_both(), None
        if edit.do == "keep_both" and both:
            self._write(Version(both, self._ids_in(both), "keep both changes", edit.id))
        elif edit.do in ("undo", "redo"):
            steps, versions = (-1, self.history.past[-2::-1]) if edit.do == "undo" else (1, self.history.future)
            if versions:
                write_script(self.path, versions[0].text)
                self.history.step(steps)
                self._read()

    def _write(self, version: Version) -> None:
        if version.text != self._text:
            parse_script(version.text.removeprefix("\ufeff"), Path(self.path.name))
            write_script(self.path, version.text)
            self.history.add(version)
            self._read()

    def _read(self) -> None:
        version = self.history.past[-1]
        self._text, self.exists = version.text, True
        try:
            self.reading = Reading.of(self.path, self._model, version.text, version.ids)
            self.problem = None
        except InputError as error:
            self.problem = str(error)
        self._stamps = self.reading.stamps() if self.reading else {}

    def _ids_in(self, text: str) -> list[str]:
        """An editor may empty the file as it saves, so they come from the last version that had any shots."""
        try:
            parse_script(text.removeprefix("\ufeff"), self.path)
            rows = _shots_in(text)
        except InputError:
            return []
        last = next((version for version in reversed(self.history.past) if version.ids), Version("", [], ""))
        return carried_ids(_shots_in(last.text), last.ids, rows)


def _shots_in(text: str) -> list[dict[str, str | list[str]]]:
    return [table.fields for table in Outline(text).rows("shot")]


def _overwritten(past: list[Version], text: str) -> Overwritten | None:
    """The editor began from the version that is nearest to what it saved, and from none before its own last save."""
    candidates: list[Version] = []  # with the latest first
    for version in reversed(past[-_MOST_COMPARED:]):
        if version.text.strip():
            candidates.append(version)
            if version.edit is None:
                break
    if len(candidates) < 2 or not text.strip():
        return None
    base = min(candidates, key=lambda version: distance(version.text, text))
    lost = candidates[: candidates.index(base)]
    if not lost:
        return None
    return Overwritten([version.label for version in reversed(lost)], base.text, lost[0].text)
