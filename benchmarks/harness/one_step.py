"""Another module, with one step in each stage: python -m benchmarks.harness.one_step MODULE ..."""

import runpy
import sys

from benchmarks.harness.ours import fewer_steps

if __name__ == "__main__":
    with fewer_steps(1):
        runpy.run_module(sys.argv.pop(1), run_name="__main__")
