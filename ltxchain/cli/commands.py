"""The list of commands. Each imports what it needs only when it runs, so that --help is quick."""

from typing import Annotated

import typer
from typer import Option

import ltxchain
from ltxchain.cli import inspecting, planning, rendering, revising, serving, storyboarding, studio, terminal

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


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


for command in (
    rendering.generate,
    rendering.render,
    planning.plan,
    revising.takes,
    revising.pin,
    planning.cast_sheet,
    storyboarding.storyboard,
    studio.studio,
    inspecting.info,
    inspecting.doctor,
    serving.serve,
    serving.jobs,
    serving.cancel,
    serving.work,
):
    app.command()(command)
