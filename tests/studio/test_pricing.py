"""The price that a studio shows."""

import pytest

from tests.support.outputs import RED

pytestmark = pytest.mark.slow


def test_times_come_during_the_first_shot_that_is_rendered(open_studio):
    studio = open_studio(f'size = "64x64"\n[[shot]]\nprompt = "{RED}"\nseconds = 3000\n')
    assert studio.until(lambda state: state["price"])["price"]["final"]["seconds"] is None
    studio.http.post("/api/jobs", json={"kind": "final"}).raise_for_status()
    state = studio.until(lambda state: state["price"]["final"]["seconds"])
    assert [job["status"] for job in state["jobs"]] == ["running"]
