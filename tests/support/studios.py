"""A studio in a thread of this process, on loopback, as a client of a test's server."""

import threading
import time
import tomllib
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pytest

from ltxchain.options import Options
from ltxchain.studio.merging import new_id
from ltxchain.studio.serving import opened_studio
from tests.support.outputs import BLUE, GREEN, RED
from tests.support.servers import PATIENCE, TOKEN

SCRIPT = f"""\
# A film for tests.
size = "64x64"
handles = 0.25

# The opening.
[[shot]]
name = "red"
prompt = "{RED}"  # as the client asked
seconds = 0.5

[[shot]]
name = "green"
prompt = "{GREEN}"
seconds = 0.5
join = "cut"

[[shot]]
name = "blue"
prompt = "{BLUE}"
seconds = 0.5
join = "cut"
"""


def state_when(http, condition):
    """Gives the first state that meets it. As the page does, it waits for news, which costs less than asking."""
    deadline = time.monotonic() + PATIENCE
    state, news = {}, {"run": "", "version": 0}
    while not (state and condition(state)):
        assert time.monotonic() < deadline
        news = http.get("/api/state", params={"run": news["run"], "after": news["version"]}).json()
        state |= news["parts"]
    return state


class Studio:
    def __init__(self, script, server, work=None):
        self.script = script
        self._arguments = Options(), server.url, work
        self.port = 0
        self.start()

    def start(self):
        self._stack = ExitStack()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LTXCHAIN_TOKEN", TOKEN)
            opening = opened_studio(self.script, *self._arguments, self.port)
            self._web, listener, self.address = self._stack.enter_context(opening)
        self._thread = threading.Thread(target=self._web.run, args=[[listener]], daemon=True)
        self._thread.start()
        self.url, _, self.token = self.address.partition("#token=")
        self.port = urlsplit(self.url).port
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False)

    def stop(self):
        self.http.close()
        self._web.should_exit = True
        self._thread.join()
        self._stack.close()

    @property
    def state(self):
        return self.http.get("/api/state").raise_for_status().json()["parts"]

    def until(self, condition):
        return state_when(self.http, condition)

    @property
    def saved(self):
        return tomllib.loads(self.script.read_text())

    def edit(self, do, **edit):
        return self.http.post("/api/edits", json={"do": do, "id": new_id(), **edit})

    def render(self, kind="final", **order):
        self.http.post("/api/jobs", json={"kind": kind, **order}).raise_for_status()
        state = self.until(lambda state: all(job["status"] == "failed" for job in state["jobs"]))
        assert state["jobs"] == []
        return state

    def save(self, text):
        """As a text editor does. Gives the state once the studio has read it."""
        self.script.write_text(text)
        self.edit("redo").raise_for_status()  # It changes nothing, and is answered once the script has been read.
        return self.state
