"""The commands with which takes are tried and kept."""

from typing import Annotated, Any

from typer import Option

import ltxchain
from ltxchain.base.quoting import one_line
from ltxchain.cli import tables, terminal
from ltxchain.cli.flags import FORMAT_NAMES, MODEL, Draft, Json, Quiet, Script, Server, Tags, taking
from ltxchain.cli.venue import Venue
from ltxchain.options import Options


@taking(MODEL)
def takes(
    script: Script,
    shot: Annotated[str, Option(metavar="SHOTS", help="By number, range or name, as in 3-4,chorus; or all.")],
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="A folder for the takes and their sheets.")],
    n: Annotated[int, Option("-n", metavar="N", help="How many of each shot.")] = 3,
    format: Annotated[str, Option(metavar=FORMAT_NAMES, help="The takes'.")] = "mp4",
    work: Annotated[
        str | None, Option(metavar="DIR", help="The film's work folder, so that it can reuse a take.")
    ] = None,
    draft: Draft = False,
    tags: Tags = None,
    server: Server = None,
    json: Json = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Render shots with other seeds, to choose among."""
    options = Options.parse(**flags)
    track = ltxchain.Track.read(script)
    asked: dict[str, Any] = {"shot": shot, "n": n, "format": format, "work": work, "draft": draft, "tags": tags}
    with terminal.interruptible(), Venue(options, server) as venue:
        made = venue.pipeline_for([track]).takes(track, output, progress=not quiet, **asked)
    if terminal.is_first_process() and json:
        terminal.print_json(made.to_dict())
    elif terminal.is_first_process() and not quiet:
        terminal.say(tables.takes_summary(made))


def pin(
    script: Script,
    output: Annotated[str | None, Option("--output", "-o", metavar="OUT", help="Take the seeds from OUT.work.")] = None,
    work: Annotated[str | None, Option(metavar="DIR", help="Take the seeds of its last film finished there.")] = None,
    server: Server = None,
) -> None:
    """Write each shot's take into the script.

    With its seed and extent there, a shot keeps its take when it is moved or trimmed. With no work folder, the seeds
    are the shots' positions.
    """
    from ltxchain.pipeline.recorded import pin_script

    if server and (output is not None or work is not None):
        with ltxchain.connect(server) as pipeline:
            pins = pin_script(script, output, work, pipeline.recorded)
    else:
        pins = pin_script(script, output, work)
    counts = {key: sum(key in pin for pin in pins.values()) for key in ("seed", "extent")}
    written = " and ".join(f"the {key}s of {count} shot(s)" for key, count in counts.items() if count)
    terminal.say(f"{one_line(script)}: " + (f"wrote {written}." if written else "every shot has a seed."))
