"""The commands that run a server, and that look after its jobs and work folders."""

from collections.abc import Callable, Iterable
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
    delete: Annotated[
        list[str] | None, Option(metavar="JOB", help="Forget this one and its results. May be repeated.")
    ] = None,
    json: Json = False,
) -> None:
    """List a server's jobs, oldest first."""
    with ltxchain.connect(server or None) as pipeline:
        _for_each(delete or [], pipeline.delete_job)
        rows = pipeline.jobs()
    over = [row["id"] for row in rows if row["collected"] or row["status"] in ("failed", "cancelled")]
    left_out = set() if every else set(over[_ENDED_SHOWN:])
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
    outcomes = {"running": "will stop at its next step", "cancelled": "is cancelled"}
    with ltxchain.connect(server or None) as pipeline:

        def stop(job: str) -> None:
            status = pipeline.cancel(job)["status"]
            terminal.say(f"{job} {outcomes.get(status, f'had already {status}')}.")

        _for_each(ids, stop)


def work(
    server: TheServer = None,
    delete: Annotated[
        list[str] | None, Option(metavar="NAME", help="Remove this one, with all its takes. May be repeated.")
    ] = None,
    json: Json = False,
) -> None:
    """List a server's work folders, oldest first."""
    with ltxchain.connect(server or None) as pipeline:
        _for_each(delete or [], pipeline.delete_work)
        rows = sorted(pipeline.work_folders(), key=lambda row: row["modified_at"])
    if json:
        terminal.print_json(rows)
    else:
        terminal.say(tables.work_table(rows))


def settings_from(flags: dict[str, Any]) -> "Settings":
    """From the flags of SERVING and MODEL."""
    from ltxchain.server.settings import Settings

    given = {name: flags.pop(name) for name in SERVING}
    given["allowed_hosts"] = tuple(given.pop("allow_host") or ())
    return Settings(Options.parse(**flags), **{name: value for name, value in given.items() if value is not None})


def _for_each(names: Iterable[str], act: Callable[[str], None]) -> None:
    """A name that is wrong does not keep the others from being done."""
    mistakes = []
    for name in names:
        try:
            act(name)
        except InputError as error:
            mistakes.append(str(error))
    if mistakes:
        raise InputError("\n".join(mistakes))
