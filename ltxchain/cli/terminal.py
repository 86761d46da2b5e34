"""Lines for a terminal. Users' text is never markup, and cannot carry control codes."""

import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from ltxchain.base.errors import InputError, LtxchainError, LtxchainWarning
from ltxchain.base.quoting import printable


def say(text: str) -> None:
    """What the command was asked for, so it fails if that cannot be written."""
    with _writing_the_result():
        print(printable(text), flush=True)


def print_json(value: object) -> None:
    say(json.dumps(value, indent=2))


def print_utf8(text: str) -> None:
    """For text that is to be saved as a file, whatever the terminal's encoding."""
    with _writing_the_result():
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


def tell(text: str) -> None:
    """News of work that is done whether or not anyone is still there to read it."""
    with suppress(OSError):
        print(printable(text), flush=True)


def complain(text: str) -> None:
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def is_first_process() -> bool:
    """Under a launcher, one process speaks for the job."""
    return "MASTER_ADDR" not in os.environ or os.environ.get("RANK", "0") == "0"


@contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        usual = "Stopped. Finished chunks are kept: run the same command to go on."
        complain("\n".join(getattr(interrupt, "__notes__", [usual])))  # A server's job has a note of its own.
        sys.exit(130)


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
        finally:
            _drop_unwritten(sys.stdout)
            _drop_unwritten(sys.stderr)


@contextmanager
def _writing_the_result() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # its reader wanted no more, as `head` does
        pass
    except OSError as error:
        raise LtxchainError(f"The result could not be printed: {error.strerror}. Send it somewhere else.") from error


def _drop_unwritten(stream: TextIO) -> None:
    """Or Python would try again as it exits, and change the exit status."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
