"""What a warm call from R adds to the same call in Python. Needs R with cli, processx and withr.

`added` pairs each call with its neighbour in the other language. `added_outside_phases` first takes the render's own
phases out of each, and so is the steadier figure on a busy machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import ltxchain
from benchmarks.harness.bench import Bench, Figures
from ltxchain.media.frames import read_frames

_PROMPT, _SECONDS, _SIZE = "a red ball on a black background", 1, "64x64"
# For each output that it is sent, R prints the call's seconds and its phases'.
_R_SESSION = f"""
library(ltxchain, lib.loc = commandArgs(TRUE))
pipe <- load_pipeline("demo", device = "cpu")
outputs <- file("stdin", "r")
while (length(output <- readLines(outputs, 1))) {{
  start <- Sys.time()
  v <- txt2vid("{_PROMPT}", output, seconds = {_SECONDS}, size = "{_SIZE}", seed = 1, pipeline = pipe)
  cat(as.double(Sys.time() - start, units = "secs"), sum(v$phases$seconds), "\\n")
  flush(stdout())
}}
"""


def run(bench: Bench) -> Iterator[Figures]:
    pairs = 6 if bench.quick else 30
    with (
        tempfile.TemporaryDirectory() as name,
        _r_session(Path(name)) as r,
        ltxchain.load("demo", device="cpu") as pipe,
    ):
        outputs = {language: Path(name) / f"{language}.mkv" for language in ("r", "python")}

        def call(language: str) -> list[float]:
            if language == "r":
                assert r.stdin and r.stdout
                print(outputs["r"], file=r.stdin, flush=True)
                if not (line := r.stdout.readline()):
                    raise RuntimeError(f"R stopped:\n{(Path(name) / 'log').read_text()}")
                return list(map(float, line.split()))
            start = time.perf_counter()
            video = pipe.txt2vid(_PROMPT, outputs["python"], seconds=_SECONDS, size=_SIZE, seed=1, progress=False)
            return [time.perf_counter() - start, sum(phase["seconds"] for phase in video.phases)]

        # The first two pairs warm up. The order turns each time: A B B A.
        samples = [{language: call(language) for language in list(outputs)[:: (-1) ** n]} for n in range(2 + pairs)]
        if not np.array_equal(read_frames(outputs["r"]), read_frames(outputs["python"])):
            raise RuntimeError("R and Python made different frames, so their times cannot be compared.")
    (from_r, r_phases), (from_python, python_phases) = (np.array([s[key] for s in samples[2:]]).T for key in outputs)
    yield {
        "pairs": pairs,
        "identical_frames": True,
        "r": _summary(from_r),
        "python": _summary(from_python),
        "added": _summary(from_r - from_python),
        "added_outside_phases": _summary((from_r - r_phases) - (from_python - python_phases)),
    }


@contextmanager
def _r_session(folder: Path) -> Iterator["subprocess.Popen[str]"]:
    package, script = Path(__file__).parents[1] / "r-package", folder / "session.R"
    subprocess.run(["R", "CMD", "INSTALL", "--no-docs", "-l", folder, package], check=True, capture_output=True)
    script.write_text(_R_SESSION)
    environment, pipe = os.environ | {"LTXCHAIN_PYTHON": sys.executable}, subprocess.PIPE
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            ["Rscript", script, folder], stdin=pipe, stdout=pipe, stderr=log, env=environment, text=True
        ) as r,
    ):
        yield r


def _summary(seconds: np.ndarray) -> dict[str, Any]:
    """The median, and the spread between the quartiles."""
    low, middle, high = np.percentile(seconds, [25, 50, 75]).tolist()
    return {"seconds": middle, "spread": high - low, "samples": seconds.tolist()}
