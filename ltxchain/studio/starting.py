"""A first script, for a name that has none yet."""

import os
from pathlib import Path
from typing import Literal

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.script import values
from ltxchain.script.writing import script_text, write_script
from ltxchain.server.answers import Refusal
from ltxchain.server.shapes import Body
from ltxchain.storyboarding.draft import storyboard
from ltxchain.studio.media import path_within

_HANDLES = "handles = 0.5  # Seconds beyond each cut, within which moving it costs nothing.\n"


class Start(Body):
    source: Literal["prompt", "song", "example"]
    prompt: str = ""
    song: str = ""


def start(script: Path, asked: Start) -> None:
    if os.path.lexists(script):
        raise Refusal(409, f"{quote(script.name)} exists already.")
    if asked.source == "example":
        storyboard(None, script)
    elif asked.source == "song":
        storyboard(path_within(asked.song, script), script, prompt=asked.prompt.strip() or None)
    else:
        try:
            shot = {"prompt": values.prompt(asked.prompt), "seconds": 5}
        except InputError as error:
            raise InputError(f"The prompt {error}.", "prompt") from None
        write_script(script, _HANDLES + script_text({"shots": [shot]}))
