"""The command that opens the studio."""

import threading
import webbrowser
from typing import Annotated, Any

from typer import Argument, Option

from ltxchain.cli import terminal
from ltxchain.cli.flags import MODEL, Server, taking
from ltxchain.options import Options


@taking(MODEL)
def studio(
    script: Annotated[str, Argument(metavar="SCRIPT", help="A TOML script. One that does not exist is started.")],
    work: Annotated[
        str | None, Option(metavar="DIR", help="The work folder.  [default: film.mp4.work, for film.toml]")
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", help="0 takes any free one.  [default: the first free from 8761]")
    ] = None,
    browser: Annotated[bool, Option("--browser/--no-browser", help="Open the page.")] = True,
    server: Server = None,
    **flags: Any,
) -> None:
    """Direct a film by eye, in a browser."""
    options = Options.parse(**flags)
    from ltxchain.studio.serving import run_studio

    def announce(address: str) -> None:
        terminal.tell(f"The studio is at {address}\nPress Ctrl+C to stop it.")
        if browser:  # A browser in a terminal returns only when it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    run_studio(script, options, announce, server or None, work, port)
