"""Showing what a user gave us inside a message: on one line, escaped and short."""

import os
import reprlib

from ltxchain.base.remedies import Message, Phrase

_SHORT = reprlib.Repr()
_SHORT.maxlevel, _SHORT.maxstring, _SHORT.maxother = 2, 60, 60
_PATHS = reprlib.Repr()
_PATHS.maxstring = 240


def quote(value: object) -> str:
    if value is None or isinstance(value, bool):
        return Message(Phrase(str(value), in_r="NA" if value is None else str(value).upper()))
    if isinstance(value, os.PathLike):
        return _PATHS.repr(os.fspath(value))
    try:
        return _SHORT.repr(value)
    except ValueError:  # Python declines to print an integer of thousands of digits.
        return "a number with thousands of digits"


def printable(text: str) -> str:
    """With control codes escaped, so that a terminal shows them and does not obey them."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """Printable, with newlines escaped too, so that a file's name cannot pass for a line of its own."""
    return printable(text).replace("\n", "\\n")
