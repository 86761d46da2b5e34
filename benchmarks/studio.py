"""`ltxchain studio` on the demo model, in Chromium: how soon a board opens, answers, and prices an edit."""

import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.harness.bench import Bench, Figures
from benchmarks.harness.timing import WrongOutputError

_CHROMIUM = os.environ.get("LTXCHAIN_CHROMIUM", "/usr/bin/chromium")
_COLOURS = "red", "green", "blue", "yellow"
_PATIENCE_MILLISECONDS = 600_000

# The page times itself, up to the frame after the one in which a condition first holds.
_UNTIL = """const until = async (holds) => {
    do await new Promise(requestAnimationFrame); while (!holds());
    await new Promise(requestAnimationFrame);
    return performance.now() / 1000;
};
const find = (selector) => document.querySelector(selector);
const isPriced = () => find("#saved").textContent === "Saved" && find("#price").ariaBusy === "false";"""
_OPENING = """(shots) => {UNTIL
    return until(() => document.querySelectorAll("#cards > li").length === shots);
}"""
_TYPING = """async (words) => {UNTIL
    const [start, field] = [performance.now() / 1000, find("#cards > li:last-child textarea")];
    field.value = words;
    field.dispatchEvent(new Event("input"));
    return (await until(isPriced)) - start;
}"""
_UNDOING = """async () => {UNTIL
    const [start, field] = [performance.now() / 1000, find("#cards > li:last-child textarea")];
    const words = field.value;
    find("#undo").click();
    const seconds = (await until(() => field.value !== words)) - start;
    await until(isPriced);
    return seconds;
}"""


def run(bench: Bench) -> Iterator[Figures]:
    yield {"weights": "demo", "warm_up": "one opening, and the first price"}
    samples = 1 if bench.rehearsal else 5 if bench.quick else 20
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=_CHROMIUM) as browser:
        for shots in (3,) if bench.rehearsal else (30, 300):
            with _studio(bench, shots) as address:
                yield {f"{shots}_shots": _measure(browser, address, shots, samples)}


@contextmanager
def _studio(bench: Bench, shots: int) -> Iterator[str]:
    """The first shot is so long that its render outlasts the measuring."""
    script = bench.folder / f"studio-{os.urandom(4).hex()}.toml"
    tables = (
        f'[[shot]]\nprompt = "a {_COLOURS[n % 4]} ball, number {n}"\nseconds = {5 if n else 300}\njoin = "cut"\n'
        for n in range(shots)
    )
    script.write_text("\n".join(tables))
    model = ["--model=demo", f"--device={bench.device.torch}"]
    command: list[str | Path] = [sys.executable, "-m", "ltxchain", "studio", script, *model, "--no-browser", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.send_signal(signal.SIGINT)


def _measure(browser: Browser, address: str, shots: int, samples: int) -> Figures:
    """Each opening has an empty cache. An answer is a click on Undo, up to the old words being back in their field."""
    times: dict[str, list[float]] = {"open": [], "price": [], "answer": []}
    with _page(browser, address) as page:
        page.locator('#price[aria-busy="false"]').wait_for()
    for _ in range(samples):
        with _page(browser, address) as page:
            times["open"].append(_timed(page, _OPENING, shots))
    with _page(browser, address) as page:
        page.click("#final")
        page.get_by_text("Denoising").wait_for()
        for sample in range(samples):
            times["price"].append(_timed(page, _TYPING, f"a ball in words {sample}"))
            times["answer"].append(_timed(page, _UNDOING))
        if not page.locator("#queue progress").is_visible():
            raise WrongOutputError("The render ended before the measuring did.")
    return {
        name: {"median_seconds": statistics.median(seconds), "worst_seconds": max(seconds)}
        for name, seconds in times.items()
    }


@contextmanager
def _page(browser: Browser, address: str) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(_PATIENCE_MILLISECONDS)
        page = context.new_page()
        page.goto(address, wait_until="commit")
        yield page


def _timed(page: Page, function: str, argument: object = None) -> float:
    return float(page.evaluate(function.replace("UNTIL", _UNTIL), argument))
