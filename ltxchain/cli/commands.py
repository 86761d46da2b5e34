"""The commands. Each imports what it needs, so that --help is quick."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import ltxchain
from ltxchain.cli import tables, terminal
from ltxchain.cli.flags import MODEL, SHOT, Json, Quiet, taking
from ltxchain.cli.outputs import output_paths
from ltxchain.errors import InputError, LtxchainError

if TYPE_CHECKING:
    from ltxchain.options import Options
    from ltxchain.request import Request

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

Sheet = Annotated[str | None, Option(metavar="PNG", help="Also write a contact sheet, with the joins marked.")]


def _version(asked: bool) -> None:
    if asked:
        terminal.say(f"ltxchain {ltxchain.__version__}")
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    """Long, seamless video with sound from LTX-2.3, on one consumer GPU.

    \b
    Try it without one:
      ltxchain generate "a red ball on a black background" -o ball.mp4 --model demo
    """


@app.command()
@taking(SHOT | MODEL)
def generate(
    prompt: Annotated[str, Argument(help="What to show and what to hear.")],
    output: Annotated[str, Option("--output", "-o", metavar="OUT", help="An .mp4, or a lossless .mkv.")],
    keep_work: Annotated[bool, Option("--keep-work", help="Keep OUT.work after a success too.")] = False,
    sheet: Sheet = None,
    json: Json = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Render one prompt, at any length."""
    from ltxchain.options import Options
    from ltxchain.request import Request

    options, fields = Options.split(flags)
    request = Request.of_prompt(prompt, output, keep_work=keep_work, **fields)
    _render([request], options, [] if sheet is None else [Path(sheet)], json, quiet)


@app.command()
@taking(MODEL)
def render(
    scripts: Annotated[list[str], Argument(metavar="SCRIPT...", help="Track scripts, in TOML or JSON.")],
    output: Annotated[str, Option("--output", "-o", metavar="OUT", help="A file or, for several scripts, a folder.")],
    sheet: Sheet = None,
    json: Json = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Render scripts. Run it again to resume, or after an edit: finished chunks are reused."""
    from ltxchain.options import Options
    from ltxchain.request import Request

    options, tracks, mistakes = Options.parse(**flags), [], []
    for script in scripts:
        try:
            tracks.append(ltxchain.Track.read(script))
        except InputError as error:
            mistakes.append(str(error))
    if mistakes:
        raise InputError("\n".join(mistakes))
    requests = list(map(Request.of_track, tracks, output_paths(scripts, output, ".mp4", "output")))
    _render(requests, options, [] if sheet is None else output_paths(scripts, sheet, ".png", "sheet"), json, quiet)


@app.command()
@taking(SHOT | MODEL)
def plan(
    script: Annotated[str | None, Argument(help="A track script. Or give --seconds and --size.")] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Forecast chunks, memory and time, without loading a weight."""
    forecast = ltxchain.plan(script, **flags)
    if json:
        terminal.print_json(forecast.to_dict())
    else:
        terminal.say(tables.plan_summary(forecast))


@app.command()
@taking({"device": MODEL["device"]})
def doctor(json: Json = False, quiet: Quiet = False, **flags: Any) -> None:
    """Measure pinned uploads and each precision, and check the encoders and the R bridge."""
    diagnosis = ltxchain.doctor(**flags, progress=not quiet)
    if json:
        terminal.print_json(diagnosis.to_dict())
    else:
        terminal.say(repr(diagnosis))


def _render(requests: "Sequence[Request]", options: "Options", sheets: Sequence[Path], json: bool, quiet: bool) -> None:
    from ltxchain.api import render_requests
    from ltxchain.media.sheet import check_sheet_path
    from ltxchain.request import refuse_clashes

    sheets = [check_sheet_path(sheet) for sheet in sheets]
    refuse_clashes(requests, sheets)
    try:
        outcomes = render_requests(requests, options, progress=not quiet)
    except KeyboardInterrupt:
        terminal.complain("Stopped. Finished chunks are kept: run the same command to go on.")
        raise typer.Exit(130) from None
    if not terminal.is_first_process():
        return
    if len(outcomes) == 1 and isinstance(outcomes[0], LtxchainError):
        raise outcomes[0]

    results = []
    for request, outcome in zip(requests, outcomes, strict=True):
        if isinstance(outcome, LtxchainError):
            results.append({"path": str(request.output), "error": str(outcome)})
            continue
        if not json and not quiet:
            terminal.say(tables.video_summary(outcome))
        results.append(outcome.to_dict())
    if json:
        terminal.print_json(results if len(results) > 1 else results[0])
    for outcome, sheet in zip(outcomes, sheets, strict=False):
        if not isinstance(outcome, LtxchainError):
            outcome.sheet(sheet)
    if failed := [result["path"] for result in results if "error" in result]:
        raise LtxchainError(f"{len(failed)} of {len(results)} scripts failed: {', '.join(failed)}.")
