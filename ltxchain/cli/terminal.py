"""Lines for a terminal. Users' text is never markup, and cannot carry control codes."""

import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ltxchain.errors import InputError, LtxchainError, LtxchainWarning
from ltxchain.media.quoting import printable


def say(text: str) -> None:
    print(printable(text))


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def is_first_process() -> bool:
    """Under a launcher, one process speaks for the job."""
    return "MASTER_ADDR" not in os.environ or os.environ.get("RANK", "0") == "0"


@contextmanager
def plain_failures() -> Iterator[None]:
    """Warnings and errors as single lines, with exit status 2 for bad input and 1 for a failure."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with warnings.catch_warnings():
        warnings.simplefilter("always", LtxchainWarning)
        warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
        try:
            yield
        except LtxchainError as error:
            complain(f"error: {error}")
            sys.exit(2 if isinstance(error, InputError) else 1)
