"""Running a studio until it is stopped, with a server of its own unless it is given one."""

import hmac
import mimetypes
import os
import socket
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles

from ltxchain.base.errors import InputError, LtxchainWarning
from ltxchain.base.paths import absolute
from ltxchain.base.quoting import quote
from ltxchain.client.connection import Connection
from ltxchain.client.films import key_of
from ltxchain.options import FIXED_AT_LOAD, Options
from ltxchain.script.fields import spelling
from ltxchain.script.reading import read_script
from ltxchain.server.answers import Answer
from ltxchain.server.app import answer_refusals
from ltxchain.server.guards import Guards
from ltxchain.server.serving import WebServer, in_background, listening
from ltxchain.server.settings import Settings
from ltxchain.server.tokens import kept_token
from ltxchain.studio import routes
from ltxchain.studio.folder import Folder
from ltxchain.studio.link import Link
from ltxchain.studio.studio import Studio
from ltxchain.track.track import from_script_fields

_PAGE = Path(__file__).with_name("page")
_HOST = "127.0.0.1"
_USUAL_PORTS = range(8761, 8781)  # A page that is still open finds a restarted studio only at the same one.
_LENT_WORK = "film"


def run_studio(
    script: str | Path,
    flags: Options,
    on_ready: Callable[[str], object],
    server: str | None = None,
    work: str | None = None,
    port: int | None = None,
) -> None:
    """Until SIGINT or SIGTERM. `on_ready` is given the page's address, with its token."""
    warnings.simplefilter("ignore", LtxchainWarning)  # The page shows them.
    with suppress(KeyboardInterrupt), opened_studio(script, flags, server, work, port) as (web, listener, address):
        on_ready(address)
        web.run([listener])


@contextmanager
def opened_studio(
    script: str | Path, flags: Options, server: str | None, work: str | None, port: int | None
) -> Iterator[tuple[WebServer, socket.socket, str]]:
    """With its socket listening, and nothing answered yet."""
    folder = Folder(_checked(script))
    settings = Settings(flags, port=port or 0)
    # It is the same after a restart, and opens neither another script's studio nor a server.
    token = hmac.new(kept_token().encode(), os.fsencode(folder.script), "sha256").hexdigest()[:32]
    with (
        folder.claim(),
        _listener(port) as listener,
        _linked(folder, flags, server, work) as link,
        closing(Studio(folder, link)) as studio,
    ):
        address = f"http://{_HOST}:{listener.getsockname()[1]}/#token={token}"
        yield WebServer(_app(studio, settings, token), studio.close), listener, address


def _checked(given: str | Path) -> Path:
    script = absolute(given)
    if script.suffix.lower() != ".toml":
        raise InputError(
            f"script {quote(Path(given))} must end in .toml, since the studio edits it in place. To convert one, run "
            'ltxchain.Track.read(SCRIPT).save("film.toml") in Python.',
            "script",
        )
    if not os.path.isdir(script.parent):  # noqa: PTH112 (Path's own fails on a name that is too long.)
        raise InputError(f"script {quote(Path(given))} is in a folder that does not exist; make it first", "script")
    return script.parent.resolve() / script.name


def _listener(port: int | None) -> socket.socket:
    for usual in _USUAL_PORTS if port is None else ():
        with suppress(InputError):
            return listening(_HOST, usual, "Name another --port.")
    return listening(_HOST, port or 0, "Name another --port.")


@contextmanager
def _linked(folder: Folder, flags: Options, server: str | None, work: str | None) -> Iterator[Link]:
    script = folder.script
    with ExitStack() as stack:
        if server:
            connection = Connection(server, None)
            name = work or f"studio-{key_of(script)[:16]}"
        else:
            lent = {_LENT_WORK: absolute(work) if work else script.with_suffix(".mp4.work")}
            settings = Settings(flags.for_scripts([_options_in(script)]), folder.server, port=0, lent_work=lent)
            connection, name = Connection(*stack.enter_context(in_background(settings))), _LENT_WORK
        yield Link(stack.enter_context(closing(connection)), name, flags)


def _options_in(script: Path) -> dict[str, object]:
    """The model that it names, whatever other mistakes it has."""
    fields = read_script(script) if script.exists() else {}
    named = {key: value for key, value in fields.items() if spelling(key) in FIXED_AT_LOAD}
    return dict(from_script_fields(named | {"shots": [{"prompt": "any prompt"}]}, script).options)


class _Page(StaticFiles):
    def file_response(self, *arguments: object, **keywords: object) -> Response:
        """After an upgrade, a browser must not mix old modules with new ones."""
        response = super().file_response(*arguments, **keywords)  # type: ignore[arg-type]
        response.headers["Cache-Control"] = "no-cache"
        return response


def _app(studio: Studio, settings: Settings, token: str) -> FastAPI:
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as plain text, which no browser runs.
    app = FastAPI(docs_url=None, redoc_url=None, default_response_class=Answer, redirect_slashes=False)
    app.state.studio = studio
    app.state.token = token
    app.include_router(routes.router)
    app.mount("/", _Page(directory=_PAGE, html=True))
    public = {"/", *(f"/{path.relative_to(_PAGE).as_posix()}" for path in _PAGE.rglob("*") if path.is_file())}
    app.add_middleware(Guards, settings=settings, token=token, public=public)
    answer_refusals(app)
    return app
