"""The server that renders this script's films, and what is asked of it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ltxchain.base.progress import SILENT
from ltxchain.client.connection import Connection
from ltxchain.client.films import files_of, film_body, refuse_other_model
from ltxchain.client.transfer import ask_with_files
from ltxchain.options import FIXED_AT_LOAD, Options
from ltxchain.request import Request
from ltxchain.server.answers import Data
from ltxchain.work.films import digest

_SEEN_IN_FILMS = *FIXED_AT_LOAD, "precision", "recipe"


class Link:
    """`work` names the film's work folder there. `flags` are the command's, and win over the script.

    `mark` differs for a model that would give other films.
    """

    def __init__(self, connection: Connection, work: str, flags: Options) -> None:
        self.connection = connection
        self._work = Path(work)
        self._flags = flags
        about = connection.ask("GET", "/server")
        with connection.understanding():
            self.model = str(about["model"])
            self.mark = digest([flags.recipe, *(about["options"][name] for name in _SEEN_IN_FILMS)])
            refuse_other_model(flags, about["options"], connection.url)

    def plan(self, request: Request) -> Any:
        body = self._body(request)
        return ask_with_files(self.connection, "/plan", body, files_of(body), SILENT)

    def submit(self, requests: Sequence[Request]) -> Any:
        """They are of one track. Gives the job."""
        films = list(map(self._body, requests))
        return ask_with_files(self.connection, "/jobs", {"films": films}, files_of(films[0]), SILENT)

    def _body(self, request: Request) -> Data:
        return film_body(replace(request, work=self._work), self._flags)
