"""One process against two under torchrun, on the CPU with one thread each, for two demo scripts of one length."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import processes
from benchmarks.harness.bench import Bench, Figures
from benchmarks.harness.timing import Sample, check_video, versus

_PROMPTS = {"a": "a red ball on a black background", "b": "a blue ball on a white background"}


def run(bench: Bench) -> Iterator[Figures]:
    seconds = 0.375 if bench.rehearsal else 10 if bench.quick else 60
    scripts = [bench.folder / f"{name}.toml" for name in _PROMPTS]
    for script in scripts:
        script.write_text(f'[[shot]]\nprompt = "{_PROMPTS[script.stem]}"\nseconds = {seconds}\n')

    def render(count: int) -> Sample:
        """From the first file in a work folder to the last video, which leaves start-up aside."""
        launcher = ["torch.distributed.run", "--standalone", f"--nproc-per-node={count}", "-m"] if count > 1 else []
        with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
            command = [*launcher, "ltxchain", "render", *scripts, "-o", folder, "--model=demo", "--device=cpu"]
            videos, *_ = processes.run_command(command, os.environ | {"OMP_NUM_THREADS": "1"})
            written = [path.stat().st_mtime for path in Path(folder).rglob("*") if path.is_file()]
            for video in videos:
                check_video(Path(video["path"]), video["frames"])
        return Sample(max(written) - min(written))

    times = bench.alternate({"two_processes": partial(render, 2), "one_process": partial(render, 1)}, warm_ups=[])
    yield {"weights": "demo", "script_seconds": seconds, "warm_up": "none"} | versus(times)
