"""Flags that several commands share. Values pass on as text, so that one place checks them."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from ltxchain import options
from ltxchain.script.schema import ONE_SHOT

Command = Callable[..., None]

_METAVARS = {"model": "NAME", "part": "FILE", "lora": "FILE[:STRENGTH]", "bytes": "SIZE", "device": "D"}


def _text(metavar: str, help: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=help, show_default=False)]


def _model_flag(name: str, option: options.Option) -> Any:
    if option.kind == "switch":
        return Annotated[bool | None, Option(f"--{name}/--no-{name}", help=option.description, show_default=False)]
    if option.kind == "loras":
        return Annotated[list[str] | None, Option(metavar=_METAVARS["lora"], help=option.description)]
    return _text("|".join(option.choices) or _METAVARS[option.kind], option.description)


SHOT = {name: _text(key.metavar, key.description) for name, key in ONE_SHOT.items() if name not in ("prompt", "sheet")}
OVERRIDES = {name: _text(ONE_SHOT[name].metavar, f"In place of the script's {name}.") for name in ("seed", "size")}
MODEL = {name: _model_flag(name, option) for name, option in options.OPTIONS.items()}
SERVING = {
    "root": _text("DIR", "For its queue, files and work folders.  [default: ~/.local/share/ltxchain/server]"),
    "host": _text("ADDRESS", "Where to listen. 0.0.0.0 lets other machines in.  [default: 127.0.0.1]"),
    "port": Annotated[int | None, Option(metavar="N", help="0 takes any free one.  [default: 8760]")],
    "idle": Annotated[float | None, Option(metavar="MINUTES", help="Give the card back after so long with no job.")],
    "keep": _text("SIZE", "The disk that uploads and finished jobs may keep.  [default: 20GiB]"),
    "keep_work": _text("SIZE", "The size of its work folders at which it refuses new jobs.  [default: 100GiB]"),
    "allow_host": Annotated[
        list[str] | None, Option(metavar="NAME", help="A further name by which it is reached. May be repeated.")
    ],
    "certificate": _text("FILE", "For TLS, in PEM."),
    "key": _text("FILE", "That certificate's private key."),
}

FORMAT_NAMES = "mp4|mov|webm|gif|mkv"
BatchFormat = Annotated[
    str | None, Option(metavar=FORMAT_NAMES, help="Of the films, if OUT is a folder.  [default: mp4]")
]
Server = Annotated[
    str | None,
    Option(
        metavar="URL",
        envvar="LTXCHAIN_SERVER",
        help="Use the model that `ltxchain serve` keeps there. --work is then a name on that server.",
    ),
]
Script = Annotated[str, Argument(metavar="SCRIPT", help="A track script, in TOML or JSON.")]
Work = Annotated[
    str | None,
    Option(metavar="DIR", help="The work folder, which outputs, formats and drafts can share.  [default: OUT.work]"),
]
Draft = Annotated[bool, Option("--draft", help="Stop after stage 1, at half size. The full render reuses it all.")]
Upscale = Annotated[
    str | None, Option(metavar="2", help="Add a stage that doubles the finished film's size. All the rest is reused.")
]
Shots = Annotated[str | None, Option(metavar="SHOTS", help="Only these, by number, range or name, as in 3-4,chorus.")]
PreviewFolder = Annotated[
    str | None, Option(metavar="DIR", help="Write each shot's draft there, as soon as it is rendered.")
]
Tags = Annotated[
    bool | None,
    Option(
        "--tags/--no-tags",
        help="Put the script into the file, or keep it nowhere.  [default: it stays on this machine]",
        show_default=False,
    ),
]
Sheet = Annotated[
    str | None, Option(metavar="PNG", help="Also write a contact sheet, with the shots and joins marked.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress. Warnings still appear.")]


def taking(flags: dict[str, Any]) -> Callable[[Command], Command]:
    """Give a command these flags, which arrive in its `**flags`."""

    def extend(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        more = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in flags.items()
        ]
        command.__signature__ = inspect.Signature([*own, *more])  # type: ignore[attr-defined]
        command.__annotations__ |= flags
        return command

    return extend
