"""The commands that say how something is, and change nothing of a film."""

from typing import Annotated, Any

from typer import Argument, Option

import ltxchain
from ltxchain.base.quoting import one_line
from ltxchain.cli import terminal
from ltxchain.cli.flags import MODEL, Json, Quiet, taking


def info(
    file: Annotated[str, Argument(help="A video that ltxchain made.")],
    script: Annotated[bool, Option("--script", help="Print a script that renders the same film.")] = False,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Write that script to a new .toml file.")
    ] = None,
    json: Json = False,
) -> None:
    """Say how a file was made."""
    made = ltxchain.info(file)
    if output is not None:
        terminal.say(f"Wrote {one_line(str(made.save_script(output)))}.")
    elif script:
        terminal.print_utf8(made.script)
    elif json:
        terminal.print_json(made.to_dict())
    else:
        terminal.say(str(made))


@taking({"device": MODEL["device"]})
def doctor(json: Json = False, quiet: Quiet = False, **flags: Any) -> None:
    """Measure pinned uploads and each kernel, and check the encoders and the R bridge."""
    diagnosis = ltxchain.doctor(**flags, progress=not quiet)
    if json:
        terminal.print_json(diagnosis.to_dict())
    else:
        terminal.say(repr(diagnosis))
