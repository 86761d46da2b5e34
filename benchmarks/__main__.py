"""Runs one benchmark from a checkout. docs/performance.md has the figures and their method.

The result names the hardware, the versions, the commit, the weights, the clip and the warm-up. As JSON it also
holds every sample. `python -m benchmarks.gpu_run` runs all that need a GPU, and writes one page.
"""

import json
import sys
import tempfile
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.harness.page import figure_lines

BENCHMARKS = {
    "chain": "three chunks, from the prompt to the file, against diffusers",
    "step": "one step in each precision and kernel, against diffusers and a bare product's floor",
    "guided": "a guided step against a plain one, and against diffusers' guided step",
    "text": "encoding a prompt, against diffusers",
    "decode": "the video decode, against diffusers in tiles and whole",
    "diffusion_decode": "LTX-2.5's diffusion decoder, against diffusers in tiles",
    "activations": "the memory that a step allocates, against diffusers",
    "full_size": "`ltxchain generate` with the whole model in int8: a first start, a later one, and peak RSS",
    "transfer": "uploads against the link, and streamed steps against resident ones",
    "realtime": "seconds of video for each second of waiting, with the whole card",
    "capacity": "which sizes and precisions fit which cards",
    "growth": "time and memory from 3 to 30 chunks",
    "ideas": "what a streamed decode, reused connectors and a kept Gemma are each worth",
    "edits": "what ten edits to a 3-minute film, its previews, and trims and dissolves cost",
    "traffic": "the bytes that a real-size step moves through elementwise kernels",
    "precision": "the demo model's picture in each precision, against bf16",
    "demo": "the wait for the demo model's first clip, and its memory",
    "launch": "two processes against one",
    "r_call": "what a call from R adds to the same call in Python",
    "serve": "a warm edit against a cold one, and the server under polling, 200 jobs and kills",
    "studio": "opening a board of 300 shots, and how soon the page answers and prices an edit during a render",
}


def main() -> None:
    listing = "\n".join(["benchmarks:", *(f"  {name:<16} {what}" for name, what in BENCHMARKS.items())])
    parser = ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=listing, formatter_class=RawDescriptionHelpFormatter
    )
    parser.add_argument("name", choices=BENCHMARKS, metavar="NAME", help="one of the benchmarks below")
    parser.add_argument("--quick", action="store_true", help="fewer samples and rows, and a smaller picture on the CPU")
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
    print(json.dumps(result) if given.json else "\n".join(figure_lines(result)))


if __name__ == "__main__":
    main()
