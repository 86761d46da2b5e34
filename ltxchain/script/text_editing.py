"""Changing keys of shots in the text of a valid script, and leaving every other character as it is."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ltxchain.script import csv_scripts
from ltxchain.script.fields import spelling
from ltxchain.script.reading import HEADERS, PROSE
from ltxchain.script.writing import toml_line

Changes = Mapping[int, Mapping[str, object]]  # by a shot's index, its keys' new values. None takes a key away.
Edit = tuple[int, int, str]  # the text from one position to another, and what replaces it

_SHOTS = ("shot", "shots")
# Each match is a key with its value, the start of a table's header, or prose. No key of a shot holds a list.
_TOML_TOKENS = re.compile(
    rf"""^[ \t]*+["']?(?P<key>[\w -]++)["']?[ \t]*+=[ \t]*+(?P<value>(?!\#)(?:{PROSE})|[^\s\#"'[{{]++)[^\n]*+\n?"""
    rf"|^[ \t]*+(?P<header>\[)|{PROSE}",
    re.MULTILINE,
)
_JSON_TEXT = r'"(?:[^"\\]|\\.)*+"'
_JSON_TOKENS = re.compile(rf"(?P<text>{_JSON_TEXT})(?P<colon>\s*+:\s*+)?|[][{{}}]")
_JSON_VALUE = re.compile(rf"{_JSON_TEXT}|[^\s,}}]++")
_INDENT = re.compile(r"\s*?([ \t]*+)(?=\S)")
_SPACE = re.compile(r"\s*")


def with_shot_keys(source: str, script: Path, changes: Changes) -> str:
    mark = "\ufeff" if source.startswith("\ufeff") else ""
    text = source.removeprefix(mark)
    if script.suffix.lower() == ".csv":
        return mark + csv_scripts.with_cells(text, changes)
    edits = _json_edits(text, changes) if script.suffix.lower() == ".json" else _toml_edits(text, changes)
    pieces = [mark]
    done = 0
    for start, stop, replacement in sorted(edits):
        pieces += [text[done:start], replacement]
        done = stop
    return "".join([*pieces, text[done:]])


def _toml_edits(text: str, changes: Changes) -> Iterator[Edit]:
    """New keys go on the lines after their [[shot]]. tomlkit would move a [[keyframe]] that lies between two shots."""
    headers = [match for match in HEADERS.finditer(text) if spelling(match["table"]) in _SHOTS]
    if not headers:
        yield 0, len(text), _with_inline_keys(text, changes)
    for index, header in enumerate(headers):
        new = dict(changes.get(index, {}))
        for token in _TOML_TOKENS.finditer(text, header.end()):
            if token["header"] or not new:
                break
            if (key := spelling(token["key"] and token["key"].strip())) in new:
                value = new.pop(key)
                spelt = "" if value is None else toml_line(key, value).removeprefix(f"{key} = ").rstrip("\n")
                yield *token.span("value" if spelt else 0), spelt
        if lines := [toml_line(key, value) for key, value in new.items() if value is not None]:
            indent = _INDENT.match(text, header.end())
            added = "".join((indent[1] if indent else "") + line for line in lines)
            yield header.end() + 1, header.end() + 1, added.replace("\n", "\r\n") if header[0].endswith("\r") else added


def _with_inline_keys(text: str, changes: Changes) -> str:
    """For a script that says `shot = [{...}, {...}]`."""
    import tomlkit

    document = tomlkit.parse(text)
    shots = next(value for key, value in document.items() if spelling(key) in _SHOTS)
    for index, keys in changes.items():
        as_written = {spelling(key): key for key in shots[index]}
        for key, value in keys.items():
            if value is not None:
                shots[index][as_written.get(key, key)] = value
            elif key in as_written:
                del shots[index][as_written[key]]
    return document.as_string()


def _json_edits(text: str, changes: Changes) -> Iterator[Edit]:
    """New keys come first in their shot, and one that is taken away becomes null."""
    depth = 0
    in_shots = False
    index = -1
    opening = 0
    new: dict[str, object] = {}
    for token in _JSON_TOKENS.finditer(text):
        key = spelling(json.loads(token["text"])) if token["colon"] else None
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth == 1 and key is not None:
            in_shots = key in _SHOTS
        elif in_shots and token[0] == "{":
            index += 1
            opening, new = token.end(), dict(changes.get(index, {}))
        elif in_shots and key in new and (value := _JSON_VALUE.match(text, token.end())):
            yield *value.span(), json.dumps(new.pop(key), ensure_ascii=False)
        elif in_shots and token[0] == "}" and depth == 2:
            space = _SPACE.match(text, opening)
            indent = space[0] if space else ""
            pairs = [f'"{name}": {json.dumps(new[name], ensure_ascii=False)}' for name in new if new[name] is not None]
            yield opening, opening, "".join(f"{indent}{pair},{'' if indent else ' '}" for pair in pairs)
