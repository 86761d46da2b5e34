"""The command that writes a first script."""

from typing import Annotated, Any

from typer import Argument, Option

import ltxchain
from ltxchain.base.quoting import one_line
from ltxchain.cli import terminal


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
