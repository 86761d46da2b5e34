"""The commands that make films."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ltxchain.cli import terminal
from ltxchain.cli.flags import (
    MODEL,
    OVERRIDES,
    SHOT,
    BatchFormat,
    Draft,
    Json,
    PreviewFolder,
    Quiet,
    Server,
    Sheet,
    Shots,
    Tags,
    Upscale,
    Work,
    taking,
)
from ltxchain.cli.venue import Venue
from ltxchain.options import Options

if TYPE_CHECKING:
    from ltxchain.track.track import Track

_FORMATS = ".mp4, .mov (ProRes), .webm, .gif or .mkv (lossless)"


@taking(SHOT | MODEL)
def generate(
    prompt: Annotated[str, Argument(help="What to show and what to hear.")],
    output: Annotated[str, Option("--output", "-o", metavar="OUT", help=f"An {_FORMATS}.")],
    keep_work: Annotated[bool, Option("--keep-work", help="Keep OUT.work after a success too.")] = False,
    work: Work = None,
    draft: Draft = False,
    upscale: Upscale = None,
    preview: PreviewFolder = None,
    tags: Tags = None,
    sheet: Sheet = None,
    server: Server = None,
    json: Json = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Render one prompt, at any length."""
    from ltxchain.cli.reporting import render_and_report
    from ltxchain.request import shot_request

    options, fields = Options.split(flags)
    asked = {"keep_work": keep_work, "work": work, "draft": draft, "preview": preview, "tags": tags, "upscale": upscale}
    request, _ = shot_request(prompt, output, fields | asked)
    with terminal.interruptible(), Venue(options, server) as venue:
        render_and_report(venue, [request], [] if sheet is None else [Path(sheet)], json, quiet)


@taking(OVERRIDES | MODEL)
def render(
    scripts: Annotated[list[str], Argument(metavar="SCRIPT...", help="Track scripts, in TOML or JSON.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help=f"An {_FORMATS}; for several scripts, a folder.")
    ],
    format: BatchFormat = None,
    work: Work = None,
    draft: Draft = False,
    upscale: Upscale = None,
    preview: PreviewFolder = None,
    shots: Shots = None,
    clips: Annotated[
        str | None, Option(metavar="DIR", help="Also write a clip for each shot, the sound and a timeline.")
    ] = None,
    prune: Annotated[bool, Option("--prune", help="Afterwards, drop this film's work that it no longer uses.")] = False,
    tags: Tags = None,
    sheet: Sheet = None,
    watch: Annotated[
        bool, Option("--watch", help="Stay loaded, and render again whenever a script or its media are saved.")
    ] = False,
    server: Server = None,
    json: Json = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Render scripts. Run it again to resume, or after an edit: only what has changed is rendered."""
    from ltxchain.cli.batches import film_paths, folder_for, output_paths, read_tracks
    from ltxchain.cli.reporting import render_and_report
    from ltxchain.cli.watching import on_each_save
    from ltxchain.request import Request

    options, overrides = Options.split(flags)
    asked = {"work": work, "draft": draft, "shots": shots, "tags": tags, "prune": prune, "upscale": upscale}

    def render_tracks(tracks: "list[Track]") -> None:
        requests = [
            Request.of(
                track,
                path,
                preview=folder_for(script, scripts, preview),
                clips=folder_for(script, scripts, clips),
                **asked,
            )
            for script, track, path in zip(scripts, tracks, film_paths(scripts, output, format), strict=True)
        ]
        sheets = [] if sheet is None else output_paths(scripts, sheet, ".png", "sheet")
        render_and_report(venue, requests, sheets, json, quiet, is_last=not watch)

    with terminal.interruptible(), Venue(options, server) as venue:
        if watch:
            on_each_save(scripts, lambda: read_tracks(scripts, overrides), render_tracks)
        else:
            render_tracks(read_tracks(scripts, overrides))
