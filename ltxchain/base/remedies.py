"""Remedies as data. A message keeps them apart from its words, so that each front end spells them in its own way.

Join them to words with `+`. An f-string gives only the shell's spelling.
"""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Setting:
    """Give this flag or argument. With no value, the user chooses one."""

    name: str
    value: str | bool | None = None
    is_script_key: bool = False

    def __str__(self) -> str:
        flag = self.name.replace("_", "-")
        if not isinstance(self.value, str):
            return f"--no-{flag}" if self.value is False else f"--{flag}"
        if self.is_script_key:
            written = self.value if self.value.replace(".", "").isdecimal() else f'"{self.value}"'
            return f"--{flag} {self.value} (in a script, {self.name} = {written})"
        return f"`--{flag} {self.value}`"


@dataclass(frozen=True)
class Command:
    """Run one of ltxchain's commands."""

    name: str
    script: str | None = None
    work: str | None = None

    def __str__(self) -> str:
        words = ["ltxchain", self.name, *([self.script] if self.script else [])]
        return f"`{shlex.join([*words, '--work', self.work] if self.work else words)}`"


@dataclass(frozen=True)
class Install:
    """Install one of ltxchain's extras, or else PyTorch from that index."""

    extra: str | None = None
    torch_index: str | None = None

    def __str__(self) -> str:
        if self.extra:
            return f"`pip install 'ltxchain[{self.extra}]'`"
        return f"`pip install --force-reinstall torch --index-url {self.torch_index}`"


@dataclass(frozen=True)
class Phrase:
    """Words that differ in R, or where the shots are a table and not TOML."""

    usual: str
    in_r: str | None = None
    in_table: str | None = None

    def __str__(self) -> str:
        return self.usual


Remedy = Setting | Command | Install
Part = str | Remedy | Phrase


class Message(str):
    """As a string, it is spelt for the shell."""

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> "Message":
        flat = tuple(inner for part in parts for inner in (part.parts if isinstance(part, Message) else [part]))
        message = super().__new__(cls, "".join(map(str, flat)))
        message.parts = flat
        return message

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        return tuple(part for part in self.parts if isinstance(part, Remedy))

    def spelt(self, spelling: Callable[[Remedy | Phrase], Part]) -> "Message":
        return Message(*(part if isinstance(part, str) else spelling(part) for part in self.parts))

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def __str__(self) -> str:
        return self  # so that `str(error)` loses nothing

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts


def setting(name: str, value: str | bool | None = None) -> Message:
    return Message(Setting(name, value))


def joined(separator: str, lines: Iterable[str]) -> Message:
    return Message(*[part for line in lines for part in (separator, line)][1:])


def for_tables(message: str) -> Message:
    """For shots that were given as a table."""
    return Message(message).spelt(lambda part: part.in_table if isinstance(part, Phrase) and part.in_table else part)


DOCTOR = Message(Command("doctor"))
TRUE_OR_FALSE = Message(Phrase("true or false", in_r="TRUE or FALSE"))
