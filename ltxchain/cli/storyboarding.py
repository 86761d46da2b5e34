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
    bpm: Annotated[float | None, Option("--bpm", metavar="BPM", help="The song's tempo, if you know it.")] = None,
    first_bar: Annotated[
        str | None, Option(metavar="SECONDS", help="The time of its first bar line, as 1.5 or 0:01.5.")
    ] = None,
    bars: Annotated[
        int | None, Option(metavar="N", help="Bars in each shot.  [default: what wastes the fewest chunks]")
    ] = None,
    beats_per_bar: Annotated[
        int | None, Option(metavar="N", help="Beats in each bar.  [default: 3 or 4, as it hears]")
    ] = None,
    lyrics_offset: Annotated[
        str | None, Option(metavar="TIME", help="The time in the lyrics at which the sound starts, such as 1:00:00.")
    ] = None,
) -> None:
    """Write a script whose cuts follow a song's beats, a speaker's pauses or the lyrics."""
    arguments: dict[str, Any] = {"lyrics": lyrics, "lyrics_offset": lyrics_offset, "prompt": prompt, "fps": fps}
    arguments |= {"cuts": cuts, "bpm": bpm, "first_bar": first_bar, "bars": bars, "beats_per_bar": beats_per_bar}
    script = ltxchain.storyboard(audio, output, **arguments)
    track = ltxchain.Track.read(script)
    terminal.say(f"{one_line(output)}: {len(track.shots)} shot(s), {float(track.frames / track.fps):.2f} s")
