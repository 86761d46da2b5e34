"""The commands. Each imports what it needs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import ltxchain
from ltxchain.base.errors import InputError
from ltxchain.base.quoting import one_line
from ltxchain.cli import tables, terminal
from ltxchain.cli.flags import (
    MODEL,
    OVERRIDES,
    SHOT,
    Draft,
    Json,
    PreviewFolder,
    Quiet,
    Script,
    Sheet,
    Shots,
    Tags,
    Upscale,
    Work,
    taking,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

_FORMATS = ".mp4, .mov (ProRes), .webm, .gif or .mkv (lossless)"


def _version(asked: bool) -> None:
    if asked:
        terminal.say(f"ltxchain {ltxchain.__version__}")
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    """Long, seamless video with sound from LTX-2, on one consumer GPU.

    \b
    Try it without one:
      ltxchain generate "a red ball on a black background" -o ball.mp4 --model demo
    """


@app.command()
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
    json: Json = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Render one prompt, at any length."""
    from ltxchain.cli.rendering import render_and_report
    from ltxchain.options import Options
    from ltxchain.request import shot_request

    options, fields = Options.split(flags)
    asked = {"keep_work": keep_work, "work": work, "draft": draft, "preview": preview, "tags": tags, "upscale": upscale}
    request, _ = shot_request(prompt, output, fields | asked)
    render_and_report([request], options, [] if sheet is None else [Path(sheet)], json, quiet)


@app.command()
@taking(OVERRIDES | MODEL)
def render(
    scripts: Annotated[list[str], Argument(metavar="SCRIPT...", help="Track scripts, in TOML or JSON.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help=f"An {_FORMATS}; for several scripts, a folder.")
    ],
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
    json: Json = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Render scripts. Run it again to resume, or after an edit: only what has changed is rendered."""
    from ltxchain.cli.outputs import folder_for, output_paths
    from ltxchain.cli.rendering import render_and_report
    from ltxchain.options import Options
    from ltxchain.request import Request, as_track

    options, overrides = Options.split(flags)
    tracks, mistakes = [], []
    for script in scripts:
        try:
            tracks.append(as_track(script, **overrides))
        except InputError as error:
            mistakes.append(str(error))
    if mistakes:
        raise InputError("\n".join(mistakes))
    requests = [
        Request.of(
            track,
            path,
            work=work,
            draft=draft,
            shots=shots,
            preview=folder_for(script, scripts, preview),
            clips=folder_for(script, scripts, clips),
            tags=tags,
            prune=prune,
            upscale=upscale,
        )
        for script, track, path in zip(scripts, tracks, output_paths(scripts, output, ".mp4", "output"), strict=True)
    ]
    sheets = [] if sheet is None else output_paths(scripts, sheet, ".png", "sheet")
    render_and_report(requests, options, sheets, json, quiet)


@app.command()
@taking(SHOT | MODEL)
def plan(
    script: Annotated[str | None, Argument(help="A track script. Or give --seconds and --size.")] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="OUT", help="Count only what OUT.work lacks.")
    ] = None,
    work: Work = None,
    draft: Draft = False,
    upscale: Upscale = None,
    shots: Shots = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Forecast chunks, memory and time, without loading a weight. With -o or --work, price an edit."""
    flags["upscale"] = upscale
    forecast = ltxchain.plan(script, output=output, work=work, draft=draft, shots=shots, **flags)
    if json:
        terminal.print_json(forecast.to_dict())
    else:
        terminal.say(tables.plan_summary(forecast, by_shot=output is not None or work is not None))


@app.command()
@taking(MODEL)
def takes(
    script: Script,
    shot: Annotated[str, Option(metavar="NAME|N", help="The shot, by its name or its number from 1.")],
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="A folder for the takes and their sheet.")],
    n: Annotated[int, Option("-n", metavar="N", help="How many.")] = 3,
    work: Annotated[
        str | None, Option(metavar="DIR", help="The film's work folder, so that it can reuse a take.")
    ] = None,
    draft: Draft = False,
    tags: Tags = None,
    json: Json = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Render one shot with other seeds, to choose among."""
    with terminal.interruptible(), ltxchain.load(**flags) as pipeline:
        made = pipeline.takes(script, output, shot=shot, n=n, work=work, draft=draft, tags=tags, progress=not quiet)
    if terminal.is_first_process() and json:
        terminal.print_json(made.to_dict())
    elif terminal.is_first_process() and not quiet:
        terminal.say(tables.takes_summary(made))


@app.command()
def pin(
    script: Script,
    output: Annotated[str | None, Option("--output", "-o", metavar="OUT", help="Take the seeds from OUT.work.")] = None,
    work: Annotated[str | None, Option(metavar="DIR", help="Take the seeds of its last film finished there.")] = None,
) -> None:
    """Write each shot's seed into the script, so that shots keep their takes when they move.

    With no work folder, the seeds are the shots' positions.
    """
    seeds = ltxchain.pin(script, output=output, work=work)
    terminal.say(
        f"{one_line(script)}: " + (f"wrote the seeds of {len(seeds)} shot(s)." if seeds else "every shot has a seed.")
    )


@app.command()
def storyboard(
    output: Annotated[str, Option("--output", "-o", metavar="SCRIPT", help="The script to write. It must be new.")],
    audio: Annotated[str | None, Argument(help="A song or a narration. With none, it writes a starter script.")] = None,
    lyrics: Annotated[str | None, Option(metavar="FILE", help="LRC, SRT or VTT. Shots follow its lines.")] = None,
    prompt: Annotated[str | None, Option(metavar="TEXT", help="What every shot shows, until you edit it.")] = None,
    fps: Annotated[str | None, Option(metavar="RATE", help="The film's frame rate.  [default: 24]")] = None,
    cuts: Annotated[str, Option(metavar="auto|beats|pauses", help="Where the cuts fall.")] = "auto",
) -> None:
    """Write a script whose cuts follow a song's beats, a speaker's pauses or the lyrics."""
    arguments: dict[str, Any] = {"lyrics": lyrics, "prompt": prompt, "fps": fps, "cuts": cuts}
    script = ltxchain.storyboard(audio, output, **arguments)
    track = ltxchain.Track.read(script)
    terminal.say(f"{one_line(output)}: {len(track.shots)} shot(s), {float(track.frames / track.fps):.2f} s")


@app.command()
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


@app.command()
@taking({"device": MODEL["device"]})
def doctor(json: Json = False, quiet: Quiet = False, **flags: Any) -> None:
    """Measure pinned uploads and each kernel, and check the encoders and the R bridge."""
    diagnosis = ltxchain.doctor(**flags, progress=not quiet)
    if json:
        terminal.print_json(diagnosis.to_dict())
    else:
        terminal.say(repr(diagnosis))
