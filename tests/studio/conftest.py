import pytest

from tests.support.servers import Server
from tests.support.studios import SCRIPT, Studio


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("root")) as running:
        yield running


@pytest.fixture
def open_studio(server, tmp_path):
    """All share one work folder unless they name another, so a shot is rendered once for the whole package."""
    opened = []

    def open_studio(text=SCRIPT, work="shared"):
        if text is not None:
            (tmp_path / "film.toml").write_text(text)
        opened.append(Studio(tmp_path / "film.toml", server, work))
        return opened[-1]

    yield open_studio
    for studio in opened:
        studio.stop()
    server.cancel_all()
