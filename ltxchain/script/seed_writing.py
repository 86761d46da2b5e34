"""Adding seeds to the text of a valid script, and leaving every other character as it is."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ltxchain.script import csv_scripts
from ltxchain.script.fields import spelling
from ltxchain.script.reading import HEADERS

_SHOTS = ("shot", "shots")
_JSON_TOKENS = re.compile(r'(?P<text>"(?:[^"\\]|\\.)*+")(?P<colon>\s*+:\s*+)?|[][{}]')
_INDENT = re.compile(r"\s*?([ \t]*+)(?=\S)")
_SPACE = re.compile(r"\s*")

Edit = tuple[int, int, str]  # the text from one position to another, and what replaces it


def with_seeds(source: str, script: Path, seeds: Mapping[int, int]) -> str:
    """`seeds` maps a shot's index to the seed that it is to have. None of those shots has one yet."""
    mark = "\ufeff" if source.startswith("\ufeff") else ""
    text = source.removeprefix(mark)
    if script.suffix.lower() == ".csv":
        return mark + csv_scripts.with_seeds(text, seeds)
    edits = list(_json_edits(text, seeds) if script.suffix.lower() == ".json" else _toml_edits(text, seeds))
    pieces = [mark]
    done = 0
    for start, stop, replacement in edits:
        pieces += [text[done:start], replacement]
        done = stop
    return "".join([*pieces, text[done:]])


def _toml_edits(text: str, seeds: Mapping[int, int]) -> Iterator[Edit]:
    """Each seed goes on the line after its [[shot]]. tomlkit would move a [[keyframe]] that lies between two shots."""
    headers = [match for match in HEADERS.finditer(text) if spelling(match["table"]) in _SHOTS]
    if not headers:
        yield 0, len(text), _with_inline_seeds(text, seeds)
    for index, header in enumerate(headers):
        if index in seeds:
            indent = _INDENT.match(text, header.end())
            line_end = "\r\n" if header[0].endswith("\r") else "\n"
            yield header.end() + 1, header.end() + 1, f"{indent[1] if indent else ''}seed = {seeds[index]}{line_end}"


def _with_inline_seeds(text: str, seeds: Mapping[int, int]) -> str:
    """For a script that says `shot = [{...}, {...}]`."""
    import tomlkit

    document = tomlkit.parse(text)
    shots = next(value for key, value in document.items() if spelling(key) in _SHOTS)
    for index, seed in seeds.items():
        shots[index]["seed"] = seed
    return document.as_string()


def _json_edits(text: str, seeds: Mapping[int, int]) -> Iterator[Edit]:
    """Each seed becomes its shot's first key, or takes the place of a null."""
    depth = 0
    in_shots = False
    index = -1
    edit = None
    for token in _JSON_TOKENS.finditer(text):
        key = spelling(json.loads(token["text"])) if token["colon"] else None
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth == 1 and key is not None:
            in_shots = key in _SHOTS
        elif in_shots and token[0] == "{":
            index += 1
            space = _SPACE.match(text, token.end())
            indent = space[0] if space else ""
            edit = token.end(), token.end(), f'{indent}"seed": {seeds.get(index)},{"" if indent else " "}'
        elif in_shots and key == "seed":
            edit = token.end(), token.end() + len("null"), str(seeds.get(index))
        elif in_shots and token[0] == "}" and depth == 2 and edit and index in seeds:
            yield edit
