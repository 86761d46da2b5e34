"""From a script's tables of shots to shots on the timeline.

A wrong value reads as None, and the rules that need it are passed over, so one slip is one mistake.
"""

from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.script.files import Files
from ltxchain.script.lengths import Lengths
from ltxchain.script.names import folded, no_such_name
from ltxchain.script.parts import Join, Shot
from ltxchain.script.schema import TABLES
from ltxchain.script.tables import Table, a_row
from ltxchain.script.values import LATENT_FRAMES

_SOURCES = "prompt", "title", "still", "footage"  # A shot has one of these.
_ONLY_GENERATED = (
    *("image", "video", "negative_prompt", "reference", "reference_strength"),
    *("continues", "extent", "window", "sheet", "speaker"),
)
_MOST_SEARCHES = 10


class ShotList:
    """In a flat track of one shot, `tables` holds only the top level itself."""

    def __init__(self, top: Table, tables: list[Table], files: Files) -> None:
        self.tables = tables
        self.placed: list[Shot] = []  # up to the first shot whose length is not known
        self.scenes: dict[int, int] = {}  # for each shot that has `continues`, the index of the one that it names
        self._by_name: dict[str, int] = {}  # a folded name, and its shot's index
        self._names_known = True  # False once a name is wrong
        self._searches = 0
        self._top = top
        self._files = files
        self._lengths = Lengths(top, tables, files)
        self._generated = 0  # how many of the shots so far are
        for index in range(len(tables)):
            self._add(index)
        for index in range(len(tables)):
            self._find_scene(index)

    @property
    def frames(self) -> int | None:
        """The track's length, if every shot has one."""
        return (self.placed[-1].end or None) if self.placed and len(self.placed) == len(self.tables) else None

    def index_named(self, table: Table, key: str) -> int | None:
        """Of the shot that this key gives by its name or its number."""
        shot: str | int | None = table.get(key)
        if shot is None or not self.tables:
            return None
        if isinstance(shot, int):
            if shot <= len(self.tables):
                return shot - 1
            table.report(key, f"{key} is {shot}, and the last is {len(self.tables)}; shots count from 1")
            return None
        if folded(shot) not in self._by_name and self._names_known:
            # A search among thousands of names is slow, so only the first few mistakes get one.
            self._searches += 1
            searched = self.tables if self._searches <= _MOST_SEARCHES else []
            table.report(key, *no_such_name(shot, [name for other in searched if (name := other.checked.get("name"))]))
        return self._by_name.get(folded(shot))

    def ungenerated_kind(self, index: int) -> str | None:
        """The key that a shot has in place of a prompt."""
        table = self.tables[index]
        return None if "prompt" in table else next((key for key in _SOURCES if key in table), None)

    def _add(self, index: int) -> None:
        table = self.tables[index]
        shown = self._shown(index)
        join = self._join(index)
        image, video = self._opening(index, join)
        name = self._name(index)
        seed = self._own(table, "seed")
        keys = "audio", "negative_prompt", "transition", "continues", "skip", "window", "sheet", "speaker", "extent"
        own = {key: self._own(table, key) for key in keys}
        reference, strength = table.get("reference"), table.get("reference_strength")
        self._check_together(index, join)
        is_generated = self.ungenerated_kind(index) is None
        position = self._generated
        self._generated += is_generated

        if (frames := self._lengths.place(index, continues=join == "continue")) is not None:
            source = self._lengths.key(index)
            shot = Shot(
                start=frames.start,
                end=frames.stop,
                join=join or "cut",
                image=image,
                video=video,
                name=name,
                seed=(position if seed is None else seed) if is_generated else 0,
                reference=reference,
                reference_strength=strength,
                pinned=seed is not None,
                fits_sound=source is not None and source[1] == "audio",
                footage_frames=self._lengths.footage_frames(table),
                **shown,
                **own,
            )
            self.placed.append(shot)

    def _own(self, table: Table, key: str) -> Any:
        """A key that the shot of a flat track does not have, or leaves to the track."""
        return TABLES["shot"][key].default if table is self._top else table.get(key)

    def _shown(self, index: int) -> dict[str, Any]:
        """Its prompt, or what it has in place of one."""
        table = self.tables[index]
        given = [key for key in _SOURCES if key in table]
        if not given:
            table.require("prompt", "'A lighthouse in a storm'")
        shown = {key: table.get(key) for key in _SOURCES}
        if len(given) > 1:
            meant = {"title": "name", "still": "image", "footage": "video"}[given[1]]
            remedy = f"remove one, or write {meant} in place of {given[1]}" if "prompt" in given else "remove one"
            table.report(given[1], f"{given[0]} and {given[1]} are both given, and a shot shows one; {remedy}")
        elif kind := self.ungenerated_kind(index):
            for key in (*_ONLY_GENERATED, *([] if kind == "footage" else ["skip"])):
                if key in table:
                    table.report(key, f"{key} has no effect on a shot that shows {_a(kind)}; remove it")
        if shown["title"] and (self._top.get("font") or "font" not in self._top):
            try:
                self._files.check_title(shown["title"], self._top.get("font"))
            except InputError as error:
                table.report("title", "title " + str(error))
        return shown | {"prompt": shown["prompt"] or ""}

    def _join(self, index: int) -> Join | None:
        """A shot carries on from the one before unless it says otherwise, or cannot."""
        table = self.tables[index]
        join: Join | None = self._own(table, "join")
        if index == 0 or join != "continue":
            return "cut" if join == "continue" else join
        if kind := self.ungenerated_kind(index):
            problem = f"{_a(kind)} cannot carry on from the shot before; set join = 'cut'"
        elif "continues" in table:
            problem = "continues goes back to a scene after a cut; set join = 'cut', or remove continues"
        elif kind := self.ungenerated_kind(index - 1):
            remedy = "set join = 'cut', and name any scene to go back to in continues"
            problem = f"it cannot carry on from {_a(kind)}; {remedy}"
        else:
            return join
        if "join" in table:
            table.report("join", f"join is 'continue', but {problem}")
        return "cut"

    def _check_together(self, index: int, join: Join | None) -> None:
        """Keys that need, or rule out, another."""
        table = self.tables[index]
        if table.get("reference_strength") and "reference_strength" in table and "reference" not in table:
            table.report("reference_strength", "reference_strength has no reference to apply to; add one, or remove it")
        if self._own(table, "start") and index == 0:
            table.report("start", "start must be 0 on the first shot; for a lead-in, put another shot before it")
        if self._own(table, "transition") and join in ("continue", "cut"):
            table.report("transition", "transition has no effect; set join = 'dissolve' or 'fade', or remove it")
        if self._own(table, "pause") and self._lengths.key(index) != (table, "audio"):
            problem = "its length is given; remove one of the two" if "audio" in table else "it has none; remove it"
            table.report("pause", f"pause lengthens a shot past its own audio, but {problem}")
        window, overlap = self._own(table, "window"), self._top.get("overlap")
        if window and overlap and window <= overlap:
            least = overlap + LATENT_FRAMES
            table.report("window", f"window ({window}) must be more than overlap ({overlap}); use {least} or more")

    def _find_scene(self, index: int) -> None:
        table = self.tables[index]
        if self.ungenerated_kind(index) or (earlier := self.index_named(table, "continues")) is None:
            return
        if earlier >= index:
            table.report("continues", f"continues names shot {earlier + 1}, which is not before it; name one that is")
        elif kind := self.ungenerated_kind(earlier):
            table.report("continues", f"continues names shot {earlier + 1}, {_a(kind)}; name one that has a prompt")
        else:
            self.scenes[index] = earlier

    def _name(self, index: int) -> str | None:
        table = self.tables[index]
        name: str | None = self._own(table, "name")
        self._names_known &= name is not None or table is self._top or "name" not in table
        if name and (first := self._by_name.setdefault(folded(name), index)) != index:
            table.report("name", f"name {quote(name)} is also shot {first + 1}'s; give each shot its own")
        return name

    def _opening(self, index: int, join: Join | None) -> tuple[Path | None, Path | None]:
        """The image or the footage that a shot starts from."""
        table = self.tables[index]
        image, video = table.get("image"), table.get("video")
        if image and video:
            table.report("video", "image and video are both given, and a shot starts from one; remove the other")
        remedy = "remove continues" if "continues" in table else "set join = 'cut'" if join == "continue" else None
        if remedy and image:
            table.report("image", f"image cannot start a continuing shot; {remedy}, or use " + a_row("keyframe"))
        elif remedy and video:
            table.report("video", f"video cannot start a continuing shot; {remedy}")
        return image, video


def _a(kind: str) -> str:
    return kind if kind == "footage" else f"a {kind}"
