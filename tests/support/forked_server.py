"""A real server whose workers start in milliseconds, as its forks."""

import gc
import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from ltxchain.server import runner, worker, workers
from ltxchain.server.serving import serve
from tests.support import recipes


def run(settings, signal_seconds, ready):
    recipes.shorten(pytest.MonkeyPatch())
    runner._SIGNAL_SECONDS = signal_seconds
    forking = partial(subprocess.Popen, preexec_fn=_become_worker)
    workers.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": forking})
    serve(settings, on_ready=lambda url, _: ready.send(url))


def _become_worker():
    """In place of the command that would be run."""
    gc.freeze()  # A file in the server's garbage would otherwise close a number that the worker has used again.
    # torch rebuilds its pool at the first use after a fork, with no lock, and fails if two threads get there at once.
    torch.set_num_threads(torch.get_num_threads())
    os.closerange(3, 4096)
    sys.stdin, sys.stdout, sys.stderr = (os.fdopen(number, mode) for number, mode in enumerate("rww"))
    worker.main()
