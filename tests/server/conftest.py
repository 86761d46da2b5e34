import pytest

from tests.support.servers import Server


@pytest.fixture(scope="package")
def _shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("root")) as running:
        yield running


@pytest.fixture
def server(_shared_server):
    yield _shared_server
    _shared_server.cancel_all()
