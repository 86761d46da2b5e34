"""One of a launcher's processes. `python -m tests.support.launched` is `python -m ltxchain`, after `prepare`."""

import itertools
import os
import runpy
import signal
from pathlib import Path

import pytest

from ltxchain.model.denoiser import Denoiser
from tests.support import recipes


def prepare():
    """Each stage takes one step, and the file RANK.denoised is made once the process has begun one.

    If there is a file RANK.doomed, the process is killed as it begins its third, however fast the machine is.
    """
    patch, denoise, stages, rank = pytest.MonkeyPatch(), Denoiser.denoise, itertools.count(1), os.environ["RANK"]

    def noted(*arguments):
        if next(stages) == 3 and Path(f"{rank}.doomed").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        Path(f"{rank}.denoised").touch()
        return denoise(*arguments)

    recipes.shorten(patch)
    patch.setattr(Denoiser, "denoise", noted)


if __name__ == "__main__":
    prepare()
    runpy.run_module("ltxchain", run_name="__main__")
