import pytest

from tests.support.servers import Server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("root")) as running:
        yield running
