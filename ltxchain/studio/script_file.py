"""The script on the disk, which the page and a text editor both change. Callers take turns."""

import os
from collections import deque
from pathlib import Path

from ltxchain.base.errors import InputError
from ltxchain.base.files import Stamp, is_read_only
from ltxchain.base.quoting import quote
from ltxchain.script.reading import parse_script, script_source
from ltxchain.script.writing import write_script
from ltxchain.server.answers import Refusal
from ltxchain.studio import edits
from ltxchain.studio.history import History, Version
from ltxchain.studio.merging import carried_ids
from ltxchain.studio.outline import Outline
from ltxchain.studio.overwriting import Overwrites, Overwritten
from ltxchain.studio.reading import Reading
from ltxchain.studio.rewriting import rewritten
from ltxchain.studio.shot_list import Rendered


class ScriptFile:
    def __init__(self, path: Path, history: History, model: str) -> None:
        self.path = path
        self._model = model
        self.history = history
        self.exists = False
        self.problem: str | None = None  # why the file cannot be read, or edited
        self.reading: Reading | None = None  # of its last version that could be
        self._overwrites = Overwrites(history.folder)
        self._text: str | None = None  # None if it is missing, or is not text that the history can hold
        self._stamps: dict[Path, Stamp | None] = {}
        self._made = deque((version.edit for version in history.past), 1000)

    @property
    def overwritten(self) -> Overwritten | None:
        return self._overwrites.latest

    @property
    def undo_label(self) -> str | None:
        past = self.history.past
        if self._text is None:
            return "the loss of the script" if past and self._is_lost() else None
        return past[-1].label if len(past) > 1 else None

    def refresh(self) -> bool:
        """Look at the disk. Gives whether the script or any of its media has changed."""
        before = self.exists, self.problem
        self.exists = os.path.lexists(self.path)
        try:
            text = self._source()
        except InputError as error:
            self._text, self.problem = None, str(error)
            return before != (self.exists, self.problem)
        if text == self._text and (self.reading is None or self.reading.stamps() == self._stamps):
            return False
        past = self.history.past
        if not past or text != past[-1].text:
            self._overwrites.look_for_one(past, text)
            self.history.add(Version(text, self._ids_in(text), "the change from a text editor"))
        self._read()
        return True

    def change(self, edit: edits.Rewrite | edits.Travel, rendered: Rendered) -> None:
        """The caller has just called `refresh`."""
        if edit.id in self._made:
            return
        if isinstance(edit, edits.Travel) and edit.do in ("undo", "redo"):
            self._step(edit.do)
        elif isinstance(edit, edits.Travel):
            self._answer_overwrite(edit)
        elif self.problem or self.reading is None:
            raise self._unreadable()
        else:
            self._write(rewritten(self.reading, edit, rendered))
        self._made.append(edit.id)

    def with_both(self) -> str | None:
        """The present text with what was overwritten in it again, unless the same lines have changed since."""
        return self.overwritten.merged_into(self._text) if self.overwritten and self._text else None

    def _step(self, way: str) -> None:
        steps, versions = (1, self.history.future) if way == "redo" else (-1, self.history.past[-2::-1])
        if way == "undo" and self._text is None:  # The history's present version is the one that has gone.
            steps, versions = 0, self.history.past[-1:]
        if versions:
            self._put(versions[0].text)
            self.history.step(steps)
            self._read()

    def _answer_overwrite(self, edit: edits.Travel) -> None:
        if (lost := self.overwritten) is None:
            return
        if edit.do == "keep_page":
            self._write(Version(lost.after, self._ids_in(lost.after), "go back to the page's version", edit.id))
        elif edit.do == "keep_both":
            if (both := self.with_both()) is None:
                raise Refusal(409, "The same lines have changed since, so only one of the two can be kept.")
            self._write(Version(both, self._ids_in(both), "keep both changes", edit.id))
        self._overwrites.forget(lost)

    def _write(self, version: Version) -> None:
        if version.text != self._text:
            parse_script(version.text.removeprefix("\ufeff"), Path(self.path.name))
            self._put(version.text)
            self.history.add(version)
            self._read()

    def _put(self, text: str) -> None:
        """It replaces only what the history holds."""
        if not self._is_lost():
            if self._text is None:
                raise self._unreadable()
            if is_read_only(self.path):
                raise Refusal(409, f"{quote(self.path.name)} is read-only. Make it writable to change it here.")
            if self.path.read_bytes() != self._text.encode():
                raise Refusal(409, "A text editor has just saved the script. Send the change again.", "busy")
        write_script(self.path, text)

    def _source(self) -> str:
        """An empty file is a script that has not been begun, unless it has had text: an editor may be saving it."""
        past = self.history.past
        return "" if _is_empty(self.path) and not (past and past[-1].text) else script_source(self.path)

    def _is_lost(self) -> bool:
        return self._text is None and (not os.path.lexists(self.path) or _is_empty(self.path))

    def _unreadable(self) -> Refusal:
        return Refusal(409, f"The script cannot be changed until this is mended: {self.problem}", "unreadable")

    def _read(self) -> None:
        version = self.history.past[-1]
        self._text, self.exists = version.text, True
        try:
            self.reading = Reading.of(self.path, self._model, version.text, version.ids)
            self.problem = None
        except InputError as error:
            self.problem = str(error)
        self._stamps = self.reading.stamps() if self.reading else {}
        self._overwrites.forget_those_in(version.text)

    def _ids_in(self, text: str) -> list[str]:
        """An editor may empty the file as it saves, so they come from the last version that had any shots."""
        try:
            parse_script(text.removeprefix("\ufeff"), self.path)
            rows = _shots_in(text)
        except InputError:
            return []
        last = next((version for version in reversed(self.history.past) if version.ids), Version("", [], ""))
        return carried_ids(_shots_in(last.text), last.ids, rows)


def _is_empty(path: Path) -> bool:
    try:
        return path.is_file() and not path.stat().st_size
    except OSError:
        return False


def _shots_in(text: str) -> list[dict[str, str | list[str]]]:
    return [table.fields for table in Outline(text).rows("shot")]
