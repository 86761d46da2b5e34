"""The tags of one render's files. Prompts go into them only on request."""

import json
from collections.abc import Sequence
from dataclasses import replace

from ltxchain.base.errors import LtxchainError, warn
from ltxchain.base.quoting import quote
from ltxchain.chain.pieces import Piece
from ltxchain.chain.workload import Workload
from ltxchain.media.tagging import MOST_TAG_BYTES
from ltxchain.output import private_scripts
from ltxchain.output.excerpts import excerpt
from ltxchain.output.tags import Info, embedded_tag, private_tag, with_base_names

# A clip's script has every shot that it continues from, so the total can grow with the square of their number.
_MOST_BYTES_IN_ALL = 2**26


class Tagger:
    """`made` has the whole script. `tags` is True to embed it, None to keep it on this machine, or False."""

    def __init__(self, made: Info, workload: Workload, tags: bool | None) -> None:
        self._made = made
        self._workload = workload
        self._tags = tags
        self._room = _MOST_BYTES_IN_ALL
        self._script: str | None = None  # its identifier, once it is kept

    def of_output(self, shots: Sequence[int] | None) -> str | None:
        return self._tag(None if shots is None else self._workload.pieces, None)

    def of_clip(self, pieces: Sequence[Piece], content: str) -> str | None:
        """`content` identifies what the clip shows, so that it keeps its tag and its bytes when other shots change."""
        return self._tag(pieces, content)

    def _tag(self, pieces: Sequence[Piece] | None, content: str | None) -> str | None:
        if self._tags is False:
            return None
        if self._tags and self._room > 0:
            text = embedded_tag(self._made if pieces is None else self._excerpt(pieces))
            self._room -= len(text)
            if len(text) <= MOST_TAG_BYTES and self._room > 0:
                return text
            limits = f"{MOST_TAG_BYTES // 2**20} MB in a file, and {_MOST_BYTES_IN_ALL // 2**20} MB in all"
            warn(f"The script is too long for tags ({limits}), so some files have only its identifier.")
        shots = None if pieces is None else list(dict.fromkeys(piece.shot + 1 for piece in pieces))
        try:
            self._script = self._script or private_scripts.keep(json.loads(embedded_tag(self._made)))
            return private_tag(self._made, private_scripts.keep({"script": self._script, "shots": shots}, content))
        except (OSError, LtxchainError) as error:
            warn(
                f"The script cannot be kept in {quote(private_scripts.folder())} ({error}), so `info` will not find "
                "it. Set XDG_DATA_HOME to a folder that can be written to."
            )
            return private_tag(self._made, None)

    def _excerpt(self, pieces: Sequence[Piece]) -> Info:
        fields, numbers = excerpt(self._workload, pieces)
        return replace(self._made, track=with_base_names(fields, self._workload.film_geometry.size), shots=numbers)
