"""Comparing the names of shots and of the cast."""

import difflib
import unicodedata
from collections.abc import Sequence

from ltxchain.base.quoting import quote


def folded(name: str) -> str:
    """Names are compared as many file systems compare them: without case, and however accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


def no_such_name(name: str, names: Sequence[str]) -> tuple[str, str | None]:
    """What to say of a name that no shot has, and the name that may have been meant."""
    problem = f"no shot is named {quote(name)}"
    if close := difflib.get_close_matches(name[:100], names, 1):
        return f"{problem}; did you mean {quote(close[0])}?", close[0]
    listed = f" (there are {quote(list(names))})" if names else ""
    return f"{problem}{listed}; give a shot that name, or use its number from 1", None
