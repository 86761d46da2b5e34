"""Writing a script: from plain fields to a TOML or JSON file."""

import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ltxchain.base.errors import InputError
from ltxchain.base.files import is_read_only, replacing
from ltxchain.base.quoting import quote
from ltxchain.media.files import reason
from ltxchain.media.objects import is_object_file
from ltxchain.script import values
from ltxchain.script.fields import Fields, with_paths
from ltxchain.script.reading import MOST_BYTES
from ltxchain.script.schema import LISTS


def script_text(fields: Fields, suffix: str = ".toml") -> str:
    named = {name[:-1] if name[:-1] in LISTS else name: value for name, value in fields.items()}
    if suffix.lower() == ".json":
        return json.dumps(named, indent=2, ensure_ascii=False) + "\n"
    settings = {name: value for name, value in named.items() if name not in (*LISTS, "scales", "cast")}
    tables = [("[scales]", named["scales"])] if named.get("scales") else []
    tables += [(f"[cast.{_toml_key(name)}]", member) for name, member in named.get("cast", {}).items()]
    tables += [(f"[[{kind}]]", row) for kind in LISTS for row in named.get(kind, [])]
    return "\n".join([_toml_lines(settings), *(f"{header}\n{_toml_lines(table)}" for header, table in tables)])


def save_script(fields: Fields, script: Path) -> None:
    """Media get paths relative to the script, if they can. Those made from Python's objects are copied there."""
    if script.suffix.lower() not in (".toml", ".json"):
        raise InputError(f"script {quote(script)} must end in .toml or .json", "script")
    folder = script.parent
    copies = set()

    def from_script(path: Path) -> str | Path:
        if is_object_file(path):
            copies.add(path)
            return path.name
        if path.parts[:2] != folder.parts[:2]:  # Another drive, or nothing in common but the root.
            return path
        relative = Path(os.path.relpath(path, folder)).as_posix()
        if relative.startswith("~"):  # It would be read as a home folder.
            relative = f"./{relative}"
        # Out of a folder that is a link, ".." leads somewhere else.
        return relative if values.path(relative, folder) == path else path

    text = script_text(with_paths(fields, from_script), script.suffix)
    write_script(script, text, copies)


def script_bytes(script: Path, text: str) -> bytes:
    """Once it is known that a script can hold the text."""
    try:
        data = text.encode()
    except UnicodeEncodeError:
        raise InputError(
            "a media file's name is not valid text, so no script can hold it; rename it", "script"
        ) from None
    if len(data) > MOST_BYTES:
        raise InputError(
            f"{quote(script)} would have {len(data):,} bytes, over the limit of 1 MB; split the track", "script"
        )
    return data


def write_script(script: Path, text: str, beside: Iterable[Path] = ()) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole. `beside` are copied to its folder."""
    data = script_bytes(script, text)
    try:
        if is_read_only(script):
            raise InputError(f"{quote(script)} is read-only; make it writable, or work on a copy", "script")
        for path in beside:
            shutil.copyfile(path, script.parent / path.name)
        with replacing(script) as partial:
            partial.write_bytes(data)
    except OSError as error:
        raise InputError(f"{quote(script)} cannot be written ({reason(error)}); check its folder", "script") from None


def toml_line(name: str, value: object, remark: str | None = None) -> str:
    """JSON spells numbers, lists and strings as TOML does. What a terminal would not show is escaped by its number."""
    text = json.dumps(value, ensure_ascii=False)
    if any("\ud800" <= letter <= "\udfff" for letter in text):
        raise InputError(f"{name} {quote(value)} is not valid text, so no script can hold it; rename it", name)
    shown = "".join(letter if letter.isprintable() else f"\\U{ord(letter):08X}" for letter in text)
    return f"{name} = {shown}  # {remark}\n" if remark else f"{name} = {shown}\n"


def _toml_key(name: str) -> str:
    return name if name.isascii() else f'"{name}"'


def _toml_lines(table: Fields) -> str:
    return "".join(toml_line(name, value) for name, value in table.items())
