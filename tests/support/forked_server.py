"""A real server whose processes start in milliseconds. A fork server imports this once, and all are its forks."""

import gc
import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
import torch

import ltxchain.pipeline.pipeline  # noqa: F401
from ltxchain.server import worker, workers
from ltxchain.server.serving import serve
from tests.support import doomed, recipes  # noqa: F401 (it imports the model's classes)

gc.freeze()  # or each fork would copy every page as it looks for garbage


def run(settings, environment, threads, ready):
    os.environ.update(environment)
    torch.set_num_threads(threads)
    recipes.shorten(pytest.MonkeyPatch())
    forking = partial(subprocess.Popen, preexec_fn=_become_worker)
    workers.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": forking})
    serve(settings, on_ready=lambda url, _: ready.send(url))


def _become_worker():
    """In place of the command that would be run."""
    os.closerange(3, 4096)
    sys.stdin, sys.stdout, sys.stderr = (os.fdopen(number, mode) for number, mode in enumerate("rww"))
    worker.main()
