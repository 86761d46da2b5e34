"""The commands that run a server, and that look after its jobs."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import ltxchain
from ltxchain.base.errors import InputError
from ltxchain.cli import tables, terminal
from ltxchain.cli.flags import MODEL, SERVING, Json, taking
from ltxchain.options import Options

if TYPE_CHECKING:
    from ltxchain.server.settings import Settings

_ENDED_SHOWN = 10

TheServer = Annotated[
    str | None, Option(metavar="URL", help="[default: LTXCHAIN_SERVER, or http://127.0.0.1:8760]", show_default=False)
]


@taking(SERVING | MODEL)
def serve(**flags: Any) -> None:
    """Keep a model loaded, and render for clients on this machine or others."""
    settings = settings_from(flags)
    from ltxchain.server import serving

    serving.serve(settings)


def jobs(
    server: TheServer = None,
    every: Annotated[bool, Option("--all", help=f"List all that have ended, not the last {_ENDED_SHOWN}.")] = False,
    json: Json = False,
) -> None:
    """List a server's jobs, oldest first."""
    with ltxchain.connect(server or None) as pipeline:
        rows = pipeline.jobs()
    ended = [row["id"] for row in rows if row["status"] not in ("queued", "running")]
    left_out = set() if every else set(ended[_ENDED_SHOWN:])
    shown = [row for row in reversed(rows) if row["id"] not in left_out]
    if json:
        terminal.print_json(shown)
    else:
        terminal.say(tables.jobs_table(shown))


def cancel(
    ids: Annotated[list[str], Argument(metavar="JOB...", help="Their ids, as `ltxchain jobs` lists them.")],
    server: TheServer = None,
) -> None:
    """Stop jobs on a server. Their finished chunks are kept."""
    mistakes = []
    with ltxchain.connect(server or None) as pipeline:
        for job in ids:
            try:
                status = pipeline.cancel(job)["status"]
            except InputError as error:
                mistakes.append(str(error))
                continue
            outcomes = {"running": "will stop at its next step", "cancelled": "is cancelled"}
            terminal.say(f"{job} {outcomes.get(status, f'had already {status}')}.")
    if mistakes:
        raise InputError("\n".join(mistakes))


def settings_from(flags: dict[str, Any]) -> "Settings":
    """From the flags of SERVING and MODEL."""
    from ltxchain.server.settings import Settings

    given = {name: flags.pop(name) for name in SERVING}
    given["allowed_hosts"] = tuple(given.pop("allow_host") or ())
    return Settings(Options.parse(**flags), **{name: value for name, value in given.items() if value is not None})
