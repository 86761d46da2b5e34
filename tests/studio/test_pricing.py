"""The price that a studio shows."""

import pytest

from tests.support.outputs import RED
from tests.support.servers import until

pytestmark = pytest.mark.slow


def test_times_come_during_the_first_shot_that_is_rendered(open_studio):
    studio = open_studio(f'size = "64x64"\n[[shot]]\nprompt = "{RED}"\nseconds = 3000\n')
    assert until(lambda: studio.state["price"])["final"]["seconds"] is None
    studio.http.post("/api/jobs", json={"kind": "final"}).raise_for_status()
    assert until(lambda: studio.state["price"]["final"]["seconds"]) > 0
    assert [job["status"] for job in studio.state["jobs"]] == ["running"]
