"""Everything that needs a GPU, in order of importance: python -m benchmarks.gpu_run FOLDER [--short] [STEP...]

Each step is a process of its own, with a log in FOLDER. A benchmark's JSON there is rewritten as it grows, so a
step that fails or is stopped keeps what it had measured. `summary.json` says how each step ended.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

import psutil

SHORT_SECONDS = 520  # with clearing up, inside nine minutes
# The most seconds that each may take of a short run, unless the steps were chosen by name.
STEPS = {"tests": 70, "doctor": 30, "chain": 300, "step": 100}
STEPS |= dict.fromkeys(("compile_tests", "ideas", "transfer", "realtime", "activations", "decode", "text"), 100)
STEPS |= dict.fromkeys(("precision", "capacity", "growth"), 100)


def main() -> int:
    parser = ArgumentParser("python -m benchmarks.gpu_run", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"only these, in this order: {', '.join(STEPS)}")
    parser.add_argument("--short", action="store_true", help="quick benchmarks, and stop inside nine minutes")
    parser.add_argument("--rehearse", action="store_true", help="a tiny size, which needs no GPU")
    given = parser.parse_intermixed_args()
    if unknown := set(given.steps) - STEPS.keys():
        parser.error(f"no such step: {', '.join(sorted(unknown))}")

    folder = given.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + (SHORT_SECONDS if given.short else math.inf)
    summary = {name: {"outcome": "not measured", "seconds": 0} for name in given.steps or STEPS}
    with tempfile.TemporaryDirectory(prefix="ltxchain-benchmarks-") as scratch:
        flags = [f"--scratch={scratch}", *["--quick"] * given.short, *["--rehearse"] * given.rehearse]
        for name in summary:
            start = time.monotonic()
            limit = min(deadline - start, STEPS[name] if given.short and not given.steps else math.inf)
            if limit > 0:
                outcome = run_step(_command(name, folder, flags), folder / f"{name}.log", limit)
                summary[name] = {"outcome": outcome, "seconds": round(time.monotonic() - start)}
            (folder / "summary.json").write_text(json.dumps(summary, indent=2))
            print(f"{name}: {summary[name]['outcome']}, {summary[name]['seconds']} s", flush=True)
    return any(step["outcome"] == "failed" for step in summary.values())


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


def _command(name: str, folder: Path, flags: list[str]) -> list[str]:
    tests, compiling = ["pytest", "-m", "gpu", "--verbose"], "tests/test_compile.py"  # which takes minutes
    others = {
        "tests": [*tests, f"--ignore={compiling}"],
        "compile_tests": [*tests, compiling],
        "doctor": ["ltxchain", "doctor"],
    }
    benchmark = ["benchmarks", name, f"--output={folder / name}.json", *flags]
    return [sys.executable, "-u", "-m", *others.get(name, benchmark)]


if __name__ == "__main__":
    sys.exit(main())
