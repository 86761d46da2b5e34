"""A request as a server takes it, and whether the caller's flags agree with that server's model."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ltxchain.base.errors import InputError, warn
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import Command, Message, setting
from ltxchain.checkpoint.named_weights import WEIGHT_OPTIONS, digest_of, is_file_here, weights_named
from ltxchain.client.transfer import hash_of
from ltxchain.media.files import explaining_failure
from ltxchain.options import FIXED_AT_LOAD, IN_SCRIPTS, OPTIONS, PLACEMENT, Options
from ltxchain.output import private_scripts
from ltxchain.output.tags import base_name
from ltxchain.request import JOB_OPTIONS, Request
from ltxchain.track.track import lora_files_of, media_of


def film_body(request: Request, flags: Options) -> dict[str, Any]:
    """The request must be located, but for its work folder. `flags` win over its script."""
    chosen = {name: getattr(request, name) or getattr(flags, name) for name in JOB_OPTIONS}
    body = replace(request, **chosen).to_dict()
    overridden = flags.given & set(IN_SCRIPTS)
    track = {key: value for key, value in body["track"].items() if key not in overridden}
    flagged = {name: getattr(flags, name) for name in WEIGHT_OPTIONS if name in flags.given}
    scripted = {name: value for name, value in request.track.options.items() if name in FIXED_AT_LOAD}
    weights = ((name, file) for name, value in (scripted | flagged).items() for file in _files_here(name, value))
    return body | {
        "track": track,
        "options": flagged,
        "digests": {file: digest_of(file, name) for name, file in weights},
        "files": {str(path): hash_of(path) for path in sorted(media_of(request.track) | lora_files_of(request.track))},
        "script": _known_as(request.track.script),
        "output": None if request.temporary else _known_as(request.output),
        "preview": request.preview is not None,
        "clips": request.clips is not None and "fresh",
    }


def files_of(body: Mapping[str, Any]) -> list[Path]:
    return list(map(Path, body["files"]))


def key_of(path: Path) -> str:
    """Differs between machines, and unlike a host's name stays the same when a laptop moves to another network."""
    with explaining_failure(private_scripts.folder()):
        return private_scripts.identifier_for(["path", os.path.realpath(path)])


def refuse_other_model(flags: Options, served: Mapping[str, object], url: str) -> None:
    """`served` has the server's options, with base names for its files. A file that is here is left for the server
    to compare, by its content."""
    for name in (name for name in OPTIONS if name in flags.given and name not in JOB_OPTIONS):
        ours, theirs = _as_served(name, getattr(flags, name)), served.get(name)
        if ours == theirs or (name in WEIGHT_OPTIONS and _files_here(name, getattr(flags, name))):
            continue
        if name in PLACEMENT:
            warn(setting(name) + f" plays no part, since {url} keeps to its own.")
            continue
        has = "none" if theirs in (None, []) else quote(theirs)
        serve = Message(Command("serve"))
        raise InputError(
            setting(name) + f" is {quote(ours)}, and {url} has {has}. Leave it out, or give it to " + serve + ".", name
        )


def _files_here(name: str, value: object) -> list[str]:
    return [file for file, _ in weights_named(name, value) if is_file_here(file)]


def _as_served(name: str, value: Any) -> object:
    match OPTIONS[name].kind:
        case "model" | "part":
            return base_name(value)
        case "lora":
            return [base_name(value[0]), value[1]]
        case "loras":
            return [[base_name(file), strength] for file, strength in value]
    return value


def _known_as(path: Path | None) -> dict[str, str] | None:
    return None if path is None else {"name": str(path), "key": key_of(path)}
