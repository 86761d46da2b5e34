"""The commands that show what a render will do, and load no weight."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ltxchain.base.quoting import one_line
from ltxchain.cli import tables, terminal
from ltxchain.cli.flags import (
    MODEL,
    OVERRIDES,
    SHOT,
    BatchFormat,
    Draft,
    Json,
    Script,
    Server,
    Shots,
    Upscale,
    Work,
    taking,
)
from ltxchain.cli.venue import Venue
from ltxchain.options import Options

if TYPE_CHECKING:
    from ltxchain.pipeline.plan import Plan


@taking(SHOT | MODEL)
def plan(
    scripts: Annotated[
        list[str] | None, Argument(metavar="[SCRIPT]...", help="Track scripts. Or give --seconds and --size.")
    ] = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="OUT", help="Count only what OUT.work lacks. For several scripts, a folder."),
    ] = None,
    format: BatchFormat = None,
    work: Work = None,
    draft: Draft = False,
    upscale: Upscale = None,
    shots: Shots = None,
    server: Server = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Forecast chunks, memory and time, without loading a weight. With -o or --work, price an edit."""
    from ltxchain.cli.batches import planned_paths, read_tracks
    from ltxchain.request import Request, plan_request

    options, keys = Options.split(flags)
    asked = {"work": work, "draft": draft, "shots": shots, "upscale": upscale}
    if scripts:
        tracks = read_tracks(scripts, keys)
        paths = [None] * len(scripts) if output is None else planned_paths(scripts, output, format)
        requests = [Request.of(track, path, **asked) for track, path in zip(tracks, paths, strict=True)]
    else:
        requests = [plan_request(None, keys | asked | {"output": output})]
    with Venue(options, server, planning=True) as venue:
        pipeline = venue.pipeline_for([request.track for request in requests], once=True)
        plans = list(map(pipeline.price, requests))

    by_shot = output is not None or work is not None
    if scripts and len(scripts) > 1:
        _report_batch(scripts, plans, by_shot, json)
    elif json:
        terminal.print_json(plans[0].to_dict())
    else:
        terminal.say(tables.plan_summary(plans[0], by_shot))


@taking({"size": OVERRIDES["size"], "model": MODEL["model"]})
def cast_sheet(
    script: Script,
    shot: Annotated[str, Option(metavar="NAME|N", help="The shot, by its name or its number from 1.")],
    output: Annotated[str, Option("--output", "-o", metavar="PNG", help="The picture to write.")],
    server: Server = None,
    **flags: Any,
) -> None:
    """Draw the cast that a shot is given, as the model will see it."""
    from ltxchain.request import as_track

    options, overrides = Options.split(flags)
    track = as_track(script, **overrides)
    with Venue(options, server, planning=True) as venue:
        path = venue.pipeline_for([track]).cast_sheet(track, output, shot=shot)
    terminal.say(f"Wrote {one_line(str(path))}.")


def _report_batch(scripts: list[str], plans: "list[Plan]", by_shot: bool, json: bool) -> None:
    if json:
        terminal.print_json([{"script": script, **one.to_dict()} for script, one in zip(scripts, plans, strict=True)])
    else:
        for script, one in zip(scripts, plans, strict=True):
            terminal.say(f"{one_line(script)}: {tables.plan_summary(one, by_shot)}\n")
        terminal.say(tables.batch_summary(scripts, plans))
