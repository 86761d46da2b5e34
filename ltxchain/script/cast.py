"""A script's cast, and the @names by which prompts call on it."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ltxchain.base.quoting import quote
from ltxchain.script.names import folded
from ltxchain.script.parts import Member
from ltxchain.script.tables import Table
from ltxchain.script.values import MOST_MEMBER_CHARACTERS

NOBODY = "none"  # as a speaker
_MOST_ADDED = 10_000  # characters in one prompt, which is far more than the model reads
_MOST_SEARCHES = 10
# The @ of an address is plain text, and @@ stands for one @.
_SIGN = re.compile(r"@@|(?<![A-Za-z0-9])@(?=\w)")
_WORD = re.compile(r"\w[\w-]*")
# Thai, Chinese and Japanese have no spaces, and Korean joins particles to a name, so any of these may follow one.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]")


class _Mention(NamedTuple):
    start: int
    stop: int
    member: Member | None  # None for a name that nobody has


class Cast:
    """With no members, @ is plain text."""

    def __init__(self, members: Iterable[Member]) -> None:
        self._by_name = {folded(member.name): member for member in members}

    def get(self, name: str) -> Member | None:
        return self._by_name.get(folded(name))

    def named_in(self, text: str) -> tuple[Member, ...]:
        """In order, and each once."""
        return tuple(dict.fromkeys(mention.member for mention in self.mentions(text) if mention.member))

    def written_out(self, text: str) -> str:
        """With each member's look in place of its name."""
        if not self._by_name:
            return text
        pieces = []
        done = 0
        for start, stop, member in self.mentions(text):
            if member:
                pieces += [text[done:start].replace("@@", "@"), (member.look or member.name).rstrip(". ")]
                done = stop
        return "".join([*pieces, text[done:].replace("@@", "@")])

    def mentions(self, text: str) -> Iterator[_Mention]:
        for sign in _SIGN.finditer(text) if self._by_name else ():
            if sign[0] == "@":
                yield self._mention(text, sign.start())

    def _mention(self, text: str, start: int) -> _Mention:
        """The longest name that ends where a word does, so that "@mara's" and "@mara-like" are Mara."""
        # An accent may be a character of its own.
        word = text[start + 1 : start + 1 + 2 * MOST_MEMBER_CHARACTERS].split(maxsplit=1)[0]
        for stop in range(start + 1 + len(word), start + 1, -1):
            if _ends_word(text[stop : stop + 1]) and (member := self.get(text[start + 1 : stop])):
                return _Mention(start, stop, member)
        unknown = _WORD.match(word)
        assert unknown
        return _Mention(start, start + 1 + unknown.end(), None)


class CastReader:
    """Reads the members, and checks what the rest of the script says of them."""

    def __init__(self, top: Table) -> None:
        tables = top.members()
        self.members: list[Member] = []
        self.checked: dict[str, dict[str, object]] = {}  # each member's table, by its name
        self._rows: dict[str, int] = {}
        self._silent: set[str] = set()
        for row, table in enumerate(tables or [], 1):
            self._add(row, table)
        self._cast = Cast(self.members)
        self._are_known = tables is not None and len(tables) == len(self.members)
        self._searches = 0
        for table in tables or []:
            for member in self._cast.named_in(table.get("look") or "")[:1]:
                table.report("look", f"look names @{member.name}, which only a prompt can do; write it out")
        self._style: str = top.get("style") or ""
        self._added_by_style = len(self._style) + self._check_names(top, "style")
        if self._added_by_style > _MOST_ADDED:
            top.report("style", f"style has {self._added_by_style:,} characters, over the limit of {_MOST_ADDED:,}")

    def check_prompt(self, table: Table) -> None:
        if (added := self._check_names(table, "prompt")) > _MOST_ADDED:
            table.report(
                "prompt", f"prompt gains {added:,} characters of looks, over the limit of {_MOST_ADDED:,}; shorten them"
            )

    def check_speaker(self, table: Table) -> None:
        """With no cast it is only a remark, as in a list of shots that has such a column."""
        name = table.get("speaker")
        if not name or not self.members or not self._are_known:
            return
        if folded(name) in self._silent:
            table.report("speaker", f"speaker {quote(name)} has no voice; give that member one, or remove speaker")
        elif not self._cast.get(name) and folded(name) != NOBODY:
            self._report_unknown(table, "speaker", name, "")

    def _add(self, row: int, table: Table) -> None:
        name = table.require("name", "'mara'")
        look, images, voice, lora = (table.get(key) for key in ("look", "images", "voice", "lora"))
        if name is None:
            return
        if (first := self._rows.setdefault(folded(name), row)) != row:
            table.report("name", f"name {quote(name)} is also member {first}'s; give each its own")
        if "voice" not in table:
            self._silent.add(folded(name))
        self.members.append(Member(name, look or None, images or (), voice, lora))
        self.checked[name] = table.checked

    def _check_names(self, table: Table, key: str) -> int:
        """Gives the number of characters that their looks add."""
        text: str = table.get(key) or ""
        mentions = list(self._cast.mentions(text)) if self._are_known else []
        for name in dict.fromkeys(text[start + 1 : stop] for start, stop, member in mentions if not member):
            self._report_unknown(table, key, name, "@")
        return sum(len(member.look or "") for _, _, member in mentions if member)

    def _report_unknown(self, table: Table, key: str, name: str, sign: str) -> None:
        # A search among thousands of names is slow, so only the first few mistakes get one.
        self._searches += 1
        names = (
            {folded(member.name): member.name for member in self.members} if self._searches <= _MOST_SEARCHES else {}
        )
        problem = f"{key} names {quote(sign + name)}, who is not in the cast"
        if close := difflib.get_close_matches(folded(name[:100]), names, 1):
            table.report(key, f"{problem}; did you mean {quote(sign + names[close[0]])}?", names[close[0]])
        else:
            listed = f" (there are {quote(list(names.values()))})" if names else ""
            table.report(key, f"{problem}{listed}; add that member" + (", or write @@ for a plain @" if sign else ""))


def _ends_word(following: str) -> bool:
    if not following or _UNSPACED.match(following):
        return True
    return following != "_" and unicodedata.category(following)[0] not in "LMN"
