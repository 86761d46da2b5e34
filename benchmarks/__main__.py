"""python -m benchmarks NAME [--quick] [--json]"""

import json
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

NAMES = [
    *("chain", "step", "text", "decode", "activations"),  # against the peer
    *("ideas", "transfer", "capacity", "growth", "realtime", "traffic"),
    *("precision", "demo", "launch", "r_call"),  # with the demo model
]


def main() -> None:
    parser = ArgumentParser("python -m benchmarks", description="docs/performance.md says what each one measures.")
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--quick", action="store_true", help="fewer samples, and a smaller picture on the CPU")
    parser.add_argument("--rehearse", action="store_true", help="a tiny size, only to see that it runs")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument("--output", type=Path, help="also write the JSON to this file, each time that it grows")
    parser.add_argument("--device", help="such as cuda:1 or cpu (default: the GPU)")
    parser.add_argument("--scratch", type=Path, help="keep the random weights in this folder, for the next run")
    given = parser.parse_args()

    from benchmarks.harness.bench import Bench
    from benchmarks.harness.runner import results
    from ltxchain.memory.device import Device

    with tempfile.TemporaryDirectory(prefix="ltxchain-benchmarks-") as temporary, redirect_stdout(sys.stderr):
        folder = (given.scratch or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        for result in results(given.name, Bench(folder, Device(given.device), given.quick, given.rehearse)):
            if given.output:
                partial = given.output.with_suffix(".partial")
                partial.write_text(json.dumps(result, indent=2))
                partial.replace(given.output)
    print(json.dumps(result) if given.json else "\n".join(_lines(result)))


def _lines(value: object, path: str = "") -> Iterator[str]:
    """A line for each figure, under its path in the JSON."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "samples":
                yield from _lines(inner, f"{path}.{key}" if path else str(key))
    elif value is not None:
        yield f"{path:<48} {value:.4g}" if isinstance(value, float) else f"{path:<48} {value}"


if __name__ == "__main__":
    main()
