"""Everything that needs a GPU, the most telling first. It writes FOLDER/page.md, which is the one file to send.

Each step is a process of its own, with a log in FOLDER. A benchmark's JSON there is rewritten as it grows, so a step
that fails or is stopped keeps what it had measured. Steps that are run later into the same FOLDER join the page.
The run needs no network. The whole model takes 5 GB of disk, and 19 GB more for each 8-bit precision. With less
than 96 GiB of RAM, some weights stay on disk, and the times show it.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness.page import NOT_MEASURED, write_page

STEPS = (
    *("transfer", "conformance", "step", "chain"),
    *("full_size", "tests", "doctor", "realtime", "guided", "activations", "decode", "text", "precision"),
    "diffusion_decode",
)
THOROUGH_STEPS = "ideas", "capacity", "growth"
_PYTEST = "pytest", "-m", "gpu", "--verbose", "--tb=short"
# They are named, because other tests import packages that a GPU run does without.
TEST_FILES = {
    "conformance": tuple(f"tests/test_conformance{name}.py" for name in ("", "_2", "_cast", "_finish")),
    "tests": (
        "tests/kernels/test_triton.py",
        "tests/test_gpu.py",
        "tests/tuning/test_compile.py",
        "tests/checkpoint/test_cache.py",
    ),
}
_NOT_BENCHMARKS = {
    **{step: (*_PYTEST, *files) for step, files in TEST_FILES.items()},
    "doctor": ("ltxchain", "doctor"),
}


def main(arguments: list[str] | None = None) -> int:
    every_step = STEPS + THOROUGH_STEPS
    parser = ArgumentParser(
        "python -m benchmarks.gpu_run", description=__doc__, formatter_class=RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"only these, as ordered: {', '.join(every_step)}")
    parser.add_argument("--thorough", action="store_true", help="more samples, more rows and three more steps: hours")
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop after this long, and write the page")
    parser.add_argument("--scratch", type=Path, help="keep the random weights in this folder, for the next run")
    parser.add_argument("--rehearse", action="store_true", help="a tiny size, which needs no GPU")
    given = parser.parse_intermixed_args(arguments)
    if unknown := set(given.steps) - set(every_step):
        parser.error(f"no such step: {', '.join(sorted(unknown))}")

    deadline = time.monotonic() + 60 * given.minutes
    names = given.steps or (every_step if given.thorough else STEPS)
    folder = given.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    summary = folder / "summary.json"
    endings = json.loads(summary.read_text()) if summary.exists() else {}
    for name in names:
        endings[name] = {"outcome": NOT_MEASURED, "seconds": 0}
        for suffix in ("json", "log"):  # an earlier run's figures must not pass for this one's
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)

    with tempfile.TemporaryDirectory(prefix="ltxchain-benchmarks-") as temporary:
        flags = [f"--scratch={(given.scratch or Path(temporary)).absolute()}"]
        flags += ["--quick"] * (not given.thorough) + ["--rehearse"] * given.rehearse
        for name in names:
            start = time.monotonic()
            if start < deadline:
                module = _NOT_BENCHMARKS.get(name) or ("benchmarks", name, f"--output={folder / name}.json", *flags)
                outcome = run_step([sys.executable, "-u", "-m", *module], folder / f"{name}.log", deadline - start)
                endings[name] = {"outcome": outcome, "seconds": round(time.monotonic() - start)}
            summary.write_text(json.dumps(endings, indent=2))
            page = write_page(folder, endings)
            print(f"{name}: {endings[name]['outcome']}, {endings[name]['seconds']} s", flush=True)
    print(f"The results are in {page}")
    return any(endings[name]["outcome"] == "failed" for name in names)


def run_step(command: list[str], log: Path, limit: float) -> str:
    """How it ended. After `limit` seconds it is stopped, with all that it started."""
    root = Path(__file__).parents[1]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=subprocess.STDOUT, cwd=root) as process:
        try:
            return "failed" if process.wait(limit if limit < math.inf else None) else "passed"
        except subprocess.TimeoutExpired:
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            psutil.wait_procs(family, timeout=5)  # the next step needs their memory
            return "out of time"


if __name__ == "__main__":
    sys.exit(main())
