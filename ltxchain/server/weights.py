"""The server's model and LoRAs: how they are shown, whether they are the ones asked for, and whether they changed."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ltxchain.base.errors import InputError, Place
from ltxchain.base.files import Stamp, stamp_of
from ltxchain.base.paths import expand_home
from ltxchain.base.quoting import quote
from ltxchain.base.remedies import setting
from ltxchain.checkpoint.named_weights import Weights, digest_of, is_file_here, weights_named
from ltxchain.options import OPTIONS, Options, parse_option
from ltxchain.script.weight_names import could_be_on_the_hub
from ltxchain.server.answers import Data
from ltxchain.server.root import last_part

_MOST_LISTED = 10


def shown_options(options: Options) -> Data:
    return {name: _shown(name, getattr(options, name)) for name in OPTIONS}


def refuse_other(options: Options, name: str, value: object, digests: Mapping[str, str], is_in_script: bool) -> None:
    """Unless `value` names the weights that the server has for this option. The client's names are never looked for."""
    asked, own = weights_named(name, parse_option(name, value)), weights_named(name, getattr(options, name))
    if [strength for _, strength in asked] == [strength for _, strength in own] and all(
        _are_same(theirs, digests.get(theirs), ours, name) for (theirs, _), (ours, _) in zip(asked, own, strict=True)
    ):
        return
    has = "another of that name" if _in_words(own) == _in_words(asked) else _in_words(own)
    problem = f" is {_in_words(asked)}, and the server's is {has}; "
    remedy = ", or start a server with that one"
    if is_in_script:
        message = f"the script's {name}{problem}take {name} out of the script{remedy}"
        raise InputError(message, name, place=Place(None, None, name))
    raise InputError(setting(name) + f"{problem}leave it out{remedy}", name)


def stamps_of(options: Options) -> dict[str, Stamp]:
    """Of each file on this machine that the options name."""
    paths = list(map(expand_home, options.files))
    if options.text_encoder:  # It alone may be a folder.
        paths += sorted(expand_home(options.text_encoder).glob("*"))
    stamps = {}
    for path in filter(os.path.isfile, paths):
        with suppress(FileNotFoundError):
            stamps[str(path)] = stamp_of(path)
    return stamps


def _are_same(theirs: str, digest: str | None, ours: str, argument: str) -> bool:
    if digest and is_file_here(ours):
        return digest == digest_of(ours, argument)
    if not digest and could_be_on_the_hub(theirs) and could_be_on_the_hub(ours) and not expand_home(ours).exists():
        return theirs == ours
    return last_part(theirs) == last_part(ours)


def _shown(name: str, value: Any) -> Any:
    """An option's value, with each file under its base name."""
    match OPTIONS[name].kind:
        case "model" | "part" if value:
            return last_part(value)
        case "lora" if value:
            return [last_part(value[0]), value[1]]
        case "loras":
            return [[last_part(file), strength] for file, strength in value]
    return value


def _in_words(weights: Weights) -> str:
    words = (quote(last_part(file)) + ("" if strength == 1 else f" at {strength:g}") for file, strength in weights)
    return " with ".join(list(words)[:_MOST_LISTED]) or "none"
