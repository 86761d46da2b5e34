"""Drives the Shiny example in headless Chromium, and prints what it measured as JSON.

    LTXCHAIN_PYTHON=.venv/bin/python python r-package/tools/drive_app.py FOLDER

It needs the R package installed with shiny, and `chromium` and `chromedriver` on the PATH. Screenshots go to FOLDER.
It fails unless the page answers within 0.5 s during a render, a preview plays before the film ends, a cancelled
render's chunks are reused, and no edit, reload or mistake loses anything.
"""

import base64
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_MOST_SECONDS = 0.5
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1000,1250",
]
# Gives the seconds until R has answered a click on a button of the last shot, by drawing the rows again.
_ROUND_TRIP = """
const [name, done] = arguments, start = performance.now();
$("#shots").one("shiny:value", () => setTimeout(() => done((performance.now() - start) / 1000)));
$(`#shots tr:last [name=${name}]`).click();
"""
_TYPE = "$(arguments[0]).val(arguments[1]).trigger('input')"
_SEEDS = "return $('#shots [name=seed]').map((_, field) => field.value).get().join(' ')"
# Gives how far the first video under a selector has played, once it has begun.
_PLAY = """
const [selector, done] = arguments, video = document.querySelector(selector + " video");
video.muted = true;
video.ontimeupdate = () => video.currentTime > 0 && done(video.currentTime);
video.play().catch(() => done(0));
"""


class Browser:
    """As much of the WebDriver protocol as this needs."""

    def __init__(self, port: int) -> None:
        self._url = f"http://127.0.0.1:{port}/session"
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        options = {"binary": shutil.which("chromium"), "args": _FLAGS + ["--no-sandbox"] * is_root}
        session = self.send("", {"capabilities": {"alwaysMatch": {"goog:chromeOptions": options}}})
        self._url += f"/{session['sessionId']}"

    def send(self, path: str, body: object = None, method: str | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as reply:
            return json.load(reply)["value"]

    def run(self, script: str, *arguments: object, waits: bool = False) -> Any:
        return self.send("/execute/async" if waits else "/execute/sync", {"script": script, "args": arguments})

    def click(self, selector: str) -> None:
        (element,) = self.send("/element", {"using": "css selector", "value": selector}).values()
        self.send(f"/element/{element}/click", {})

    def double_click(self, selector: str) -> None:
        element = self.send("/element", {"using": "css selector", "value": selector})
        press = [{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        steps = [{"type": "pointerMove", "origin": element, "x": 0, "y": 0}, *press, {"type": "pause", "duration": 200}]
        self.send("/actions", {"actions": [{"type": "pointer", "id": "mouse", "actions": [*steps, *press]}]})

    def text(self, selector: str) -> str:
        return str(self.run("return $(arguments[0]).text().trim()", selector))

    def count(self, selector: str) -> int:
        return int(self.run("return $(arguments[0]).length", selector))

    def photograph(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.send("/screenshot")))


def wait_for(is_done: Callable[[], object], seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Nothing happened in {seconds} s.")
        time.sleep(0.1)


@contextmanager
def serving(command: Callable[[int], list[str]]) -> Iterator[int]:
    """Runs a server on a free port of this machine, and gives the port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def answers() -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command(port), stdout=sys.stderr) as process:
        try:
            wait_for(answers, 60)
            yield port
        finally:
            process.terminate()


@contextmanager
def browsing() -> Iterator[Browser]:
    with serving(lambda port: ["chromedriver", f"--port={port}", "--silent"]) as port:
        browser = Browser(port)
        try:
            yield browser
        finally:
            browser.send("", method="DELETE")


def edit(browser: Browser) -> None:
    """From three shots to four. Each step waits for the seeds that it must leave."""

    def leaves(seeds: str) -> None:
        wait_for(lambda: browser.run(_SEEDS) == seeds, 60)

    leaves("1 2 3")
    for row, button, seeds in (1, "Insert", "1 4 2 3"), (4, "Up", "1 4 3 2"), (2, "Insert", "1 4 5 3 2"):
        browser.click(f"#shots tr:nth-child({row}) [name={button}]")
        leaves(seeds)
    browser.double_click("#shots tr:nth-child(2) [name=Remove]")
    time.sleep(1)
    leaves("1 5 3 2")
    browser.send("/refresh", {})
    leaves("1 5 3 2")


def loses_nothing(browser: Browser) -> bool:
    """To a mistake, a shot with no length, or a reload, once there is a film."""
    for seconds, words in ("soon", "must be a time"), ("", "Give every shot"):
        browser.run(_TYPE, "#shots tr:first [name=seconds]", seconds)
        browser.click("#render")
        wait_for(lambda words=words: words in browser.text("#status"))  # type: ignore[misc]
    browser.send("/refresh", {})
    wait_for(lambda: browser.count("#film video") and browser.count("#save[href*=download]"))
    return "not yet" in browser.text("#heading")


def drive(browser: Browser, folder: Path) -> dict[str, Any]:
    edit(browser)
    answers: list[float] = []

    def edit_and_edit_back() -> None:
        answers.extend(browser.run(_ROUND_TRIP, name, waits=True) for name in ("Insert", "Remove"))

    def has_preview() -> bool:
        edit_and_edit_back()
        return browser.count("#previews video") > 0

    browser.click("#render")  # The worker's start is timed too.
    wait_for(has_preview)
    played = browser.run(_PLAY, "#previews", waits=True)
    status_then = browser.text("#status")
    has_film_then = browser.count("#film video") > 0
    browser.click("#cancel")
    wait_for(lambda: browser.text("#status").startswith(("The render was cancelled", "Kept")))
    status_after_cancel = browser.text("#status")
    previews_at_cancel = browser.count("#previews video")
    browser.photograph(folder / "cancelled.png")

    browser.click("#render")
    wait_for(lambda: browser.count("#status progress"))
    browser.click("#render")  # It takes the place of the one under way.
    browser.send("/refresh", {})
    wait_for(lambda: browser.count("#previews video") >= 2 and browser.count("#status progress"))
    browser.photograph(folder / "rendering.png")

    def is_done() -> bool:
        edit_and_edit_back()
        return browser.text("#status").startswith("Kept")

    wait_for(is_done)
    wait_for(lambda: browser.count("#film video"))
    film_played = browser.run(_PLAY, "#film", waits=True)
    browser.photograph(folder / "done.png")
    kept, chunks = map(int, re.findall(r"\d+", browser.text("#status")))
    return {
        "answers": len(answers),
        "median_answer_seconds": round(statistics.median(answers), 3),
        "slowest_answer_seconds": round(max(answers), 3),
        "preview_played_before_the_film": played > 0 and not has_film_then,
        "status_while_it_played": status_then,
        "status_after_cancel": status_after_cancel,
        "previews_at_cancel": previews_at_cancel,
        "chunks_kept": kept,
        "chunks": chunks,
        "film_played": film_played > 0,
        "film_outlasts_mistakes": loses_nothing(browser),
        "load": os.getloadavg()[0],
    }


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["R_USER_DATA_DIR"] = tempfile.mkdtemp(dir=folder)  # where the app keeps its film
    app = 'system.file("examples", "shots", package = "ltxchain")'
    with serving(lambda port: ["Rscript", "-e", f"shiny::runApp({app}, {port})"]) as port, browsing() as browser:
        browser.send("/url", {"url": f"http://127.0.0.1:{port}"})
        found = drive(browser, folder)
    print(json.dumps(found, indent=2))
    passed = (
        found["slowest_answer_seconds"] <= _MOST_SECONDS
        and found["preview_played_before_the_film"]
        and found["status_after_cancel"].startswith("The render was cancelled")
        and found["chunks_kept"] >= found["previews_at_cancel"] > 0
        and found["film_played"]
        and found["film_outlasts_mistakes"]
    )
    sys.exit(not passed)


if __name__ == "__main__":
    main()
